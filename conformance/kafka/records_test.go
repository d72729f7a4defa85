package kafka_test

import (
	"debug/buildinfo"
	"fmt"
	"net/http"
	"os/exec"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"backstop.dev/conformance"
	"backstop.dev/conformance/serve"
)

func TestTransactionMarkersLeaveNoBacklog(t *testing.T) {
	t.Parallel()
	s, sub := newDeployment(t, getSharedKafka(t), broker), newReceiver(t, accept)
	s.apply(s.attachConfigMap(map[string]string{"default.topic.partitions": "1"}), s.newSubscriber("sub", sub, nil))
	topic := getTopicName(s.topic)
	producer, err := sarama.NewSyncProducerFromClient(connectClient(t, s.kafka, func(c *sarama.Config) {
		c.Producer.Idempotent, c.Producer.Transaction.ID, c.Net.MaxOpenRequests = true, newUniqueName(), 1
		c.Producer.Transaction.Retry.Max, c.Producer.Retry.Max = 300, 100
	}))
	requireNoError(t, err)
	defer producer.Close()
	var committed []string
	for _, name := range []string{"a", "aborted", "b", "c"} {
		requireNoError(t, producer.BeginTxn())
		for _, id := range generateIDs(name, 5) {
			_, _, err := producer.SendMessage(newMessage(topic, 0, id))
			requireNoError(t, err)
		}
		if name == "aborted" {
			requireNoError(t, producer.AbortTxn())
			continue
		}
		requireNoError(t, producer.CommitTxn())
		committed = append(committed, generateIDs(name, 5)...)
	}
	waitForCommit(t, s.kafka, s.getGroupName("sub"), topic, 4*6)
	s.scale(0)
	s.scale(1)
	s.apply()
	s.sendAll("last")
	sub.requireExactly(1, append(committed, "last")...)
}

func TestMalformedRecordsInAnyTopicBlockNothing(t *testing.T) {
	t.Parallel()
	s, sub := newDeployment(t, getSharedKafka(t), newChannel(1)), newReceiver(t, failOnce)
	s.apply(s.newSubscriber("sub", sub, fields{"retry": 1, "backoffDelay": "PT1S"}))
	s.sendAll("before")
	misspelt := newMessage(getTopicName(s.topic), 0, "misspelt")
	misspelt.Headers = []sarama.RecordHeader{{Key: []byte("ce_specverison"), Value: []byte("1.0")}}
	malformed := []*sarama.ProducerMessage{misspelt, {Topic: getTopicName(s.topic)}}
	for topic, partitions := range map[string]int32{s.getInternalName("backstop-retry"): 12, s.getInternalName("backstop-state"): 3} {
		for p := range partitions {
			malformed = append(malformed, &sarama.ProducerMessage{Topic: topic, Partition: p, Key: sarama.StringEncoder("a b c"), Value: sarama.StringEncoder("junk")})
		}
	}
	produceMessages(t, s.kafka, malformed...)
	s.sendAll("after")
	sub.requireExactly(2, "before", "after")
	waitUntil(t, func() error {
		parked := 0
		for _, r := range readTopic(t, s.kafka, s.getInternalName("backstop-state")) {
			if strings.Contains(r.getHeader("backstop-progress"), "malformed") {
				parked++
			}
		}
		if parked != 2 {
			return fmt.Errorf("%d records are parked, expected 2", parked)
		}
		return nil
	})
}

func TestLargestEventFitsTheRetryTopic(t *testing.T) {
	t.Parallel()
	const limit = 100_000
	s, sink := newDeployment(t, getSharedKafka(t), broker), newReceiver(t, accept)
	sub := newReceiver(t, func(w http.ResponseWriter, _ string, _ int) {
		http.Error(w, strings.Repeat("no ", 5000), http.StatusInternalServerError)
	})
	s.apply(s.attachConfigMap(map[string]string{"default.topic.partitions": "1", "default.topic.config.max.message.bytes": strconv.Itoa(limit)}),
		s.newSubscriber("sub", sub, fields{"retry": 1, "backoffDelay": "PT1S", "deadLetterSink": fields{"uri": sink.url}}))
	size := limit
	for ; s.post("e", strings.Repeat("x", size)) == http.StatusRequestEntityTooLarge; size -= 16 {
	}
	if size == limit || size < limit-1000 {
		t.Fatalf("the largest event has %d bytes", size)
	}
	sink.requireExactly(1, "e")
	sub.requireExactly(2, "e")
	if len(sink.getRequests("e")[0].data) != size {
		t.Error("the dead letter has other data")
	}
}

func TestRecordThatWasCompressedToFitCanBeRetried(t *testing.T) {
	t.Parallel()
	s, sub := newDeployment(t, getSharedKafka(t), newChannel(1)), newReceiver(t, failOnce)
	s.apply(s.newSubscriber("sub", sub, fields{"retry": 1, "backoffDelay": "PT1S"}))
	producer, err := sarama.NewSyncProducerFromClient(connectClient(t, s.kafka, func(c *sarama.Config) {
		c.Producer.Compression, c.Producer.MaxMessageBytes = sarama.CompressionGZIP, 16<<20
	}))
	requireNoError(t, err)
	defer producer.Close()
	m := newMessage(getTopicName(s.topic), 0, "large")
	m.Value = sarama.ByteEncoder(make([]byte, 5<<20))
	_, _, err = producer.SendMessage(m)
	requireNoError(t, err)
	sub.requireExactly(2, "large")
}

