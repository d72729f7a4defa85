package client

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/IBM/sarama"
)

// Topic is a topic's metadata.
type Topic struct {
	// Leaders holds the address of each partition's leader, or "" if it has none.
	Leaders           []string
	ReplicationFactor int
}

// Metadata caches the brokers and the partition leaders.
type Metadata struct {
	connections *Connections
	seeds       []string

	mu      sync.Mutex
	brokers []string // addresses; one that has failed comes last
	topics  map[string]*Topic
	epochs  leaderEpochs
}

// leaderEpochs holds the highest leader epochs that any broker has reported. A
// broker that was frozen or disconnected still reports itself as the leader of a
// log that ends early, which would make every later record appear lost.
type leaderEpochs map[string]topicEpochs

type topicEpochs struct {
	id      sarama.Uuid // changes, and resets the epochs, when the topic is created again
	highest map[int32]int32
}

// advance records the epochs of response, or fails if one is lower than before.
func (e leaderEpochs) advance(response *sarama.MetadataResponse) error {
	for _, t := range response.Topics {
		if t.Uuid == (sarama.Uuid{}) {
			continue
		}
		if e[t.Name].id != t.Uuid {
			e[t.Name] = topicEpochs{t.Uuid, map[int32]int32{}}
		}
		highest := e[t.Name].highest
		for _, p := range t.Partitions {
			if p.LeaderEpoch >= 0 && p.LeaderEpoch < highest[p.ID] {
				return fmt.Errorf("its metadata for topic %s is outdated: leader epoch %d after %d", t.Name, p.LeaderEpoch, highest[p.ID])
			}
			highest[p.ID] = max(highest[p.ID], p.LeaderEpoch)
		}
	}
	return nil
}

// sendToAny tries the brokers in sequence until one responds.
func sendToAny[Q, R any](ctx context.Context, m *Metadata, method func(*sarama.Broker, Q) (R, error), request Q) (response R, err error) {
	m.mu.Lock()
	addresses := slices.Concat(m.brokers, m.seeds)
	m.mu.Unlock()
	for i, address := range addresses {
		if slices.Index(addresses, address) < i {
			continue
		}
		response, err = sendShort(ctx, m.connections, address, method, request)
		if err == nil || ctx.Err() != nil {
			break
		}
		m.demoteBroker(address)
	}
	return response, err
}

func (m *Metadata) demoteBroker(address string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if i := slices.Index(m.brokers, address); i >= 0 {
		m.brokers = append(slices.Delete(m.brokers, i, i+1), address)
	}
}

// DescribeTopics returns the named topics that exist, or all topics for no names.
func (m *Metadata) DescribeTopics(ctx context.Context, names ...string) (topics map[string]*Topic, brokerCount int, err error) {
	response, err := sendToAny(ctx, m, m.fetchMetadata, sarama.NewMetadataRequest(m.connections.config.Version, names))
	if err != nil {
		return nil, 0, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	addresses := map[int32]string{}
	var brokers []string
	for _, b := range response.Brokers {
		addresses[b.ID()], brokers = b.Addr(), append(brokers, b.Addr())
	}
	slices.SortStableFunc(brokers, func(a, b string) int { return slices.Index(m.brokers, a) - slices.Index(m.brokers, b) })
	m.brokers, topics = brokers, map[string]*Topic{}
	for _, t := range response.Topics {
		if t.Err == sarama.ErrUnknownTopicOrPartition {
			delete(m.topics, t.Name)
			continue
		}
		if err := ToError(t.Err); err != nil {
			return nil, 0, fmt.Errorf("topic %s: %w", t.Name, err)
		}
		topic := &Topic{Leaders: make([]string, len(t.Partitions))}
		for _, p := range t.Partitions {
			topic.Leaders[p.ID], topic.ReplicationFactor = addresses[p.Leader], len(p.Replicas)
		}
		topics[t.Name] = topic
		if len(names) > 0 {
			m.topics[t.Name] = topic
		}
	}
	return topics, len(brokers), nil
}

// fetchMetadata fails if b's metadata is outdated, so that sendToAny tries the next broker.
func (m *Metadata) fetchMetadata(b *sarama.Broker, request *sarama.MetadataRequest) (*sarama.MetadataResponse, error) {
	response, err := b.GetMetadata(request)
	if err != nil || len(request.Topics) == 0 {
		return response, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return response, m.epochs.advance(response)
}

// FindCoordinator returns the address of a group's coordinator.
func (m *Metadata) FindCoordinator(ctx context.Context, group string) (string, error) {
	response, err := sendToAny(ctx, m, (*sarama.Broker).FindCoordinator, &sarama.FindCoordinatorRequest{Version: 2, CoordinatorKey: group})
	if err != nil {
		return "", err
	}
	if response.Err != sarama.ErrNoError {
		return "", response.Err
	}
	return response.Coordinator.Addr(), nil
}

func (m *Metadata) findLeader(ctx context.Context, p Partition) (string, error) {
	m.mu.Lock()
	topic := m.topics[p.Topic]
	m.mu.Unlock()
	if topic == nil || int(p.Index) >= len(topic.Leaders) || topic.Leaders[p.Index] == "" {
		topics, _, err := m.DescribeTopics(ctx, p.Topic)
		if err != nil {
			return "", err
		}
		topic = topics[p.Topic]
	}
	switch {
	case topic == nil || int(p.Index) >= len(topic.Leaders):
		return "", m.invalidateLeader(p, sarama.ErrUnknownTopicOrPartition)
	case topic.Leaders[p.Index] == "":
		return "", m.invalidateLeader(p, sarama.ErrLeaderNotAvailable)
	}
	return topic.Leaders[p.Index], nil
}

// invalidateLeader drops the cached leaders of p's topic, and returns err with p's name.
func (m *Metadata) invalidateLeader(p Partition, err error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.topics, p.Topic)
	return fmt.Errorf("topic %s, partition %d: %w", p.Topic, p.Index, err)
}

func (m *Metadata) forget(topics []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, topic := range topics {
		delete(m.topics, topic)
		delete(m.epochs, topic)
	}
}
