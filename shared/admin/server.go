package admin

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"backstop.dev/shared/admin/console"
	"backstop.dev/shared/engine"
)

//go:embed openapi.yaml
var openAPI []byte

// Options configure a Server. Only Engine is required.
type Options struct {
	Engine *engine.Engine
	// ResponseCounts returns the number of ingress responses by HTTP status.
	ResponseCounts func() map[int]uint64
	// PrivateBackends names the backends whose storage no other process can be using.
	PrivateBackends func() []string
	// Token is required for every path except health and metrics. If it is empty, the other
	// paths are served only on a loopback listener.
	Token   string
	Version string
	Logger  *slog.Logger
	// Stopping is closed when ingress shuts down. /readyz fails from then on.
	Stopping <-chan struct{}
}

// Server serves the admin API, the console, health and metrics.
type Server struct {
	options Options
	// routes includes probes.
	routes, probes *http.ServeMux
	unparkLocks    subscriptionLocks
}

// NewServer returns a server that is not yet listening.
func NewServer(o Options) *Server {
	o.Logger = cmp.Or(o.Logger, slog.Default())
	s := &Server{options: o, routes: http.NewServeMux(), probes: http.NewServeMux()}
	metrics := newMetricsHandler(o)
	for _, mux := range []*http.ServeMux{s.routes, s.probes} {
		mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
		mux.HandleFunc("GET /readyz", s.serveReadiness)
		mux.Handle("GET /metrics", metrics)
	}
	s.routes.HandleFunc("GET /openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write(openAPI) // only the connection can fail
	})
	console.Mount(s.routes)
	for pattern, op := range s.buildOperations() {
		s.routes.Handle(strings.Replace(pattern, " ", " "+apiRoot, 1), op)
	}
	return s
}

func (s *Server) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	err := s.options.Engine.CheckReady()
	select {
	case <-s.options.Stopping:
		err = errors.New("the dispatcher is stopping")
	default:
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// Serve serves l, which may be a TLS listener, until ctx ends.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	handler := newAccessHandler(s.options.Token, l.Addr(), s.routes)
	if !handler.loopback && s.options.Token == "" {
		s.options.Logger.Warn("the admin address is not on loopback and has no token, so it serves only health and metrics", "admin", l.Addr().String())
	}
	return s.serveHandler(ctx, l, handler)
}

func (s *Server) serveHandler(ctx context.Context, l net.Listener, handler *accessHandler) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		// When ReadTimeout expires, net/http also cancels the request's context.
		ReadTimeout:    requestTimeout + 5*time.Second,
		WriteTimeout:   2 * requestTimeout,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 32 << 10,
		ErrorLog:       slog.NewLogLogger(s.options.Logger.Handler(), slog.LevelDebug),
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("the admin address %s: %w", l.Addr(), err)
	}
	return nil
}

// ServeProbes is Serve for health and metrics alone, which anyone may read.
func (s *Server) ServeProbes(ctx context.Context, l net.Listener) error {
	return s.serveHandler(ctx, l, newAccessHandler("", l.Addr(), s.probes))
}
