package engine

import (
	"context"
	"errors"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/engine/internal/control"
	"backstop.dev/shared/engine/internal/policy"
	"backstop.dev/shared/model"
)

const (
	// filterPropagationDelay is how long other replicas get to learn of a filter
	// edit before it is reported as in effect. Until they have, they apply the old filter.
	filterPropagationDelay = 500 * time.Millisecond
	// filterTrimInterval is how often a subscription with several filters drops the obsolete ones.
	filterTrimInterval = 10 * time.Second
)

func (s *Subscription) supervise(ctx context.Context) {
	for failureCount := 0; ctx.Err() == nil; {
		err := s.topic.engine.withReconcileSlot(ctx, s.topic.Spec().Backend, s.reconcile)
		s.mu.Lock()
		if isNewError(ctx, err, s.err) {
			s.logger.Error("cannot run the subscription; trying again", "error", err)
		}
		s.err = err
		next := s.getNextReconcile()
		s.mu.Unlock()
		s.topic.engine.options.Changed(s.ref)

		if err != nil {
			failureCount++
			next = time.Now().Add(policy.BackendRetry.Next(failureCount, 0))
		} else {
			failureCount = 0
		}
		var timeout <-chan time.Time
		if !next.IsZero() {
			timeout = time.After(time.Until(next))
		}
		var controlChanged <-chan struct{}
		if s.cursor != nil {
			controlChanged = s.cursor.StateStore().Watch()
		}
		select {
		case <-s.edited:
		case <-controlChanged:
		case <-timeout:
		case <-ctx.Done():
		}
	}
}

// getNextReconcile returns when time alone makes a reconciliation necessary, or zero. mu is held.
func (s *Subscription) getNextReconcile() (next time.Time) {
	consider := func(t time.Time) {
		if next.IsZero() || t.Before(next) {
			next = t
		}
	}
	if !s.control.EndTime.IsZero() {
		consider(s.control.EndTime.Add(control.EndTimeDelay))
	}
	if len(s.control.Filters) > 1 {
		consider(s.nextFilterTrim)
	}
	if time.Now().Before(s.propagatedAt) {
		consider(s.propagatedAt)
	}
	return next
}

func (s *Subscription) reconcile(ctx context.Context) error {
	spec := s.Spec()
	if err := s.openCursor(ctx, spec); err != nil {
		return err
	}
	state, recordErr := s.refreshControl(ctx, spec)
	if recordErr != nil {
		// Delivery continues under the stored state if only the write failed, as on a full disk.
		stored, err := s.updateControlState(ctx, s.cursor)
		s.continueAfterFailure(spec, err == nil && stored.Filters.Equal(s.configuredFilters))
		return recordErr
	}
	rules, err := s.configure(ctx, spec, state)
	if err != nil {
		s.continueAfterFailure(spec, state.Filters.Equal(s.configuredFilters))
		return err
	}
	if err := s.runPipeline(ctx, spec, rules, state.HasDeadLetterQueue); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.appliedSpec = spec
	return nil
}

func (s *Subscription) openCursor(ctx context.Context, spec *model.Subscription) error {
	if s.cursor != nil {
		return nil
	}
	cursor, err := s.log.OpenCursor(ctx, spec, backend.CursorOptions{Start: s.startOffsets, ControlState: control.EncodeInitial(spec)})
	if err != nil {
		return err
	}
	s.statsCache.invalidate()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cursor = cursor
	return nil
}

// refreshControl records this replica's edits in the control state, and returns it.
// A field that has not changed here is not recorded, or a replica with an old spec
// would undo the edit that another has made.
func (s *Subscription) refreshControl(ctx context.Context, spec *model.Subscription) (control.State, error) {
	previous := s.recordedSpec
	isFilterEdit := previous == nil || previous.Filter.String() != spec.Filter.String()
	changes := []control.Change{control.SetFilter(s.log, spec.Filter, isFilterEdit)}
	if previous == nil || previous.Control != spec.Control {
		changes = append(changes, control.ApplyDeclared(s.log, spec.Control))
	}
	if spec.Delivery.DeadLetterSink != nil {
		changes = append(changes, control.EnableDeadLetterQueue)
	}
	if len(s.configuredFilters) > 1 && !time.Now().Before(s.nextFilterTrim) {
		// Without a floor the filters are only trimmed later.
		if stats, err := s.readStats(ctx); err == nil {
			changes = append(changes, control.TrimFilters(stats.floor))
		}
	}
	state, err := s.updateControlState(ctx, s.cursor, append(changes, control.ResolveEndTime(s.log))...)
	if err != nil {
		return state, err
	}
	s.recordedSpec = spec
	if !time.Now().Before(s.nextFilterTrim) {
		s.nextFilterTrim = time.Now().Add(filterTrimInterval)
	}
	if isFilterEdit && len(state.Filters) > 1 && !backend.IsPrivate(s.topic.getBackend()) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.propagatedAt = time.Now().Add(filterPropagationDelay)
	}
	return state, nil
}

