package kafka

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"backstop.dev/kafka/internal/config"
	"backstop.dev/shared/apis"
	"backstop.dev/shared/manifest"
	"backstop.dev/shared/model"
)

const (
	channelYAML = `
apiVersion: messaging.knative.dev/v1beta1
kind: KafkaChannel
metadata: {name: c, namespace: ns}
`
	subscriptionYAML = `
apiVersion: messaging.knative.dev/v1
kind: Subscription
metadata: {name: s, namespace: ns, uid: 1-2}
spec:
  channel: {apiVersion: messaging.knative.dev/v1beta1, kind: KafkaChannel, name: c}
  subscriber: {uri: "http://127.0.0.1:1"}
`
	brokerYAML = `
apiVersion: eventing.knative.dev/v1
kind: Broker
metadata: {name: b, namespace: ns, annotations: {eventing.knative.dev/broker.class: Kafka}}
`
	configReference = "spec: {config: {apiVersion: v1, kind: ConfigMap, name: mine}}\n"
	triggerYAML     = `
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata: {name: t, namespace: ns}
spec: {broker: b, subscriber: {uri: "http://127.0.0.1:1"}}
`
)

func formatConfigMap(namespace, name, data string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: %s}\ndata: {%s}\n", name, namespace, data)
}

func formatSecret(namespace, data string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: auth, namespace: %s}\nstringData: {%s}\n", namespace, data)
}

func annotateBroker(annotation string) string {
	return strings.Replace(brokerYAML, "Kafka}", "Kafka, "+annotation+"}", 1)
}

func loadDocuments(t *testing.T, documents []string) *manifest.Result {
	loader := manifest.Loader{Kinds: apis.Kinds{Kind}}
	return loader.Load(t.Context(), []manifest.File{{Name: "f.yaml", Data: []byte(strings.Join(documents, "\n---\n"))}})
}

