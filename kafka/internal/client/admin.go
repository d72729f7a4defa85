package client

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/IBM/sarama"
)

// Admin is a pool of sarama ClusterAdmins, because each serves one request at a time.
type Admin struct {
	seeds  []string
	config *sarama.Config
	slots  chan struct{}

	mu       sync.Mutex
	idle     []sarama.ClusterAdmin
	isClosed bool
}

func newAdmin(seeds []string, config sarama.Config) *Admin {
	config.Net.DialTimeout, config.Net.ReadTimeout, config.Admin.Timeout = requestTimeout/2, requestTimeout, requestTimeout*8/10
	config.Metadata.Full, config.Metadata.AllowAutoTopicCreation, config.Metadata.RefreshFrequency = false, false, 0
	config.Metadata.Retry.Max, config.Admin.Retry.Max = 0, 0 // retryTransient retries, and obeys its context
	return &Admin{seeds: seeds, config: &config, slots: make(chan struct{}, maxShortRequests)}
}

func (a *Admin) acquireAdmin() (sarama.ClusterAdmin, error) {
	a.mu.Lock()
	if last := len(a.idle) - 1; last >= 0 {
		defer a.mu.Unlock()
		admin := a.idle[last]
		a.idle = a.idle[:last]
		return admin, nil
	}
	a.mu.Unlock()
	return sarama.NewClusterAdmin(a.seeds, a.config)
}

// releaseAdmin closes admin after an error, which may come from its cached metadata.
func (a *Admin) releaseAdmin(admin sarama.ClusterAdmin, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err != nil || a.isClosed {
		_ = admin.Close()
	} else {
		a.idle = append(a.idle, admin)
	}
}

func (a *Admin) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, admin := range a.idle {
		_ = admin.Close()
	}
	a.idle, a.isClosed = nil, true
}

