package engine

import (
	"context"
	"errors"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/engine/internal/control"
	"backstop.dev/shared/wake"
)

// ErrUnavailable means that a subscription's storage is not open.
var ErrUnavailable = errors.New("the subscription is not open")

func (s *Subscription) getStorage() (backend.Log, backend.Cursor, error) {
	s.mu.Lock()
	log, cursor, isOpening := s.log, s.cursor, s.configured != nil
	s.mu.Unlock()
	if cursor == nil || isOpening {
		return nil, nil, errors.Join(ErrUnavailable, s.CheckReady())
	}
	return log, cursor, nil
}

// runCommand changes the control state. In this process, no request that the new
// state forbids starts after it returns. Other replicas follow in a moment.
func (s *Subscription) runCommand(ctx context.Context, newChange func(backend.Log) control.Change) error {
	log, cursor, err := s.getStorage()
	if err != nil {
		return err
	}
	_, err = s.updateControlState(ctx, cursor, newChange(log))
	s.statsCache.invalidate()
	wake.Signal(s.edited)
	return err
}

// Pause stops delivery, retries and dead letters included. Events accumulate.
func (s *Subscription) Pause(ctx context.Context) error {
	if err := s.runCommand(ctx, func(backend.Log) control.Change { return control.Pause }); err != nil {
		return err
	}
	s.mu.Lock()
	p := s.pipeline
	s.mu.Unlock()
	if p != nil {
		// Events that are accepted from now on then stay in the log.
		waitClosed(ctx, p.scheduler.GetSuspended())
	}
	return nil
}

// Resume ends a pause. If there is none, it removes the end position.
func (s *Subscription) Resume(ctx context.Context) error {
	return s.runCommand(ctx, func(backend.Log) control.Change { return control.Resume })
}

// Replay moves the cursor to from, and makes it stop after to. An empty from
// moves nothing, and an empty to removes any end. A position that cannot be used
// gives ErrPosition, and changes nothing.
func (s *Subscription) Replay(ctx context.Context, from, to string) error {
	return s.runCommand(ctx, func(log backend.Log) control.Change { return control.SetPositions(log, from, to) })
}

// ParkedEvents is the read side of a backend.ParkedStore.
type ParkedEvents interface {
	Get(ctx context.Context, id string) (*backend.Parked, error)
	Scan(ctx context.Context, afterID string, yield func(*backend.Parked) bool) error
}

// GetParkedEvents returns the events that failed permanently.
func (s *Subscription) GetParkedEvents() (ParkedEvents, error) {
	_, cursor, err := s.getStorage()
	if err != nil {
		return nil, err
	}
	return cursor.ParkedStore(), nil
}

// Redrive makes parked events due now, with a new attempt count and ttl. It
// enqueues them before it deletes them, so a crash may repeat one but loses none.
func (s *Subscription) Redrive(ctx context.Context, events []*backend.Parked) error {
	_, cursor, err := s.getStorage()
	if err != nil {
		return err
	}
	now := time.Now()
	deliveries := make([]*backend.Delivery, len(events))
	for i, p := range events {
		deliveries[i] = &backend.Delivery{Event: p.Event, Due: now, Progress: backend.Progress{Redriven: now.UnixMilli()}}
	}
	if err := cursor.RetryQueue(backend.Retries).Enqueue(ctx, deliveries); err != nil {
		return err
	}
	return s.Purge(ctx, events)
}

// Purge deletes parked events.
func (s *Subscription) Purge(ctx context.Context, events []*backend.Parked) error {
	_, cursor, err := s.getStorage()
	if err != nil {
		return err
	}
	ids := make([]string, len(events))
	for i, p := range events {
		ids[i] = p.ID
	}
	defer s.statsCache.invalidate()
	return cursor.ParkedStore().Delete(ctx, ids)
}
