// Package control holds the state that a subscription's replicas share: its
// pause, its start and end positions, and its filters by offset.
package control

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/engine/internal/policy"
	"backstop.dev/shared/filter"
	"backstop.dev/shared/model"
)

const (
	formatVersion     = 1
	maxHistoryEntries = 32
)

// State is stored as JSON under backend.ControlKey. Commands and the resource
// both change it, so the later change wins.
type State struct {
	Version int `json:"version"`
	// Declared is what the resource last said. Only a difference from it takes effect.
	Declared model.Control `json:"seen"`
	Paused   bool          `json:"paused,omitempty"`

	Seek backend.Seek `json:"seek"`
	// Replay describes the last seek.
	Replay *Replay `json:"replay,omitempty"`
	// StartApplied is the resource's last startPosition that took effect.
	StartApplied string `json:"applied,omitempty"`

	// End is the end position as the user gave it. It is resolved in EndOffsets or,
	// while it is a future time, in EndTime.
	End        string          `json:"end,omitempty"`
	EndOffsets backend.Offsets `json:"endAt,omitempty"`
	EndTime    time.Time       `json:"endTime,omitzero"`

	// Problem says why the resource's positions could not be applied. If Blocked is
	// true, nothing is delivered because of it.
	Problem string `json:"problem,omitempty"`
	Blocked bool   `json:"blocked,omitempty"`

	History []HistoryEntry `json:"history,omitempty"`

	// Filters is empty until the subscription's spec has been applied once.
	Filters filter.History `json:"filters,omitempty"`
	// HasDeadLetterQueue is true once the subscription has had a dead letter sink.
	// The queue is read from then on, so that removing the sink strands nothing.
	HasDeadLetterQueue bool `json:"deadLetterQueue,omitempty"`
}

// Replay describes a move of the cursor.
type Replay struct {
	From string    `json:"from"`
	At   time.Time `json:"at"`
	// Events is how many the log then held from there to the end, before filtering.
	Events int64 `json:"events"`
}

// HistoryEntry is one element of messaging.knative.dev/control-history.
type HistoryEntry struct {
	Timestamp time.Time `json:"timestamp"`
	// Type is enabled, start or stop. A stop with no position removed the end.
	Type     string `json:"type"`
	Value    *bool  `json:"value,omitempty"`
	Position string `json:"position,omitempty"`
}

// IsHalted reports whether nothing may be sent.
func (s State) IsHalted() bool { return s.Paused || s.Blocked }

// GetRange returns the part of the log to deliver.
func (s State) GetRange() policy.Range {
	return policy.Range{Seek: s.Seek, End: s.EndOffsets, EndTime: s.EndTime}
}

func (s *State) addHistory(entry HistoryEntry) {
	entry.Timestamp = time.Now().UTC().Truncate(time.Millisecond)
	s.History = append(s.History[max(0, len(s.History)+1-maxHistoryEntries):], entry)
}

func (s *State) setPaused(paused bool) {
	if s.Paused != paused {
		s.Paused = paused
		s.addHistory(HistoryEntry{Type: "enabled", Value: new(!paused)})
	}
}

func (s *State) setStart(start, end resolvedPosition) {
	s.Seek = backend.Seek{Epoch: s.Seek.Epoch + 1, To: start.offsets}
	s.Replay = &Replay{From: start.text, At: time.Now().UTC(), Events: start.countEventsUntil(end)}
	s.addHistory(HistoryEntry{Type: "start", Position: start.text})
	if len(s.Filters) > 1 { // a replay uses the current filter
		s.Filters = s.Filters.Append(start.offsets, s.Filters.GetLatest())
	}
}

func (s *State) setEnd(end resolvedPosition) {
	if end.text != "" || s.End != "" {
		s.addHistory(HistoryEntry{Type: "stop", Position: end.text})
	}
	s.End, s.EndOffsets, s.EndTime = end.text, end.offsets, time.Time{}
	if end.offsets == nil {
		s.EndTime = end.time
	}
}

// EncodeInitial returns the stored state of a new subscription.
func EncodeInitial(spec *model.Subscription) []byte {
	encoded, _ := json.Marshal(State{ // no field can fail
		Version: formatVersion, Filters: filter.History{{Filter: spec.Filter}}, HasDeadLetterQueue: spec.Delivery.DeadLetterSink != nil,
	})
	return encoded
}

// decodeVersioned checks the version first, since a newer format may not decode.
func decodeVersioned(stored []byte, name string, into any) error {
	if len(stored) == 0 {
		return nil
	}
	var header struct {
		Version int `json:"version"`
	}
	err := json.Unmarshal(stored, &header)
	switch {
	case header.Version > formatVersion:
		return fmt.Errorf("%w: the %s has format %d, and this release reads format %d", backend.ErrNewerFormat, name, header.Version, formatVersion)
	case err == nil && header.Version != formatVersion:
		err = fmt.Errorf("its format is %d", header.Version)
	case err == nil:
		err = json.Unmarshal(stored, into)
	}
	if err != nil {
		return fmt.Errorf("the stored %s is damaged: %w", name, err)
	}
	return nil
}

// Change edits a State. It may read the log, and runs again after a conflict.
type Change func(context.Context, *State) error

// Update applies the changes to the stored state, atomically, and returns the
// result. It writes nothing if they change nothing or one fails.
func Update(ctx context.Context, store backend.StateStore, changes ...Change) (state State, err error) {
	err = backend.UpdateState(ctx, store, backend.ControlKey, func(stored []byte) ([]byte, error) {
		state = State{Version: formatVersion}
		if err := decodeVersioned(stored, "pause and replay state", &state); err != nil {
			return nil, err
		}
		for _, change := range changes {
			if err := change(ctx, &state); err != nil {
				return nil, err
			}
		}
		return json.Marshal(state)
	})
	return state, err
}
