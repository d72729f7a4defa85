// Package inmemory is the backend that keeps events in the process. It accepts
// an event as soon as it is queued, and nothing survives a restart.
package inmemory

import (
	"cmp"
	"context"
	"sync"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/model"
)

// The default limits, in bytes.
const (
	DefaultMaxBacklog = 256 << 20
	DefaultMaxHistory = 32 << 20
)

// Config holds the limits, which all topics share. Zero means the default.
type Config struct {
	// MaxBacklog bounds the events that are pending or parked.
	MaxBacklog int64
	// MaxHistory bounds the newest events that are kept for replay.
	MaxHistory int64
}

// Backend implements backend.Backend.
type Backend struct {
	budget  budget
	history history

	mu   sync.Mutex
	logs map[model.Ref]*log
}

var _ backend.Volatile = (*Backend)(nil)

// New returns an empty backend.
func New(c Config) *Backend {
	return &Backend{
		budget:  budget{maxBytes: cmp.Or(c.MaxBacklog, DefaultMaxBacklog)},
		history: history{maxBytes: cmp.Or(c.MaxHistory, DefaultMaxHistory)},
		logs:    map[model.Ref]*log{},
	}
}

// Volatile implements backend.Volatile.
func (*Backend) Volatile() {}

// Open implements backend.Backend.
func (b *Backend) Open(_ context.Context, t *model.Topic) (backend.Log, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	l := b.logs[t.Ref]
	if l == nil {
		l = &log{backend: b, state: newStateStore(), cursors: map[model.Ref]*cursor{}}
		b.logs[t.Ref] = l
	}
	l.setDedupPeriod(t.Deduplication)
	return l, nil
}

// List implements backend.Backend.
func (b *Backend) List(context.Context) ([]backend.Stored, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var stored []backend.Stored
	for topic, l := range b.logs {
		stored = append(stored, backend.Stored{Topic: topic})
		for _, ref := range l.listCursors() {
			stored = append(stored, backend.Stored{Topic: topic, Subscription: &ref})
		}
	}
	return stored, nil
}

// Remove implements backend.Backend.
func (b *Backend) Remove(_ context.Context, s backend.Stored) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	l := b.logs[s.Topic]
	if l == nil {
		return nil
	}
	if s.Subscription != nil {
		l.removeCursor(*s.Subscription)
		return nil
	}
	for _, ref := range l.listCursors() {
		l.removeCursor(ref)
	}
	delete(b.logs, s.Topic)
	return nil
}

// Close implements backend.Backend.
func (*Backend) Close(context.Context) error { return nil }
