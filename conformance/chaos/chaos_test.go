package main

import (
	"strings"
	"testing"
)

func runShortExperiment(t *testing.T, o options) error {
	if testing.Short() {
		t.Skip("-short: fault runs start real servers and dispatchers")
	}
	o.seed, o.replicas, o.rate, o.bytes, o.batch = 1, 2, 200, 256, 1
	return runExperiment(t.Context(), o, t.TempDir(), t.Logf)
}

func TestNoEventIsLostUnderAnyFault(t *testing.T) {
	for _, backend := range []string{"jetstream", "kafka"} {
		t.Run(backend, func(t *testing.T) {
			if err := runShortExperiment(t, options{backend: backend, events: 5000, faultCount: len(faults)}); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestCheckerDetectsInjectedLoss(t *testing.T) {
	err := runShortExperiment(t, options{backend: "embedded", events: 500, injectsLoss: true})
	if err == nil || !strings.HasPrefix(err.Error(), "lost: ") {
		t.Errorf("got %v, expected lost events", err)
	}
}
