package policy

import (
	"net/http"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/backoff"
	"backstop.dev/shared/sender"
)

// AttemptFailure is a request that failed.
type AttemptFailure struct {
	// Destination is a URL without credentials.
	Destination string
	// Status is 0 if there was no response.
	Status int
	// Excerpt is the start of the response body, or the error's text.
	Excerpt []byte
	// RetryAfter is the wait that a 429 or 503 asked for.
	RetryAfter time.Duration
	End        time.Time
	// Permanent is why the request is not retried, or empty.
	Permanent backend.Reason
}

// Classify returns nil for a successful response to a request that carried hopCount.
func (r *Rules) Classify(destination string, hopCount int, response *sender.Response) *AttemptFailure {
	status := response.Status
	if status/100 == 2 {
		return nil
	}
	f := &AttemptFailure{Destination: destination, Status: status, Excerpt: response.Excerpt, End: response.End}
	if response.Err != nil {
		f.Excerpt = TruncateExcerpt(response.Err.Error())
	}
	switch {
	case status == http.StatusBadRequest && r.IsLooping(hopCount):
		f.Permanent = backend.Looped
	case status == http.StatusTooManyRequests, status == http.StatusServiceUnavailable:
		f.RetryAfter = backoff.ParseRetryAfter(response.RetryAfter, response.End)
	case !isRetryable(status):
		f.Permanent = backend.Refused
	}
	return f
}

// isRetryable is also true for 0, which is no response, and for codes that HTTP does not define.
func isRetryable(status int) bool {
	switch status {
	case http.StatusNotFound, http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return true
	}
	return status < 100 || status >= 500
}

// IsLooping reports whether an event with hopCount hops may not be stored.
func (r *Rules) IsLooping(hopCount int) bool { return hopCount > r.MaxHops }

// TruncateExcerpt cuts text to the length that a Failure keeps.
func TruncateExcerpt(text string) []byte { return []byte(text[:min(len(text), sender.MaxExcerpt)]) }
