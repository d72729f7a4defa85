package upgrade

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"backstop.dev/conformance"
	"backstop.dev/conformance/rig"
	"backstop.dev/conformance/serve"
)

// A Channel has one partition, so that its positions and its order are those of
// the other backends. The Broker has several.
var kafkaBackend = backend{
	name:    "kafka",
	channel: serve.KafkaChannel.With(fields{"numPartitions": 1, "retentionDuration": formatDuration(longWait)}),
	broker:  conformance.BrokerOfClass("Kafka"),
	configMaps: []conformance.Resource{{
		APIVersion: "v1", Kind: "ConfigMap",
		Metadata: conformance.Metadata{Namespace: "knative-eventing", Name: "kafka-broker-config"},
		Data:     map[string]string{"default.topic.partitions": "3", "default.topic.config.retention.ms": "-1"},
	}},
	startStorage: startKafkaStorage,
}

const kafkaDumpFile = "kafka.json"

// kafkaDump is the topics and committed offsets of a cluster. Unlike a log
// directory, it is independent of the broker's version and addresses.
type kafkaDump struct {
	Topics map[string]topicDump `json:"topics"`
	// GroupOffsets is keyed by group, topic and partition.
	GroupOffsets map[string]map[string]map[int32]sarama.OffsetAndMetadata `json:"groupOffsets"`
}

type topicDump struct {
	Config     map[string]*string `json:"config"`
	Partitions []partitionDump    `json:"partitions"`
}

// partitionDump holds records with consecutive offsets, starting at FirstOffset.
type partitionDump struct {
	FirstOffset int64        `json:"firstOffset"`
	Records     []recordDump `json:"records"`
}

// recordDump keeps nil and empty apart, since a nil Value is a tombstone.
type recordDump struct {
	Timestamp time.Time             `json:"timestamp"`
	Key       []byte                `json:"key"`
	Value     []byte                `json:"value"`
	Headers   []sarama.RecordHeader `json:"headers"`
}

type kafkaStorage struct {
	brokers  string
	client   sarama.Client
	admin    sarama.ClusterAdmin
	producer sarama.SyncProducer
}

func startKafkaStorage(t *testing.T, _ string) storage {
	cluster, err := rig.StartKafka(t.Context(), rig.KafkaOptions{Volatile: true})
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, cluster.Close()) })
	config := rig.KafkaConfig()
	config.Metadata.Full, config.Metadata.Retry.Max = true, 40
	config.Producer.Partitioner, config.Net.MaxOpenRequests = sarama.NewManualPartitioner, 1
	config.Consumer.MaxWaitTime = 10 * time.Millisecond
	s := kafkaStorage{brokers: cluster.Brokers}
	s.client, err = cluster.Connect(config)
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, s.client.Close()) })
	s.admin, err = sarama.NewClusterAdminFromClient(s.client)
	requireNoError(t, err)
	s.producer, err = sarama.NewSyncProducerFromClient(s.client)
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, s.producer.Close()) })
	return s
}

func (s kafkaStorage) getFlags() []string { return []string{"--kafka-brokers", s.brokers} }

func (s kafkaStorage) appendMalformed(t *testing.T, channelName string) {
	topic := "knative-messaging-kafka." + namespace + "." + channelName
	_, _, err := s.producer.SendMessage(&sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder(malformedBody)})
	requireNoError(t, err)
}

func (s kafkaStorage) save(t *testing.T, directory string) {
	dump := kafkaDump{Topics: map[string]topicDump{}, GroupOffsets: map[string]map[string]map[int32]sarama.OffsetAndMetadata{}}
	topics, err := s.admin.ListTopics()
	requireNoError(t, err)
	for name, detail := range topics {
		if strings.HasPrefix(name, "__") { // Kafka's internal topics
			continue
		}
		topic := topicDump{Config: detail.ConfigEntries}
		for partition := range detail.NumPartitions {
			topic.Partitions = append(topic.Partitions, s.dumpPartition(t, name, partition))
		}
		dump.Topics[name] = topic
	}
	groups, err := s.admin.ListConsumerGroups()
	requireNoError(t, err)
	for group := range groups {
		response, err := s.admin.ListConsumerGroupOffsets(group, nil)
		requireNoError(t, err)
		for topic, blocks := range response.Blocks {
			offsets := map[int32]sarama.OffsetAndMetadata{}
			for partition, block := range blocks {
				offsets[partition] = sarama.OffsetAndMetadata{Offset: block.Offset, Metadata: block.Metadata, LeaderEpoch: block.LeaderEpoch}
			}
			if dump.GroupOffsets[group] == nil {
				dump.GroupOffsets[group] = map[string]map[int32]sarama.OffsetAndMetadata{}
			}
			dump.GroupOffsets[group][topic] = offsets
		}
	}
	requireNoError(t, os.Mkdir(directory, 0o700))
	writeJSON(t, filepath.Join(directory, kafkaDumpFile), dump)
}

