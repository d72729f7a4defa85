// Package dispatcher connects ingress to the engine, and starts and stops them in order.
// It is the data plane of both the serve and the dispatcher command.
package dispatcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"backstop.dev/shared/engine"
	"backstop.dev/shared/event"
	"backstop.dev/shared/ingress"
	"backstop.dev/shared/model"
)

// DefaultShutdownTimeout fits within Kubernetes' default grace period.
const DefaultShutdownTimeout = 20 * time.Second

// Options configure a Dispatcher.
type Options struct {
	// Engine.Sender.Limits and Engine.MaxHops also apply to ingress.
	Engine engine.Options
	// Guard is nil to admit every producer.
	Guard ingress.Guard
	// ShutdownTimeout is how long in-flight requests may continue once shutdown starts.
	ShutdownTimeout time.Duration
}

// Dispatcher accepts events and delivers them.
type Dispatcher struct {
	Engine  *engine.Engine
	Ingress *ingress.Server

	shutdownTimeout time.Duration
}

// New returns a dispatcher that is not yet running.
func New(o Options) *Dispatcher {
	e := engine.New(o.Engine)
	route := func(host, path []byte) (ingress.Topic, error) {
		t, err := e.Route(host, path)
		if t == nil {
			return nil, err
		}
		return t, nil
	}
	return &Dispatcher{
		Engine: e,
		Ingress: ingress.New(ingress.Options{
			Route: route, Guard: o.Guard,
			Limits:  cmp.Or(o.Engine.Sender.Limits, event.DefaultLimits()),
			MaxHops: cmp.Or(o.Engine.MaxHops, engine.DefaultMaxHops),
		}),
		shutdownTimeout: cmp.Or(o.ShutdownTimeout, DefaultShutdownTimeout),
	}
}

// Run serves ingress on listeners and applies each model from models, until ctx ends or a
// listener fails. It then shuts down gracefully.
func (d *Dispatcher) Run(ctx context.Context, models <-chan *model.Model, listeners ...net.Listener) error {
	serveErrors := make(chan error, len(listeners))
	for _, l := range listeners {
		go func() {
			if err := d.Ingress.Serve(l); err != nil {
				serveErrors <- fmt.Errorf("ingress on %s: %w", l.Addr(), err)
			}
		}()
	}
	var err error
	for err == nil && ctx.Err() == nil {
		select {
		case m, open := <-models:
			if open {
				d.Engine.Apply(m)
			} else {
				models = nil
			}
		case err = <-serveErrors:
		case <-ctx.Done():
		}
	}
	shutdownCtx, cancel := context.WithTimeout(context.Background(), d.shutdownTimeout)
	defer cancel()
	// Ingress gets a quarter of the timeout, so that a slow producer leaves time for deliveries.
	ingressCtx, cancel := context.WithTimeout(shutdownCtx, d.shutdownTimeout/4)
	defer cancel()
	_ = d.Ingress.Shutdown(ingressCtx)
	for _, l := range listeners {
		l.Close() // in case Serve had not yet begun
	}
	return errors.Join(err, d.Engine.Stop(shutdownCtx))
}
