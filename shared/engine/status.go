package engine

import (
	"errors"
	"time"
)

var (
	errStarting = errors.New("the dispatcher is starting")
	errOpening  = errors.New("still opening")
	errApplying = errors.New("an edit is being applied")
)

// IsPending reports whether an error from CheckReady only means "not yet".
func IsPending(err error) bool {
	return errors.Is(err, errOpening) || errors.Is(err, errApplying) || errors.Is(err, errStarting)
}

// Status is what this process knows of a subscription without calling its backend.
type Status struct {
	// Generation is that of the spec in effect.
	Generation int64 `json:"generation"`
	Paused     bool  `json:"paused"`
	// End is the end position in force, if any.
	End    string  `json:"end,omitempty"`
	Replay *Replay `json:"replay,omitempty"`
	// StartApplied is the resource's last startPosition that took effect. The
	// same value is not applied again.
	StartApplied string `json:"startApplied,omitempty"`
	// Problem says why the resource's positions were not applied. If Blocked is
	// true, nothing is delivered until they change.
	Problem string         `json:"problem,omitempty"`
	Blocked bool           `json:"blocked,omitempty"`
	History []HistoryEntry `json:"history,omitempty"`

	InFlight int    `json:"inFlight"`
	Counts   Counts `json:"counts"`
	// FailingSince is set while the latest attempt is a failure.
	FailingSince time.Time `json:"failingSince,omitzero"`
	// Failures holds the most recent ones, newest first.
	Failures []RecentFailure `json:"failures,omitempty"`
}

// GetStatus returns the current status.
func (s *Subscription) GetStatus() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &s.control
	status := Status{
		Paused: c.Paused, End: c.End, Replay: c.Replay, StartApplied: c.StartApplied,
		Problem: c.Problem, Blocked: c.Blocked, History: c.History,
		Counts: s.metrics.GetCounts(), FailingSince: s.metrics.GetFailingSince(), Failures: s.metrics.ListFailures(),
	}
	if s.appliedSpec != nil {
		status.Generation = s.appliedSpec.Generation
	}
	if s.pipeline != nil {
		status.InFlight = s.pipeline.scheduler.GetInFlight()
	}
	return status
}

// GetDurations returns the histogram of requests to the subscriber for each first
// digit of the status. Index 0 is for no response.
func (s *Subscription) GetDurations() [6]Histogram { return s.metrics.GetDurations() }

// CheckReady returns nil once the last spec is in effect and events can be
// delivered. A paused subscription is ready.
func (s *Subscription) CheckReady() error {
	if err := s.topic.CheckReady(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.err != nil:
		return s.err
	case s.appliedSpec != s.Spec(), time.Now().Before(s.propagatedAt):
		return errApplying
	case s.pipeline == nil, !s.pipeline.logRange.Equal(s.control.GetRange()):
		return errApplying
	}
	return nil
}

func (s *Subscription) isDelivering() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pipeline != nil && !s.control.IsHalted()
}
