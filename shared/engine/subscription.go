package engine

import (
	"context"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/engine/internal/control"
	"backstop.dev/shared/engine/internal/executor"
	"backstop.dev/shared/filter"
	"backstop.dev/shared/model"
	"backstop.dev/shared/wake"
)

// Subscription is a running Subscription or Trigger.
type Subscription struct {
	topic      *Topic
	ref        model.Ref
	logger     *slog.Logger
	spec       atomic.Pointer[model.Subscription]
	edited     chan struct{}
	metrics    *executor.Metrics
	statsCache cache[storedStats]

	// lifecycleMu serializes start, drain and close, and guards the next three fields.
	lifecycleMu sync.Mutex
	supervisor  task
	isStarted   bool
	isRemoved   bool

	// controlMu is held from reading the control state until it is in effect.
	// Otherwise the supervisor could apply a state that it read before a command.
	controlMu sync.Mutex

	// Only the supervisor uses these.
	startOffsets backend.Offsets
	// recordedSpec is the last spec whose edits are in the control state, and
	// configuredSpec and configuredFilters are what the cursor last got.
	recordedSpec, configuredSpec *model.Subscription
	configuredFilters            filter.History
	nextFilterTrim               time.Time

	// mu guards the fields below. While the supervisor runs, it alone writes all but
	// control, so it reads them without mu.
	mu       sync.Mutex
	log      backend.Log
	cursor   backend.Cursor
	pipeline *pipeline
	control  control.State
	// appliedSpec is the spec that is in effect here, and from propagatedAt on every replica.
	appliedSpec  *model.Subscription
	propagatedAt time.Time
	err          error
	// configured is set by start. Once the cursor is open and configured, it is closed and set to nil.
	configured chan struct{}
}

func newSubscription(t *Topic, spec *model.Subscription) *Subscription {
	s := &Subscription{
		topic: t, ref: spec.Ref, logger: t.engine.options.Logger.With("subscription", spec.String()),
		edited: make(chan struct{}, 1), err: errOpening,
	}
	s.metrics = executor.NewMetrics(s.logger)
	s.spec.Store(spec)
	return s
}

// Spec returns the subscription as the last model has it.
func (s *Subscription) Spec() *model.Subscription { return s.spec.Load() }

// Topic returns the Channel or Broker.
func (s *Subscription) Topic() *Topic { return s.topic }

// updateSpec keeps the old pointer for an equal spec, so that pointers tell whether it changed.
func (s *Subscription) updateSpec(spec *model.Subscription) {
	before, after := *s.Spec(), *spec
	before.Filter, after.Filter = nil, nil
	if s.Spec().Filter.String() != spec.Filter.String() || !reflect.DeepEqual(before, after) {
		s.spec.Store(spec)
		wake.Signal(s.edited)
	}
}

// start starts the supervisor once after is closed. A new cursor begins at startOffsets.
func (s *Subscription) start(log backend.Log, startOffsets backend.Offsets, after <-chan struct{}) {
	s.lifecycleMu.Lock()
	defer s.lifecycleMu.Unlock()
	if s.isStarted || s.isRemoved {
		return
	}
	s.isStarted, s.startOffsets = true, startOffsets
	s.mu.Lock()
	s.log, s.configured = log, make(chan struct{})
	s.mu.Unlock()
	s.supervisor = startTask(after, s.supervise)
}

// hasCursor reports whether the subscription's cursor is open and configured.
func (s *Subscription) hasCursor() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cursor != nil && s.configured == nil
}

// waitConfigured returns false if ctx ends while the subscription is opening.
func (s *Subscription) waitConfigured(ctx context.Context) bool {
	s.mu.Lock()
	configured := s.configured
	s.mu.Unlock()
	return configured == nil || waitClosed(ctx, configured)
}

// waitPropagated waits until the last filter edit is in effect on every replica.
func (s *Subscription) waitPropagated(ctx context.Context) {
	s.mu.Lock()
	remaining := time.Until(s.propagatedAt)
	s.mu.Unlock()
	if remaining > 0 {
		wake.Sleep(ctx, remaining)
	}
}

// markConfigured needs mu held.
func (s *Subscription) markConfigured() {
	if s.configured != nil {
		close(s.configured)
		s.configured = nil
	}
}

func (s *Subscription) stopPipeline(grace context.Context) {
	if s.pipeline == nil {
		return
	}
	s.pipeline.stop(grace)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pipeline = nil
}

// drain stops deliveries, and leaves the cursor open.
func (s *Subscription) drain(grace context.Context) {
	s.lifecycleMu.Lock()
	defer s.lifecycleMu.Unlock()
	s.supervisor.stop()
	s.stopPipeline(grace)
}

// close follows drain. The subscription can then be started again.
func (s *Subscription) close() {
	s.lifecycleMu.Lock()
	defer s.lifecycleMu.Unlock()
	s.isStarted, s.recordedSpec, s.configuredSpec = false, nil, nil
	s.metrics.StopSummaries()
	s.mu.Lock()
	cursor := s.cursor
	s.log, s.cursor, s.appliedSpec, s.err = nil, nil, nil, errOpening
	s.markConfigured()
	s.mu.Unlock()
	if cursor == nil {
		return
	}
	ctx, cancel := newCloseContext()
	defer cancel()
	if err := cursor.Close(ctx); err != nil {
		s.logger.Warn("cannot close the subscription", "error", err)
	}
}

// remove stops a subscription that has left the model.
func (s *Subscription) remove() {
	s.lifecycleMu.Lock()
	s.isRemoved = true
	s.lifecycleMu.Unlock()
	grace, cancel := newEditGraceContext()
	defer cancel()
	s.drain(grace)
	s.close()
}
