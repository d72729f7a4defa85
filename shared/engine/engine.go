// Package engine makes every decision about delivery, once for all backends.
//
// This package runs the lifecycle: Apply takes a model, and a supervisor
// goroutine for each topic and subscription reconciles the backend with it, and
// retries while it cannot. The internal packages do the rest:
//
//	control    pause, positions and filters by offset, as all replicas share them
//	scheduler  what is fetched, and when each event is attempted
//	executor   requests, and what is done with their results
//	policy     the rules that the scheduler and the executor apply
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/engine/internal/scheduler"
	"backstop.dev/shared/event"
	"backstop.dev/shared/model"
	"backstop.dev/shared/sender"
	"backstop.dev/shared/wake"
)

// DefaultMaxHops is where reply and dead letter loops stop.
const DefaultMaxHops = 255

const (
	// reconcileTimeout bounds the backend calls of one reconciliation.
	reconcileTimeout = 30 * time.Second
	// maxReconciling bounds the concurrent reconciliations on each backend.
	maxReconciling = 64
	// editGracePeriod is how long requests may run on when an edit stops their pipeline.
	editGracePeriod = 5 * time.Second
	closeTimeout    = 10 * time.Second
)

// Options configure an Engine. Only Backends is required.
type Options struct {
	// Backends holds a backend for each name that a topic may give.
	Backends map[string]backend.Backend
	Sender   sender.Options
	MaxHops  int
	// OpenFiles is how many files the process may have open. The default is the system's limit.
	OpenFiles int
	Tracer    Tracer
	Logger    *slog.Logger
	// Changed is called with a topic or subscription whose status may have
	// changed. It must not block.
	Changed func(model.Ref)
}

// Engine serves a model.
type Engine struct {
	options Options
	// index is nil until the first Apply.
	index atomic.Pointer[index]

	limits                                          scheduler.SharedLimits
	durableBudget, volatileBudget, deadLetterBudget scheduler.MemoryBudget
	readAheadBudget                                 backend.ReadAheadBudget
	// reconcileSlots has a semaphore for each backend.
	reconcileSlots map[string]chan struct{}
	appendDeadline sharedDeadline

	// mu serializes Apply and guards stopped.
	mu               sync.Mutex
	stopped          bool
	pendingShutdowns pendingShutdowns
}

// index finds the parts of the current model. It is immutable.
type index struct {
	topics         []*Topic
	byRef          map[model.Ref]*Topic
	byPath, byHost map[string]*Topic
	subscriptions  map[model.Ref]*Subscription
}

// New returns an engine that serves nothing yet.
func New(o Options) *Engine {
	e := &Engine{
		limits:           scheduler.SharedLimits{OpenFiles: cmp.Or(o.OpenFiles, getOpenFilesLimit())},
		durableBudget:    scheduler.MemoryBudget{MaxPerQueue: 32 << 20, MaxShared: 64 << 20},
		deadLetterBudget: scheduler.MemoryBudget{MaxPerQueue: 16 << 20, MaxShared: 32 << 20},
		// Volatile events take memory whether they are fetched or not.
		volatileBudget: scheduler.MemoryBudget{MaxPerQueue: 96 << 20, MaxShared: 128 << 20},
		reconcileSlots: map[string]chan struct{}{},
	}
	o.MaxHops = cmp.Or(o.MaxHops, DefaultMaxHops)
	o.Sender.Limits = cmp.Or(o.Sender.Limits, event.DefaultLimits())
	o.Sender.Open = &e.limits.OpenConnections
	o.Logger = cmp.Or(o.Logger, slog.Default())
	if o.Changed == nil {
		o.Changed = func(model.Ref) {}
	}
	e.options = o
	for name := range o.Backends {
		e.reconcileSlots[name] = make(chan struct{}, maxReconciling)
	}
	return e
}

func getOpenFilesLimit() int {
	limit := syscall.Rlimit{Cur: math.MaxInt32}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // it fails only for an unknown resource
	return int(min(limit.Cur, math.MaxInt32))
}