// updateControlState stores the changes, and pauses the pipeline if the result
// forbids what it is doing. The supervisor applies the rest.
func (s *Subscription) updateControlState(ctx context.Context, cursor backend.Cursor, changes ...control.Change) (control.State, error) {
	s.controlMu.Lock()
	defer s.controlMu.Unlock()
	state, err := control.Update(ctx, cursor.StateStore(), changes...)
	if err != nil {
		return state, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if state.Problem != "" && state.Problem != s.control.Problem {
		s.logger.Error("cannot replay", "error", state.Problem)
	}
	s.control = state
	if s.pipeline != nil && !s.mayDeliver() {
		s.pipeline.scheduler.SetPaused(true)
	}
	return state, nil
}

// mayDeliver reports whether the control state allows the pipeline to run. mu is held.
func (s *Subscription) mayDeliver() bool {
	return !s.control.IsHalted() && s.pipeline.logRange.Equal(s.control.GetRange())
}

// continueAfterFailure pauses a replica that may not have the latest filter. It would
// otherwise acknowledge, for all replicas, events that only the latest matches.
func (s *Subscription) continueAfterFailure(spec *model.Subscription, hasLatestFilters bool) {
	switch {
	case s.pipeline == nil:
	case !hasLatestFilters:
		s.pipeline.scheduler.SetPaused(true)
	case s.pipeline.order == spec.Delivery.Order:
		s.resumePipeline()
	}
}

// resumePipeline is the only way out of a pause. The supervisor calls it after the
// rules, so an edit that also resumes sends nothing under the old ones.
func (s *Subscription) resumePipeline() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pipeline.scheduler.SetPaused(!s.mayDeliver())
}

// configure gives a running pipeline and the cursor the current spec and filters.
func (s *Subscription) configure(ctx context.Context, spec *model.Subscription, state control.State) (*policy.Rules, error) {
	rules := &policy.Rules{Delivery: spec.Delivery, Range: state.GetRange(), Filters: state.Filters, MaxHops: s.topic.engine.options.MaxHops}
	hasSameFilters := s.configuredSpec != nil && s.configuredFilters.Equal(state.Filters)
	if hasSameFilters {
		rules.Filters = s.configuredFilters // Delivery.MatchedBy points into these
	}
	// The pipeline comes first, or it would discard the events that a wider filter lets through.
	if s.pipeline != nil && s.pipeline.canApply(rules) {
		s.pipeline.applyRules(spec, rules)
	}
	if hasSameFilters && s.configuredSpec == spec {
		return rules, nil
	}
	err := s.cursor.Configure(ctx, backend.CursorConfig{Subscription: spec, Edited: s.configuredSpec != spec, Filters: rules.Filters})
	if err != nil {
		return nil, err
	}
	s.configuredSpec, s.configuredFilters = spec, rules.Filters
	s.mu.Lock()
	defer s.mu.Unlock()
	s.markConfigured()
	return rules, nil
}

// runPipeline replaces the pipeline if it has failed or cannot apply the rules.
func (s *Subscription) runPipeline(ctx context.Context, spec *model.Subscription, rules *policy.Rules, hasDeadLetterQueue bool) error {
	if p := s.pipeline; p != nil {
		fetchErr := p.getFetchError()
		// Reopening cannot get past a newer record, and would abort the other queues' requests.
		if p.canApply(rules) && (fetchErr == nil || errors.Is(fetchErr, backend.ErrNewerFormat)) {
			s.resumePipeline()
			return errors.Join(fetchErr, p.openReaders(ctx, hasDeadLetterQueue))
		}
		grace, cancel := newEditGraceContext()
		defer cancel()
		s.stopPipeline(grace)
		if fetchErr != nil {
			return fetchErr
		}
	}
	p := newPipeline(s, spec, rules)
	if err := p.openReaders(ctx, hasDeadLetterQueue); err != nil {
		p.stop(ctx)
		return err
	}
	s.statsCache.invalidate()
	s.mu.Lock()
	s.pipeline = p
	s.mu.Unlock()
	s.resumePipeline()
	return nil
}
