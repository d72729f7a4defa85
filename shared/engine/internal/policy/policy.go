// Package policy holds the delivery rules as functions of a delivery, a result
// and the time. It does no I/O and keeps no state.
package policy

import (
	"slices"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/backoff"
	"backstop.dev/shared/filter"
	"backstop.dev/shared/model"
)

// BackendRetry spaces the repeats of a failed backend call.
var BackendRetry = backoff.Schedule{Delay: 100 * time.Millisecond, Max: 2 * time.Second, Jitter: 20}

// Range is the part of the log that a subscription delivers.
type Range struct {
	Seek backend.Seek
	// End is the end position, or nil. While that is a future time, it is in EndTime.
	End     backend.Offsets
	EndTime time.Time
}

// Equal reports whether readers that were opened for r also serve other.
func (r Range) Equal(other Range) bool {
	return r.Seek.Epoch == other.Seek.Epoch && slices.Equal(r.End, other.End) && r.EndTime.Equal(other.EndTime)
}

// Rules is everything that decides what happens to a subscription's events. It is immutable.
type Rules struct {
	model.Delivery
	Range
	Filters filter.History
	MaxHops int
}

// Action is how a delivery is settled with the backend.
type Action uint8

const (
	// NoAction leaves the delivery unsettled, so that closing its reader releases it.
	NoAction Action = iota
	// Ack deletes the event from the subscription.
	Ack
	// Release returns the event unchanged, for any replica to fetch.
	Release
	// Enqueue moves the event to the retry queue, or to the dead letter queue if
	// Progress.DeadLetter is set.
	Enqueue
	// RetryInPlace saves the event's progress and keeps it at the head of its key.
	RetryInPlace
	// Park moves the event to the parked store.
	Park
)
