package manifest_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"backstop.dev/shared/apis/apistest"
	"backstop.dev/shared/model"
	"backstop.dev/shared/resolve"
)

// These tests cover package resolve, for which manifests are the simplest input.

const (
	messaging = "apiVersion: messaging.knative.dev/v1, "
	eventing  = "apiVersion: eventing.knative.dev/v1, "
)

// joinDocuments makes one document of each line, so that the nth is on line n.
func joinDocuments(documents ...string) (text string) {
	for _, document := range documents {
		text += "--- {" + document + "}\n"
	}
	return text
}

func newSubscription(kind, spec string) string {
	return messaging + "kind: Subscription, metadata: {name: s}, spec: {channel: {" + messaging + "kind: " + kind + ", name: orders}, " + spec + "}"
}

const toBilling = "subscriber: {ref: {apiVersion: v1, kind: Service, name: billing}}"

var (
	sameNameTopics = joinDocuments(messaging+"kind: Channel, metadata: {name: orders}", eventing+"kind: Broker, metadata: {name: orders}")

	brokerOnDisks = joinDocuments(
		eventing+"kind: Broker, metadata: {name: b}, spec: {config: {apiVersion: v1, kind: ConfigMap, name: disks}}",
		`apiVersion: v1, kind: ConfigMap, metadata: {name: disks}, data: {channel-template-spec: "{`+messaging+`kind: DiskChannel, spec: {shards: 4}}"}`,
	)
)

func TestWhichBackendStoresATopic(t *testing.T) {
	const disk = "metadata: {name: b, annotations: {eventing.knative.dev/broker.class: Disk}}"
	for text, expected := range map[string]struct {
		backend  string
		settings any
	}{
		channel: {"plain", nil},
		joinDocuments(eventing + "kind: Broker, metadata: {name: b}"):                                                                                     {"plain", nil},
		joinDocuments(eventing + "kind: Broker, metadata: {name: b}, spec: {config: {apiVersion: v1, kind: ConfigMap, name: config-br-default-channel}}"): {"plain", nil},
		joinDocuments(messaging + "kind: DiskChannel, metadata: {name: c}"):                                                                               {"disk", &apistest.Options{Shards: 1}},
		channel + "spec: {channelTemplate: {" + messaging + "kind: DiskChannel, spec: {shards: 2}}}":                                                      {"disk", &apistest.Options{Shards: 2}},
		brokerOnDisks: {"disk", &apistest.Options{Shards: 4}},
		strings.Replace(strings.Replace(brokerOnDisks, "{name: disks}", "{name: config-br-default-channel}", 1), "config: {apiVersion: v1, kind: ConfigMap, name: disks}", "", 1): {"disk", &apistest.Options{Shards: 4}},
		joinDocuments(
			eventing+"kind: Broker, "+disk+", spec: {config: {apiVersion: v1, kind: ConfigMap, name: c}}",
			"apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {secret: s}",
			"apiVersion: v1, kind: Secret, metadata: {name: s}, data: {password: b2xk}, stringData: {password: new}",
		): {"disk", "new"},
	} {
		if got := mustLoad(t, text).Topics[0]; got.Backend != expected.backend || !cmp.Equal(got.Settings, expected.settings) {
			t.Errorf("got %s with %+v from\n%s", got.Backend, got.Settings, text)
		}
	}
}

func TestATopicThatCannotBeStoredIsRejected(t *testing.T) {
	assertDiagnostics(t, load(t, strings.Replace(brokerOnDisks, "{name: disks}", "{name: other}", 1)), "1: error: Broker default/b: spec.config: the Broker's channel: no such ConfigMap")
	assertDiagnostics(t, load(t, strings.Replace(brokerOnDisks, "shards", "shard", 1)), "1: error: Broker default/b: spec.config: the Broker's channel: unknown field")
	assertDiagnostics(t, load(t, joinDocuments(eventing+"kind: Broker, metadata: {name: b, annotations: {eventing.knative.dev/broker.class: Rabbit}}")),
		"1: error: Broker default/b: metadata.annotations[eventing.knative.dev/broker.class]: must be one of [MTChannelBasedBroker Plain Disk]")
	assertDiagnostics(t, load(t, channel+"spec: {channelTemplate: {apiVersion: a/v1, kind: B}}"), "5: error: Channel default/orders: spec.channelTemplate.kind: no backend has")
	assertDiagnostics(t, load(t, joinDocuments(messaging+"kind: DiskChannel, metadata: {name: c}, spec: {subscribers: [{subscriberUri: 'http://127.0.0.1'}]}")),
		"1: error: DiskChannel default/c: spec.subscribers[0]: names no Subscription")
}

func TestASubscriptionTakesItsChannelsTemplateOrderAndSettings(t *testing.T) {
	parent := messaging + "kind: Channel, metadata: {name: orders}, spec: {delivery: {deduplicationWindow: PT1M}, channelTemplate: {" + messaging + "kind: DiskChannel, spec: {delivery: {retry: 2}}}}"
	child := newSubscription("DiskChannel", toBilling)
	topic := mustLoad(t, joinDocuments(parent, child)).Topics[0]
	if s := topic.Subscriptions[0]; topic.Deduplication != time.Minute || s.Delivery.Order != model.Keyed || s.Delivery.Backoff.Retries != 2 || s.Settings != topic.Settings {
		t.Errorf("got %+v under %+v", s, topic)
	}
	child = strings.Replace(child, "{name: s}", "{name: s, generation: 7, annotations: {disk.example.com/order: Ordered}}", 1)
	if s := mustLoad(t, joinDocuments(parent, child)).Topics[0].Subscriptions[0]; s.Delivery.Order != model.Ordered || s.Generation != 7 {
		t.Errorf("got %+v", s)
	}
}