func TestSettingsFollowKnative(t *testing.T) {
	noConfig := map[string]string{}
	for name, c := range map[string]struct {
		documents []string
		expected  Settings
		group     string
		order     model.Order
	}{
		"a channel": {
			[]string{channelYAML, subscriptionYAML},
			Settings{Topic: "knative-messaging-kafka.ns.c", Partitions: 1, Config: map[string]string{"retention.ms": "604800000"}},
			"kafka.ns.c.1-2", model.Keyed,
		},
		"a channel with the operator's Secret": {
			[]string{
				channelYAML + "spec: {numPartitions: 3, replicationFactor: 2, retentionDuration: PT1M}", subscriptionYAML,
				formatConfigMap("knative-eventing", "kafka-channel-config", "bootstrap.servers: 'SSL://127.0.0.1:1, 127.0.0.1:2', auth.secret.ref.name: auth, auth.secret.ref.namespace: other"),
				formatSecret("other", "username: u, password: p, tls.enabled: 'true'"),
			},
			Settings{
				Connection: Connection{Brokers: "127.0.0.1:1,127.0.0.1:2", TLS: true, Mechanism: "PLAIN", User: "u", Password: "p"},
				Topic:      "knative-messaging-kafka.ns.c", Partitions: 3, Replicas: 2, Config: map[string]string{"retention.ms": "60000"},
			},
			"kafka.ns.c.1-2", model.Keyed,
		},
		"a Broker": {
			[]string{brokerYAML, triggerYAML},
			Settings{Topic: "knative-broker-ns-b", Partitions: 10, Config: noConfig}, "knative-trigger-ns-t", model.Unordered,
		},
		"a Broker with a ConfigMap that names no cluster": {
			[]string{
				brokerYAML + configReference, triggerYAML,
				formatConfigMap("ns", "mine", "default.topic.partitions: '2', default.topic.replication.factor: '3', default.topic.config.retention.bytes: '9'"),
				formatConfigMap("knative-eventing", "kafka-broker-config", "bootstrap.servers: '127.0.0.1:1'"),
			},
			Settings{Connection: Connection{Brokers: "127.0.0.1:1"}, Topic: "knative-broker-ns-b", Partitions: 2, Replicas: 3, Config: map[string]string{"retention.bytes": "9"}},
			"knative-trigger-ns-t", model.Unordered,
		},
		"templates": {
			[]string{brokerYAML, triggerYAML, formatConfigMap("knative-eventing", "config-kafka-features", "brokers-topic-template: 'b.{{ .Name }}', triggers.consumergroup.template: 'g.{{ .Name }}'")},
			Settings{Topic: "b.b", Partitions: 10, Config: noConfig}, "g.t", model.Unordered,
		},
		"pinned names": {
			[]string{brokerYAML + "status: {annotations: {default.topic: old}}", triggerYAML + "status: {annotations: {group.id: older}}"},
			Settings{Topic: "old", Partitions: 10, Config: noConfig}, "older", model.Unordered,
		},
		"annotations": {
			[]string{annotateBroker(config.ExternalTopicAnnotation + ": theirs"), strings.Replace(triggerYAML, "ns}", "ns, annotations: {"+orderAnnotation+": Ordered}}", 1)},
			Settings{Topic: "theirs", External: true, Partitions: 10, Config: noConfig}, "knative-trigger-ns-t", model.Ordered,
		},
	} {
		t.Run(name, func(t *testing.T) {
			result := loadDocuments(t, c.documents)
			if result.Model == nil {
				t.Fatal(result.Diagnostics)
			}
			topic := result.Model.Topics[0]
			if !reflect.DeepEqual(topic.Settings, c.expected) {
				t.Errorf("got %#v", topic.Settings)
			}
			if s := topic.Subscriptions[0]; s.Settings != (SubscriptionSettings{Group: c.group}) || s.Delivery.Order != c.order {
				t.Errorf("got %v, %s", s.Settings, s.Delivery.Order)
			}
		})
	}
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	withConfig := func(data string) []string {
		return []string{brokerYAML + configReference, formatConfigMap("ns", "mine", data)}
	}
	withSecret := func(data string) []string {
		return append(withConfig("auth.secret.ref.name: auth"), formatSecret("ns", data))
	}
	for expected, documents := range map[string][]string{
		"numPartitions":            {channelYAML + "spec: {numPartitions: -1}"},
		"replicationFactor":        {channelYAML + "spec: {replicationFactor: -1}"},
		"retentionDuration":        {channelYAML + "spec: {retentionDuration: 7d}"},
		"not a Kafka topic name":   {annotateBroker(config.ExternalTopicAnnotation + ": a/b")},
		"Backstop's or Kafka's":    {annotateBroker(config.ExternalTopicAnnotation + ": backstop-state.broker.other.b")},
		"no ConfigMap ns/mine":     {brokerYAML + configReference},
		"config-kafka-features":    {brokerYAML, formatConfigMap("knative-eventing", "config-kafka-features", "brokers-topic-template: '{{ .Nope }}'")},
		"not a host:port":          withConfig("bootstrap.servers: nowhere"),
		"default.topic.partitions": withConfig("default.topic.partitions: many"),
		"bootstrap.server: no":     withConfig("bootstrap.server: '127.0.0.1:1'"),
		"does not exist":           withConfig("auth.secret.ref.name: auth"),
		"protocol must be":         withSecret("protocol: TLS"),
		"OAUTHBEARER":              withSecret("protocol: SASL_SSL, sasl.mechanism: OAUTHBEARER"),
		"user and password":        withSecret("protocol: SASL_SSL, password: hunter2"),
		"ca.crt":                   withSecret("protocol: SSL, ca.crt: hunter2"),
		"user.crt and user.key":    withSecret("protocol: SSL, user.key: hunter2"),
	} {
		result := loadDocuments(t, documents)
		if message := fmt.Sprint(result.Diagnostics); result.Model != nil || !strings.Contains(message, expected) || strings.Contains(message, "hunter2") {
			t.Errorf("got %s, expected a refusal with %q", message, expected)
		}
	}
}
