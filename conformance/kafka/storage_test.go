package kafka_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"backstop.dev/kafka"
	"backstop.dev/shared/backend"
)

func TestCleanStopKeepsSavedProgressAndRepeatsNothingBehindIt(t *testing.T) {
	t.Parallel()
	topic, ordered := newTopic(), backend.ReadOptions{Ordered: true}
	r := openReplica(t, topic, ordered)
	// This many gaps would not fit in the metadata of a group's offset.
	r.appendEvents(generateIDs("e", 9000)...)
	var saved, delivered []*backend.Delivery
	for i, d := range r.fetch(9000) {
		if i%3 == 0 {
			saved = append(saved, d)
		} else {
			delivered = append(delivered, d)
		}
	}
	r.saveProgress(time.Hour, saved...)
	r.ack(delivered...)
	r.waitForStats(backend.Stats{Waiting: 3000})
	r.close()
	waitForCommit(t, r.kafka, topic.Namespace+"-sub", topic.Namespace, 0)

	r = openReplica(t, topic, ordered)
	r.appendEvents("last")
	refetched := r.fetch(len(saved) + 1)
	if !slices.Equal(getIDs(refetched), append(getIDs(saved), "last")) {
		t.Fatalf("got %.200s", fmt.Sprint(getIDs(refetched)))
	}
	for i, d := range refetched[:len(saved)] {
		if d.Progress.Attempts != 1 || d.Due.Before(saved[i].Due) || d.Due.Sub(saved[i].Due) > time.Millisecond || !d.InOrder {
			t.Fatalf("got %+v for %+v", d, saved[i])
		}
	}
	r.ack(refetched...)
	r.waitForStats(backend.Stats{})
}

var eagerCompaction = map[string]string{"segment.ms": "50", "min.compaction.lag.ms": "0", "min.cleanable.dirty.ratio": "0.001", "delete.retention.ms": "5000"}

func TestControlStateAndParkedEventsSurviveCompaction(t *testing.T) {
	t.Parallel()
	topic := newTopic()
	a := openReplica(t, topic, backend.ReadOptions{})
	setTopicConfig(t, a.kafka, a.getInternalName("backstop-state"), eagerCompaction)
	a.appendEvents(generateIDs("e", 30)...)
	a.park(a.fetch(30)...)
	parked := a.listParked("")
	for _, p := range parked[:20] {
		requireNoError(t, a.ParkedStore().Delete(t.Context(), []string{p.ID}))
	}

	b := openReplica(t, topic, backend.ReadOptions{})
	var writers sync.WaitGroup
	var total int
	increment := func(r *replica) {
		if err := backend.UpdateState(t.Context(), r.StateStore(), backend.ControlKey, func(old []byte) ([]byte, error) {
			n, _ := strconv.Atoi(string(old))
			return strconv.AppendInt(nil, int64(n+1), 10), nil
		}); err != nil {
			t.Error(err)
		}
	}
	for _, r := range []*replica{a, a, b, b} {
		total += 15
		writers.Go(func() {
			for range 15 {
				increment(r)
			}
		})
	}
	writers.Wait()
	<-b.StateStore().Watch()
	waitUntil(t, func() error {
		increment(a) // which also rolls the segment
		total++
		records := slices.DeleteFunc(readTopic(t, a.kafka, a.getInternalName("backstop-state")), func(r kcatRecord) bool { return r.Partition != 0 || r.Payload == nil })
		if len(records) > 10 {
			return fmt.Errorf("%d registry records remain", len(records))
		}
		return nil
	})
	a.close()
	b.close()

	c := openReplica(t, topic, backend.ReadOptions{})
	if value, _, err := c.StateStore().Get(t.Context(), backend.ControlKey); err != nil || string(value) != strconv.Itoa(total) {
		t.Errorf("got %s, %v after %d increments", value, err, total)
	}
	remaining := c.listParked(parked[5].ID)
	if len(remaining) != 10 || remaining[0].ID != parked[20].ID || remaining[0].Event.Get("id") != "e20" {
		t.Fatalf("%d events are parked", len(remaining))
	}
	for _, id := range []string{parked[0].ID, "", "1", "-", "99999-z"} {
		if _, err := c.ParkedStore().Get(t.Context(), id); !errors.Is(err, backend.ErrNotFound) {
			t.Errorf("getting %q: %v", id, err)
		}
	}
	c.waitForStats(backend.Stats{Parked: 10})
}

