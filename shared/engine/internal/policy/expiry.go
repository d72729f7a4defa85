package policy

import (
	"time"

	"backstop.dev/shared/backend"
)

// getExpiry returns when the event may no longer be sent, or zero for never.
func (r *Rules) getExpiry(d *backend.Delivery) time.Time {
	expiry := d.Event.Expires()
	// An expired event must still reach the subscribers of a dead letter topic.
	if !expiry.IsZero() && d.Event.Get(reasonAttribute) != "" {
		expiry = time.Time{}
	}
	if r.TTL <= 0 {
		return expiry
	}
	start := d.Event.Accepted
	if d.Progress.Redriven != 0 {
		start = time.UnixMilli(d.Progress.Redriven)
	}
	if end := start.Add(r.TTL); expiry.IsZero() || end.Before(expiry) {
		return end
	}
	return expiry
}

// IsExpired reports whether the event's ttl or its own expiry time has passed.
func (r *Rules) IsExpired(d *backend.Delivery, now time.Time) bool {
	expiry := r.getExpiry(d)
	return !expiry.IsZero() && !now.Before(expiry)
}

// ApplyExpiry fails an expired event permanently. Its last failure, if it has one,
// supplies the details.
func (r *Rules) ApplyExpiry(d *backend.Delivery, subscriber string, now time.Time) Outcome {
	var failure backend.Failure
	if last := d.Progress.Failure; last != nil {
		failure = *last
	} else {
		failure.Destination = subscriber
		failure.Response = TruncateExcerpt("the event expired at " + r.getExpiry(d).UTC().Format(time.RFC3339Nano))
	}
	failure.At, failure.Reason, failure.Attempts = now, backend.Expired, d.Progress.Attempts
	return r.failPermanently(d, failure)
}
