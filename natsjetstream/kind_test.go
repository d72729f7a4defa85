package natsjetstream

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"backstop.dev/natsjetstream/internal/config"
	"backstop.dev/shared/apis"
	"backstop.dev/shared/backoff"
	"backstop.dev/shared/manifest"
	"backstop.dev/shared/model"
)

func loadManifests(t *testing.T, documents ...string) *manifest.Result {
	loader := manifest.Loader{Kinds: apis.Kinds{Kind}}
	return loader.Load(t.Context(), []manifest.File{{Name: "test.yaml", Data: []byte(strings.Join(documents, "\n---\n"))}})
}

func formatChannel(spec string) string {
	return "{apiVersion: messaging.knative.dev/v1alpha1, kind: NatsJetStreamChannel, metadata: {name: c}, spec: {" + spec + "}}"
}

func formatBroker(annotation string) string {
	if annotation != "" {
		annotation = fmt.Sprintf(", %s: %q", "natsjetstream.eventing.knative.dev/config", annotation)
	}
	return "{apiVersion: eventing.knative.dev/v1, kind: Broker, metadata: {name: b, annotations: {eventing.knative.dev/broker.class: NatsJetStreamBroker" + annotation + "}}}"
}

func formatConfigMap(name, key, value string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {%s: %q}}", name, key, value)
}

func TestSettingsComeFromResources(t *testing.T) {
	replicas := func(n int) config.Settings {
		return config.Settings{Stream: config.Stream{Config: config.StreamConfig{Replicas: n}}}
	}
	defaults := formatConfigMap("natsjetstream-broker-config", "config", "{clusterDefault: {stream: {replicas: 2, maxMsgs: 9}}, namespaceDefaults: {default: {stream: {replicas: 3}}}}")
	connections := formatConfigMap("config-nats", "eventing-nats", "url: nats://127.0.0.1:1") + "\n---\n" +
		formatConfigMap("config-nats-broker", "eventing-nats", "{url: 'nats://127.0.0.1:2', connOpts: {reconnectWaitMilliseconds: 20}, auth: {credentialFile: {secret: {name: s}}}}") +
		"\n---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {nats.creds: jwt}}"
	for name, c := range map[string]struct {
		documents []string
		expected  config.Settings
	}{
		"nothing": {[]string{formatBroker("")}, config.Settings{}},
		"channel": {
			[]string{formatChannel("stream: {overrideName: S, config: {maxAge: 1h}}, consumerConfigTemplate: {deliverPolicy: All}")},
			config.Settings{Stream: config.Stream{OverrideName: "S", Config: config.StreamConfig{MaxAge: toDuration(time.Hour)}}, Consumer: config.ConsumerTemplate{DeliverPolicy: config.DeliverAll}},
		},
		"the namespace's default wins whole": {[]string{formatBroker(""), defaults}, replicas(3)},
		"the annotation wins":                {[]string{formatBroker(`{"stream": {"replicas": 5}}`), defaults}, replicas(5)},
		"the annotation names a ConfigMap":   {[]string{formatBroker("mine"), defaults, formatConfigMap("mine", "config", "stream: {replicas: 4}")}, replicas(4)},
		"a channel's connection":             {[]string{formatChannel(""), connections}, config.Settings{Connection: Connection{URL: "nats://127.0.0.1:1"}}},
		"a Broker's connection": {
			[]string{formatBroker(""), connections},
			config.Settings{Connection: Connection{URL: "nats://127.0.0.1:2", Credentials: "jwt", ReconnectWait: 20 * time.Millisecond}},
		},
	} {
		if got := loadManifests(t, c.documents...); got.Model == nil {
			t.Errorf("%s: %v", name, got.Diagnostics)
		} else if settings := got.Model.Topics[0].Settings; !reflect.DeepEqual(settings, c.expected) {
			t.Errorf("%s: got %+v", name, settings)
		}
	}
}

func TestUnsupportedFieldsAreRefusedByName(t *testing.T) {
	for expected, documents := range map[string][]string{
		"spec.stream.config.retention":                {formatChannel("stream: {config: {retention: Work}}")},
		"spec.stream.config.noAck":                    {formatChannel("stream: {config: {noAck: true}}")},
		"spec.stream.config.additionalSubjects[0]":    {formatChannel("stream: {config: {additionalSubjects: ['a b']}}")},
		"spec.stream.overrideName":                    {formatChannel("stream: {overrideName: a.b}")},
		"spec.consumerConfigTemplate.maxDeliver":      {formatChannel("consumerConfigTemplate: {maxDeliver: 3}")},
		"spec.consumerConfigTemplate.consumerType":    {formatChannel("consumerConfigTemplate: {consumerType: Push}")},
		"spec.consumerConfigTemplate.optStartTime":    {formatChannel("consumerConfigTemplate: {deliverPolicy: ByStartTime}")},
		"spec.deploymentSpecTemplate":                 {formatChannel("deploymentSpecTemplate: {labels: {a: b}}")},
		"stream.replica: unknown field":               {formatBroker(`{"stream": {"replica": 5}}`)},
		"neither JSON nor the name of a ConfigMap":    {formatBroker("missing")},
		"config-nats: the NATS URL is malformed":      {formatChannel(""), formatConfigMap("config-nats", "eventing-nats", "url: http://127.0.0.1:1")},
		"Secret default/absent, which does not exist": {formatChannel(""), formatConfigMap("config-nats", "eventing-nats", "tls: {secret: {name: absent}}")},
	} {
		if got := loadManifests(t, documents...); got.Model != nil || !strings.Contains(fmt.Sprint(got.Diagnostics), expected) {
			t.Errorf("got %v, expected %q", got.Diagnostics, expected)
		}
	}
}

func TestDescribeWaitsShowsTheArray(t *testing.T) {
	d := model.DefaultDelivery()
	d.Backoff = backoff.Schedule{Retries: 50, Delay: 2 * time.Second, Max: 10 * time.Second}
	if text := describeWaits(d); !strings.Contains(text, "[2s 4s 8s 10s]") {
		t.Error(text)
	}
}