// Compaction keeps an idempotent producer's last batch, without its records. sarama
// omits such a batch, and its offsets, from a FetchResponse.
func TestFetchAdvancesPastBatchesThatCompactionEmptied(t *testing.T) {
	t.Parallel()
	topic, k := newTopic(), getSharedKafka(t)
	topic.Settings = kafka.Settings{Topic: topic.Namespace, External: true}
	createTopic(t, k, topic.Namespace, 1, map[string]*string{"cleanup.policy": new("compact")})
	setTopicConfig(t, k, topic.Namespace, eagerCompaction)
	r := openReplica(t, topic, backend.ReadOptions{})
	r.appendKeyed("k", "overwritten", "overwritten")
	r.close()

	writeRecord := func(key, id string) {
		m := newMessage(topic.Namespace, 0, id)
		m.Key = sarama.StringEncoder(key)
		time.Sleep(60 * time.Millisecond) // past segment.ms, so that the record starts a segment
		produceMessages(t, k, m)
	}
	// segment.index.bytes keeps the cleaner from merging segments, so the empty batch stays alone in its own.
	setTopicConfig(t, k, topic.Namespace, map[string]string{"segment.index.bytes": "12"})
	writeRecord("k", "latest")
	waitUntil(t, func() error {
		writeRecord("roll", "roll")
		if first := readTopic(t, k, topic.Namespace)[0]; first.getHeader("ce_id") != "latest" {
			return errors.New("the topic is not compacted")
		}
		return nil
	})
	broker, err := connectClient(t, k, nil).Leader(topic.Namespace, 0)
	requireNoError(t, err)
	request := &sarama.FetchRequest{Version: 11, MaxBytes: 1 << 20}
	request.AddBlock(topic.Namespace, 0, 0, 1<<20, -1)
	response, err := broker.Fetch(request)
	requireNoError(t, err)
	if block := response.GetBlock(topic.Namespace, 0); len(block.RecordsSet) != 0 || block.LogStartOffset != 0 {
		t.Fatalf("a fetch at offset 0 returned %+v, expected only an empty batch", block)
	}
	if ids := getIDs(openReplica(t, topic, backend.ReadOptions{}).fetch(1)); ids[0] != "latest" {
		t.Errorf("got %v", ids)
	}
}

func TestSettledRetriesAreTrimmedAndWaitingOnesAreNot(t *testing.T) {
	t.Parallel()
	r := openReplica(t, newTopic(), backend.ReadOptions{})
	r.appendEvents(generateIDs("e", 10)...)
	fetched := r.fetch(10)
	r.enqueue(200*365*24*time.Hour, fetched[0])
	r.enqueue(2*time.Second, fetched[1:]...)
	r.waitForStats(backend.Stats{Waiting: 10})
	r.ackRetries(9)
	r.waitForStats(backend.Stats{Waiting: 1})
	waitUntil(t, func() error {
		if remaining := readTopic(t, r.kafka, r.getInternalName("backstop-retry")); len(remaining) != 1 || remaining[0].getHeader("ce_id") != "e0" {
			time.Sleep(2 * time.Second)
			return fmt.Errorf("%d records remain", len(remaining))
		}
		return nil
	})
}

