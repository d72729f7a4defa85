package serve

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"backstop.dev/conformance"
)

// The Channel of each backend.
var (
	InMemoryChannel  = conformance.Resource{APIVersion: "messaging.knative.dev/v1", Kind: "InMemoryChannel"}
	JetStreamChannel = conformance.Resource{APIVersion: "messaging.knative.dev/v1alpha1", Kind: "NatsJetStreamChannel"}
	// KafkaChannel has several partitions, so that replicas can share it.
	KafkaChannel = conformance.Resource{APIVersion: "messaging.knative.dev/v1", Kind: "KafkaChannel", Spec: conformance.Fields{"numPartitions": 4}}
)

// Harness is the conformance.Harness of one of Backstop's backends.
type Harness struct {
	ChannelKind conformance.Resource
	BrokerClass string
	// Flags are added to `backstop serve`.
	Flags []string
	// Lacks and Trim are those of conformance.Profile.
	Lacks map[conformance.Capability]string
	Trim  func(ctx context.Context, topic conformance.Resource) (conformance.Resource, error)
}

// Profile implements conformance.Harness.
func (h Harness) Profile() conformance.Profile {
	return conformance.Profile{Channel: h.ChannelKind, Broker: conformance.BrokerOfClass(h.BrokerClass), Lacks: h.Lacks, Trim: h.Trim, ReadsManifests: true}
}

// Deploy implements conformance.Harness.
func (h Harness) Deploy(t *testing.T, o conformance.Options) conformance.Deployment {
	flags := slices.Clone(h.Flags)
	if o.MaxHops > 0 {
		flags = append(flags, "--max-hops", strconv.Itoa(o.MaxHops))
	}
	for name, url := range o.Services {
		flags = append(flags, "--resolve", name+"="+url)
	}
	d, err := New(t.TempDir(), flags...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := d.Close(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Log(d.Logs())
		}
	})
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	if err := d.Scale(ctx, 1); err != nil {
		t.Fatal(err)
	}
	return d
}
