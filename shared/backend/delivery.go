package backend

import (
	"context"
	"errors"
	"iter"
	"time"

	"backstop.dev/shared/event"
	"backstop.dev/shared/filter"
)

// Delivery is one event for one cursor.
type Delivery struct {
	Event *event.Event
	// Offset and Partition are the event's position in the log. A redriven event
	// has none, and they are ignored.
	Offset    int64
	Partition int32
	// InOrder is true for an event that an Ordered LogReader returns in log order.
	InOrder bool
	// OnSchedule tells Enqueue that this was one ordinary failure: Attempts rose by
	// one, and Due is Backoff.Wait(Attempts) after the end of the attempt. A server
	// that has the same schedule can then time the wait.
	OnSchedule bool
	// Queue is where the delivery was fetched from. The engine sets it.
	Queue Queue
	// Epoch is that of the Seek under which the event was first read from the log.
	Epoch int64
	// Claim ends when this replica must release the event, as in a rebalance. Nil
	// never ends.
	Claim context.Context
	// MatchedBy is a filter of CursorConfig.Filters, or their union, that the
	// backend found to match. It spares the engine a second evaluation.
	MatchedBy *filter.Filter

	// Progress and Due are what the engine last stored, or zero. Due is when the
	// next attempt may start, and can lie centuries ahead.
	Progress Progress
	Due      time.Time

	// Handle is the backend's own.
	Handle any
}

// IsSuperseded reports whether s reads the event from the log again, which makes
// this copy of it redundant.
func (d *Delivery) IsSuperseded(s Seek) bool {
	return d.Epoch < s.Epoch && !d.Progress.DeadLetter && d.IsAtOrPast(s.To)
}

// IsAtOrPast reports whether the event lies at or past a position in the log.
func (d *Delivery) IsAtOrPast(position Offsets) bool {
	return d.Progress.Redriven == 0 && int(d.Partition) < len(position) && d.Offset >= position[d.Partition]
}

// IsRevoked reports whether the delivery's Claim has ended.
func (d *Delivery) IsRevoked() bool { return d.Claim != nil && d.Claim.Err() != nil }

// DecodeEvent decodes a stored record, whose Accepted time defaults to storedAt. For
// a record that is no CloudEvent it returns the result of WrapMalformed. Its only
// error is ErrNewerFormat.
func DecodeEvent[T ~string | ~[]byte](b *event.Builder, form event.Form, headers iter.Seq2[T, T], value []byte, storedAt time.Time) (*event.Event, Progress, error) {
	e, err := event.Load(b, form, headers, value)
	if errors.Is(err, ErrNewerFormat) {
		return nil, Progress{}, err
	}
	if err != nil {
		e, progress := WrapMalformed(headers, value, err)
		return e, progress, nil
	}
	if e.Accepted.IsZero() {
		e.Accepted = storedAt
	}
	return e, Progress{}, nil
}

// WrapMalformed returns the Event and Progress of a record that cannot be decoded.
// A Reader returns it like any other delivery, whatever the filters, and the engine parks it.
func WrapMalformed[T ~string | ~[]byte](headers iter.Seq2[T, T], value []byte, cause error) (*event.Event, Progress) {
	text := cause.Error()
	failure := &Failure{At: time.Now(), Reason: Malformed, Response: []byte(text[:min(len(text), 768)])}
	return event.WrapMalformed(headers, value), Progress{Failure: failure}
}
