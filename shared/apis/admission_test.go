package apis_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	kn "knative.dev/pkg/apis"
	"sigs.k8s.io/yaml"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/apis/apistest"
	"backstop.dev/shared/apis/strict"
	"backstop.dev/shared/model"
)

// configMapLookup is a Lookup with the operator's ConfigMaps and a Secret of every name.
type configMapLookup map[string]map[string]string

func (c configMapLookup) ConfigMap(_, name string) *corev1.ConfigMap {
	if c[name] == nil {
		return nil
	}
	return &corev1.ConfigMap{Data: c[name]}
}
func (configMapLookup) Secret(string, string) *corev1.Secret { return &corev1.Secret{} }
func (configMapLookup) IsOperator(namespace string) bool     { return namespace == "system" }

func (c configMapLookup) newContext(t *testing.T) context.Context {
	config, fieldErrors := apis.LoadConfig(t.Context(), apistest.Kinds, c)
	for _, configError := range fieldErrors {
		t.Fatal(configError.Err)
	}
	return apis.WithConfig(t.Context(), config)
}

// admitResource defaults and validates a resource, as the webhook does. stored is nil for a new one.
func admitResource(ctx context.Context, t *testing.T, kind, text string, stored apis.Resource) (apis.Resource, *kn.FieldError) {
	t.Helper()
	var r apis.Resource
	for _, gvk := range apistest.Kinds.GroupVersionKinds() {
		if gvk.Kind == kind {
			r = apistest.Kinds.New(gvk)
		}
	}
	r.SetNamespace("shop")
	if err := strict.YAML(text, r); err != nil {
		t.Fatal(err)
	}
	if stored != nil {
		ctx = kn.WithinUpdate(ctx, stored)
	}
	r.SetDefaults(ctx)
	return r, r.Validate(ctx)
}

func joinErrorPaths(errs *kn.FieldError) string {
	var all []string
	for _, err := range errs.WrappedErrors() {
		all = append(all, err.Paths...)
	}
	return strings.Join(all, " ")
}

const (
	subscriber  = `subscriber: {uri: "http://127.0.0.1"}`
	triggerSpec = `broker: b, ` + subscriber
	channelRef  = `channel: {apiVersion: messaging.knative.dev/v1, kind: Channel, name: c}`
)

func TestEachInvalidDeliveryValueIsRejectedByName(t *testing.T) {
	ctx := configMapLookup{}.newContext(t)
	for field, values := range map[string][]string{
		"retry": {"-1"}, "backoffPolicy": {"Linear", `""`}, "backoffDelay": {"-PT1S", "1s"}, "timeout": {"PT0S", "-PT1S"},
		"retryAfterMax": {"-PT1S"}, "format": {"xml"}, "backoffMax": {"PT0S", "P0D", "-PT1S", "10m", `""`, "PT"},
		"backoffJitter": {"-1", "101"}, "startPosition": {"yesterday", "-1"}, "endPosition": {`"0:1,0:2"`}, "ttl": {"PT0S"},
		"deduplicationWindow": {"PT1M"}, "maxBatchSize": {"0", "10001"}, "maxBatchWait": {"-PT1S"}, "order": {"fifo"},
		"maxConcurrency": {"0"}, "rateLimit": {"-0.5"}, "deadLetterSink": {"{}"},
	} {
		for _, value := range values {
			_, errs := admitResource(ctx, t, "Trigger", "spec: {"+triggerSpec+", delivery: {"+field+": "+value+"}}", nil)
			if got := joinErrorPaths(errs); got != "spec.delivery."+field {
				t.Errorf("%s: %s has errors at %q", field, value, got)
			}
			key := apis.AnnotationPrefix + field
			_, errs = admitResource(ctx, t, "Trigger", "{metadata: {annotations: {"+key+": '"+strings.Trim(value, `"`)+"'}}, spec: {"+triggerSpec+"}}", nil)
			if got := joinErrorPaths(errs); got != apis.AnnotationPath(key) {
				t.Errorf("%s: %s has errors at %q", key, value, got)
			}
		}
	}
}