func (s kafkaStorage) dumpPartition(t *testing.T, topic string, partition int32) partitionDump {
	firstOffset, err := s.client.GetOffset(topic, partition, sarama.OffsetOldest)
	requireNoError(t, err)
	endOffset, err := s.client.GetOffset(topic, partition, sarama.OffsetNewest)
	requireNoError(t, err)
	consumer, err := sarama.NewConsumerFromClient(s.client)
	requireNoError(t, err)
	defer consumer.Close()
	reader, err := consumer.ConsumePartition(topic, partition, firstOffset)
	requireNoError(t, err)
	defer reader.Close()
	dump := partitionDump{FirstOffset: firstOffset}
	for offset := firstOffset; offset < endOffset; offset++ {
		m := <-reader.Messages()
		if m == nil || m.Offset != offset {
			t.Fatalf("topic %s, partition %d has no record at offset %d", topic, partition, offset)
		}
		record := recordDump{Timestamp: m.Timestamp.UTC(), Key: m.Key, Value: m.Value}
		for _, header := range m.Headers {
			record.Headers = append(record.Headers, *header)
		}
		dump.Records = append(dump.Records, record)
	}
	return dump
}

func (s kafkaStorage) restore(t *testing.T, directory string) {
	var dump kafkaDump
	readJSON(t, filepath.Join(directory, kafkaDumpFile), &dump)
	for name, topic := range dump.Topics {
		detail := sarama.TopicDetail{NumPartitions: int32(len(topic.Partitions)), ReplicationFactor: 1, ConfigEntries: topic.Config}
		requireNoError(t, s.admin.CreateTopic(name, &detail, false))
	}
	for name, topic := range dump.Topics {
		for partition, records := range topic.Partitions {
			s.restorePartition(t, name, int32(partition), records)
		}
	}
	for group, offsets := range dump.GroupOffsets {
		response, err := s.admin.AlterConsumerGroupOffsets(group, offsets, nil)
		requireNoError(t, err)
		for topic, results := range response.Errors {
			for partition, result := range results {
				if result != sarama.ErrNoError {
					t.Fatalf("committing for group %s, topic %s, partition %d: %v", group, topic, partition, result)
				}
			}
		}
	}
}

// restorePartition reproduces the offsets: it writes empty records below FirstOffset and deletes them.
func (s kafkaStorage) restorePartition(t *testing.T, topic string, partition int32, dump partitionDump) {
	s.waitForLeader(t, topic, partition)
	var messages []*sarama.ProducerMessage
	for _, record := range append(make([]recordDump, dump.FirstOffset), dump.Records...) {
		messages = append(messages, &sarama.ProducerMessage{
			Topic: topic, Partition: partition, Timestamp: record.Timestamp, Headers: record.Headers,
			Key: sarama.ByteEncoder(record.Key), Value: sarama.ByteEncoder(record.Value),
		})
	}
	requireNoError(t, s.producer.SendMessages(messages))
	for offset, m := range messages {
		if m.Offset != int64(offset) {
			t.Fatalf("topic %s, partition %d: a record got offset %d, expected %d", topic, partition, m.Offset, offset)
		}
	}
	if dump.FirstOffset > 0 {
		requireNoError(t, s.admin.DeleteRecords(topic, map[int32]int64{partition: dump.FirstOffset}))
	}
}

// waitForLeader prevents producer retries, which could reorder the records of a new partition.
func (s kafkaStorage) waitForLeader(t *testing.T, topic string, partition int32) {
	deadline := time.Now().Add(stepTimeout)
	for {
		_, err := s.client.GetOffset(topic, partition, sarama.OffsetNewest)
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("topic %s, partition %d has no leader: %v", topic, partition, err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}
