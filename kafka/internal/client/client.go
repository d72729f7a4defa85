// Package client connects to one Kafka cluster.
//
// Administration goes through sarama's ClusterAdmin. Fetches, writes and their
// metadata use sarama's Broker requests: its Consumer needs a fetch loop for each
// reader, its Producer cannot cancel a write, and its Client accepts outdated
// metadata from a former leader.
package client

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"

	"backstop.dev/shared/wake"
)

const (
	requestTimeout = 10 * time.Second
	// maxShortRequests bounds the connections that a burst of short requests opens.
	maxShortRequests = 16
	// RetryDelay separates two attempts of a failed request.
	RetryDelay = 100 * time.Millisecond
)

// sarama's metrics are never read, and take locks on every request.
func init() { metrics.UseNilMetrics = true }

// Partition identifies one partition of a topic.
type Partition struct {
	Topic string
	Index int32
}

// ListPartitions returns the first count partitions of a topic.
func ListPartitions(topic string, count int) []Partition {
	partitions := make([]Partition, count)
	for i := range partitions {
		partitions[i] = Partition{topic, int32(i)}
	}
	return partitions
}

// Client is safe for concurrent use.
type Client struct {
	*Admin
	*Connections
	*Metadata
	*Producer
}

// New returns a client without connecting. It uses the client ID and the TLS and
// SASL settings of config.
func New(seeds []string, config *sarama.Config) *Client {
	config.Version = sarama.V2_8_0_0
	connections := newConnections(*config)
	metadata := &Metadata{connections: connections, seeds: seeds, topics: map[string]*Topic{}, epochs: leaderEpochs{}}
	return &Client{newAdmin(seeds, *config), connections, metadata, newProducer(connections, metadata)}
}

// Forget drops the cached state of topics that are no longer in use.
func (c *Client) Forget(topics ...string) {
	c.Metadata.forget(topics)
	c.Producer.forget(topics)
}

// Close closes every connection. No other call may follow.
func (c *Client) Close() {
	c.Producer.close()
	c.Connections.close()
	c.Admin.close()
}

// ToError returns nil for ErrNoError and the ignored codes, and otherwise code.
func ToError(code sarama.KError, ignored ...sarama.KError) error {
	if code == sarama.ErrNoError || slices.Contains(ignored, code) {
		return nil
	}
	return code
}

// transientCodes lists the errors that a leader election or a new topic causes.
var transientCodes = []sarama.KError{
	sarama.ErrUnknownTopicOrPartition, sarama.ErrLeaderNotAvailable, sarama.ErrNotLeaderForPartition,
	sarama.ErrRequestTimedOut, sarama.ErrReplicaNotAvailable, sarama.ErrNetworkException,
	sarama.ErrOffsetsLoadInProgress, sarama.ErrConsumerCoordinatorNotAvailable, sarama.ErrNotCoordinatorForConsumer,
	sarama.ErrNotEnoughReplicas, sarama.ErrNotEnoughReplicasAfterAppend, sarama.ErrNotController,
	sarama.ErrKafkaStorageError, sarama.ErrFencedLeaderEpoch, sarama.ErrUnknownLeaderEpoch,
	sarama.ErrOffsetNotAvailable, sarama.ErrUnstableOffsetCommit, sarama.ErrThrottlingQuotaExceeded,
}

// IsTransient reports whether err is a network error or a code that a retry can clear.
func IsTransient(err error) bool {
	code, isCode := errors.AsType[sarama.KError](err)
	return !isCode || slices.Contains(transientCodes, code)
}

// retryTransient repeats attempt for up to five seconds while its error is transient.
func retryTransient[T any](ctx context.Context, attempt func() (T, error)) (T, error) {
	for start := time.Now(); ; {
		result, err := attempt()
		elapsed := time.Since(start)
		if err == nil || !IsTransient(err) || elapsed > requestTimeout/2 || !wake.Sleep(ctx, RetryDelay/4+elapsed/8) {
			return result, err
		}
	}
}
