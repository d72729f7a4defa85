package upgrade

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"backstop.dev/conformance"
)

type fields = conformance.Fields

const (
	// nativeWait is the longest wait that df53760 leaves to a consumer's BackOff array.
	nativeWait = 5 * time.Second
	// shortWait outlasts the writing of a fixture. A fixture is not opened before it has ended.
	shortWait = time.Minute
	// longNakWait is just under the longest wait that df53760 stores as a delayed nak.
	longNakWait = 3649 * 24 * time.Hour
	longWait    = 40 * 365 * 24 * time.Hour
)

// The names of the Broker and the Channels.
const (
	ordersBroker   = "orders"
	auditChannel   = "audit"
	replayChannel  = "replay"
	parkingChannel = "parking"
)

// eventState is the state of one event for one subscription.
type eventState int

const (
	stateFinished eventState = iota // delivered or filtered out
	stateBacklog                    // no attempt has been counted
	stateDue                        // waiting for a retry whose due time has passed
	stateNotDue                     // waiting for a retry that is years away
	stateBlocked                    // queued behind an event of its key in stateNotDue
	statePastEnd                    // beyond the end position
	stateParked
	stateRedriven // unparked and not yet sent
)

// storedEvent describes what a fixture holds of one event for one subscription.
type storedEvent struct {
	state eventState
	// key is the partitionkey. eventType, unless empty, replaces that of the scenario.
	key, eventType string
	// releaseStatus is the response to the release that writes the fixture: 202 if zero.
	releaseStatus int
	// releaseRequests counts that release's requests before scenario.operate, and
	// replayRequests those after it.
	releaseRequests, replayRequests int
	// keepsFailing gives the binary under test 500, so that the number of its
	// requests shows which attempt count it restored.
	keepsFailing bool
}

// noResponse, as a releaseStatus, keeps the request open until the client cancels it.
const noResponse = -1

// writeStage orders the scenarios while a fixture is written. Shorter waits start
// later, so that the release stops before they end.
type writeStage int

const (
	stageUntimed writeStage = iota
	stageShortWait
	stageNativeWait
)

type pauseTime int

const (
	neverPaused pauseTime = iota
	pausedBeforeEvents
	pausedAfterEvents
)

// scenario is one Subscription or Trigger, and its state in a fixture.
type scenario struct {
	name, topic string
	// group is the type of the events and the prefix of their IDs. Scenarios of one
	// group share their events.
	group string
	// filters is a Trigger's spec.filters. If it is nil, the type must equal group.
	filters  []fields
	delivery fields
	// hasSink adds a dead letter sink. The subscriber then gives the release 400, and
	// the statuses and request counts in events are those of the sink.
	hasSink      bool
	hasMalformed bool
	stage        writeStage
	pause        pauseTime
	// operate runs once the release has made its releaseRequests.
	operate func(*deployment, *scenario)
	events  []storedEvent
}

func formatDuration(d time.Duration) string { return "PT" + strconv.Itoa(int(d.Seconds())) + "S" }

// newRetryPolicy allows three attempts: the second at once, the third after wait.
func newRetryPolicy(wait time.Duration, extra fields) fields {
	policy := conformance.Resource{}.With(fields{"retry": 2, "backoffPolicy": "linear", "backoffDelay": formatDuration(wait)})
	return policy.With(extra).Spec
}

func newFailedEvent(state eventState, attemptCount int) storedEvent {
	return storedEvent{state: state, releaseStatus: http.StatusInternalServerError, releaseRequests: attemptCount}
}

func (e storedEvent) withKey(key string) storedEvent {
	e.key = key
	return e
}

func (e storedEvent) withFailures() storedEvent {
	e.keepsFailing = true
	return e
}

var (
	deliveredEvent = storedEvent{state: stateFinished, releaseRequests: 1}
	backlogEvent   = storedEvent{state: stateBacklog}
	dueEvent       = newFailedEvent(stateDue, 2)
	notDueEvent    = newFailedEvent(stateNotDue, 2)
	rejectedEvent  = storedEvent{state: stateParked, releaseStatus: http.StatusBadRequest, releaseRequests: 1}
)

// listScenarios returns the scenarios of a fixture that was written age ago.
func listScenarios(age time.Duration) []*scenario {
	scenarios := slices.Concat(listBacklogScenarios(), listLongWaitScenarios(age), listParkingScenarios(), listReplayScenarios())
	// The binary under test sends the due retries of the first copy at once. It
	// carries those of the paused copy through a restart.
	for _, running := range listShortWaitScenarios() {
		paused := *running
		paused.name, paused.pause, paused.events = running.name+"-paused", pausedAfterEvents, slices.Clone(running.events)
		scenarios = append(scenarios, running, &paused)
	}
	return scenarios
}

