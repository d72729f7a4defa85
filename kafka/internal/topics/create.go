package topics

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/kafka/internal/config"
	"backstop.dev/shared/wake"
)

// leaderTimeout bounds the wait for the leaders of new partitions.
const leaderTimeout = 15 * time.Second

// Without these settings, Kafka would delete waiting or parked events.
var (
	requiredRetryConfig = map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
	requiredStateConfig = map[string]string{"cleanup.policy": "compact"}
)

// Ensure creates the missing topics, validates the existing ones and reads the limits.
func (t *Topics) Ensure(ctx context.Context, c *client.Client, s config.Settings) error {
	existing, brokerCount, err := c.DescribeTopics(ctx, t.Log, t.Retry, t.State)
	if err != nil {
		return err
	}
	if s.External && existing[t.Log] == nil {
		return fmt.Errorf("the external topic %s does not exist", t.Log)
	}
	configs, err := c.GetConfigs(ctx, append(slices.Collect(maps.Keys(requiredRetryConfig)), maxBytesKey), slices.Collect(maps.Keys(existing))...)
	if err != nil {
		return err
	}
	replicas := cmp.Or(s.Replicas, int16(min(3, brokerCount)))
	// Twice Kafka's default leaves space for the headers of a dead letter.
	logConfig := map[string]string{maxBytesKey: strconv.Itoa(2 << 20)}
	maps.Copy(logConfig, s.Config)
	if log := existing[t.Log]; log != nil {
		replicas, logConfig = int16(log.ReplicationFactor), configs[t.Log]
	}
	// Another producer's record may have been compressed to fit the log.
	copyBytes := parseInt(logConfig[maxBytesKey], DefaultMaxBytes) + 1<<20
	common := map[string]string{maxBytesKey: strconv.Itoa(copyBytes), "message.timestamp.type": "CreateTime", "segment.ms": "3600000"}
	missing := map[string]*sarama.TopicDetail{
		t.Log:   newDetail(max(s.Partitions, 1), replicas, logConfig),
		t.Retry: newDetail(FirstLogID, replicas, common, requiredRetryConfig, map[string]string{"segment.bytes": strconv.Itoa(max(copyBytes, 128<<20))}),
		t.State: newDetail(StatePartitionCount, replicas, common, requiredStateConfig, map[string]string{
			"segment.bytes": strconv.Itoa(max(copyBytes, 16<<20)), "min.compaction.lag.ms": "60000", "min.cleanable.dirty.ratio": "0.2",
		}),
	}
	maps.DeleteFunc(missing, func(name string, _ *sarama.TopicDetail) bool { return existing[name] != nil })
	err = errors.Join(
		createTopics(ctx, c, missing),
		validateTopic(t.Retry, existing[t.Retry], int(FirstLogID), configs[t.Retry], requiredRetryConfig),
		validateTopic(t.State, existing[t.State], StatePartitionCount, configs[t.State], requiredStateConfig),
	)
	if err != nil {
		return err
	}
	// A busy broker needs time to elect the leaders of new partitions.
	partitions := slices.Concat(client.ListPartitions(t.Log, 1), t.ListRetryPartitions(), client.ListPartitions(t.State, StatePartitionCount))
	for start := time.Now(); ; {
		_, err := c.GetEnds(ctx, partitions...)
		if err == nil {
			return t.RefreshLimits(ctx, c)
		}
		if time.Since(start) > leaderTimeout || !wake.Sleep(ctx, client.RetryDelay) {
			return err
		}
	}
}

// validateTopic checks an internal topic that an operator may have created.
func validateTopic(name string, topic *client.Topic, partitionCount int, actual, required map[string]string) error {
	if topic != nil && len(topic.Leaders) < partitionCount {
		return fmt.Errorf("topic %s has %d partitions, and needs %d", name, len(topic.Leaders), partitionCount)
	}
	for _, key := range slices.Sorted(maps.Keys(required)) {
		if value, found := actual[key]; found && value != required[key] {
			return fmt.Errorf("topic %s has %s=%s, which would lose events: set it to %s", name, key, value, required[key])
		}
	}
	return nil
}

func newDetail(partitionCount int32, replicas int16, configs ...map[string]string) *sarama.TopicDetail {
	entries := map[string]*string{"min.insync.replicas": new("1")}
	if replicas >= 3 {
		entries["min.insync.replicas"] = new("2")
	}
	for _, config := range configs {
		for key, value := range config {
			entries[key] = &value
		}
	}
	return &sarama.TopicDetail{NumPartitions: partitionCount, ReplicationFactor: replicas, ConfigEntries: entries}
}

// createTopics lists the arguments for kafka-topics.sh in its error if Kafka refuses.
func createTopics(ctx context.Context, c *client.Client, details map[string]*sarama.TopicDetail) error {
	if len(details) == 0 {
		return nil
	}
	err := c.CreateTopics(ctx, details)
	if _, isRefused := errors.AsType[*sarama.TopicError](err); !isRefused {
		return err
	}
	var commands []string
	for _, name := range slices.Sorted(maps.Keys(details)) {
		d := details[name]
		command := fmt.Sprintf("--topic %s --partitions %d --replication-factor %d", name, d.NumPartitions, d.ReplicationFactor)
		for _, key := range slices.Sorted(maps.Keys(d.ConfigEntries)) {
			command += " --config " + key + "=" + *d.ConfigEntries[key]
		}
		commands = append(commands, command)
	}
	return fmt.Errorf("creating topics: %w. Allow it, or create these: %s", err, strings.Join(commands, "; "))
}
