package respond

import (
	"context"
	"io"
	"maps"
	"net/http"
	"time"

	"backstop.dev/conformance/internal/cloudevent"
)

// Request is one request that an endpoint received.
type Request struct {
	cloudevent.Message
	// Event is Batch[0].
	cloudevent.Event
	Batch       []cloudevent.Event
	Method, URI string
	// Attempt counts the endpoint's requests for Event, from 1.
	Attempt   int
	ArrivedAt time.Time
	// RespondedAt is read from the clock before the response is written, so the
	// sender cannot have seen the response earlier. It and Status are zero until then.
	RespondedAt time.Time
	Status      int
	// Canceled is closed when the sender disconnects or the case ends.
	Canceled <-chan struct{}
}

// HasSucceeded reports whether the endpoint responded with 2xx.
func (r Request) HasSucceeded() bool { return r.Status/100 == 2 }

// Response is an endpoint's response. A Status of zero closes the connection instead.
type Response struct {
	cloudevent.Message
	Status int
	// afterBody, unless nil, runs once Body is written.
	afterBody func(context.Context, http.ResponseWriter)
}

// Write sends the response.
func (r Response) Write(ctx context.Context, w http.ResponseWriter) {
	if r.Status == 0 {
		panic(http.ErrAbortHandler) // net/http closes the connection and logs nothing.
	}
	maps.Copy(w.Header(), r.Header)
	w.WriteHeader(r.Status)
	_, err := io.WriteString(w, r.Body)
	if err == nil && r.afterBody != nil {
		r.afterBody(ctx, w)
	}
}
