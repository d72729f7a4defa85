package load

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"backstop.dev/shared/socket"
)

// Response is a Subscriber's response to a request.
type Response struct {
	Status     int
	RetryAfter string
	// Reply sends the event back, with the same id and data.
	Reply bool
}

// Accepted is the 202 response.
var Accepted = Response{Status: fasthttp.StatusAccepted}

// Handler gets the events of one request. The route is the number that is the
// request's path. It must not keep ids.
type Handler func(route int, ids []ID) Response

// Subscriber is an HTTP server that acts as any number of subscribers.
type Subscriber struct {
	base   string
	server *fasthttp.Server
}

// Listen serves at a host:port, with TLS unless tlsConfig is nil.
func Listen(address string, tlsConfig *tls.Config, handle Handler) (*Subscriber, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	s := &Subscriber{base: "http://" + listener.Addr().String() + "/", server: &fasthttp.Server{
		Handler:               func(ctx *fasthttp.RequestCtx) { handleRequest(ctx, handle) },
		ReadBufferSize:        8 << 10,
		MaxRequestBodySize:    64 << 20,
		NoDefaultDate:         true,
		NoDefaultServerHeader: true,
		NoDefaultContentType:  true,
		Logger:                log.New(io.Discard, "", 0), // a dispatcher that is killed breaks its connections
	}}
	listener = socket.Listener{Listener: listener}
	if tlsConfig != nil {
		s.base, listener = "https://"+listener.Addr().String()+"/", tls.NewListener(listener, tlsConfig)
	}
	go func() { _ = s.server.Serve(listener) }() // if it returns early, the run reports missing events
	return s, nil
}

// URL returns the address of a route.
func (s *Subscriber) URL(route int) string { return s.base + strconv.Itoa(route) }

// Close stops listening.
func (s *Subscriber) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if err := s.server.ShutdownWithContext(ctx); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}

var quotedIDPrefix = []byte(`"` + idPrefix)

func handleRequest(ctx *fasthttp.RequestCtx, handle Handler) {
	route, _ := fasthttp.ParseUint(ctx.Request.Header.RequestURI()[1:]) // -1 for another path
	header := ctx.Request.Header.Peek("Ce-Id")
	scratch := idSlicePool.Get().(*[]ID)
	defer idSlicePool.Put(scratch)
	ids := (*scratch)[:0]
	if id, ok := ParseID(header); ok {
		ids = append(ids, id)
	}
	for body, found := ctx.PostBody(), len(header) == 0; found; {
		if _, body, found = bytes.Cut(body, quotedIDPrefix); found {
			if id, ok := parseID(body); ok {
				ids = append(ids, id)
			}
		}
	}
	*scratch = ids
	response := handle(max(route, 0), ids)
	ctx.SetStatusCode(response.Status)
	if response.RetryAfter != "" {
		ctx.Response.Header.Set("Retry-After", response.RetryAfter)
	}
	if response.Reply {
		h := &ctx.Response.Header
		h.Set("Ce-Specversion", "1.0")
		h.SetBytesV("Ce-Id", header)
		h.Set("Ce-Source", "/load")
		h.Set("Ce-Type", EventType+".reply")
		h.SetContentType("application/json")
		ctx.SetBody(ctx.PostBody())
	}
}

var idSlicePool = sync.Pool{New: func() any { return new([]ID) }}
