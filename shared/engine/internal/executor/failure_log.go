package executor

import (
	"log/slog"
	"strings"
	"sync"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/engine/internal/policy"
	"backstop.dev/shared/event"
)

const (
	maxRecentFailures = 20
	// summaryInterval is how often an outage is logged.
	summaryInterval = 30 * time.Second
)

// RecentFailure is a failed attempt.
type RecentFailure struct {
	backend.Failure
	Stage       Stage  `json:"stage"`
	EventID     string `json:"eventID"`
	EventType   string `json:"eventType"`
	EventSource string `json:"eventSource"`
	// RetryAt is zero if there is no retry.
	RetryAt time.Time `json:"retryAt,omitzero"`
}

// getLogAttributes leaves out the response body, which may echo credentials.
func (f RecentFailure) getLogAttributes() []any {
	if f.Status == 0 {
		return []any{"destination", f.Destination, "error", string(f.Response)}
	}
	return []any{"destination", f.Destination, "status", f.Status}
}

// failureLog keeps the latest failures, and logs an outage as periodic summaries.
type failureLog struct {
	logger  *slog.Logger
	metrics *Metrics

	mu           sync.Mutex
	recent       [maxRecentFailures]RecentFailure
	failureCount int
	// summaryTimer is set during an outage. The logged values are those at the last log line.
	summaryTimer       *time.Timer
	loggedFailureCount int
	loggedCounts       Counts
}

func (l *failureLog) recordFailure(e *event.Event, stage Stage, outcome policy.Outcome) {
	// A copy, so that recent does not keep whole events alive.
	copyAttribute := func(name string) string {
		text := e.Get(name)
		return strings.Clone(text[:min(len(text), 256)])
	}
	f := RecentFailure{
		Failure: outcome.Failure, Stage: stage, RetryAt: outcome.RetryAt,
		EventID: copyAttribute("id"), EventType: copyAttribute("type"), EventSource: copyAttribute("source"),
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.recent[l.failureCount%maxRecentFailures] = f
	l.failureCount++
	if l.summaryTimer == nil {
		l.logger.Warn("deliveries are failing", f.getLogAttributes()...)
		l.loggedFailureCount, l.loggedCounts = l.failureCount, l.metrics.GetCounts()
		l.summaryTimer = time.AfterFunc(summaryInterval, l.logSummary)
	}
}

func (l *failureLog) logSummary() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.summaryTimer == nil {
		return
	}
	counts, logged := l.metrics.GetCounts(), l.loggedCounts
	switch {
	case l.failureCount > l.loggedFailureCount:
		last := l.recent[(l.failureCount-1)%maxRecentFailures]
		l.logger.Warn("deliveries are still failing", append(last.getLogAttributes(),
			"failures", l.failureCount-l.loggedFailureCount, "delivered", counts.Delivered-logged.Delivered,
			"deadLettered", counts.DeadLettered-logged.DeadLettered, "parked", counts.Parked-logged.Parked)...)
	case l.metrics.GetFailingSince().IsZero():
		l.logger.Info("deliveries no longer fail", "delivered", counts.Delivered-logged.Delivered)
		l.summaryTimer = nil
		return
	}
	l.loggedFailureCount, l.loggedCounts = l.failureCount, counts
	l.summaryTimer.Reset(summaryInterval)
}

// StopSummaries ends the summaries of the current outage.
func (l *failureLog) StopSummaries() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.summaryTimer != nil {
		l.summaryTimer.Stop()
		l.summaryTimer = nil
	}
}

// ListFailures returns the latest failures, newest first.
func (l *failureLog) ListFailures() (failures []RecentFailure) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := l.failureCount - 1; i >= max(0, l.failureCount-maxRecentFailures); i-- {
		failures = append(failures, l.recent[i%maxRecentFailures])
	}
	return failures
}
