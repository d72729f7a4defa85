package ingress

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/event"
)

// request holds the parsed headers and events of one request.
type request struct {
	builder event.Builder
	events  []*event.Event
	headers
}

type headers struct {
	authorization, encoding, hops []byte
	derived                       bool
}

func (r *request) readHeaders(h *fasthttp.RequestHeader) {
	r.builder.Reset()
	r.headers = headers{}
	for name, value := range h.All() {
		switch {
		case equalFold(name, "Authorization"):
			r.authorization = value
		case equalFold(name, "Content-Encoding"):
			r.encoding = value
		case equalFold(name, event.HopsHeader):
			r.hops = value
		case equalFold(name, event.DerivedHeader):
			r.derived = equalFold(value, "true")
		default:
			r.builder.Header(name, value)
		}
	}
}

func equalFold(text []byte, expected string) bool {
	return len(text) == len(expected) && bytes.EqualFold(text, []byte(expected))
}

func (s *Server) handle(ctx *fasthttp.RequestCtx) {
	if !ctx.IsPost() {
		s.handleOtherMethod(ctx)
		return
	}
	host, _, _ := bytes.Cut(ctx.Host(), []byte(":"))
	topic, err := s.options.Route(host, bytes.TrimSuffix(ctx.Path(), []byte("/")))
	switch {
	case err != nil:
		s.writeProblem(ctx, http.StatusServiceUnavailable, err.Error())
		return
	case topic == nil:
		s.writeProblem(ctx, http.StatusNotFound, fmt.Sprintf("no Channel or Broker is at %.200q: post to /<namespace>/<name>, or to /<kind>/<namespace>/<name> where two kinds share a name", ctx.Path()))
		return
	}
	r := s.requests.Get().(*request)
	if status, err := s.appendEvents(ctx, r, topic); err != nil {
		s.writeProblem(ctx, status, err.Error())
	} else {
		s.writeStatus(ctx, status)
	}
	clear(r.events)
	s.requests.Put(r)
}

func (s *Server) handleOtherMethod(ctx *fasthttp.RequestCtx) {
	ctx.Response.Header.Set("Allow", "POST, OPTIONS")
	if !ctx.IsOptions() {
		s.writeProblem(ctx, http.StatusMethodNotAllowed, "events are sent with POST")
		return
	}
	// The CloudEvents webhook handshake.
	ctx.Response.Header.Set("WebHook-Allowed-Origin", "*")
	ctx.Response.Header.Set("WebHook-Allowed-Rate", "*")
	s.writeStatus(ctx, http.StatusOK)
}

func (s *Server) appendEvents(ctx *fasthttp.RequestCtx, r *request, topic Topic) (int, error) {
	r.readHeaders(&ctx.Request.Header)
	allowed, err := s.authorize(ctx, r, topic)
	if err != nil {
		return StatusOf(err), err
	}
	if len(r.encoding) > 0 && !equalFold(r.encoding, "identity") {
		return http.StatusUnsupportedMediaType, fmt.Errorf("the body has Content-Encoding %.40q: send it uncompressed", r.encoding)
	}
	hops, err := s.parseHops(r)
	if err != nil {
		return http.StatusBadRequest, err
	}
	r.events, err = r.builder.Message(r.events[:0], ctx.PostBody(), s.options.Limits)
	switch {
	case errors.Is(err, event.ErrTooLarge):
		return http.StatusRequestEntityTooLarge, err
	case errors.Is(err, event.ErrUnsupported):
		return http.StatusUnsupportedMediaType, err
	case err != nil:
		return http.StatusBadRequest, err
	case len(r.events) == 0:
		return http.StatusAccepted, nil
	}
	for _, e := range r.events {
		e.Hops, e.Derived = hops, r.derived
	}
	if allowed != nil && slices.ContainsFunc(r.events, func(e *event.Event) bool { return !allowed(e) }) {
		return http.StatusForbidden, fmt.Errorf("%w: no policy lets this sender post this event", ErrForbidden)
	}
	err = topic.Append(r.events)
	return StatusOf(err), err
}

func (s *Server) authorize(ctx *fasthttp.RequestCtx, r *request, topic Topic) (func(*event.Event) bool, error) {
	if s.options.Guard == nil {
		return nil, nil
	}
	authContext, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	return s.options.Guard.Admit(authContext, topic.Spec(), string(r.authorization), ctx.IsTLS())
}

func (s *Server) parseHops(r *request) (int, error) {
	if r.hops == nil {
		return 0, nil
	}
	hops, err := strconv.ParseUint(string(r.hops), 10, 31)
	if err != nil {
		return 0, fmt.Errorf("header %s: %.40q is not a count", event.HopsHeader, r.hops)
	}
	if int(hops) > s.options.MaxHops {
		return 0, fmt.Errorf("the event is in a loop: it has made more than %d hops", s.options.MaxHops)
	}
	return int(hops), nil
}

// StatusOf returns the HTTP status for the result of a Guard or of Topic.Append.
func StatusOf(err error) int {
	switch {
	case err == nil:
		return http.StatusAccepted
	case errors.Is(err, ErrUnauthenticated):
		return http.StatusUnauthorized
	case errors.Is(err, ErrForbidden):
		return http.StatusForbidden
	case errors.Is(err, backend.ErrFull):
		return http.StatusTooManyRequests
	case errors.Is(err, backend.ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	}
	return http.StatusServiceUnavailable
}

func (s *Server) writeStatus(ctx *fasthttp.RequestCtx, status int) {
	s.responseCounts[status].Add(1)
	ctx.SetStatusCode(status)
}

// writeProblem responds with a problem document (RFC 9457).
func (s *Server) writeProblem(ctx *fasthttp.RequestCtx, status int, cause string) {
	s.writeStatus(ctx, status)
	switch status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		ctx.Response.Header.Set("Retry-After", "1")
	case http.StatusUnauthorized:
		ctx.Response.Header.Set("WWW-Authenticate", "Bearer")
	}
	ctx.SetContentType("application/problem+json")
	ctx.Response.Header.Set("X-Content-Type-Options", "nosniff")
	body := json.NewEncoder(ctx)
	body.SetEscapeHTML(false)
	_ = body.Encode(struct { // writing to memory cannot fail
		Title  string `json:"title"`
		Status int    `json:"status"`
		Detail string `json:"detail"`
	}{http.StatusText(status), status, cause})
}
