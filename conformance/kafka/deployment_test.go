package kafka_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"backstop.dev/conformance"
	"backstop.dev/conformance/rig"
	"backstop.dev/conformance/serve"
)

type fields = conformance.Fields

// waitTimeout bounds every wait for a condition.
const waitTimeout = 90 * time.Second

func waitUntil(t testing.TB, pending func() error) {
	t.Helper()
	for began := time.Now(); ; time.Sleep(25 * time.Millisecond) {
		err := pending()
		if err == nil {
			return
		}
		if time.Since(began) > waitTimeout {
			t.Fatalf("after %v: %v", waitTimeout, err)
		}
	}
}

func newUniqueName() string { return "k" + strings.ToLower(rand.Text()[:9]) }

func generateIDs(prefix string, n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprint(prefix, i))
	}
	return ids
}

// deployment is `backstop serve` with one topic, in a namespace of its own.
type deployment struct {
	*testing.T
	*serve.Dispatcher
	kafka *rig.Kafka
	topic conformance.Resource
}

// newDeployment starts one replica, and applies nothing yet.
func newDeployment(t *testing.T, k *rig.Kafka, topic conformance.Resource) *deployment {
	d, err := serve.New(t.TempDir(), getFlags(k)...)
	requireNoError(t, err)
	t.Cleanup(func() {
		if err := d.Close(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Log(d.Logs())
		}
	})
	s := &deployment{t, d, k, topic.Named(newUniqueName(), "events")}
	s.scale(1)
	return s
}

func newChannel(partitions int) conformance.Resource {
	return serve.KafkaChannel.With(fields{"numPartitions": partitions})
}

var broker = conformance.BrokerOfClass("Kafka")

func (s *deployment) newBoundedContext() context.Context {
	ctx, cancel := context.WithTimeout(s.Context(), waitTimeout)
	s.Cleanup(cancel)
	return ctx
}

func (s *deployment) scale(n int) {
	s.Helper()
	requireNoError(s.T, s.Scale(s.newBoundedContext(), n))
}

// apply applies the topic with the resources, and waits until all are in effect.
func (s *deployment) apply(resources ...conformance.Resource) {
	s.Helper()
	resources = append([]conformance.Resource{s.topic}, resources...)
	requireNoError(s.T, s.Apply(s.Context(), resources...))
	for _, r := range resources {
		if r.Spec != nil || r.Kind == "Broker" {
			requireNoError(s.T, s.WaitReady(s.newBoundedContext(), r))
		}
	}
}

func (s *deployment) newSubscriber(name string, to *receiver, delivery fields) conformance.Resource {
	return s.topic.Subscriber(name, fields{"uri": to.url}).WithDelivery(delivery)
}

// attachConfigMap returns a ConfigMap, and makes it the Broker's.
func (s *deployment) attachConfigMap(data map[string]string) conformance.Resource {
	s.topic = s.topic.With(fields{"config": fields{"apiVersion": "v1", "kind": "ConfigMap", "name": "kafka"}})
	return conformance.Resource{APIVersion: "v1", Kind: "ConfigMap", Data: data}.Named(s.topic.Metadata.Namespace, "kafka")
}

func (s *deployment) getInternalName(prefix string) string {
	return prefix + "." + strings.ToLower(s.topic.Kind) + "." + s.topic.Metadata.Namespace + ".events"
}

func (s *deployment) getGroupName(trigger string) string {
	return "knative-trigger-" + s.topic.Metadata.Namespace + "-" + trigger
}

// post sends one event, with more headers as names and values, and returns the
// respondWith or else zero.
func (s *deployment) post(id, data string, headers ...string) int {
	addresses, err := s.Addresses(s.Context(), s.topic)
	if err != nil || len(addresses) == 0 {
		return 0
	}
	request, _ := http.NewRequestWithContext(s.Context(), http.MethodPost, addresses[0].URL, strings.NewReader(data))
	headers = append([]string{"ce-specversion", "1.0", "ce-id", id, "ce-source", "test", "ce-type", "test", "content-type", "text/plain"}, headers...)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode
}

func (s *deployment) send(id, data string, headers ...string) {
	s.Helper()
	if status := s.post(id, data, headers...); status != http.StatusAccepted {
		s.Fatalf("posting %s: status %d", id, status)
	}
}

func (s *deployment) sendAll(ids ...string) {
	s.Helper()
	for _, id := range ids {
		s.send(id, id)
	}
}

// request is what a receiver got.
type request struct {
	id     string
	at     time.Time
	header http.Header
	data   string
}

// receiver is a subscriber or a dead letter sink.
type receiver struct {
	t        *testing.T
	url      string
	mu       sync.Mutex
	requests []request
	counts   map[string]int
}

// A responder gets a request, and how often its event has come with it.
type responder func(w http.ResponseWriter, id string, attempt int)

func respondWith(code int) responder {
	return func(w http.ResponseWriter, _ string, _ int) { w.WriteHeader(code) }
}

