package kafka_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"backstop.dev/shared/backend"
)

// readCheckpoints returns the latest value of each checkpoint and saved progress on the log's first partition.
func (r *replica) readCheckpoints(t *testing.T) map[string]string {
	latest := map[string]string{}
	for _, record := range readTopic(t, r.kafka, r.getInternalName("backstop-state")) {
		if record.Partition != 1 || strings.Fields(*record.Key)[2] != "12" || strings.HasPrefix(*record.Key, "source") {
			continue
		}
		delete(latest, *record.Key)
		if record.Payload != nil {
			latest[*record.Key] = *record.Payload
		}
	}
	return latest
}

// A frozen process or a stalled link can deliver a write long after its partition has moved on.
func TestFormerOwnersLateWritesAreOverwritten(t *testing.T) {
	t.Parallel()
	topic, ordered := newTopic(), backend.ReadOptions{Ordered: true}
	r := openReplica(t, topic, ordered)
	r.appendEvents("done", "held")
	got := r.fetch(2)
	r.ack(got[0])
	r.saveProgress(time.Hour, got[1])
	r.close()
	late := r.readCheckpoints(t)
	if len(late) != 2 {
		t.Fatalf("got %v", late)
	}

	r = openReplica(t, topic, ordered)
	r.ack(r.fetch(1)...)
	waitForCommit(t, r.kafka, topic.Namespace+"-sub", topic.Namespace, 2)
	expected := r.readCheckpoints(t)
	for key, value := range late {
		produceMessages(t, r.kafka, &sarama.ProducerMessage{Topic: r.getInternalName("backstop-state"), Partition: 1, Key: sarama.StringEncoder(key), Value: sarama.StringEncoder(value)})
	}
	waitUntil(t, func() error {
		if got := r.readCheckpoints(t); !maps.Equal(got, expected) {
			time.Sleep(500 * time.Millisecond)
			return fmt.Errorf("got %v, expected %v", got, expected)
		}
		return nil
	})
}
