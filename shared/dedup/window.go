// Package dedup remembers which events a log has seen lately, for backends
// that cannot do so themselves.
package dedup

import (
	"time"

	"backstop.dev/shared/event"
)

// Window holds the identities first seen within a period of time. It does not
// slide: a repeat does not extend it. It is not safe for concurrent use.
type Window struct {
	period time.Duration
	// Two generations, each a period long, forget old identities without a scan.
	current, previous map[event.Identity]int64
	currentStart      int64
}

// NewWindow returns an empty window.
func NewWindow(period time.Duration) *Window {
	return &Window{period: period, current: map[event.Identity]int64{}}
}

// IsDuplicate reports whether e repeats an event accepted less than the period before
// it, and otherwise remembers e. Time is taken from the events, so reading a
// log again gives the same results.
func (w *Window) IsDuplicate(e *event.Event) bool {
	key, ok := e.DeduplicationKey()
	if !ok {
		return false
	}
	now := e.Accepted.UnixNano()
	if time.Duration(now-w.currentStart) >= w.period {
		w.previous, w.current, w.currentStart = w.current, map[event.Identity]int64{}, now
	}
	first, seen := w.current[key]
	if !seen {
		first, seen = w.previous[key]
	}
	if seen && time.Duration(now-first) < w.period {
		return true
	}
	w.current[key] = now
	return false
}
