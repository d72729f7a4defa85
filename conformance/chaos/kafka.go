package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/IBM/sarama"

	"backstop.dev/conformance/rig"
	"backstop.dev/conformance/serve"
)

func (c *cluster) startKafka(ctx context.Context) error {
	servers, err := rig.StartKafka(ctx, rig.KafkaOptions{Nodes: nodeCount, Advertise: c.addProxy})
	if err != nil {
		return err
	}
	c.nodes, c.flags = servers.Nodes, []string{"--kafka-brokers", servers.Brokers, "--kafka-session-timeout", "6s"}
	c.channel = serve.KafkaChannel.With(map[string]any{"numPartitions": 2 * nodeCount, "replicationFactor": nodeCount})
	c.listLeaders = func(context.Context) (leaders []*rig.Server, err error) {
		all, err := listTopics(servers)
		for _, topic := range all {
			for _, p := range topic.Partitions {
				if strings.HasSuffix(topic.Name, "."+topicName) && p.Leader >= 0 {
					leaders = append(leaders, c.nodes[p.Leader])
				}
			}
		}
		return leaders, err
	}
	c.checkReplication = func(context.Context) error {
		all, err := listTopics(servers)
		for _, topic := range all {
			if slices.ContainsFunc(topic.Partitions, func(p *sarama.PartitionMetadata) bool { return p.Leader < 0 || len(p.Isr) < len(p.Replicas) }) {
				return fmt.Errorf("topic %s lacks a leader or a replica in sync", topic.Name)
			}
		}
		return err
	}
	return nil
}

func listTopics(servers *rig.Kafka) (all []*sarama.TopicMetadata, err error) {
	err = servers.Admin(func(admin sarama.ClusterAdmin) error {
		all, err = admin.DescribeTopics(nil)
		return err
	})
	if len(all) == 0 {
		return nil, errors.Join(errors.New("no topic is listed"), err)
	}
	return all, err
}
