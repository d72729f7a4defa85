package engine

import (
	"context"
	"errors"
	"time"

	"backstop.dev/shared/model"
)

// State summarizes a subscription. If several apply, the first in the list below is used.
type State string

// The states.
const (
	Starting    State = "starting"
	Unavailable State = "unavailable" // its backend cannot be used
	Blocked     State = "blocked"     // its positions contradict each other
	Paused      State = "paused"
	Failing     State = "failing" // the latest attempt failed
	Ended       State = "ended"   // nothing is left before its end position
	Active      State = "active"
)

// Condition has the form of a Kubernetes condition.
type Condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// Snapshot is everything that is known of a subscription at one time.
type Snapshot struct {
	Status
	Spec  *model.Subscription
	Stats Stats
	// ReadyErr is the result of CheckReady, and StatsErr the error of GetStats.
	ReadyErr, StatsErr error
}

// TakeSnapshot may call the backend.
func (s *Subscription) TakeSnapshot(ctx context.Context) Snapshot {
	// GetStatus comes first: if CheckReady then returns nil, Status.Generation is in effect.
	snapshot := Snapshot{Status: s.GetStatus(), ReadyErr: s.CheckReady(), Spec: s.Spec()}
	snapshot.Stats, snapshot.StatsErr = s.GetStats(ctx)
	return snapshot
}

// GetState summarizes the snapshot.
func (s Snapshot) GetState() State {
	switch {
	case IsPending(s.ReadyErr):
		return Starting
	case s.ReadyErr != nil:
		return Unavailable
	case s.Blocked:
		return Blocked
	case s.Paused:
		return Paused
	case !s.FailingSince.IsZero():
		return Failing
	case s.hasEnded():
		return Ended
	}
	return Active
}

func (s Snapshot) hasEnded() bool {
	if s.End == "" || s.StatsErr != nil || s.Stats.Backlog > s.Stats.PastEnd || s.Stats.Waiting > 0 {
		return false
	}
	end, _ := model.ParsePosition(s.End) // it was parsed when it was set
	return end.Time.Before(time.Now())
}

// GetConditions returns Enabled and Ready, and then any other condition that is False.
func (s Snapshot) GetConditions() []Condition {
	enabled, ready := Condition{Type: "Enabled", Status: "True"}, Condition{Type: "Ready", Status: "True"}
	if s.Paused {
		enabled = Condition{"Enabled", "False", "Paused", "delivery is paused, and events accumulate"}
	} else if errors.Is(s.StatsErr, ErrUnavailable) {
		enabled = Condition{"Enabled", "Unknown", "NotOpen", "the backend holds any pause, and is not open"}
	}
	switch s.GetState() {
	case Starting:
		ready = Condition{"Ready", "Unknown", "Starting", s.ReadyErr.Error()}
	case Unavailable:
		ready = Condition{"Ready", "False", "Unavailable", s.ReadyErr.Error()}
	case Blocked:
		ready = Condition{"Ready", "False", "BadPosition", s.Problem}
	case Paused:
		ready = Condition{"Ready", "False", enabled.Reason, enabled.Message}
	}
	conditions := []Condition{enabled, ready}
	if s.Problem != "" && !s.Blocked {
		conditions = append(conditions, Condition{"PositionApplied", "False", "BadPosition", s.Problem})
	}
	if s.Stats.Warning != "" {
		conditions = append(conditions, Condition{"Retained", "False", "RetentionLimit", s.Stats.Warning})
	}
	return conditions
}