func TestWaitingCountExcludesRecordsDeletedFromTheRetryTopic(t *testing.T) {
	t.Parallel()
	topic := newTopic()
	r := openReplica(t, topic, backend.ReadOptions{})
	r.appendEvents(generateIDs("e", 10)...)
	fetched := r.fetch(10)
	r.enqueue(time.Hour, fetched[:6]...)
	r.enqueue(0, fetched[6:]...)
	r.waitForStats(backend.Stats{Waiting: 10})
	r.close()
	requireNoError(t, r.kafka.Admin(func(admin sarama.ClusterAdmin) error {
		return admin.DeleteRecords(r.getInternalName("backstop-retry"), map[int32]int64{7: 2})
	}))

	r = openReplica(t, topic, backend.ReadOptions{})
	r.waitForStats(backend.Stats{Waiting: 8})
	requireNoError(t, r.kafka.Admin(func(admin sarama.ClusterAdmin) error {
		return admin.DeleteRecords(r.getInternalName("backstop-retry"), map[int32]int64{8: -1, 9: -1, 10: -1, 11: -1})
	}))
	r.waitForStats(backend.Stats{Waiting: 4})
}

// Of five cursors, at least two share a ready partition.
func TestUnreadCursorDelaysNoOtherCursorsRetries(t *testing.T) {
	t.Parallel()
	r := openReplica(t, newTopic(), backend.ReadOptions{})
	all := []*replica{r}
	for _, name := range generateIDs("other", 4) {
		other := *r
		other.openCursor(name, backend.ReadOptions{})
		all = append(all, &other)
	}
	const count = 12_000 // more than a reader reads ahead
	r.appendEvents(generateIDs("e", count)...)
	for _, r := range all {
		r.enqueue(0, r.fetch(count)...)
	}
	for _, r := range slices.Backward(all) {
		r.ackRetries(count)
		r.waitForStats(backend.Stats{})
	}
}

func TestRetentionIsReportedAndLossesAreCounted(t *testing.T) {
	t.Parallel()
	topic := newTopic()
	topic.Settings = kafka.Settings{Topic: topic.Namespace, Config: map[string]string{"retention.ms": "36000000"}}
	r := openReplica(t, topic, backend.ReadOptions{End: backend.Offsets{0}})
	bounds, err := r.log.GetBounds(t.Context())
	if err != nil || bounds.Retention.MaxAge != 10*time.Hour || !strings.Contains(bounds.Retention.MaxAgeSetting, "retention.ms of 36000000") {
		t.Errorf("got %+v, %v", bounds, err)
	}
	r.appendEvents("a", "b")
	r.waitForStats(backend.Stats{Backlog: 2})
	requireNoError(t, deleteRecords(r.kafka, topic.Namespace))
	r.waitForStats(backend.Stats{Lost: 2})
	r.close()

	r = openReplica(t, topic, backend.ReadOptions{})
	r.appendEvents("later")
	r.ack(r.fetch(1)...)
	r.waitForStats(backend.Stats{Lost: 2})
}

func TestRemoveKeepsAnExternalTopic(t *testing.T) {
	t.Parallel()
	for _, isExternal := range []bool{false, true} {
		topic, k := newTopic(), getSharedKafka(t)
		topic.Settings = kafka.Settings{Topic: topic.Namespace, External: isExternal}
		if isExternal {
			createTopic(t, k, topic.Namespace, 1, nil)
		}
		r := openReplica(t, topic, backend.ReadOptions{})
		r.appendEvents("parked", "waiting", "pending")
		got := r.fetch(2)
		r.park(got[0])
		r.enqueue(time.Second, got[1])
		r.close()

		b := newBackend(k)
		requireNoError(t, b.Remove(t.Context(), backend.Stored{Topic: topic.Ref, Subscription: &newSubscription(topic, "sub").Ref}))
		r = openReplica(t, topic, backend.ReadOptions{})
		r.waitForStats(backend.Stats{})
		r.appendEvents("new")
		if ids := getIDs(r.fetch(1)); ids[0] != "new" {
			t.Errorf("a new cursor got %v", ids)
		}
		r.close()

		countListed := func() int {
			stored, err := b.List(t.Context())
			requireNoError(t, err)
			return len(slices.DeleteFunc(stored, func(s backend.Stored) bool { return s.Topic != topic.Ref }))
		}
		if count := countListed(); count != 2 {
			t.Errorf("List returned %d items, expected 2", count)
		}
		requireNoError(t, b.RemoveFrom(t.Context(), topic, nil))
		if remaining := listTopics(t, k, topic.Namespace); countListed() != 0 || (len(remaining) == 1) != isExternal || len(remaining) > 1 {
			t.Errorf("these topics remain: %v", remaining)
		}
		requireNoError(t, b.Close(t.Context()))
	}
}

