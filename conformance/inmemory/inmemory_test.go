// Package inmemory_test runs the conformance suite on the in-memory backend.
package inmemory_test

import (
	"testing"

	"backstop.dev/conformance"
	"backstop.dev/conformance/serve"
)

func TestConformance(t *testing.T) {
	if testing.Short() {
		t.Skip("-short: the suite builds and runs backstop, and takes about half a minute")
	}
	conformance.Run(t, serve.Harness{
		ChannelKind: serve.InMemoryChannel,
		BrokerClass: "InMemory",
		Lacks: map[conformance.Capability]string{
			conformance.Durability: "memory does not survive the process",
			conformance.Replicas:   "processes do not share memory",
		},
	})
}
