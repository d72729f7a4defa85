package cases

import (
	"net/http"
	"slices"
	"strings"

	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/cloudevent"
	"backstop.dev/conformance/internal/respond"
	"backstop.dev/conformance/internal/testenv"
)

// The prefix of a model event's id determines how it is processed.
const (
	validPrefix = "valid-"
	// flakyPrefix gets a 500 for every odd-numbered request.
	flakyPrefix = "flaky-"
	// rejectedPrefix always gets a 400.
	rejectedPrefix = "rejected-"
	// expiredPrefix has an expirytime in the past.
	expiredPrefix = "expired-"
)

// modelRetryCount is never exhausted, even if a replay and redrives deliver one
// flaky event concurrently and one of them gets all the odd-numbered requests.
const modelRetryCount = 100

var modelEventTypes = []string{"type-a", "type-b"}

// modelEvent is an entry of the model's log.
type modelEvent struct {
	cloudevent.Event
	// positionBefore is the replay position of this event.
	positionBefore string
}

// modelSubscription is the predicted state of one subscription.
type modelSubscription struct {
	resource   harness.Resource
	subscriber *testenv.Endpoint
	// acceptsAll is set for batches, whose one status would apply to several events.
	acceptsAll bool

	paused bool
	// retries is false while the policy has retry: 0.
	retries bool
	// filterType is the event type that the filter matches, or "" for all.
	filterType string

	// matchedCount is the number of log entries that were matched against the filter.
	matchedCount int
	// These hold event ids.
	backlog, redriven, parked, expectedRequests []string
	attemptCounts                               map[string]int
}

func (s *modelSubscription) computeResponse(r respond.Request) respond.Response {
	return respond.Response{Status: s.computeStatus(r.ID(), r.Attempt)}
}

// computeStatus reads only acceptsAll, which never changes, so the subscriber's goroutines may call it.
func (s *modelSubscription) computeStatus(id string, attempt int) int {
	switch {
	case !s.acceptsAll && strings.HasPrefix(id, rejectedPrefix):
		return http.StatusBadRequest
	case !s.acceptsAll && strings.HasPrefix(id, flakyPrefix) && attempt%2 == 1:
		return http.StatusInternalServerError
	}
	return http.StatusAccepted
}

// rewind moves to the log entry at index. The next advance matches it and all
// later entries against the current filter, and the backlog before it is skipped.
func (s *modelSubscription) rewind(index int) {
	s.matchedCount, s.backlog = index, nil
}

// advance matches new log entries against the current filter and, unless s is
// paused, delivers the backlog and the redriven events.
func (s *modelSubscription) advance(log []modelEvent) {
	for ; s.matchedCount < len(log); s.matchedCount++ {
		if event := log[s.matchedCount]; s.filterType == "" || s.filterType == event.Attributes["type"] {
			s.backlog = append(s.backlog, event.ID())
		}
	}
	if s.paused {
		return
	}
	for _, id := range slices.Concat(s.redriven, s.backlog) {
		if !s.deliver(id) {
			s.parked = append(s.parked, id)
		}
	}
	s.redriven, s.backlog = nil, nil
}

// deliver records the requests for one delivery, and reports whether it succeeds.
func (s *modelSubscription) deliver(id string) bool {
	if strings.HasPrefix(id, expiredPrefix) {
		return false
	}
	for {
		s.expectedRequests = append(s.expectedRequests, id)
		s.attemptCounts[id]++
		status := s.computeStatus(id, s.attemptCounts[id])
		if status != http.StatusInternalServerError || !s.retries {
			return status == http.StatusAccepted
		}
	}
}