func listBacklogScenarios() []*scenario {
	interruptedEvent := storedEvent{state: stateBacklog, releaseStatus: noResponse, releaseRequests: 1}
	return []*scenario{{
		// The resource's start position and pause have been applied, and must not be applied again.
		name: "delivered", topic: ordersBroker, group: "delivered",
		filters:  []fields{{"cesql": "type = 'delivered'"}},
		delivery: fields{"startPosition": "earliest", "enabled": false},
		events:   slices.Repeat([]storedEvent{deliveredEvent}, 4),
	}, {
		name: "backlog-exact", topic: ordersBroker, group: "backlog", pause: pausedBeforeEvents,
		events: slices.Repeat([]storedEvent{backlogEvent}, 6),
	}, {
		name: "backlog-prefix", topic: ordersBroker, group: "backlog", pause: pausedBeforeEvents,
		filters: []fields{{"prefix": fields{"type": "back"}}},
		events:  slices.Repeat([]storedEvent{backlogEvent}, 6),
	}, {
		// The stop cancels these requests, at no cost in attempts. JetStream: due.fresh.
		name: "interrupted", topic: ordersBroker, group: "interrupted", stage: stageShortWait,
		delivery: fields{"retry": 1, "backoffDelay": "PT0.01S"},
		events:   []storedEvent{interruptedEvent, interruptedEvent.withFailures(), interruptedEvent},
	}, {
		name: "audit-delivered", topic: auditChannel, group: "audit", stage: stageShortWait,
		events: slices.Repeat([]storedEvent{deliveredEvent}, 5),
	}, {
		name: "audit-backlog", topic: auditChannel, group: "audit", stage: stageShortWait, pause: pausedBeforeEvents,
		events: slices.Repeat([]storedEvent{backlogEvent}, 5),
	}}
}

// listShortWaitScenarios returns the retries that were still waiting at the stop.
// On Kafka, the unordered ones are in the tiers of the retry topic.
func listShortWaitScenarios() []*scenario {
	dueEvents := func() []storedEvent { return []storedEvent{dueEvent, deliveredEvent, dueEvent.withFailures()} }
	previousTypeEvent := dueEvent
	previousTypeEvent.eventType = previousType
	return []*scenario{{
		// JetStream: pending in the consumer, timed by its BackOff array.
		name: "native", topic: ordersBroker, group: "native", stage: stageNativeWait,
		delivery: fields{"retry": 2, "backoffDelay": formatDuration(nativeWait), "backoffMax": formatDuration(nativeWait)},
		events:   []storedEvent{newFailedEvent(stateDue, 1), deliveredEvent, newFailedEvent(stateDue, 1).withFailures()},
	}, {
		// JetStream: pending in the consumer, timed by a delayed nak.
		name: "nak", topic: ordersBroker, group: "nak", stage: stageShortWait,
		delivery: newRetryPolicy(shortWait, nil),
		events:   dueEvents(),
	}, {
		// JetStream: a scheduled copy on an external server, a delay bucket subject on the embedded one.
		name: "copy", topic: ordersBroker, group: "copy", stage: stageShortWait,
		delivery: newRetryPolicy(shortWait, fields{"backoffJitter": 10}),
		events:   dueEvents(),
	}, {
		name: "dead-letter", topic: ordersBroker, group: "dead-letter", stage: stageShortWait, hasSink: true,
		delivery: newRetryPolicy(shortWait, nil),
		events:   dueEvents(),
	}, {
		name: "keyed", topic: ordersBroker, group: "keyed", stage: stageShortWait,
		delivery: newRetryPolicy(shortWait, fields{"order": "keyed"}),
		events: []storedEvent{
			deliveredEvent.withKey("a"), dueEvent.withKey("a").withFailures(), dueEvent.withKey("b"), deliveredEvent.withKey("c"),
			backlogEvent.withKey("a"), backlogEvent.withKey("b"), deliveredEvent.withKey("c"), backlogEvent.withKey("a"),
		},
	}, {
		name: "audit-ordered", topic: auditChannel, group: "audit", stage: stageShortWait,
		delivery: newRetryPolicy(shortWait, fields{"order": "ordered"}),
		events:   []storedEvent{deliveredEvent, dueEvent.withFailures(), backlogEvent, backlogEvent, backlogEvent},
	}, {
		// The filter changed from previousType. It now matches the event that was
		// filtered out, and no longer matches the one that is waiting.
		name: "edited", topic: ordersBroker, group: editedGroup, stage: stageShortWait,
		delivery: newRetryPolicy(shortWait, nil),
		operate:  applyFinalFilter,
		events:   []storedEvent{previousTypeEvent, {state: stateFinished}},
	}}
}