var formatThree = []sarama.RecordHeader{{Key: []byte("backstop-format"), Value: []byte("3")}}

func TestNewerStateFormatIsRefused(t *testing.T) {
	t.Parallel()
	r := openReplica(t, newTopic(), backend.ReadOptions{})
	r.close()
	produceMessages(t, r.kafka, &sarama.ProducerMessage{Topic: r.getInternalName("backstop-state"), Key: sarama.StringEncoder("k"), Headers: formatThree})
	if _, err := newBackend(r.kafka).Open(t.Context(), r.topic); !errors.Is(err, backend.ErrNewerFormat) || !strings.Contains(err.Error(), "format 3") {
		t.Errorf("got %v", err)
	}
}

func TestNewerRetryFormatIsRefusedAfterEarlierRecords(t *testing.T) {
	t.Parallel()
	r := openReplica(t, newTopic(), backend.ReadOptions{})
	r.appendEvents("earlier")
	r.enqueue(0, r.fetch(1)...)
	for _, partition := range []int32{0, 8, 9, 10, 11} {
		produceMessages(t, r.kafka, &sarama.ProducerMessage{Topic: r.getInternalName("backstop-retry"), Partition: partition, Headers: formatThree})
	}
	r.ackRetries(1)
	if _, err := r.retryReader.Fetch(t.Context(), nil, 1, 1); !errors.Is(err, backend.ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
	waitUntil(t, func() error {
		if err := r.log.Check(); !errors.Is(err, backend.ErrNewerFormat) {
			return fmt.Errorf("Check does not report the record in the tier: %w", err)
		}
		return nil
	})
}

func TestTwoResourcesCannotShareATopicByAccident(t *testing.T) {
	t.Parallel()
	r, other := openReplica(t, newTopic(), backend.ReadOptions{}), newTopic()
	other.Settings = r.topic.Settings
	if _, err := r.backend.Open(t.Context(), other); err == nil || !strings.Contains(err.Error(), "already has the Kafka topic") {
		t.Errorf("got %v", err)
	}
}

// ackAtRandom acknowledges count events out of order, and returns the heap size in KiB after each tenth.
func ackAtRandom(t testing.TB, count int) (heapSizes []uint64) {
	r := openReplica(t, newTopic(), backend.ReadOptions{})
	random := rand.New(rand.NewPCG(1, 2))
	var unsettled []*backend.Delivery
	for sent := 1000; sent <= count; sent += 1000 {
		r.appendEvents(generateIDs("e", 1000)...)
		unsettled = append(unsettled, r.fetch(1000)...)
		random.Shuffle(len(unsettled), func(i, j int) { unsettled[i], unsettled[j] = unsettled[j], unsettled[i] })
		r.ack(unsettled[250:]...)
		unsettled = unsettled[:250]
		if sent%(count/10) == 0 {
			var m runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&m)
			heapSizes = append(heapSizes, m.HeapAlloc>>10)
		}
	}
	r.ack(unsettled...)
	waitForCommit(t, r.kafka, r.topic.Namespace+"-sub", r.topic.Namespace, int64(count))
	return heapSizes
}

func TestCommitReachesTheEnd(t *testing.T) {
	t.Parallel()
	ackAtRandom(t, 30_000)
}

func BenchmarkCommitPastAMillion(b *testing.B) {
	for b.Loop() {
		heapSizes := ackAtRandom(b, 1_200_000)
		b.Logf("heap in KiB: %v", heapSizes)
		if heapSizes[9] > heapSizes[0]+8<<10 {
			b.Error("the heap grew by more than 8 MiB")
		}
	}
}
