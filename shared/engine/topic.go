package engine

import (
	"context"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/engine/internal/policy"
	"backstop.dev/shared/model"
	"backstop.dev/shared/wake"
)

// Topic is a running Channel or Broker.
type Topic struct {
	engine           *Engine
	ref              model.Ref
	logger           *slog.Logger
	spec             atomic.Pointer[model.Topic]
	edited           chan struct{}
	supervisor       task
	pendingShutdowns pendingShutdowns

	gate                                  appendGate
	acceptedCount, fullCount, failedCount atomic.Uint64
	retentionCache                        cache[retentionState]
	// pendingStarts has the subscriptions whose start may be stored. Only the supervisor uses it.
	pendingStarts map[model.Ref]bool

	// mu guards the fields below. While the supervisor runs, it alone writes log,
	// logSpec and isAccepting, so it reads them without mu.
	mu            sync.Mutex
	subscriptions []*Subscription
	// barriers has one element for each edit that added subscriptions which have not been started.
	barriers    []*chan struct{}
	log         backend.Log
	logSpec     *model.Topic // what log was opened with
	isAccepting bool
	err         error
}

func newTopic(e *Engine, spec *model.Topic) *Topic {
	return &Topic{
		engine: e, ref: spec.Ref, logger: e.options.Logger.With("topic", spec.String()),
		edited: make(chan struct{}, 1), gate: appendGate{opened: make(chan struct{})}, err: errOpening,
		pendingStarts: map[model.Ref]bool{},
	}
}

// Spec returns the topic as the last model has it.
func (t *Topic) Spec() *model.Topic { return t.spec.Load() }

func (t *Topic) getBackend() backend.Backend { return t.engine.options.Backends[t.Spec().Backend] }

func (t *Topic) isVolatile() bool {
	_, isVolatile := t.getBackend().(backend.Volatile)
	return isVolatile
}

// Subscriptions returns the topic's subscriptions. The caller must not change the slice.
func (t *Topic) Subscriptions() []*Subscription {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.subscriptions
}

// CheckReady returns the reason that the topic cannot accept events, or nil.
func (t *Topic) CheckReady() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.err != nil:
		return t.err
	case !t.isAccepting:
		return errOpening
	case mustReopen(t.logSpec, t.Spec()):
		return errApplying
	}
	return t.log.Check()
}

func mustReopen(opened, spec *model.Topic) bool {
	return opened != spec && (opened.UID != spec.UID || opened.Backend != spec.Backend ||
		opened.Deduplication != spec.Deduplication || !reflect.DeepEqual(opened.Settings, spec.Settings))
}

// updateSpec takes a new spec, and returns its subscriptions.
func (t *Topic) updateSpec(spec *model.Topic) []*Subscription {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.spec.Store(spec)
	removed := make(map[model.Ref]*Subscription, len(t.subscriptions))
	for _, s := range t.subscriptions {
		removed[s.ref] = s
	}
	t.subscriptions = nil
	hasAdded := false
	for _, subscriptionSpec := range spec.Subscriptions {
		s := removed[subscriptionSpec.Ref]
		if s != nil && s.Spec().UID == subscriptionSpec.UID {
			delete(removed, s.ref)
			s.updateSpec(subscriptionSpec)
		} else {
			s, hasAdded = newSubscription(t, subscriptionSpec), true
		}
		t.subscriptions = append(t.subscriptions, s)
	}
	if hasAdded {
		barrier := new(make(chan struct{}))
		t.barriers = append(t.barriers, barrier)
		t.gate.barrier.Store(barrier)
	}
	for _, s := range removed {
		t.pendingShutdowns.start(s.ref, s.remove)
	}
	wake.Signal(t.edited)
	return t.subscriptions
}

func (t *Topic) start(after <-chan struct{}) { t.supervisor = startTask(after, t.supervise) }

func (t *Topic) supervise(ctx context.Context) {
	for failureCount := 0; ctx.Err() == nil; {
		err := t.reconcile(ctx)
		t.mu.Lock()
		if isNewError(ctx, err, t.err) {
			t.logger.Error("cannot open the topic; trying again", "error", err)
		}
		if ctx.Err() == nil {
			t.err = err
		}
		t.mu.Unlock()
		t.engine.options.Changed(t.ref)

		var retry <-chan time.Time
		if err != nil {
			failureCount++
			retry = time.After(policy.BackendRetry.Next(failureCount, 0))
		} else {
			failureCount = 0
			if len(t.pendingStarts) > 0 {
				retry = time.After(pendingStartCheckInterval)
			}
		}
		select {
		case <-t.edited:
		case <-retry:
		case <-ctx.Done():
		}
	}
}

func (t *Topic) reconcile(ctx context.Context) error {
	spec := t.Spec()
	if t.log != nil && mustReopen(t.logSpec, spec) {
		t.deferNewSubscriptions(ctx)
		t.closeForEdit()
	}
	if t.log == nil {
		if err := t.openLog(ctx, spec); err != nil {
			return err
		}
	}
	if err := t.startSubscriptions(ctx); err != nil {
		return err
	}
	if !t.isAccepting {
		t.gate.open(t.log)
		t.mu.Lock()
		t.isAccepting = true
		t.mu.Unlock()
	}
	return nil
}

func (t *Topic) openLog(ctx context.Context, spec *model.Topic) error {
	return t.engine.withReconcileSlot(ctx, spec.Backend, func(ctx context.Context) error {
		log, err := t.engine.options.Backends[spec.Backend].Open(ctx, spec)
		if err != nil {
			return err
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		t.log, t.logSpec, t.err = log, spec, nil
		return nil
	})
}

func (t *Topic) closeForEdit() {
	grace, cancel := newEditGraceContext()
	defer cancel()
	t.drain(grace)
	t.close()
}

// drain stops deliveries. The topic still accepts events.
func (t *Topic) drain(grace context.Context) {
	runConcurrently(t.Subscriptions(), func(s *Subscription) { s.drain(grace) })
}

func (t *Topic) close() {
	// A subscription that is shutting down may still append replies, so the gate closes after it.
	t.pendingShutdowns.wait()
	t.gate.close()
	t.mu.Lock()
	log := t.log
	t.log, t.isAccepting, t.err = nil, false, errOpening
	t.mu.Unlock()
	runConcurrently(t.Subscriptions(), (*Subscription).close)
	// An edit may have removed another one since the first wait.
	t.pendingShutdowns.wait()
	t.retentionCache.invalidate()
	if log == nil {
		return
	}
	ctx, cancel := newCloseContext()
	defer cancel()
	if err := log.Close(ctx); err != nil {
		t.logger.Warn("cannot close the topic", "error", err)
	}
}
