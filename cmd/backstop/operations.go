package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"backstop.dev/shared/admin"
	"backstop.dev/shared/dispatcher"
	"backstop.dev/shared/model"
	"backstop.dev/shared/tracing"
)

const (
	defaultAdminAddress = "127.0.0.1:8081"
	traceFlushTimeout   = 3 * time.Second
)

// operationsFlags are the admin and tracing flags that serve and dispatcher share.
type operationsFlags struct {
	admin, otlpEndpoint string
	token               secretFlag
}

func (f *operationsFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.admin, "admin", defaultAdminAddress, "the `ADDRESS` of health, metrics, the admin API and the console")
	f.token.register(flags, "admin-token", "the `TOKEN` that the admin API and the console require, and that a non-loopback address needs")
	flags.StringVar(&f.otlpEndpoint, "otlp-endpoint", "", "export traces to the OTLP collector at `URL`; the standard OTEL_ variables work too")
}

// dispatcherProcess is a dispatcher with its admin server and tracer.
type dispatcherProcess struct {
	*dispatcher.Dispatcher
	options  admin.Options
	tracer   *tracing.Tracer
	listener net.Listener
	// probes, if set before run, serves health and metrics and nothing else.
	probes net.Listener
}

// newDispatcherProcess creates a dispatcher and binds the admin address. Call run next.
func (f *operationsFlags) newDispatcherProcess(ctx context.Context, o dispatcher.Options) (*dispatcherProcess, error) {
	token, err := f.token.readSecret()
	if err != nil {
		return nil, err
	}
	tracer, err := tracing.New(ctx, f.otlpEndpoint, buildVersion(), o.Engine.Logger)
	if err != nil {
		return nil, err
	}
	if tracer != nil {
		o.Engine.Tracer = tracer
	}
	listener, err := net.Listen("tcp", f.admin)
	if err != nil {
		return nil, fmt.Errorf("--admin: %w", err)
	}
	d := dispatcher.New(o)
	return &dispatcherProcess{Dispatcher: d, tracer: tracer, listener: listener, options: admin.Options{
		Engine: d.Engine, ResponseCounts: d.Ingress.GetResponseCounts, PrivateBackends: func() []string { return listPrivateBackends(o.Engine.Backends) },
		Token: token, Version: buildVersion(), Logger: o.Engine.Logger,
	}}, nil
}

// run calls Dispatcher.Run, and serves the admin address until that has returned.
func (p *dispatcherProcess) run(ctx context.Context, models <-chan *model.Model, ingress ...net.Listener) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	adminCtx, stopAdmin := context.WithCancel(context.WithoutCancel(ctx))
	p.options.Stopping = ctx.Done()
	server := admin.NewServer(p.options)
	var servers errgroup.Group
	servers.Go(func() error {
		defer stop()
		return server.Serve(adminCtx, p.listener)
	})
	if p.probes != nil {
		servers.Go(func() error {
			defer stop()
			return server.ServeProbes(adminCtx, p.probes)
		})
	}
	address := p.listener.Addr().String()
	p.options.Logger.Info("serving", "listen", ingress[0].Addr().String(), "admin", address, "console", "http://"+address+"/")
	err := p.Run(ctx, models, ingress...)
	if p.tracer != nil {
		flushCtx, cancel := context.WithTimeout(adminCtx, traceFlushTimeout)
		defer cancel()
		if err := p.tracer.Shutdown(flushCtx); err != nil {
			p.options.Logger.Warn("cannot export the last traces", "error", err)
		}
	}
	stopAdmin()
	return errors.Join(err, servers.Wait())
}