// Apply replaces the model, and returns without waiting for the backends. A new
// subscription gets every event that is accepted after Apply returns. A resource
// that has left the model stops, and keeps its stored events.
func (e *Engine) Apply(m *model.Model) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopped {
		return
	}
	old := e.getIndex()
	next := &index{
		byRef: map[model.Ref]*Topic{}, byPath: map[string]*Topic{}, byHost: map[string]*Topic{},
		subscriptions: map[model.Ref]*Subscription{},
	}
	var added []*Topic
	for _, spec := range m.Topics {
		t := old.byRef[spec.Ref]
		if t == nil {
			t = newTopic(e, spec)
			added = append(added, t)
		}
		for _, s := range t.updateSpec(spec) {
			next.subscriptions[s.ref] = s
		}
		next.topics, next.byRef[spec.Ref] = append(next.topics, t), t
		for _, path := range spec.Paths {
			next.byPath[path] = t
		}
		for _, host := range spec.Hosts {
			next.byHost[host] = t
		}
	}
	e.index.Store(next)
	e.limits.SubscriptionCount.Store(int64(len(next.subscriptions)))
	for _, t := range added {
		t.start(e.pendingShutdowns.getDone(t.ref))
	}
	for _, t := range old.topics {
		if next.byRef[t.ref] == nil {
			e.pendingShutdowns.start(t.ref, func() {
				t.supervisor.stop()
				t.closeForEdit()
			})
		}
	}
}

func (e *Engine) getIndex() *index {
	if x := e.index.Load(); x != nil {
		return x
	}
	return &index{}
}

// Route returns the topic at an address, or nil. The host counts only if the path is empty.
func (e *Engine) Route(host, path []byte) (*Topic, error) {
	x := e.index.Load()
	switch {
	case x == nil:
		return nil, errStarting
	case len(path) == 0:
		return x.byHost[string(host)], nil
	}
	return x.byPath[string(path)], nil
}

// Topics returns the topics in the model's order. The caller must not change the slice.
func (e *Engine) Topics() []*Topic { return e.getIndex().topics }

// Topic returns a Channel or Broker, or nil.
func (e *Engine) Topic(ref model.Ref) *Topic { return e.getIndex().byRef[ref] }

// Subscription returns a Subscription or Trigger, or nil.
func (e *Engine) Subscription(ref model.Ref) *Subscription { return e.getIndex().subscriptions[ref] }

// CheckReady returns nil once every resource of the last model can accept and
// deliver events. A paused subscription is ready.
func (e *Engine) CheckReady() error {
	x := e.index.Load()
	if x == nil {
		return errStarting
	}
	for _, t := range x.topics {
		if err := t.CheckReady(); err != nil {
			return fmt.Errorf("%s: %w", t.ref, err)
		}
		for _, s := range t.Subscriptions() {
			if err := s.CheckReady(); err != nil {
				return fmt.Errorf("%s: %w", s.ref, err)
			}
		}
	}
	return nil
}

// withReconcileSlot runs the backend calls of one reconciliation.
func (e *Engine) withReconcileSlot(ctx context.Context, backendName string, reconcile func(context.Context) error) error {
	slots := e.reconcileSlots[backendName]
	if slots == nil {
		return fmt.Errorf("this process does not run the %s backend", backendName)
	}
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	return reconcile(ctx)
}

// Stop lets requests finish until ctx ends, and then closes the backends. An
// attempt that it has to abort does not count.
func (e *Engine) Stop(ctx context.Context) error {
	e.mu.Lock()
	e.stopped = true
	e.mu.Unlock()
	topics := e.Topics()
	e.waitForVolatileBacklog(ctx)
	// Every log stays open until all have drained, since replies go from one to another.
	runConcurrently(topics, func(t *Topic) {
		t.supervisor.stop()
		t.drain(ctx)
	})
	e.forEachVolatile(func(s *Subscription, stats Stats) {
		if stats.Backlog+stats.Waiting+stats.Parked > 0 {
			s.logger.Warn("events in memory end with the process", "backlog", stats.Backlog, "waiting", stats.Waiting, "parked", stats.Parked)
		}
	})
	runConcurrently(topics, (*Topic).close)
	e.pendingShutdowns.wait()

	closing, cancel := newCloseContext()
	defer cancel()
	var errs []error
	for _, b := range e.options.Backends {
		errs = append(errs, b.Close(closing))
	}
	return errors.Join(errs...)
}

// forEachVolatile calls visit for each subscription whose events end with the process.
func (e *Engine) forEachVolatile(visit func(*Subscription, Stats)) {
	for _, t := range e.Topics() {
		if !t.isVolatile() {
			continue
		}
		for _, s := range t.Subscriptions() {
			s.statsCache.invalidate()
			if stats, err := s.GetStats(context.Background()); err == nil {
				visit(s, stats)
			}
		}
	}
}

// waitForVolatileBacklog waits until volatile events have had their first attempt.
func (e *Engine) waitForVolatileBacklog(ctx context.Context) {
	for {
		hasBacklog := false
		e.forEachVolatile(func(s *Subscription, stats Stats) {
			hasBacklog = hasBacklog || stats.Backlog > stats.PastEnd && s.isDelivering()
		})
		if !hasBacklog || !wake.Sleep(ctx, 10*time.Millisecond) {
			return
		}
	}
}
