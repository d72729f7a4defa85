// Package respond has the composable behaviours of the suite's subscribers.
package respond

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"backstop.dev/conformance/internal/cloudevent"
)

// Func computes an endpoint's response. It may block.
type Func func(Request) Response

var (
	// Accepted responds with 202, a success.
	Accepted = WithStatus(http.StatusAccepted)
	// ServerError responds with 500, which is retried.
	ServerError = WithStatus(http.StatusInternalServerError)
	// BadRequest responds with 400, a permanent failure.
	BadRequest = WithStatus(http.StatusBadRequest)
	// CloseConnection closes the connection without a response.
	CloseConnection = WithStatus(0)
)

// WithStatus responds with an empty body.
func WithStatus(status int) Func { return WithMessage(status, cloudevent.Message{}) }

// WithMessage responds with the headers and body of m.
func WithMessage(status int, m cloudevent.Message) Func {
	return func(Request) Response { return Response{Message: m, Status: status} }
}

// WithRetryAfter responds with a Retry-After header.
func WithRetryAfter(status int, value string) Func {
	return WithMessage(status, cloudevent.Message{Header: http.Header{"Retry-After": {value}}})
}

// WithStatusFromID uses the event's id as the status. An id that is not a number
// closes the connection.
func WithStatusFromID(r Request) Response {
	status, _ := strconv.Atoi(r.ID())
	return Response{Status: status}
}

// Never blocks until the request is canceled.
func Never(r Request) Response {
	<-r.Canceled
	return Response{}
}

// ByAttempt uses responders[n-1] for an event's nth attempt. The last one repeats.
func ByAttempt(responders ...Func) Func {
	return func(r Request) Response { return responders[min(r.Attempt, len(responders))-1](r) }
}

// ByID looks the event's id up in responders, and accepts any other event.
func ByID(responders map[string]Func) Func {
	return func(r Request) Response {
		if responder, ok := responders[r.ID()]; ok {
			return responder(r)
		}
		return Accepted(r)
	}
}

// ForIDs uses responder for the events in ids, and accepts any other event.
func ForIDs(responder Func, ids ...string) Func {
	return func(r Request) Response {
		if slices.Contains(ids, r.ID()) {
			return responder(r)
		}
		return Accepted(r)
	}
}

// FailEveryNth responds with 500 to every nth request, and accepts the others.
func FailEveryNth(n int64) Func {
	var requestCount atomic.Int64
	return func(r Request) Response {
		if requestCount.Add(1)%n == 0 {
			return ServerError(r)
		}
		return Accepted(r)
	}
}

// AfterDelay blocks each request for delay.
func AfterDelay(delay time.Duration, responder Func) Func {
	return func(r Request) Response {
		select {
		case <-time.After(delay):
		case <-r.Canceled:
		}
		return responder(r)
	}
}

// AfterRelease blocks every request until release is called.
func AfterRelease(responder Func) (blocking Func, release func()) {
	released := make(chan struct{})
	blocking = func(r Request) Response {
		select {
		case <-released:
		case <-r.Canceled:
		}
		return responder(r)
	}
	return blocking, sync.OnceFunc(func() { close(released) })
}

// WithTruncatedBody responds with 200 and a Content-Length of 50,000, which must
// exceed len(m.Body), and closes the connection after m.Body.
func WithTruncatedBody(m cloudevent.Message) Func {
	return func(Request) Response {
		return Response{m.WithHeader("Content-Length", "50000"), http.StatusOK, func(_ context.Context, w http.ResponseWriter) {
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		}}
	}
}

// WithEndlessBody follows m with chunkSize bytes per interval, until the request is canceled.
func WithEndlessBody(status int, m cloudevent.Message, chunkSize int, interval time.Duration) Func {
	return func(Request) Response {
		return Response{m, status, func(ctx context.Context, w http.ResponseWriter) {
			chunk := make([]byte, chunkSize)
			for ctx.Err() == nil {
				if _, err := w.Write(chunk); err != nil {
					return
				}
				w.(http.Flusher).Flush()
				time.Sleep(interval)
			}
		}}
	}
}
