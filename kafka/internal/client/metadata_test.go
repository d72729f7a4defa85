package client

import (
	"testing"

	"github.com/IBM/sarama"
)

func TestOutdatedLeaderEpochIsRefused(t *testing.T) {
	seen := leaderEpochs{}
	for i, step := range []struct {
		id        byte
		epoch     int32
		isRefused bool
	}{
		{1, 3, false}, {1, 3, false}, {1, 4, false}, {1, 3, true}, {1, -1, false}, {1, 3, true},
		{2, 0, false},                // created again
		{0, 5, false}, {0, 1, false}, // without IDs, a new topic is indistinguishable from outdated metadata
	} {
		topic := &sarama.TopicMetadata{Name: "t", Uuid: sarama.Uuid{step.id}, Partitions: []*sarama.PartitionMetadata{{LeaderEpoch: step.epoch}}}
		if err := seen.advance(&sarama.MetadataResponse{Topics: []*sarama.TopicMetadata{topic}}); (err != nil) != step.isRefused {
			t.Errorf("step %d: got %v", i, err)
		}
	}
}
