package sender

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"backstop.dev/shared/event"
)

// Request is one POST.
type Request struct {
	// Events holds one event, unless Batch is set.
	Events     []*event.Event
	Batch      bool
	Structured bool
	// Hops and Derived are forwarded to a receiving Backstop, for loop detection and deduplication.
	Hops    int
	Derived bool
	// PreferReply sends "Prefer: reply", and ReadReply decodes the reply.
	PreferReply, ReadReply bool
	// TraceParent, if set, is sent in place of the event's own.
	TraceParent string
	// Start is now, and Timeout runs from it.
	Start   time.Time
	Timeout time.Duration
	// Connected, if set, is called whenever the request has got a connection.
	Connected func()
}

// requestBuffers holds the reusable memory of one request.
type requestBuffers struct {
	head, body []byte
	secret     string
	header     fasthttp.ResponseHeader
	builder    event.Builder
}

var requestBufferPool = sync.Pool{New: func() any {
	s := new(requestBuffers)
	s.header.DisableNormalizing()
	s.header.SetNoDefaultContentType(true)
	return s
}}

// A server's idle timeout can close a connection while a request is in transit. If the
// connection was idle for at least staleRetryThreshold, Post retries once on a new
// one.
const staleRetryThreshold = time.Second

// Post sends the request once. Redirects are not followed.
func (t *Target) Post(r *Request) Response {
	s := requestBufferPool.Get().(*requestBuffers)
	defer requestBufferPool.Put(s)
	deadline := r.Start.Add(r.Timeout)
	body, err := t.encodeRequest(s, r, deadline)
	if err != nil {
		return newErrorResponse(r, err)
	}
	if c := t.takeIdleConn(r.Start); c != nil {
		idle := r.Start.Sub(c.idleSince)
		response := t.roundTrip(c, s, r, body, deadline)
		if !response.closedWithoutResponse || idle < staleRetryThreshold {
			return response
		}
	}
	c, err := t.dial(deadline)
	if err != nil {
		return newErrorResponse(r, err)
	}
	return t.roundTrip(c, s, r, body, deadline)
}

// encodeRequest writes the start of the request to s.head, and returns the rest.
func (t *Target) encodeRequest(s *requestBuffers, r *Request, deadline time.Time) ([]byte, error) {
	if t.err != nil {
		return nil, t.err
	}
	head := append(s.head[:0], t.requestPrefix...)
	if r.PreferReply {
		head = append(head, "Prefer: reply\r\n"...)
	}
	head = append(strconv.AppendInt(append(head, event.HopsHeader+": "...), int64(r.Hops), 10), "\r\n"...)
	if r.Derived {
		head = append(head, event.DerivedHeader+": true\r\n"...)
	}
	if r.TraceParent != "" {
		head = appendHeader(head, "traceparent", r.TraceParent)
	}
	head, body := encodeEvents(s, r, head)
	s.secret = ""
	if t.authenticator != nil {
		ctx, cancel := context.WithDeadline(t.abort, deadline)
		credential, err := t.authenticator.Authenticate(ctx, head, body)
		cancel()
		if err != nil {
			return nil, err
		}
		head, s.secret = appendHeader(head, credential.Name, credential.Value), credential.Secret
	}
	head = append(strconv.AppendInt(append(head, "Content-Length: "...), int64(len(body)), 10), "\r\n\r\n"...)
	// Copying a small body is cheaper than a vectored write.
	if len(body) <= 8<<10 {
		head, body = append(head, body...), nil
	}
	s.head = head
	return body, nil
}

func encodeEvents(s *requestBuffers, r *Request, head []byte) (_, body []byte) {
	e := r.Events[0]
	if r.Batch {
		size := 2
		for _, e := range r.Events {
			size += e.Size()
		}
		body = append(slices.Grow(s.body[:0], size), '[')
		for _, e := range r.Events {
			body = append(e.AppendJSON(body), ',')
		}
		body[len(body)-1], s.body = ']', body
		return appendHeader(head, "Content-Type", event.BatchType), body
	}
	structured := r.Structured || e.NeedsEnvelope()
	if !structured && r.TraceParent == "" {
		return append(head, e.Head()...), e.Data
	}
	for name, value := range e.Headers() {
		inBody := structured && (strings.HasPrefix(name, "ce-") || name == "content-type")
		if !inBody && (name != "traceparent" || r.TraceParent == "") {
			head = appendHeader(head, name, value)
		}
	}
	if !structured {
		return head, e.Data
	}
	s.body = e.AppendJSON(s.body[:0])
	return appendHeader(head, "Content-Type", event.StructuredType), s.body
}

func appendHeader(head []byte, name, value string) []byte {
	return append(append(append(append(head, name...), ": "...), value...), "\r\n"...)
}

func (t *Target) roundTrip(c *conn, s *requestBuffers, r *Request, body []byte, deadline time.Time) Response {
	if r.Connected != nil {
		r.Connected()
	}
	err := c.SetDeadline(deadline)
	if err == nil {
		err = c.send(s.head, body)
	}
	// A server may respond, for example with 413, and close before it has read everything.
	response, reusable := t.readResponse(c, s, r, deadline)
	if reusable && err == nil {
		t.putIdleConn(c, response.End)
	} else {
		t.closeConn(c)
	}
	return response
}

// newErrorResponse describes a request that got no complete response.
func newErrorResponse(r *Request, err error) Response {
	response := Response{Err: err, End: time.Now()}
	if response.End.Sub(r.Start) >= r.Timeout {
		response.Err = fmt.Errorf("no response within %s", r.Timeout)
	} else if op, ok := errors.AsType[*net.OpError](err); ok && op.Source != nil {
		response.Err = op.Err // the local port would make every failure look different
	}
	return response
}