var accept, fail = respondWith(http.StatusAccepted), respondWith(http.StatusInternalServerError)

func failOnce(w http.ResponseWriter, _ string, attempt int) {
	if attempt == 1 {
		w.WriteHeader(http.StatusInternalServerError)
	}
}

func newReceiver(t *testing.T, responder responder) *receiver {
	r := &receiver{t: t, counts: map[string]int{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, got *http.Request) {
		data, _ := io.ReadAll(got.Body)
		if len(data) > 200_000 {
			data = nil // it would fill the test's own memory
		}
		id := got.Header.Get("ce-id")
		r.mu.Lock()
		r.requests = append(r.requests, request{id, time.Now(), got.Header, string(data)})
		r.counts[id]++
		attempt := r.counts[id]
		r.mu.Unlock()
		responder(w, id, attempt)
	}))
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

// getRequests returns one event's requests, or all for "".
func (r *receiver) getRequests(id string) []request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.requests), func(q request) bool { return id != "" && q.id != id })
}

func (r *receiver) countRequests(id string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counts[id]
}

// waitForRequests waits until each event has come at least the given number of times.
func (r *receiver) waitForRequests(times int, ids ...string) {
	r.t.Helper()
	waitUntil(r.t, func() error {
		for _, id := range ids {
			if n := r.countRequests(id); n < times {
				return fmt.Errorf("%s was received %d times, expected %d", id, n, times)
			}
		}
		return nil
	})
}

// requireExactly waits for the events, and checks that nothing else has come.
func (r *receiver) requireExactly(times int, ids ...string) {
	r.t.Helper()
	r.waitForRequests(times, ids...)
	if all := r.getRequests(""); len(all) != times*len(ids) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.t.Fatalf("got %d requests, expected %d: %.500s", len(all), times*len(ids), fmt.Sprint(r.counts))
	}
}

func connectClient(t testing.TB, k *rig.Kafka, edit func(*sarama.Config)) sarama.Client {
	config := rig.KafkaConfig()
	config.Producer.Partitioner, config.Metadata.Retry.Max = sarama.NewManualPartitioner, 40
	if edit != nil {
		edit(config)
	}
	client, err := k.Connect(config)
	requireNoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// newMessage is an event as another producer would store it.
func newMessage(topic string, partition int32, id string) *sarama.ProducerMessage {
	m := &sarama.ProducerMessage{Topic: topic, Partition: partition, Value: sarama.StringEncoder(id)}
	for name, value := range map[string]string{"ce_specversion": "1.0", "ce_id": id, "ce_source": "other", "ce_type": "test"} {
		m.Headers = append(m.Headers, sarama.RecordHeader{Key: []byte(name), Value: []byte(value)})
	}
	return m
}

func produceMessages(t *testing.T, k *rig.Kafka, messages ...*sarama.ProducerMessage) {
	producer, err := sarama.NewSyncProducerFromClient(connectClient(t, k, nil))
	requireNoError(t, err)
	defer producer.Close()
	for _, m := range messages {
		_, _, err := producer.SendMessage(m)
		requireNoError(t, err)
	}
}

func createTopic(t *testing.T, k *rig.Kafka, name string, partitions int32, config map[string]*string) {
	requireNoError(t, k.Admin(func(admin sarama.ClusterAdmin) error {
		return admin.CreateTopic(name, &sarama.TopicDetail{NumPartitions: partitions, ReplicationFactor: 1, ConfigEntries: config}, false)
	}))
	client := connectClient(t, k, nil)
	waitUntil(t, func() error {
		_, err := client.GetOffset(name, partitions-1, sarama.OffsetNewest)
		return err
	})
}

// listTopics returns the topics whose names contain word.
func listTopics(t *testing.T, k *rig.Kafka, word string) map[string]sarama.TopicDetail {
	found := map[string]sarama.TopicDetail{}
	waitUntil(t, func() error { // it fails if another test's topic is deleted meanwhile
		return k.Admin(func(admin sarama.ClusterAdmin) error {
			topics, err := admin.ListTopics()
			for name, detail := range topics {
				if strings.Contains(name, word) {
					found[name] = detail
				}
			}
			return err
		})
	})
	return found
}

// waitForCommit waits until a group's offset on partition 0 is the one given.
func waitForCommit(t testing.TB, k *rig.Kafka, group, topic string, expected int64) {
	t.Helper()
	admin, err := sarama.NewClusterAdminFromClient(connectClient(t, k, nil))
	requireNoError(t, err)
	waitUntil(t, func() error {
		offsets, err := admin.ListConsumerGroupOffsets(group, map[string][]int32{topic: {0}})
		if err == nil && offsets.GetBlock(topic, 0).Offset != expected {
			err = fmt.Errorf("group %s is at %d, expected %d", group, offsets.GetBlock(topic, 0).Offset, expected)
		}
		return err
	})
}