// The Triggers of editedGroup are created with a filter on previousType.
const editedGroup, previousType = "edited", "previous"

func listLongWaitScenarios(age time.Duration) []*scenario {
	longNakEvent := notDueEvent
	if age > longNakWait { // the only wait that cannot be made to last for decades
		longNakEvent.state = stateDue
	}
	blockedEvent := storedEvent{state: stateBlocked}
	return []*scenario{{
		name: "long-nak", topic: ordersBroker, group: "long-nak",
		delivery: newRetryPolicy(longNakWait, nil),
		events:   []storedEvent{longNakEvent, deliveredEvent, longNakEvent},
	}, {
		name: "long-copy", topic: ordersBroker, group: "long-copy",
		delivery: newRetryPolicy(longWait, nil),
		events:   []storedEvent{notDueEvent, deliveredEvent, notDueEvent, notDueEvent},
	}, {
		name: "long-dead-letter", topic: ordersBroker, group: "long-dead-letter", hasSink: true,
		delivery: newRetryPolicy(longWait, nil),
		events:   []storedEvent{notDueEvent, notDueEvent},
	}, {
		name: "long-keyed", topic: ordersBroker, group: "long-keyed",
		delivery: newRetryPolicy(longWait, fields{"order": "keyed"}),
		events:   []storedEvent{notDueEvent.withKey("a"), blockedEvent.withKey("a"), deliveredEvent.withKey("b"), blockedEvent.withKey("a")},
	}}
}

func listParkingScenarios() []*scenario {
	redrivenEvent := rejectedEvent
	redrivenEvent.state = stateRedriven
	return []*scenario{{
		name: "parked", topic: parkingChannel, group: "parked", hasMalformed: true,
		delivery: fields{"retry": 1, "backoffDelay": "PT0.01S"},
		events:   []storedEvent{rejectedEvent, newFailedEvent(stateParked, 2), deliveredEvent, rejectedEvent},
	}, {
		name: "parked-dead-letter", topic: ordersBroker, group: "parked-dead-letter", hasSink: true,
		delivery: fields{"retry": 0},
		events:   []storedEvent{newFailedEvent(stateParked, 1)},
	}, {
		// JetStream: due.fresh. Kafka: a ready partition.
		name: "redriven", topic: ordersBroker, group: "redriven", pause: pausedAfterEvents,
		delivery: fields{"retry": 1, "backoffDelay": "PT0.01S"},
		operate:  redriveMarkedEvents,
		events:   []storedEvent{redrivenEvent, rejectedEvent, redrivenEvent.withFailures()},
	}, {
		// These became due before the stop. JetStream: due.retry. Kafka: a ready partition.
		name: "due-copy", topic: ordersBroker, group: "due-copy", pause: pausedAfterEvents,
		delivery: newRetryPolicy(nativeWait, fields{"backoffJitter": 10}),
		operate:  func(*deployment, *scenario) { time.Sleep(nativeWait + time.Second) },
		events:   []storedEvent{dueEvent, dueEvent.withFailures()},
	}}
}

// The indexes of the first and last event of the replay.
const replayFirstIndex, replayLastIndex = 2, 4

// listReplayScenarios returns replays with an end position. On JetStream, the retry
// from before the start is pending in a retired consumer.
func listReplayScenarios() []*scenario {
	replayedEvent := storedEvent{state: stateFinished, releaseRequests: 1, replayRequests: 1}
	unreplayedEvent := storedEvent{state: stateBacklog, releaseRequests: 1}
	pastEndEvent := storedEvent{state: statePastEnd, releaseRequests: 1}
	return []*scenario{{
		name: "replay-ended", topic: replayChannel, group: "replay", stage: stageShortWait,
		delivery: newRetryPolicy(shortWait, nil),
		operate:  startReplay,
		events:   []storedEvent{dueEvent.withFailures(), deliveredEvent, replayedEvent, replayedEvent, replayedEvent, pastEndEvent, pastEndEvent},
	}, {
		name: "replay-paused", topic: replayChannel, group: "replay", stage: stageShortWait, pause: pausedAfterEvents,
		delivery: newRetryPolicy(shortWait, nil),
		operate:  startReplay,
		events:   []storedEvent{dueEvent.withFailures(), deliveredEvent, unreplayedEvent, unreplayedEvent, unreplayedEvent, pastEndEvent, pastEndEvent},
	}}
}
