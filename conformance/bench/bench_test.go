package main

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"backstop.dev/conformance/load"
)

func TestWorkloadCountsEachDeliveryOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		router := newWorkloadRouter()
		w := router.add(2, 2, subscriberBehavior{failEvery: 2, failure: serverError})
		deliver := func(route, tag, n int) int {
			time.Sleep(time.Second)
			return router.handle(route, []load.ID{{Tag: tag, N: n}}).Status
		}
		if status := deliver(0, w.tag, 0); status != http.StatusInternalServerError {
			t.Errorf("the first attempt got %d", status)
		}
		deliver(0, w.tag, 0)
		deliver(0, w.tag, 1)
		deliver(0, w.tag, 1)
		deliver(1, w.tag, 1)
		deliver(1, w.tag+1, 0) // another run's
		if err := w.waitForDeliveries(t.Context()); err == nil || !strings.Contains(err.Error(), "3 of 4") || w.duplicates.Load() != 1 {
			t.Errorf("got %v and %d duplicates, expected 3 of 4 deliveries and 1", err, w.duplicates.Load())
		}
		if late, err := computeLateP99(w, 750*time.Millisecond); late != 250*time.Millisecond || err != nil {
			t.Errorf("the retry was %v late (%v), expected 250ms", late, err)
		}
		if _, err := computeLateP99(w, 2*time.Second); err == nil {
			t.Error("an early retry was not reported")
		}
	})
}

// Runs this small measure nothing useful. The test checks only that each case completes.
func TestEveryKindOfCaseRuns(t *testing.T) {
	if testing.Short() {
		t.Skip("-short: the benchmarks build and run backstop")
	}
	o := &options{duration: 50 * time.Millisecond, events: 200, waiting: 200, sink: "127.0.0.1:0"}
	dispatcher, err := openBackend(t.Context(), o, "inmemory")
	if err != nil {
		t.Fatal(err)
	}
	for name, count := range map[string]int{
		"fanout-10": 2000, "batch": 200, "keyed": 200, "cesql-100": 200, "replies": 400, "tls": 200, "failures": 200,
		"drain": 200, "replay": 200, "redrive": 200, "waiting": 2 * freshRate, "start-200": 201, "validate-1000": 1000,
	} {
		s, _ := findScenario(name)
		if r, err := runTrial(t.Context(), o, dispatcher, s); err != nil || r.Count != count || r.Elapsed <= 0 || r.Duplicates != 0 {
			t.Errorf("%s: got %+v, %v; expected a count of %d", name, r, err, count)
		}
	}
}
