package policy

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/event"
)

// reasonAttribute marks a dead letter.
const reasonAttribute = "backstopreason"

func getCause(d *backend.Delivery) backend.Failure {
	return *cmp.Or(d.Progress.Failure, &backend.Failure{})
}

// BuildDeadLetter returns the event with the attributes that describe its permanent failure.
func BuildDeadLetter(d *backend.Delivery) *event.Event {
	cause := getCause(d)
	return d.Event.With(
		event.Extension{Name: "knativeerrordest", Text: cause.Destination},
		// Knative's core reports 500 if there was no response.
		event.Extension{Name: "knativeerrorcode", Text: strconv.Itoa(cmp.Or(cause.Status, http.StatusInternalServerError)), Integer: true},
		event.Extension{Name: "knativeerrordata", Text: base64.StdEncoding.EncodeToString(cause.Response)},
		event.Extension{Name: reasonAttribute, Text: string(cause.Reason)},
		event.Extension{Name: "backstopattempts", Text: strconv.Itoa(cause.Attempts), Integer: true},
	)
}

// ApplySinkFailure handles a dead letter that the sink did not accept. The sink
// gets the subscriber's schedule, and after that the event is parked.
func (r *Rules) ApplySinkFailure(d *backend.Delivery, f *AttemptFailure) Outcome {
	failure, wait := r.countAttempt(d, f)
	if failure.Reason == "" {
		d.Due, d.OnSchedule = f.End.Add(wait), false
		return Outcome{Action: Enqueue, Failure: failure, RetryAt: d.Due}
	}
	cause := getCause(d)
	if failure.Status == 0 {
		cause.Sink = fmt.Sprintf("%.200s failed at attempt %d: %.200s", failure.Destination, failure.Attempts, failure.Response)
	} else {
		cause.Sink = fmt.Sprintf("%.200s answered %d at attempt %d", failure.Destination, failure.Status, failure.Attempts)
	}
	d.Progress.Failure = &cause
	return Outcome{Action: Park, Failure: failure}
}
