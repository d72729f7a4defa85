package policy

import (
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/model"
)

// Route is what a fetched delivery needs next.
type Route uint8

const (
	// ToSubscriber is an attempt, once the delivery is due.
	ToSubscriber Route = iota
	// ToSink is a request to the dead letter sink, once the delivery is due.
	ToSink
	// ToQueue moves the delivery, unchanged, to the retry queue in which it belongs.
	ToQueue
	// ToBackend releases the delivery.
	ToBackend
	// PastEnd waits until the end position changes.
	PastEnd
	// Expired fails permanently, with no request.
	Expired
	// NoSink is a dead letter whose sink has been removed. It is parked.
	NoSink
	// Malformed is parked, with no request.
	Malformed
)

// IsDiscarded reports whether a fetched delivery is acknowledged without a
// request: a seek has replaced or skipped it, or the filter rejects it.
func (r *Rules) IsDiscarded(d *backend.Delivery) bool {
	switch {
	case d.Progress.IsMalformed():
		return false
	case d.IsSuperseded(r.Seek), d.Epoch < r.Seek.Epoch && d.Progress == backend.Progress{}:
		return true
	case d.Queue != backend.LogQueue || d.Progress.Failure != nil:
		// It passed the filter before its first attempt.
		return false
	}
	inForce := r.Filters.GetAt(d.Partition, d.Offset)
	return inForce != d.MatchedBy && !inForce.Match(d.Event)
}

// GetRoute returns the route of a delivery that is not discarded.
func (r *Rules) GetRoute(d *backend.Delivery, now time.Time) Route {
	switch {
	case d.IsRevoked():
		return ToBackend
	case d.Progress.IsMalformed():
		return Malformed
	case d.Progress.DeadLetter && r.DeadLetterSink == nil:
		return NoSink
	case d.Progress.DeadLetter && d.Queue == backend.DeadLetters:
		return ToSink
	case d.Progress.DeadLetter:
		return ToQueue
	case r.isPastEnd(d):
		return PastEnd
	case r.IsExpired(d, now):
		return Expired
	case d.Queue == backend.LogQueue && !d.Due.IsZero() && d.Due.Sub(now) > backend.MaxLead:
		// It began its wait in place. Unless it still keeps an order, it need not take memory.
		if _, ordered := r.GetOrderKey(d); !ordered {
			return ToQueue
		}
	}
	return ToSubscriber
}

func (r *Rules) isPastEnd(d *backend.Delivery) bool {
	return d.IsAtOrPast(r.End) || !r.EndTime.IsZero() && d.Progress.Redriven == 0 && d.Event.Accepted.After(r.EndTime)
}

// OrderKey identifies the events that must be delivered one after another.
type OrderKey struct {
	Partition int32
	Key       string
}

// GetOrderKey returns false for a delivery that waits for no other.
func (r *Rules) GetOrderKey(d *backend.Delivery) (OrderKey, bool) {
	if !d.InOrder || r.Order == model.Unordered {
		return OrderKey{}, false
	}
	key := d.Event.Key()
	return OrderKey{Partition: d.Partition, Key: key}, key != "" || r.Order == model.Ordered
}
