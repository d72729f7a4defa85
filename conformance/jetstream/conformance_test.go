// Package jetstream_test tests the JetStream backend from outside: the
// conformance suite, and what only this backend must show.
package jetstream_test

import (
	"context"
	"testing"

	"backstop.dev/conformance"
	"backstop.dev/conformance/rig"
	"backstop.dev/conformance/serve"
)

const brokerConfig = "natsjetstream.eventing.knative.dev/config"

func newHarness(flags ...string) serve.Harness {
	return serve.Harness{
		ChannelKind: serve.JetStreamChannel,
		BrokerClass: "NatsJetStreamBroker",
		Flags:       flags,
		Trim: func(_ context.Context, topic conformance.Resource) (conformance.Resource, error) {
			if topic.Kind == "Broker" {
				return topic.Annotated(brokerConfig, `{"stream": {"maxMsgs": 5}}`), nil
			}
			return topic.With(conformance.Fields{"stream": conformance.Fields{"config": conformance.Fields{"maxMsgs": 5}}}), nil
		},
	}
}

func startNATS(t *testing.T, o rig.NATSOptions) *rig.NATS {
	t.Helper()
	if testing.Short() {
		t.Skip("-short: needs a NATS server")
	}
	n, err := rig.StartNATS(t.Context(), o)
	requireNoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(n.Nodes[0].Logs())
		}
		requireNoError(t, n.Close())
	})
	return n
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestConformanceExternal(t *testing.T) {
	n := startNATS(t, rig.NATSOptions{})
	t.Parallel()
	conformance.Run(t, newHarness("--nats-url", n.URL))
}

func TestConformanceEmbedded(t *testing.T) {
	if testing.Short() {
		t.Skip("-short: the suite builds and runs backstop, and takes over a minute")
	}
	t.Parallel()
	h := newHarness()
	h.Lacks = map[conformance.Capability]string{conformance.Replicas: "an embedded server belongs to one process"}
	conformance.Run(t, h)
}
