package policy

import (
	"cmp"
	"time"

	"backstop.dev/shared/backend"
)

// Outcome is the consequence of a failure for one delivery, whose Progress and
// Due have been updated to match.
type Outcome struct {
	Action Action
	// Failure is what status shows. Its Reason is set if there is no retry.
	Failure backend.Failure
	// RetryAt is zero if there is no retry.
	RetryAt time.Time
}

// countAttempt adds the failed attempt to d, and returns the wait before the next.
func (r *Rules) countAttempt(d *backend.Delivery, f *AttemptFailure) (backend.Failure, time.Duration) {
	d.Progress.Attempts++
	failure := backend.Failure{At: f.End, Attempts: d.Progress.Attempts, Destination: f.Destination, Status: f.Status, Response: f.Excerpt}
	if f.Permanent != "" || d.Progress.Attempts > r.Backoff.Retries {
		failure.Reason = cmp.Or(f.Permanent, backend.Exhausted)
		return failure, 0
	}
	return failure, r.Backoff.Next(d.Progress.Attempts, f.RetryAfter)
}

// ApplyFailure handles a failed attempt at the subscriber.
func (r *Rules) ApplyFailure(d *backend.Delivery, f *AttemptFailure) Outcome {
	failure, wait := r.countAttempt(d, f)
	if failure.Reason != "" {
		return r.failPermanently(d, failure)
	}
	outcome := Outcome{Action: Enqueue, Failure: failure, RetryAt: f.End.Add(wait)}
	d.Progress.Failure, d.Due = &failure, outcome.RetryAt
	d.OnSchedule = wait == r.Backoff.Wait(d.Progress.Attempts)
	// An event fails when it expires, not at the retry after that.
	if expiry := r.getExpiry(d); !expiry.IsZero() && expiry.Before(d.Due) {
		d.Due, d.OnSchedule = expiry, false
	}
	if _, ordered := r.GetOrderKey(d); ordered {
		outcome.Action, d.OnSchedule = RetryInPlace, false
	}
	return outcome
}

// failPermanently parks the event or makes it a dead letter. A dead letter goes
// through its queue, so that a slow sink blocks neither the event's key nor a worker.
func (r *Rules) failPermanently(d *backend.Delivery, failure backend.Failure) Outcome {
	d.Progress.Failure = &failure
	if r.DeadLetterSink == nil {
		return Outcome{Action: Park, Failure: failure}
	}
	d.Progress.Attempts, d.Progress.DeadLetter = 0, true
	d.Due, d.OnSchedule = failure.At, false
	return Outcome{Action: Enqueue, Failure: failure}
}
