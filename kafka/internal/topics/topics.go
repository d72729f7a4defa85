// Package topics names, creates and describes the three Kafka topics of a log.
package topics

import (
	"context"
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/kafka/internal/config"
	"backstop.dev/kafka/internal/tier"
	"backstop.dev/shared/model"
)

const (
	// The partitions that replicas own have IDs: first the retry topic's tiers and ready
	// partitions, whose IDs equal their indexes, and from FirstLogID the log's partitions.
	FirstReadyID        = tier.Count
	FirstLogID          = FirstReadyID + readyPartitionCount
	readyPartitionCount = 4

	// StatePartitionCount is the number of partitions of the state topic.
	StatePartitionCount = 3
	// DefaultMaxBytes is Kafka's default max.message.bytes.
	DefaultMaxBytes = 1048588
	// copyOverhead is what a waiting or parked record may add to an event.
	copyOverhead = 64 << 10
	maxBytesKey  = "max.message.bytes"
)

// Names holds the names of a log's internal topics and of its ownership group.
type Names struct{ Retry, State, Group string }

// GetNames returns the names for a Channel or Broker.
func GetNames(ref model.Ref) Names {
	// A namespace has no dots, so the name is unambiguous.
	name := strings.ToLower(ref.Kind) + "." + ref.Namespace + "." + ref.Name
	if limit := config.MaxTopicNameLength - len(config.RetryTopicPrefix); len(name) > limit {
		sum := sha256.Sum256([]byte(name))
		name = fmt.Sprintf("%s-%x", name[:limit-17], sum[:8])
	}
	return Names{config.RetryTopicPrefix + name, config.StateTopicPrefix + name, "backstop." + name}
}

// GetReadyID returns the ready partition of both retry queues of a cursor.
func GetReadyID(cursorID string) int32 {
	return FirstReadyID + int32(crc32.ChecksumIEEE([]byte(cursorID))%readyPartitionCount)
}

// Topics describes a log's topics. It is safe for concurrent use.
type Topics struct {
	Names
	// Log is the topic of the events.
	Log    string
	limits atomic.Pointer[Limits]
}

// Limits holds the topic settings that an operator can change at run time.
type Limits struct {
	PartitionCount int
	// LogBytes and CopyBytes limit a batch in the log and in the internal topics.
	// EventBytes limits an event's record, so that a copy of it also fits.
	LogBytes, CopyBytes, EventBytes int
	// MaxAge and MaxBytes are retention.ms and retention.bytes, or 0 for no limit.
	MaxAge   time.Duration
	MaxBytes int
}

// GetLimits returns the result of the last successful RefreshLimits.
func (t *Topics) GetLimits() *Limits { return t.limits.Load() }

// ListLogPartitions returns the partitions of the log.
func (t *Topics) ListLogPartitions() []client.Partition {
	return client.ListPartitions(t.Log, t.GetLimits().PartitionCount)
}

// ListRetryPartitions returns the partitions of the retry topic.
func (t *Topics) ListRetryPartitions() []client.Partition {
	return client.ListPartitions(t.Retry, int(FirstLogID))
}

// GetPartition returns the partition with the ID.
func (t *Topics) GetPartition(id int32) client.Partition {
	if id < FirstLogID {
		return client.Partition{Topic: t.Retry, Index: id}
	}
	return client.Partition{Topic: t.Log, Index: id - FirstLogID}
}

// GetID is the inverse of GetPartition.
func (t *Topics) GetID(p client.Partition) int32 {
	if p.Topic == t.Retry {
		return p.Index
	}
	return p.Index + FirstLogID
}

// RouteRetry returns the partition for a cursor's waiting record with the due time.
func (t *Topics) RouteRetry(cursorID string, due time.Time) client.Partition {
	if index, found := tier.Select(time.Until(due)); found {
		return t.GetPartition(index)
	}
	return t.GetPartition(GetReadyID(cursorID))
}

// RefreshLimits reads the limits from Kafka.
func (t *Topics) RefreshLimits(ctx context.Context, c *client.Client) error {
	existing, _, err := c.DescribeTopics(ctx, t.Log)
	if err != nil {
		return err
	}
	if len(existing) == 0 {
		return fmt.Errorf("topic %s does not exist", t.Log)
	}
	configs, err := c.GetConfigs(ctx, []string{maxBytesKey, "retention.ms", "retention.bytes"}, t.Log, t.Retry, t.State)
	if err != nil {
		return err
	}
	getCopyBytes := func(topic string) int { return parseInt(configs[topic][maxBytesKey], DefaultMaxBytes+copyOverhead) }
	limits := &Limits{
		PartitionCount: len(existing[t.Log].Leaders),
		LogBytes:       parseInt(configs[t.Log][maxBytesKey], DefaultMaxBytes),
		CopyBytes:      min(getCopyBytes(t.Retry), getCopyBytes(t.State)),
		MaxBytes:       max(parseInt(configs[t.Log]["retention.bytes"], 0), 0),
	}
	limits.EventBytes = min(limits.LogBytes, limits.CopyBytes-copyOverhead) - client.BatchOverhead
	if milliseconds := parseInt(configs[t.Log]["retention.ms"], 0); milliseconds > 0 && milliseconds < 1<<42 {
		limits.MaxAge = time.Duration(milliseconds) * time.Millisecond
	}
	t.limits.Store(limits)
	return nil
}

func parseInt(text string, fallback int) int {
	if number, err := strconv.Atoi(text); err == nil {
		return number
	}
	return fallback
}