func TestAdmissionOfNewResources(t *testing.T) {
	ctx := configMapLookup{}.newContext(t)
	const service = "ref: {apiVersion: v1, kind: Service, name: s}"
	for _, c := range []struct{ kind, spec, expected string }{
		{"Broker", `delivery: {startPosition: latest}`, "spec.delivery.startPosition"},
		{"Broker", `delivery: {deduplicationWindow: PT1M, retryAfterMax: PT0S, backoffDelay: PT0S}`, ""},
		{"Trigger", subscriber, "spec.broker"},
		{"Trigger", `broker: b`, "spec.subscriber"},
		{"Trigger", triggerSpec + `, brokerRef: {name: b}`, "spec.broker spec.brokerRef"},
		{"Trigger", subscriber + `, brokerRef: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: b, namespace: x}`, "spec.brokerRef.namespace"},
		{"Trigger", triggerSpec + `, filters: [{exact: {a: b}}, {cesql: "(("}]`, "spec.filters[1].cesql"},
		{"Trigger", `broker: b, subscriber: {uri: "ftp://127.0.0.1"}`, "spec.subscriber.uri"},
		{"Trigger", `broker: b, subscriber: {uri: "http://127.0.0.1:70000"}`, "spec.subscriber.uri"},
		{"Trigger", `broker: b, subscriber: {uri: /path}`, "spec.subscriber.uri"},
		{"Trigger", `broker: b, subscriber: {uri: /path, ` + service + `}`, ""},
		{"Trigger", `broker: b, subscriber: {uri: //127.0.0.1/path, ` + service + `}`, "spec.subscriber.uri"},
		{"Trigger", `broker: b, subscriber: {CACerts: malformed, ` + service + `}`, "spec.subscriber.CACerts"},
		{"Subscription", channelRef, "spec.subscriber"},
		{"Subscription", subscriber, "spec.channel"},
		{"Subscription", channelRef + ", reply: {}, " + subscriber, ""},
		{"Channel", `subscribers: [{uid: a}]`, "spec.subscribers"},
		{"Channel", `channelTemplate: {apiVersion: messaging.knative.dev/v1, kind: DiskChannel, spec: {shards: -1}}`, "spec.channelTemplate.spec.shards"},
		{"Channel", `channelTemplate: {apiVersion: example.com/v1, kind: TheirChannel, spec: {any: thing}}`, ""},
		{"DiskChannel", `shard: 2`, "spec.shard"},
		{"DiskChannel", `subscribers: [{delivery: {backoffMax: PT0S}}]`, "spec.subscribers[0].delivery.backoffMax"},
		{"PlainChannel", `shards: 2`, "spec.shards"},
	} {
		if _, errs := admitResource(ctx, t, c.kind, "spec: {"+c.spec+"}", nil); joinErrorPaths(errs) != c.expected {
			t.Errorf("%s {%s}: got %v, expected errors at %q", c.kind, c.spec, errs, c.expected)
		}
	}
}

func TestImmutableFields(t *testing.T) {
	ctx := configMapLookup{}.newContext(t)
	for _, c := range []struct{ kind, before, after, expected string }{
		{"Broker", `{}`, `metadata: {annotations: {eventing.knative.dev/broker.class: Disk}}`, apis.AnnotationPath(apis.BrokerClassAnnotation)},
		{"Broker", `{}`, `spec: {config: {apiVersion: v1, kind: ConfigMap, name: c}}`, "spec.config"},
		{"Trigger", "spec: {" + triggerSpec + "}", "spec: {broker: other, " + subscriber + "}", "spec.broker"},
		{"Subscription", "spec: {" + channelRef + ", " + subscriber + "}", "spec: {channel: {apiVersion: a/v1, kind: B, name: c}, " + subscriber + "}", "spec.channel"},
		{"Channel", `{}`, `spec: {channelTemplate: {apiVersion: messaging.knative.dev/v1, kind: DiskChannel}}`, "spec.channelTemplate"},
		{"Channel", `{}`, `spec: {delivery: {enabled: false}}`, ""},
		{"DiskChannel", `{}`, `spec: {shards: 2}`, "spec.shards"},
		{"DiskChannel", `{}`, `spec: {shards: 1}`, ""},
	} {
		stored, _ := admitResource(ctx, t, c.kind, c.before, nil)
		if _, errs := admitResource(ctx, t, c.kind, c.after, stored); joinErrorPaths(errs) != c.expected {
			t.Errorf("%s to %s: got %v, expected errors at %q", c.kind, c.after, errs, c.expected)
		}
	}
}

func TestADisabledGateRejectsOnlyNewUses(t *testing.T) {
	for field, gate := range map[string]string{"backoffMax": "delivery-backoff-max", "retryAfterMax": "delivery-retryafter", "timeout": "delivery-timeout"} {
		on, off := configMapLookup{}.newContext(t), configMapLookup{apis.FeaturesConfigMap: {gate: "Disabled"}}.newContext(t)
		forms := []string{"spec: {delivery: {" + field + ": PT1M}}"}
		if field == "backoffMax" {
			forms = append(forms, "metadata: {annotations: {delivery.backstop.dev/backoffMax: PT1M}}")
		}
		for _, kind := range []string{"Broker", "Channel", "DiskChannel"} {
			for _, uses := range forms {
				stored, errs := admitResource(on, t, kind, uses, nil)
				if errs != nil {
					t.Errorf("%s is off by default: %v", gate, errs)
				}
				plain, _ := admitResource(off, t, kind, "{}", nil)
				for _, before := range []apis.Resource{nil, plain} {
					if _, errs := admitResource(off, t, kind, uses, before); errs == nil || !strings.Contains(errs.Error(), gate) {
						t.Errorf("%s %s: a new use got %v", kind, uses, errs)
					}
				}
				if _, errs := admitResource(off, t, kind, strings.Replace(uses, "PT1M", "PT2M", 1), stored); errs != nil {
					t.Errorf("%s %s: an update got %v", kind, uses, errs)
				}
			}
		}
	}
}

