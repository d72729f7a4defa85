package main

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"backstop.dev/conformance"
	"backstop.dev/conformance/load"
)

// knative is the name of the baseline, as a value of scenario.compareWith.
const knative = "knative"

// scenario is one row of the matrix. Zero fields default to the first row:
// a Channel, one subscriber that responds at once, 1 KiB, 64 connections.
type scenario struct {
	name, description string
	// compareWith is the other run of each pair: knative, another scenario on the
	// same backend, or nothing.
	compareWith string
	// long scenarios run only when they are named.
	long bool

	shape       load.Shape
	connections int
	// rate, unless zero, fixes the events a second.
	rate float64
	// durationFactor, unless zero, multiplies the length of a run.
	durationFactor float64

	broker      bool
	subscribers int
	// idleTriggers is the number of further Triggers, which match nothing.
	idleTriggers int
	cesql        bool
	// topics multiplies the Broker and its Triggers.
	topics                  int
	delivery, topicDelivery conformance.Fields
	tls                     bool
	subscriberBehavior

	measure func(context.Context, *trial) (result, error)
}

var (
	serverError = load.Response{Status: http.StatusInternalServerError}
	// retryWait is the backoff of events whose lateness is measured.
	retryWait   = time.Second
	retryPolicy = conformance.Fields{"retry": 3, "backoffPolicy": "exponential", "backoffDelay": "PT1S", "retryAfterMax": "PT1H"}
)

var scenarios = []scenario{
	{name: "1k", description: "1 KiB binary events, one subscriber", compareWith: knative},
	{name: "fanout-10", description: "ten subscribers", compareWith: knative, subscribers: 10},
	{name: "64k", description: "64 KiB events", compareWith: knative, shape: load.Shape{Bytes: 64 << 10}},
	{name: "broker", description: "a Broker and one Trigger", compareWith: "1k", broker: true},
	{name: "batch", description: "batches of 100, in and out", compareWith: "1k", shape: load.Shape{Batch: 100}, delivery: conformance.Fields{"maxBatchSize": 100}},
	{name: "dedup", description: "de-duplication on", compareWith: "1k", topicDelivery: conformance.Fields{"deduplicationWindow": "PT2M"}},
	{name: "keyed", description: "keyed order over 1,000 keys", compareWith: "1k", shape: load.Shape{Keys: 1000}, delivery: conformance.Fields{"order": "keyed"}},
	{name: "drain", description: "a backlog after a pause", compareWith: "1k", measure: measureDrain},

	{name: "100b", description: "100 B events", compareWith: knative, shape: load.Shape{Bytes: 100}},
	{name: "10k", description: "10 KiB events", compareWith: knative, shape: load.Shape{Bytes: 10 << 10}},
	{name: "900k", description: "900 KB events", compareWith: knative, shape: load.Shape{Bytes: 900_000}},
	{name: "structured", description: "structured ingress", compareWith: knative, shape: load.Shape{Structured: true}},
	{name: "batch-ingress", description: "batches of 100 in, single events out", compareWith: "1k", shape: load.Shape{Batch: 100}},
	{name: "fanout-100", description: "100 subscribers", compareWith: knative, subscribers: 100},
	{name: "triggers-1000", description: "1,000 Triggers with exact filters, one matching", compareWith: "broker", broker: true, idleTriggers: 999},
	{name: "cesql-100", description: "100 Triggers with CESQL filters, one matching", compareWith: "broker", broker: true, idleTriggers: 99, cesql: true},
	{name: "replies", description: "every event gets a reply, which is delivered", compareWith: knative, subscriberBehavior: subscriberBehavior{reply: true}},
	{name: "tls", description: "TLS at ingress and to the subscriber", compareWith: knative, tls: true},
	{name: "slow", description: "a subscriber that takes 50 ms", compareWith: knative, subscriberBehavior: subscriberBehavior{delay: 50 * time.Millisecond}},
	{name: "failures", description: "10% fail once, and are retried at once", compareWith: knative, subscriberBehavior: subscriberBehavior{failEvery: 10, failure: serverError},
		delivery: conformance.Fields{"retry": 3, "backoffPolicy": "linear", "backoffDelay": "PT0.1S"}},
	{name: "one-connection", description: "a single producer connection", compareWith: knative, connections: 1},
	{name: "latency", description: "a fixed 2,000 events a second", compareWith: knative, rate: 2000},
	{name: "lateness", description: "a fixed 1,000 failures a second, each retried after 1 s", rate: 1000, durationFactor: 2, delivery: retryPolicy,
		subscriberBehavior: subscriberBehavior{failEvery: 1, failure: serverError}, measure: measureLateness},
	{name: "replay", description: "a replay of what was delivered", compareWith: "1k", measure: measureReplay},
	{name: "redrive", description: "a redrive of parked events", compareWith: "1k", measure: measureRedrive},

	{name: "events-x1", description: "a short run", durationFactor: 0.3, long: true},
	{name: "events-x10", description: "ten times the events", compareWith: "events-x1", durationFactor: 3, long: true},
	{name: "backlog-x1", description: "a short backlog", durationFactor: 0.1, measure: measureDrain, long: true},
	{name: "backlog-x10", description: "ten times the backlog", compareWith: "backlog-x1", measure: measureDrain, long: true},
	{name: "validate-1000", description: "validate, 1,000 resources", broker: true, idleTriggers: 998, measure: measureValidation, long: true},
	{name: "validate-10000", description: "validate, 10,000 resources", compareWith: "validate-1000", broker: true, idleTriggers: 998, topics: 10, measure: measureValidation, long: true},
	{name: "start-200", description: "start-up until ready, 200 Triggers", broker: true, idleTriggers: 199, measure: measureStartup, long: true},
	{name: "start-1000", description: "start-up until ready, 1,000 resources", broker: true, idleTriggers: 998, measure: measureStartup, long: true},
	{name: "start-10000", description: "start-up until ready, 10,000 resources", compareWith: "start-1000", broker: true, idleTriggers: 998, topics: 10, measure: measureStartup, long: true},
	{name: "waiting", description: "fresh events and short retries, while -waiting events wait for a Retry-After", delivery: retryPolicy, measure: measureWaiting, long: true},
	{name: "waiting-due", description: "fresh events while -waiting events wait for a backoff of -wait, then their lateness", measure: measureWaitingDue, long: true},
}

// defaultCases run when none is named.
const defaultCases = "1k,fanout-10,64k,broker,batch,dedup,keyed,drain"

func findScenario(name string) (scenario, bool) {
	for _, s := range scenarios {
		if s.name == name {
			return s.withDefaults(), true
		}
	}
	return scenario{}, false
}

func (s scenario) withDefaults() scenario {
	s.shape.Bytes = cmp.Or(s.shape.Bytes, 1024)
	s.connections = cmp.Or(s.connections, 64)
	s.durationFactor = cmp.Or(s.durationFactor, 1)
	s.subscribers = cmp.Or(s.subscribers, 1)
	s.topics = cmp.Or(s.topics, 1)
	return s
}

// countRoutes returns the number of deliveries that each event leads to.
func (s scenario) countRoutes() int {
	if s.reply {
		return 2
	}
	return s.subscribers
}
