package upgrade

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"backstop.dev/shared/admin"
)

// expectation is the state that one subscription must reach under the binary under
// test. Its methods advance the states in scenario.events.
type expectation struct {
	*scenario
	paused bool
	// reported is the release's report. The test removes the parked events that it redrives.
	reported subscriptionReport
	// requests maps a path to the requests that it must have received.
	requests map[string][]message
	// newlyParked describes the events that the binary under test must park.
	newlyParked []parkedSummary
}

type parkedSummary struct {
	EventID, Reason  string
	Attempts, Status int
}

func (s *scenario) countEvents(states ...eventState) (count int64) {
	for _, event := range s.events {
		if slices.Contains(states, event.state) {
			count++
		}
	}
	return count
}

func (s *scenario) countParked() int64 {
	if s.hasMalformed {
		return s.countEvents(stateParked) + 1
	}
	return s.countEvents(stateParked)
}

// findParkedIDs returns the IDs in parked of the scenario's events that are in state.
func findParkedIDs(s *scenario, state eventState, parked []admin.ParkedEvent) (ids []string) {
	for index, event := range s.events {
		for _, candidate := range parked {
			if event.state == state && candidate.EventID == s.buildMessage(index).getID() {
				ids = append(ids, candidate.ID)
			}
		}
	}
	return ids
}

// expectDeliveries expects every event that is ready to be delivered, or to use up its attempts.
func (e *expectation) expectDeliveries() {
	if e.paused {
		return
	}
	for index, event := range e.events {
		if event.state == stateBacklog || event.state == stateDue || event.state == stateRedriven {
			e.expectDelivery(index)
		}
	}
}

func (e *expectation) expectDelivery(index int) {
	event := &e.events[index]
	path, m := e.getSubscriberPath(), e.buildMessage(index)
	isDeadLetter := e.hasSink && event.state == stateDue
	if isDeadLetter {
		path = e.getSinkPath()
		m.Headers["ce-backstopreason"] = "refused"
		m.Headers["ce-backstopattempts"] = "1"
		m.Headers["ce-knativeerrorcode"] = "400"
		m.Headers["ce-knativeerrordata"] = base64.StdEncoding.EncodeToString([]byte(failureBody))
		m.Headers["ce-knativeerrordest"] = e.reported.Status.Subscriber
	}
	if !event.keepsFailing {
		e.requests[path] = append(e.requests[path], m)
		event.state = stateFinished
		return
	}
	maxAttempts := e.delivery["retry"].(int) + 1
	remainingAttempts := maxAttempts
	if event.state == stateDue {
		remainingAttempts -= event.releaseRequests
	}
	e.requests[path] = append(e.requests[path], slices.Repeat([]message{m}, remainingAttempts)...)
	summary := parkedSummary{m.getID(), "exhausted", maxAttempts, http.StatusInternalServerError}
	if isDeadLetter { // a parked dead letter describes the subscriber's failure
		summary = parkedSummary{m.getID(), "refused", 1, http.StatusBadRequest}
	}
	e.newlyParked = append(e.newlyParked, summary)
	event.state = stateParked
}

// checkRequests compares the content and number of the requests and, where the
// subscription has an order, their sequence within each key.
func (e *expectation) checkRequests(subscriber *subscriber) (err error) {
	for _, path := range []string{e.getSubscriberPath(), e.getSinkPath()} {
		expected, actual := e.groupByOrderKey(e.requests[path]), e.groupByOrderKey(subscriber.listReceived(path))
		diff := cmp.Diff(expected, actual, cmp.Transformer("id", message.getID))
		if diff == "" {
			diff = cmp.Diff(expected, actual)
		}
		if diff != "" {
			err = errors.Join(err, fmt.Errorf("requests to %s (-expected +actual):\n%s", path, diff))
		}
	}
	return err
}

func (e *expectation) groupByOrderKey(messages []message) map[string][]message {
	groups := map[string][]message{}
	for _, m := range messages {
		key := m.getID()
		if e.delivery["order"] != nil {
			key = m.Headers["ce-partitionkey"]
		}
		groups[key] = append(groups[key], m)
	}
	return groups
}

// checkCounts accepts two differences that df53760 has between backends. A redriven
// event counts as backlog or as waiting. Unless isBacklogExact, the backlog may
// include events that the filter has yet to reject.
func (e *expectation) checkCounts(actual *admin.Stored, isBacklogExact bool) error {
	if actual == nil {
		return errors.New("the status has no counts")
	}
	backlog := e.countEvents(stateBacklog, stateBlocked, statePastEnd)
	waiting := e.countEvents(stateDue, stateNotDue)
	redriven := e.countEvents(stateRedriven)
	if actual.Waiting == waiting+redriven {
		waiting += redriven
	} else {
		backlog += redriven
	}
	isBacklogValid := actual.Backlog == backlog || !isBacklogExact && actual.Backlog > backlog
	pastEnd, parked := e.countEvents(statePastEnd), e.countParked()
	if !isBacklogValid || actual.Waiting != waiting || actual.PastEnd != pastEnd || actual.Parked != parked || actual.Lost != 0 {
		return fmt.Errorf("counts are %+v, expected Backlog:%d PastEnd:%d Waiting:%d Parked:%d Lost:0", *actual, backlog, pastEnd, waiting, parked)
	}
	return nil
}

// checkParked requires the events that the release parked to be unchanged, IDs included.
func (e *expectation) checkParked(actual []admin.ParkedEvent) error {
	retainedCount := min(len(actual), len(e.reported.Parked))
	if diff := cmp.Diff(e.reported.Parked, actual[:retainedCount], cmpopts.EquateEmpty()); diff != "" {
		return fmt.Errorf("events parked by the release (-expected +actual):\n%s", diff)
	}
	var newlyParked []parkedSummary
	for _, parked := range actual[retainedCount:] {
		newlyParked = append(newlyParked, parkedSummary{parked.EventID, parked.Reason, parked.Attempts, parked.Status})
	}
	if !slices.Equal(e.newlyParked, newlyParked) {
		return fmt.Errorf("newly parked events are %+v, expected %+v", newlyParked, e.newlyParked)
	}
	return nil
}

// checkControlState compares the pause, positions and history with the release's.
func (e *expectation) checkControlState(actual admin.Subscription) error {
	selectFields := func(s admin.Subscription) fields {
		return fields{"paused": s.Paused, "end": s.End, "replay": s.Replay, "startApplied": s.StartApplied, "history": s.History}
	}
	if diff := cmp.Diff(selectFields(e.reported.Status), selectFields(actual), cmpopts.EquateEmpty()); diff != "" {
		return fmt.Errorf("control state (-expected +actual):\n%s", diff)
	}
	return nil
}
