// Package ingress receives CloudEvents over HTTP and appends them to topics.
package ingress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"backstop.dev/shared/event"
	"backstop.dev/shared/model"
	"backstop.dev/shared/socket"
)

// Topic is a Channel or Broker that accepts events.
type Topic interface {
	Spec() *model.Topic
	// Append returns nil once the events are stored.
	Append(events []*event.Event) error
}

// Guard decides who may post to a topic.
type Guard interface {
	// Admit authorizes a request by its Authorization header and by whether it used
	// TLS. Its errors wrap ErrUnauthenticated or ErrForbidden; any other results in a
	// 503. The function that it returns, unless nil, then authorizes each event.
	Admit(ctx context.Context, t *model.Topic, authorization string, secure bool) (func(*event.Event) bool, error)
}

// The errors with which a Guard rejects a request.
var (
	ErrUnauthenticated = errors.New("not authenticated")
	ErrForbidden       = errors.New("not allowed")
)

// Options configure a Server.
type Options struct {
	// Route finds the topic for a host, without its port, and a path. It returns
	// nil for an unknown one, and an error while it cannot tell.
	Route  func(host, path []byte) (Topic, error)
	Limits event.Limits
	// MaxHops is the highest Backstop-Hops value that is accepted.
	MaxHops int
	// Guard is nil to admit everyone.
	Guard Guard
}

const (
	readTimeout = 60 * time.Second
	idleTimeout = 120 * time.Second
)

// Server is the ingress. It can serve several listeners.
type Server struct {
	options        Options
	http           *fasthttp.Server
	requests       sync.Pool
	responseCounts [600]atomic.Uint64
}

// New returns a server that is not yet listening.
func New(o Options) *Server {
	s := &Server{options: o}
	s.requests.New = func() any { return &request{builder: event.Builder{MaxHead: o.Limits.HeaderBytes}} }
	s.http = &fasthttp.Server{
		Handler:      s.handle,
		ErrorHandler: s.handleReadError,
		HeaderReceived: func(h *fasthttp.RequestHeader) fasthttp.RequestConfig {
			return fasthttp.RequestConfig{MaxRequestBodySize: o.Limits.BodyLimit(h.ContentType())}
		},
		ReadBufferSize:                o.Limits.HeaderBytes,
		ReadTimeout:                   readTimeout,
		WriteTimeout:                  readTimeout,
		IdleTimeout:                   idleTimeout,
		DisablePreParseMultipartForm:  true,
		DisableHeaderNamesNormalizing: true,
		NoDefaultServerHeader:         true,
		NoDefaultContentType:          true,
		CloseOnShutdown:               true,
		LazyRequestTime:               true,
		SecureErrorLogMessage:         true,
		Logger:                        debugLogger{},
	}
	return s
}

type debugLogger struct{}

func (debugLogger) Printf(format string, args ...any) {
	slog.Debug("ingress connection failed", "error", fmt.Sprintf(format, args...))
}

// Serve accepts connections on l, which may be a TLS listener, until Shutdown.
func (s *Server) Serve(l net.Listener) error { return s.http.Serve(socket.Listener{Listener: l}) }

// Shutdown closes the listeners and waits for the requests in progress.
func (s *Server) Shutdown(ctx context.Context) error { return s.http.ShutdownWithContext(ctx) }

// GetResponseCounts returns the number of responses so far by status.
func (s *Server) GetResponseCounts() map[int]uint64 {
	counts := map[int]uint64{}
	for status := range s.responseCounts {
		if n := s.responseCounts[status].Load(); n > 0 {
			counts[status] = n
		}
	}
	return counts
}

// handleReadError responds to a request that could not be read to its end.
func (s *Server) handleReadError(ctx *fasthttp.RequestCtx, err error) {
	_, headersTooLarge := errors.AsType[*fasthttp.ErrSmallBuffer](err)
	var timeout interface{ Timeout() bool }
	switch limits := s.options.Limits; {
	case errors.Is(err, fasthttp.ErrBodyTooLarge):
		s.writeProblem(ctx, http.StatusRequestEntityTooLarge, fmt.Sprintf("too large: the limit is %d bytes an event and %d bytes a batch", limits.EventBytes, limits.BatchBytes))
	case headersTooLarge:
		s.writeProblem(ctx, http.StatusRequestEntityTooLarge, fmt.Sprintf("too large: the headers take more than %d bytes", limits.HeaderBytes))
	case errors.As(err, &timeout) && timeout.Timeout():
		s.writeProblem(ctx, http.StatusRequestTimeout, fmt.Sprintf("the request did not arrive within %s", readTimeout))
	default:
		s.writeProblem(ctx, http.StatusBadRequest, fmt.Sprintf("malformed HTTP request: %.200s", err))
	}
	// Closing a socket with unread bytes resets the connection, and a producer that is
	// still writing would lose the response. So write it now, then drain the input for
	// a bounded time.
	ctx.SetConnectionClose()
	conn, ok := ctx.Conn().(interface {
		net.Conn
		CloseWrite() error
	})
	if !ok || conn.SetDeadline(time.Now().Add(2*time.Second)) != nil {
		return
	}
	if _, err := ctx.Response.WriteTo(conn); err == nil && conn.CloseWrite() == nil {
		_, _ = io.CopyN(io.Discard, conn, 4*int64(s.options.Limits.BatchBytes))
	}
}
