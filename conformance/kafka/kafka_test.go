// Package kafka_test runs the conformance suite on Apache Kafka, and tests what
// requireExactly the Kafka backend does.
package kafka_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/IBM/sarama"

	"backstop.dev/conformance"
	"backstop.dev/conformance/rig"
	"backstop.dev/conformance/serve"
)

var sharedKafka *rig.Kafka

// startSharedKafka starts the broker that tests share, unless they disturb it.
var startSharedKafka = sync.OnceValue(func() (err error) {
	sharedKafka, err = rig.StartKafka(context.Background(), rig.KafkaOptions{Secure: true, Volatile: true, Config: "log.cleaner.backoff.ms=500\n"})
	return err
})

func TestMain(m *testing.M) {
	// These tests mostly wait, so more can run at once than there are processors.
	_ = flag.Set("test.parallel", "8")
	code := m.Run()
	if sharedKafka != nil {
		if err := sharedKafka.Close(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

func skipIfShort(t testing.TB) {
	if testing.Short() {
		t.Skip("-short: needs Apache Kafka")
	}
}

func getSharedKafka(t testing.TB) *rig.Kafka {
	skipIfShort(t)
	requireNoError(t, startSharedKafka())
	return sharedKafka
}

func startOwnKafka(t *testing.T, nodes int) *rig.Kafka {
	skipIfShort(t)
	k, err := rig.StartKafka(t.Context(), rig.KafkaOptions{Nodes: nodes, Volatile: true})
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, k.Close()) })
	return k
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func getFlags(k *rig.Kafka) []string {
	return []string{"--kafka-brokers", k.Brokers, "--kafka-session-timeout", "6s"}
}

// getTopicName is Knative's name for a resource's topic.
func getTopicName(r conformance.Resource) string {
	if r.Kind == "Broker" {
		return "knative-broker-" + r.Metadata.Namespace + "-" + r.Metadata.Name
	}
	return "knative-messaging-kafka." + r.Metadata.Namespace + "." + r.Metadata.Name
}

// deleteRecords deletes every record of a topic, as retention would.
func deleteRecords(k *rig.Kafka, topic string) error {
	return k.Admin(func(admin sarama.ClusterAdmin) error {
		described, err := admin.DescribeTopics([]string{topic})
		if err != nil {
			return err
		}
		ends := map[int32]int64{}
		for _, p := range described[0].Partitions {
			ends[p.ID] = sarama.OffsetNewest
		}
		return admin.DeleteRecords(topic, ends)
	})
}

func TestConformance(t *testing.T) {
	k := startOwnKafka(t, 1) // as it leaves thousands of partitions
	conformance.Run(t, serve.Harness{
		ChannelKind: serve.KafkaChannel,
		BrokerClass: "Kafka",
		Flags:       getFlags(k),
		Trim: func(_ context.Context, topic conformance.Resource) (conformance.Resource, error) {
			return topic, deleteRecords(k, getTopicName(topic))
		},
	})
}