func TestTopicsWithTheSameNameHaveDistinctAddresses(t *testing.T) {
	result := load(t, sameNameTopics)
	assertDiagnostics(t, result, "1: warning: Channel default/orders: metadata.name: /default/orders is the address of Broker default/orders")
	if got := slices.Concat(result.Model.Topics[0].Paths, result.Model.Topics[1].Paths); !slices.Equal(got, []string{"/channel/default/orders", "/default/orders", "/broker/default/orders"}) {
		t.Errorf("got %v", got)
	}
}

func TestDestinations(t *testing.T) {
	const service = "ref: {apiVersion: v1, kind: Service, name: "
	for destination, expected := range map[string]string{
		"uri: 'https://u:p@127.0.0.1/a%2Fb?c=d'":                                 "https://u:p@127.0.0.1/a%2Fb?c=d",
		service + "localhost}":                                                   "http://localhost",
		service + "billing}, uri: 'orders?x=1'":                                  "http://127.0.0.1:9090/in/orders?x=1",
		service + "billing}, uri: /orders":                                       "http://127.0.0.1:9090/orders",
		service + "billing, namespace: bank}":                                    "https://127.0.0.1:9091",
		"uri: 'http://billing.bank.svc.cluster.local/a'":                         "https://127.0.0.1:9091/a",
		"ref: {apiVersion: flows.knative.dev/v1, kind: Sequence, name: billing}": "http://127.0.0.1:9090/in/",
	} {
		got := mustLoad(t, channel+joinDocuments(newSubscription("Channel", "subscriber: {"+destination+"}"))).Topics[0].Subscriptions[0].Subscriber
		if got != (model.Destination{URL: expected}) {
			t.Errorf("%s: got %+v, expected %s", destination, got, expected)
		}
	}
	for destination, expected := range map[string]string{
		"ref: {" + eventing + "kind: Broker, name: gone}":               "ref.name: there is no Broker default/gone",
		"ref: {" + messaging + "kind: Channel, name: orders}, uri: /in": "uri: has no meaning",
		service + "billing}, audience: someone":                         "audience: needs a Kubernetes cluster",
	} {
		assertDiagnostics(t, load(t, channel+joinDocuments(newSubscription("Channel", "subscriber: {"+destination+"}"))), "5: error: Subscription default/s: spec.subscriber."+expected)
	}
}

func TestRefsToTopicsStayInTheProcess(t *testing.T) {
	dead := "delivery: {retry: 1, deadLetterSink: {ref: {" + eventing + "kind: Broker, name: dead}}}"
	parent := messaging + "kind: Channel, metadata: {name: orders}, spec: {" + dead + "}"
	child := newSubscription("Channel", toBilling+", delivery: {retry: 2}, reply: {ref: {"+messaging+"kind: PlainChannel, name: orders}}")
	m := mustLoad(t, joinDocuments(parent, child, eventing+"kind: Broker, metadata: {name: dead}"))
	if s := m.Topics[0].Subscriptions[0]; *s.Reply.Topic != m.Topics[0].Ref || *s.Delivery.DeadLetterSink.Topic != m.Topics[1].Ref {
		t.Errorf("the reply goes to %v and dead letters to %v", s.Reply.Topic, s.Delivery.DeadLetterSink.Topic)
	}
	assertDiagnostics(t, load(t, joinDocuments(parent, child)), "1: error: Channel default/orders: spec.delivery.deadLetterSink.ref.name: there is no Broker default/dead")
}

func TestWarnings(t *testing.T) {
	for _, c := range []struct{ parent, child, expected string }{
		{"", "retry: 100, backoffDelay: PT1S", "waits grow past a day from retry 18 of 100"},
		{"retry: 2147483647, backoffPolicy: linear, backoffDelay: PT1H", "", "waits grow past a day from retry 26 of 2147483647"},
		{"", "retry: 17, backoffDelay: PT1S", ""},
		{"", "retry: 100, backoffMax: P2D", ""},
		{"", "retry: 100, ttl: PT1H", ""},
		{"retry: 5", "timeout: PT1S", "hides retry: 5 of Channel default/orders"},
		{"", "backoffMax: PT1S", "hides the default of 10 retries"},
		{"retry: 5, backoffMax: PT1S", "retry: 6", "hides the backoffMax of Channel default/orders"},
		{"retry: 5", "retry: 0", ""},
		{"retry: 5", "enabled: false", ""},
	} {
		var expected []string
		if c.expected != "" {
			expected = []string{"2: warning: Subscription default/s: spec.delivery: " + c.expected}
		}
		parent := messaging + "kind: Channel, metadata: {name: orders}, spec: {delivery: {" + c.parent + "}}"
		assertDiagnostics(t, load(t, joinDocuments(parent, newSubscription("Channel", toBilling+", delivery: {"+c.child+"}"))), expected...)
	}
}

func TestMalformedServices(t *testing.T) {
	for _, pairs := range [][]string{{"a"}, {"=http://127.0.0.1"}, {"a="}, {"a=127.0.0.1:80"}, {"a=http://127.0.0.1", "a=http://127.0.0.1"}} {
		if _, err := resolve.ParseServices(pairs); err == nil {
			t.Errorf("%q was accepted", pairs)
		}
	}
}
