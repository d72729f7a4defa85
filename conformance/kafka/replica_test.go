package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"backstop.dev/conformance/rig"
	"backstop.dev/kafka"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/event"
	"backstop.dev/shared/filter"
	"backstop.dev/shared/model"
)

// replica calls the backend as the engine does, to test what a user cannot observe.
type replica struct {
	testing.TB
	backend.Cursor
	kafka       *rig.Kafka
	topic       *model.Topic
	backend     *kafka.Backend
	log         backend.Log
	logReader   backend.LogReader
	retryReader backend.Reader
	close       func()
}

func newTopic() *model.Topic {
	name := newUniqueName()
	return &model.Topic{Ref: model.Ref{Kind: "Broker", Namespace: name, Name: "events"}, Settings: kafka.Settings{Topic: name}}
}

func newSubscription(topic *model.Topic, name string) *model.Subscription {
	return &model.Subscription{
		Ref:      model.Ref{Kind: "Trigger", Namespace: topic.Namespace, Name: name},
		Settings: kafka.SubscriptionSettings{Group: topic.Namespace + "-" + name},
	}
}

func newBackend(k *rig.Kafka) *kafka.Backend {
	return kafka.New(kafka.Options{Brokers: k.Brokers, SessionTimeout: 6 * time.Second})
}

func openReplica(t testing.TB, topic *model.Topic, o backend.ReadOptions) *replica {
	r := &replica{TB: t, kafka: getSharedKafka(t), topic: topic}
	r.backend = newBackend(r.kafka)
	waitUntil(t, func() (err error) { // as the engine does
		r.log, err = r.backend.Open(t.Context(), topic)
		return err
	})
	r.openCursor("sub", o)
	r.close = sync.OnceFunc(func() {
		ctx := context.Background()
		requireNoError(t, errors.Join(r.retryReader.Close(ctx), r.logReader.Close(ctx), r.Close(ctx), r.log.Close(ctx), r.backend.Close(ctx)))
	})
	t.Cleanup(r.close)
	return r
}

func (r *replica) openCursor(name string, o backend.ReadOptions) {
	subscription := newSubscription(r.topic, name)
	bounds, err := r.log.GetBounds(r.Context())
	requireNoError(r, err)
	r.Cursor, err = r.log.OpenCursor(r.Context(), subscription, backend.CursorOptions{Start: bounds.Next})
	requireNoError(r, err)
	requireNoError(r, r.Configure(r.Context(), backend.CursorConfig{Subscription: subscription, Edited: true, Filters: filter.History{{}}}))
	o.ReadAhead = new(backend.ReadAheadBudget)
	r.logReader, err = r.OpenLogReader(r.Context(), o)
	requireNoError(r, err)
	r.retryReader, err = r.RetryQueue(backend.Retries).OpenReader(r.Context(), o)
	requireNoError(r, err)
}

func (r *replica) getInternalName(prefix string) string {
	return prefix + ".broker." + r.topic.Namespace + ".events"
}

func (r *replica) appendEvents(ids ...string) { r.appendKeyed("", ids...) }

func (r *replica) appendKeyed(key string, ids ...string) {
	var events []*event.Event
	var b event.Builder
	for _, id := range ids {
		for name, text := range map[string]string{"specversion": "1.0", "id": id, "source": "test", "type": "test"} {
			b.Set(name, text)
		}
		if key != "" {
			b.Set("partitionkey", key)
		}
		e, err := b.Build(nil)
		requireNoError(r, err)
		events = append(events, e)
	}
	requireNoError(r, r.log.Append(r.Context(), events))
}

func (r *replica) fetch(count int) []*backend.Delivery { return r.fetchFrom(r.logReader, count) }

func (r *replica) fetchRetries(count int) []*backend.Delivery {
	return r.fetchFrom(r.retryReader, count)
}

func (r *replica) fetchFrom(reader backend.Reader, count int) (got []*backend.Delivery) {
	ctx, cancel := context.WithTimeout(r.Context(), waitTimeout)
	defer cancel()
	for len(got) < count {
		var err error
		got, err = reader.Fetch(ctx, got, count-len(got), 1<<20)
		requireNoError(r, err)
	}
	return got
}

func (r *replica) ack(deliveries ...*backend.Delivery) {
	requireNoError(r, r.logReader.Ack(r.Context(), deliveries))
}

func (r *replica) ackRetries(count int) {
	requireNoError(r, r.retryReader.Ack(r.Context(), r.fetchRetries(count)))
}

func recordFailure(wait time.Duration, deliveries []*backend.Delivery) []*backend.Delivery {
	for _, d := range deliveries {
		d.Due = time.Now().Add(wait)
		d.Progress.Attempts++
	}
	return deliveries
}

func (r *replica) enqueue(wait time.Duration, deliveries ...*backend.Delivery) {
	requireNoError(r, r.RetryQueue(backend.Retries).Enqueue(r.Context(), recordFailure(wait, deliveries)))
}

func (r *replica) saveProgress(wait time.Duration, deliveries ...*backend.Delivery) {
	requireNoError(r, r.logReader.SaveProgress(r.Context(), recordFailure(wait, deliveries)))
}

func (r *replica) park(deliveries ...*backend.Delivery) {
	requireNoError(r, r.ParkedStore().Put(r.Context(), deliveries))
}

// waitForStats ignores Floor.
func (r *replica) waitForStats(expected backend.Stats) {
	r.Helper()
	waitUntil(r, func() error {
		got, err := r.GetStats(r.Context(), nil)
		got.Floor = backend.Seek{}
		if err == nil && !reflect.DeepEqual(got, expected) {
			err = fmt.Errorf("got %+v, expected %+v", got, expected)
		}
		return err
	})
}

func (r *replica) listParked(afterID string) (all []*backend.Parked) {
	requireNoError(r, r.ParkedStore().Scan(r.Context(), afterID, func(p *backend.Parked) bool {
		all = append(all, p)
		return true
	}))
	return all
}

func setTopicConfig(t testing.TB, k *rig.Kafka, topic string, config map[string]string) {
	entries := map[string]sarama.IncrementalAlterConfigsEntry{}
	for key, value := range config {
		entries[key] = sarama.IncrementalAlterConfigsEntry{Value: &value}
	}
	requireNoError(t, k.Admin(func(admin sarama.ClusterAdmin) error {
		return admin.IncrementalAlterConfig(sarama.TopicResource, topic, entries, false)
	}))
}

func getIDs(deliveries []*backend.Delivery) (ids []string) {
	for _, d := range deliveries {
		ids = append(ids, d.Event.Get("id"))
	}
	return ids
}
