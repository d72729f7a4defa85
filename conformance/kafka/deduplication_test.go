package kafka_test

import (
	"slices"
	"testing"
	"time"

	"backstop.dev/kafka"
	"backstop.dev/shared/backend"
)

func TestDuplicateWithAnotherKeyIsDeliveredOnce(t *testing.T) {
	t.Parallel()
	topic := newTopic()
	topic.Settings, topic.Deduplication = kafka.Settings{Topic: topic.Namespace, Partitions: 4}, time.Hour
	owner := openReplica(t, topic, backend.ReadOptions{})
	ids, keys := generateIDs("e", 8), generateIDs("key", 12)
	owner.appendKeyed("first", ids[:4]...)

	// This replica starts after some original events, and owns no partition.
	other := &replica{TB: t, backend: kafka.New(kafka.Options{Brokers: owner.kafka.Brokers})}
	var err error
	other.log, err = other.backend.Open(t.Context(), topic)
	requireNoError(t, err)
	for _, id := range ids[4:] {
		owner.appendKeyed("first", id)
		waitUntil(t, other.log.Check) // on a very busy machine, it may have stopped waiting
		other.appendKeyed(id, id)
	}
	for _, key := range append(keys, "") {
		other.appendKeyed(key, ids...)
		owner.appendKeyed(key, ids...)
	}
	requireNoError(t, other.log.Close(t.Context()))
	requireNoError(t, other.backend.Close(t.Context()))

	// The keys cover every partition, so a duplicate would come before one of these.
	for _, key := range keys {
		owner.appendKeyed(key, key)
	}
	expected := slices.Sorted(slices.Values(append(ids, keys...)))
	got := owner.fetch(len(expected))
	if ids := slices.Sorted(slices.Values(getIDs(got))); !slices.Equal(ids, expected) {
		t.Fatalf("got %v", ids)
	}
	owner.ack(got...)
	owner.waitForStats(backend.Stats{})
}