func TestDefaults(t *testing.T) {
	ctx := configMapLookup{
		apis.BrokerDefaultsConfigMap: {"default-br-config": `
clusterDefault:
  brokerClass: Plain
  delivery: {retry: 5, backoffMax: PT1M}
  brokerClasses:
    Disk: {apiVersion: v1, kind: ConfigMap, name: disks, namespace: system}
namespaceDefaults:
  bank: {brokerClass: Disk}`},
		apis.ChannelDefaultsConfigMap: {"default-ch-config": `namespaceDefaults: {bank: {apiVersion: messaging.knative.dev/v1, kind: DiskChannel, spec: {shards: 3}}}`},
	}.newContext(t)
	for _, c := range []struct{ kind, text, expected string }{
		{"Broker", `{}`, `delivery: {retry: 5, backoffMax: PT1M}`},
		{"Broker", `spec: {delivery: {enabled: false}}`, `delivery: {retry: 5, backoffMax: PT1M, enabled: false}`},
		{"Broker", `spec: {delivery: {retry: 1}}`, `delivery: {retry: 1}`},
		{"Broker", `metadata: {annotations: {delivery.backstop.dev/backoffMax: PT1S}}`, `delivery: {retry: 5}`},
		{"Broker", `metadata: {namespace: bank}`, `config: {apiVersion: v1, kind: ConfigMap, name: disks, namespace: system}`},
		{"Channel", `{}`, `channelTemplate: {apiVersion: messaging.knative.dev/v1, kind: PlainChannel}`},
		{"Channel", `metadata: {namespace: bank}`, `channelTemplate: {apiVersion: messaging.knative.dev/v1, kind: DiskChannel, spec: {shards: 3}}`},
		{"DiskChannel", `spec: {delivery: {retry: 1}}`, `{shards: 1, delivery: {retry: 1}}`},
		{"Trigger", `spec: {broker: b, subscriber: {ref: {apiVersion: v1, kind: Service, name: s}}}`, `{broker: b, subscriber: {ref: {apiVersion: v1, kind: Service, name: s, namespace: shop}}}`},
	} {
		r, errs := admitResource(ctx, t, c.kind, c.text, nil)
		data, err := json.Marshal(r)
		var got, expected struct{ Spec any }
		if errs != nil || err != nil || json.Unmarshal(data, &got) != nil || yaml.Unmarshal([]byte(c.expected), &expected.Spec) != nil {
			t.Fatal(errs, err)
		}
		if diff := cmp.Diff(expected, got); diff != "" {
			t.Errorf("%s %s:\n%s", c.kind, c.text, diff)
		}
	}
}

func TestOnlyTheOperatorMayNameAnotherNamespacesSecret(t *testing.T) {
	source := apis.TopicSource{Ref: model.Ref{Namespace: "shop"}, Lookup: configMapLookup{}}
	for _, c := range []struct {
		configMap, secret string
		allowed           bool
	}{{"shop", "", true}, {"shop", "bank", false}, {"bank", "", false}, {"system", "", true}, {"system", "bank", true}} {
		secret, _ := source.Secret(&corev1.ConfigMap{Namespace: c.configMap}, c.secret, "s")
		if (secret != nil) != c.allowed {
			t.Errorf("%+v: got %v", c, secret)
		}
	}
}

func TestDeepCopySharesNothing(t *testing.T) {
	const text = `
metadata: {labels: {a: OLD}, creationTimestamp: "2030-01-01T00:00:00Z"}
spec:
  broker: b
  filters: [{not: {any: [{exact: {type: OLD}}]}}]
  subscriber: {uri: "http://user@127.0.0.1/OLD"}
  delivery: {backoffMax: OLD}
status: {conditions: [{type: Ready, message: OLD}]}`
	r, _ := admitResource(t.Context(), t, "Trigger", text, nil)
	before, _ := json.Marshal(r)
	c := r.DeepCopyObject().(*apis.Trigger)
	if same, _ := json.Marshal(c); string(same) != string(before) {
		t.Fatalf("the copy is %s, expected %s", same, before)
	}
	c.Labels["a"], c.Spec.Filters[0].Not.Any[0].Exact["type"], c.Spec.Subscriber.URI.Path = "NEW", "NEW", "NEW"
	*c.Spec.Delivery.BackoffMax, c.Status.Conditions[0].Message = "NEW", "NEW"
	if after, _ := json.Marshal(r); string(after) != string(before) {
		t.Errorf("the original became %s", after)
	}
}
