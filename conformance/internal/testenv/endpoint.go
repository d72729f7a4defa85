package testenv

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/cloudevent"
	"backstop.dev/conformance/internal/respond"
)

// Endpoint is a subscriber, reply target or dead letter sink that records its requests.
type Endpoint struct {
	URL           string
	c             *Context
	discardBodies atomic.Bool

	// mu guards the fields below. It is not held while responder runs, which may block.
	mu                    sync.Mutex
	responder             respond.Func
	requests              []respond.Request
	attemptCounts         map[string]int
	inFlight, maxInFlight int
}

// StartEndpoint returns an Endpoint that serves on loopback until the case ends.
func (c *Context) StartEndpoint(responder respond.Func) *Endpoint {
	e := c.NewUnstartedEndpoint(responder)
	e.StartServer(httptest.NewUnstartedServer(e))
	return e
}

// NewUnstartedEndpoint returns an Endpoint that has no server and no URL.
func (c *Context) NewUnstartedEndpoint(responder respond.Func) *Endpoint {
	return &Endpoint{c: c, responder: responder, attemptCounts: map[string]int{}}
}

// StartServer starts server, whose handler is e. It sets e.URL first, because
// ServeHTTP reads it to reject requests for the port's previous owner.
func (e *Endpoint) StartServer(server *httptest.Server) {
	e.URL = "http://" + server.Listener.Addr().String() + "/" + e.c.Namespace
	server.Start()
	e.c.Cleanup(server.Close)
}

// AsDestination returns the Knative destination that refers to e.
func (e *Endpoint) AsDestination() harness.Fields { return harness.Fields{"uri": e.URL} }

// SetResponder changes the responder of later requests.
func (e *Endpoint) SetResponder(responder respond.Func) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.responder = responder
}

// DiscardBodies stops recording request bodies, to save memory.
func (e *Endpoint) DiscardBodies() { e.discardBodies.Store(true) }

func (e *Endpoint) ServeHTTP(w http.ResponseWriter, httpRequest *http.Request) {
	r, err := e.readRequest(httpRequest)
	if err != nil {
		return // The sender disconnected.
	}
	// A port is reused after its case ends, when the dispatcher may still send to it.
	if e.URL != "" && !strings.HasPrefix(httpRequest.URL.Path, "/"+e.c.Namespace) {
		w.WriteHeader(http.StatusGone)
		return
	}
	ctx, cancel := context.WithCancel(httpRequest.Context())
	defer cancel()
	defer context.AfterFunc(e.c.Context(), cancel)()
	r.Canceled = ctx.Done()

	e.mu.Lock()
	for _, event := range r.Batch {
		e.attemptCounts[event.ID()]++
	}
	r.Attempt = e.attemptCounts[r.ID()]
	index, responder := len(e.requests), e.responder
	e.requests = append(e.requests, r)
	e.inFlight++
	e.maxInFlight = max(e.maxInFlight, e.inFlight)
	e.mu.Unlock()

	response := responder(r)

	e.mu.Lock()
	e.inFlight--
	if ctx.Err() == nil {
		e.requests[index].RespondedAt, e.requests[index].Status = time.Now(), response.Status
	}
	e.mu.Unlock()
	response.Write(ctx, w)
}

// readRequest fails only if the body cannot be read. A body that cannot be
// decoded becomes an event whose id describes the error, so that assertions show it.
func (e *Endpoint) readRequest(httpRequest *http.Request) (respond.Request, error) {
	r := respond.Request{Method: httpRequest.Method, URI: httpRequest.RequestURI, ArrivedAt: time.Now()}
	var body strings.Builder
	destination := io.Writer(&body)
	if e.discardBodies.Load() {
		destination = io.Discard
	}
	if _, err := io.Copy(destination, httpRequest.Body); err != nil {
		return r, err
	}
	r.Message = cloudevent.Message{Header: httpRequest.Header, Body: body.String()}
	events, err := r.DecodeEvents()
	if err != nil || len(events) == 0 {
		events = []cloudevent.Event{cloudevent.New(fmt.Sprintf("malformed request %s (%v)", FormatTruncated(r.Body), err))}
	}
	r.Event, r.Batch = events[0], events
	return r, nil
}

// GetRequests returns the requests received, in arrival order.
func (e *Endpoint) GetRequests() []respond.Request {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.requests)
}

// GetRequestsFor returns the requests that contain the event with the given id.
func (e *Endpoint) GetRequestsFor(id string) []respond.Request {
	return slices.DeleteFunc(e.GetRequests(), func(r respond.Request) bool {
		return !slices.ContainsFunc(r.Batch, func(event cloudevent.Event) bool { return event.ID() == id })
	})
}

// GetDeliveredIDs returns the id of each event in each request that succeeded.
func (e *Endpoint) GetDeliveredIDs() []string {
	var ids []string
	for _, r := range e.GetRequests() {
		if r.HasSucceeded() {
			for _, event := range r.Batch {
				ids = append(ids, event.ID())
			}
		}
	}
	return ids
}

// GetAttemptCounts returns the number of requests for each event id.
func (e *Endpoint) GetAttemptCounts() map[string]int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return maps.Clone(e.attemptCounts)
}

// CountDistinctEvents returns the number of different event ids received.
func (e *Endpoint) CountDistinctEvents() int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	return int64(len(e.attemptCounts))
}

// GetMaxInFlight returns the highest number of concurrent requests.
func (e *Endpoint) GetMaxInFlight() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.maxInFlight
}