// callAdmin retries call after transient errors. sarama takes no context, so call
// runs in a goroutine that may outlive ctx by the request timeout.
func callAdmin[T any](ctx context.Context, a *Admin, call func(sarama.ClusterAdmin) (T, error)) (zero T, _ error) {
	select {
	case a.slots <- struct{}{}:
	case <-ctx.Done():
		return zero, ctx.Err()
	}
	var result T
	done := make(chan error, 1)
	go func() {
		defer func() { <-a.slots }()
		var err error
		result, err = retryTransient(ctx, func() (value T, err error) {
			admin, err := a.acquireAdmin()
			if err == nil {
				value, err = call(admin)
				a.releaseAdmin(admin, err)
			}
			return value, err
		})
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}

// run is callAdmin without a result. It ignores the given error codes.
func (a *Admin) run(ctx context.Context, call func(sarama.ClusterAdmin) error, ignored ...sarama.KError) error {
	_, err := callAdmin(ctx, a, func(admin sarama.ClusterAdmin) (any, error) {
		err := call(admin)
		if code, isCode := errors.AsType[sarama.KError](err); isCode && ToError(code, ignored...) == nil {
			return nil, nil
		}
		return nil, err
	})
	return err
}

// CreateTopics creates the topics that do not exist, with one request.
func (a *Admin) CreateTopics(ctx context.Context, topics map[string]*sarama.TopicDetail) error {
	return a.run(ctx, func(admin sarama.ClusterAdmin) error {
		controller, err := admin.Controller()
		if err != nil {
			return err
		}
		response, err := controller.CreateTopics(sarama.NewCreateTopicsRequest(a.config.Version, topics, a.config.Admin.Timeout, false))
		if err != nil {
			return err
		}
		for _, topicError := range response.TopicErrors {
			if ToError(topicError.Err, sarama.ErrTopicAlreadyExists) != nil {
				return topicError
			}
		}
		return nil
	})
}

// DeleteTopic deletes a topic if it exists.
func (c *Client) DeleteTopic(ctx context.Context, name string) error {
	err := c.run(ctx, func(admin sarama.ClusterAdmin) error { return admin.DeleteTopic(name) }, sarama.ErrUnknownTopicOrPartition)
	if err != nil {
		return fmt.Errorf("deleting topic %s: %w", name, err)
	}
	// Brokers apply the deletion after the controller has responded.
	_, err = retryTransient(ctx, func() (any, error) {
		remaining, _, err := c.DescribeTopics(ctx, name)
		if len(remaining) > 0 {
			err = fmt.Errorf("topic %s is still being deleted", name)
		}
		return nil, err
	})
	return err
}

// GetConfigs returns the values of keys by topic. It omits the topics whose
// configuration the user is not authorized to describe.
func (a *Admin) GetConfigs(ctx context.Context, keys []string, topics ...string) (map[string]map[string]string, error) {
	var resources []*sarama.ConfigResource
	for _, topic := range topics {
		resources = append(resources, &sarama.ConfigResource{Type: sarama.TopicResource, Name: topic, ConfigNames: keys})
	}
	return callAdmin(ctx, a, func(admin sarama.ClusterAdmin) (map[string]map[string]string, error) {
		results, err := admin.DescribeConfigs(resources, sarama.DescribeConfigsOptions{})
		configs := map[string]map[string]string{}
		for _, result := range results {
			if err := ToError(result.ErrorCode, sarama.ErrTopicAuthorizationFailed); err != nil {
				return nil, fmt.Errorf("describing the configuration of topic %s: %w", result.Name, err)
			}
			configs[result.Name] = map[string]string{}
			for _, entry := range result.Configs {
				configs[result.Name][entry.Name] = entry.Value
			}
		}
		return configs, err
	})
}

// DeleteRecords deletes the records before the offsets, which are keyed by partition.
func (a *Admin) DeleteRecords(ctx context.Context, topic string, offsets map[int32]int64) error {
	return a.run(ctx, func(admin sarama.ClusterAdmin) error { return admin.DeleteRecords(topic, offsets) })
}

// GetCommittedOffsets returns a group's offsets in a topic, with -1 where it has none.
func (a *Admin) GetCommittedOffsets(ctx context.Context, group, topic string, partitionCount int) ([]int64, error) {
	indexes := make([]int32, partitionCount)
	for i := range indexes {
		indexes[i] = int32(i)
	}
	return callAdmin(ctx, a, func(admin sarama.ClusterAdmin) (offsets []int64, err error) {
		response, err := admin.ListConsumerGroupOffsets(group, map[string][]int32{topic: indexes})
		if err != nil {
			return nil, fmt.Errorf("group %s: %w", group, err)
		}
		for _, index := range indexes {
			block := response.GetBlock(topic, index)
			if block == nil {
				return nil, sarama.ErrIncompleteResponse
			}
			offsets, err = append(offsets, block.Offset), errors.Join(err, ToError(block.Err))
		}
		return offsets, err
	})
}

// CommitOffsets stores offsets for a group that has no members.
func (a *Admin) CommitOffsets(ctx context.Context, group, topic string, offsets map[int32]sarama.OffsetAndMetadata) error {
	return a.run(ctx, func(admin sarama.ClusterAdmin) error {
		response, err := admin.AlterConsumerGroupOffsets(group, map[string]map[int32]sarama.OffsetAndMetadata{topic: offsets}, nil)
		if err != nil {
			return err
		}
		for _, code := range response.Errors[topic] {
			err = errors.Join(err, ToError(code))
		}
		return err
	})
}

// DeleteGroup deletes a group and its offsets, unless it has members.
func (a *Admin) DeleteGroup(ctx context.Context, group string) error {
	return a.run(ctx, func(admin sarama.ClusterAdmin) error { return admin.DeleteConsumerGroup(group) }, sarama.ErrGroupIDNotFound, sarama.ErrNonEmptyGroup)
}

// findNextRecord returns the offset of the first record at or after from. Compaction
// leaves batches without records, which sarama omits from a FetchResponse together
// with their offsets. Only its Consumer can advance past them.
func (a *Admin) findNextRecord(ctx context.Context, p Partition, from int64) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout/2)
	defer cancel()
	return callAdmin(ctx, a, func(sarama.ClusterAdmin) (int64, error) {
		consumer, err := sarama.NewConsumer(a.seeds, a.config)
		if err != nil {
			return 0, err
		}
		partition, err := consumer.ConsumePartition(p.Topic, p.Index, from)
		if err != nil {
			return 0, errors.Join(err, consumer.Close())
		}
		// Closing waits for the consumer's long poll.
		defer func() { go func() { _, _ = partition.Close(), consumer.Close() }() }()
		select {
		case message := <-partition.Messages():
			if message != nil {
				return message.Offset, nil
			}
		case <-ctx.Done():
		}
		return 0, fmt.Errorf("no record follows the empty batch at offset %d", from)
	})
}