func TestShortWaitDoesNotQueueBehindALongOne(t *testing.T) {
	t.Parallel()
	s := newDeployment(t, getSharedKafka(t), newChannel(1))
	sub := newReceiver(t, func(w http.ResponseWriter, id string, attempt int) {
		if id != "short" {
			w.Header().Set("Retry-After", id)
		}
		if attempt <= 3 {
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	s.apply(s.newSubscriber("sub", sub, fields{"retry": 5, "backoffDelay": "PT1S", "retryAfterMax": "PT1H"}))
	long := []string{"120", "600", "3600"}
	s.sendAll(long...)
	sub.waitForRequests(1, long...)
	s.sendAll("short")
	sub.waitForRequests(4, "short")
	got := sub.getRequests("short")
	for i, expected := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second} {
		if gap := got[i+1].at.Sub(got[i].at); gap < expected || gap > expected+20*time.Second {
			t.Errorf("wait %d took %v, expected %v", i+1, gap, expected)
		}
	}
	if n := len(sub.getRequests("")); n != len(long)+4 {
		t.Errorf("got %d requests", n)
	}
}

func TestLostGroupOffsetsSkipNothing(t *testing.T) {
	t.Parallel()
	s, sub := newDeployment(t, getSharedKafka(t), broker), newReceiver(t, accept)
	s.apply(s.attachConfigMap(map[string]string{"default.topic.partitions": "1"}), s.newSubscriber("sub", sub, nil))
	s.sendAll("before")
	waitForCommit(t, s.kafka, s.getGroupName("sub"), getTopicName(s.topic), 1)
	s.scale(0)
	// To a client, this is the same as their expiry.
	requireNoError(t, s.kafka.Admin(func(admin sarama.ClusterAdmin) error {
		return admin.DeleteConsumerGroup(s.getGroupName("sub"))
	}))
	produceMessages(t, s.kafka, newMessage(getTopicName(s.topic), 0, "meanwhile"))
	s.scale(1)
	sub.requireExactly(1, "before", "meanwhile")
}

func TestReplayByTimeWithAnEmptyPartitionAndTwoReplicas(t *testing.T) {
	t.Parallel()
	s, sub := newDeployment(t, getSharedKafka(t), newChannel(3)), newReceiver(t, accept)
	subscription := s.newSubscriber("sub", sub, nil)
	s.apply(subscription)
	s.scale(2)
	ids := generateIDs("e", 100)
	var from time.Time
	for i, id := range ids {
		if i == 50 {
			from = time.Now()
		}
		s.send(id, "", "ce-partitionkey", []string{"a", "b"}[i%2]) // two keys leave a partition empty
	}
	sub.waitForRequests(1, ids...)
	s.apply(subscription.WithDelivery(fields{"startPosition": from.Format(time.RFC3339Nano)}))
	sub.waitForRequests(2, ids[50:]...)
	s.scale(0)
	s.scale(1)
	s.apply()
	s.send("last-a", "", "ce-partitionkey", "a")
	s.send("last-b", "", "ce-partitionkey", "b")
	sub.waitForRequests(1, "last-a", "last-b")
	if len(sub.getRequests("")) != 100+50+2 {
		t.Errorf("got %d requests", len(sub.getRequests("")))
	}
}

// It runs alone, as it keeps both processors busy.
func TestHungSubscribersAndALargeBacklogTakeBoundedMemory(t *testing.T) {
	s, healthy := newDeployment(t, getSharedKafka(t), broker), newReceiver(t, accept)
	hung := newReceiver(t, func(http.ResponseWriter, string, int) { <-t.Context().Done() })
	triggers := []conformance.Resource{s.newSubscriber("healthy", healthy, nil)}
	for i, name := range generateIDs("hung-", 50) {
		// Each has events of its own, so they cannot share what they hold.
		triggers = append(triggers, s.newSubscriber(name, hung, nil).With(fields{"filter": fields{"attributes": fields{"subject": strconv.Itoa(i)}}}))
	}
	s.apply(triggers...)
	ids, data := generateIDs("e", 1500), strings.Repeat("x", 500_000)
	for i, id := range ids {
		s.send(id, data, "ce-subject", strconv.Itoa(i%50))
	}
	healthy.requireExactly(1, ids...)
	output, err := exec.CommandContext(t.Context(), "ps", "-o", "rss=", "-p", strconv.Itoa(s.Replicas()[0].PID())).Output()
	requireNoError(t, err)
	kib, err := strconv.Atoi(strings.TrimSpace(string(output)))
	requireNoError(t, err)
	binary, err := serve.Binary()
	requireNoError(t, err)
	build, err := buildinfo.ReadFile(binary)
	requireNoError(t, err)
	if slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		kib /= 4 // the rest is the detector's shadow memory
	}
	t.Logf("%d MiB are resident with 715 MiB pending", kib>>10)
	if kib>>10 > 715 {
		t.Error("the resident size exceeds the backlog")
	}
}
