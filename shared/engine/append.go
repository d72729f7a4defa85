package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/event"
)

// appendTimeout is how long a producer waits for a backend.
const appendTimeout = 5 * time.Second

// TopicCounts counts the events that this process was given for a topic.
type TopicCounts struct {
	// Accepted includes duplicates. Full and Failed were refused.
	Accepted uint64 `json:"accepted"`
	Full     uint64 `json:"full"`
	Failed   uint64 `json:"failed"`
}

// appendGate gives appends access to a topic's log.
type appendGate struct {
	// barrier, unless nil, is closed once the start of the subscriptions that the
	// latest edit added is safe. An append waits for the barrier that it finds.
	barrier atomic.Pointer[chan struct{}]

	// mu is held for reading during an append, so that the log is not closed under it.
	mu  sync.RWMutex
	log backend.Log
	// opened is closed while log is set.
	opened chan struct{}
}

func (g *appendGate) open(log backend.Log) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.log = log
	close(g.opened)
}

func (g *appendGate) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.log != nil {
		g.log, g.opened = nil, make(chan struct{})
	}
}

// GetCounts returns the totals since the topic entered the model.
func (t *Topic) GetCounts() TopicCounts {
	return TopicCounts{t.acceptedCount.Load(), t.fullCount.Load(), t.failedCount.Load()}
}

// Append returns nil once the events are stored. It takes ownership of them.
func (t *Topic) Append(events []*event.Event) error {
	err := t.appendThroughGate(events)
	switch count := uint64(len(events)); {
	case err == nil:
		t.acceptedCount.Add(count)
	case errors.Is(err, backend.ErrFull):
		t.fullCount.Add(count)
	default:
		t.failedCount.Add(count)
		if !errors.Is(err, backend.ErrTooLarge) {
			return fmt.Errorf("%s cannot store events now: %w", t.ref, err)
		}
	}
	return err
}

func (t *Topic) appendThroughGate(events []*event.Event) error {
	g, now := &t.gate, time.Now()
	ctx := t.engine.appendDeadline.getContext(now)
	if barrier := g.barrier.Load(); barrier != nil {
		if err := t.waitUnlessFailing(ctx, *barrier); err != nil {
			return err
		}
		now = time.Now()
	}
	g.mu.RLock()
	for g.log == nil {
		opened := g.opened
		g.mu.RUnlock()
		if err := t.waitUnlessFailing(ctx, opened); err != nil {
			return err
		}
		now = time.Now()
		g.mu.RLock()
	}
	defer g.mu.RUnlock()
	for _, e := range events {
		e.Accepted = now
	}
	return g.log.Append(ctx, events)
}

// waitUnlessFailing waits for done, but refuses a producer at once if the backend is failing.
func (t *Topic) waitUnlessFailing(ctx context.Context, done <-chan struct{}) error {
	if err := t.CheckReady(); err != nil && !IsPending(err) {
		return err
	}
	if !waitClosed(ctx, done) {
		return errOpening
	}
	return nil
}

// sharedDeadline returns contexts that end in appendTimeout, or up to a second
// sooner. Sharing one among many appends saves each a timer.
type sharedDeadline struct {
	latest atomic.Pointer[deadline]
}

type deadline struct {
	ctx       context.Context
	cancel    context.CancelFunc // never called: the timer ends the context
	createdAt time.Time
}

func (s *sharedDeadline) getContext(now time.Time) context.Context {
	d := s.latest.Load()
	if d == nil || now.Sub(d.createdAt) > time.Second {
		d = &deadline{createdAt: now}
		d.ctx, d.cancel = context.WithTimeout(context.Background(), appendTimeout)
		s.latest.Store(d)
	}
	return d.ctx
}
