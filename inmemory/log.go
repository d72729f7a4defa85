package inmemory

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/dedup"
	"backstop.dev/shared/event"
	"backstop.dev/shared/filter"
	"backstop.dev/shared/model"
)

// log implements backend.Log. It adds each event to the matching cursors as it is
// appended. Offsets count from 1. Locks are taken in the order log, cursor, history.
type log struct {
	backend *Backend
	state   *stateStore
	// usedBytes is this log's part of the budget.
	usedBytes atomic.Int64
	// history.mu guards trimmed.
	trimmed trimmedEntries

	mu          sync.Mutex
	lastOffset  int64
	cursors     map[model.Ref]*cursor
	dedupWindow *dedup.Window
	dedupPeriod time.Duration
	// index returns indexes into attached. It is nil when it is out of date.
	index    *filter.Index
	attached []*cursor
	// matches and matchEnds are scratch space for Append.
	matches, matchEnds []int
}

func (l *log) setDedupPeriod(period time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if period != l.dedupPeriod {
		l.dedupPeriod, l.dedupWindow = period, dedup.NewWindow(period)
	}
}

// Append yields the processor to the deliveries before the producer gets its
// response. Nothing else here blocks, so on busy processors producers would run ahead.
func (l *log) Append(_ context.Context, events []*event.Event) error {
	defer runtime.Gosched()
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.reserveMatches(events); err != nil {
		return err
	}
	start := 0
	for i, e := range events {
		matches := l.matches[start:l.matchEnds[i]]
		start = l.matchEnds[i]
		if l.dedupPeriod > 0 && l.dedupWindow.IsDuplicate(e) {
			l.charge(-getCost(e, len(matches)))
			continue
		}
		l.lastOffset++
		stored := &entry{event: e, log: l, offset: l.lastOffset, size: getSize(e)}
		stored.itemCount.Store(int32(len(matches)))
		l.backend.history.add(stored)
		for _, match := range matches {
			c := l.attached[match]
			c.appendReserved(stored, c.filters.GetLatest())
		}
	}
	return nil
}

// reserveMatches fills matches and matchEnds, and reserves memory for all of them
// at once, so that a refused event reaches no cursor.
func (l *log) reserveMatches(events []*event.Event) error {
	if l.index == nil {
		l.buildIndex()
	}
	l.matches, l.matchEnds = l.matches[:0], l.matchEnds[:0]
	var cost int64
	for _, e := range events {
		before := len(l.matches)
		l.matches = l.index.Match(l.matches, e)
		l.matchEnds = append(l.matchEnds, len(l.matches))
		cost += getCost(e, len(l.matches)-before)
	}
	if cost == 0 {
		return nil
	}
	if err := l.backend.budget.reserve(cost, l.usedBytes.Load()); err != nil {
		return err
	}
	l.usedBytes.Add(cost)
	return nil
}

func (l *log) buildIndex() {
	l.attached = nil
	var filters []*filter.Filter
	for _, c := range l.cursors {
		if c.isAttached {
			l.attached, filters = append(l.attached, c), append(filters, c.filters.GetLatest())
		}
	}
	l.index = filter.NewIndex(filters)
}

func (l *log) GetBounds(context.Context) (backend.Bounds, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	trimmed := l.backend.history.getTrimmed(l)
	first := trimmed.lastOffset + 1
	if trimmed.lastOffset > 0 {
		// With no history left, earliest must still differ from latest, which skips the backlog.
		first = min(first, l.lastOffset)
	}
	return backend.Bounds{
		First: backend.Offsets{first}, Next: backend.Offsets{l.lastOffset + 1},
		Trimmed: trimmed.lastOffset > 0, Oldest: trimmed.lastAccepted.Add(time.Nanosecond),
	}, nil
}

func (l *log) Locate(_ context.Context, t time.Time) (backend.Offsets, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	offset := l.lastOffset + 1
	consider := func(e *entry) {
		if e.offset < offset && !e.event.Accepted.Before(t) {
			offset = e.offset
		}
	}
	for _, e := range l.backend.history.listFrom(l, 0) {
		consider(e)
	}
	// A backlog can be older than the history.
	for _, c := range l.cursors {
		c.mu.Lock()
		for it := range c.backlog.All() {
			consider(it.entry)
		}
		c.mu.Unlock()
	}
	return backend.Offsets{offset}, nil
}

func (l *log) Scan(ctx context.Context, from, to backend.Offsets, yield func(*backend.Delivery) bool) error {
	for _, e := range l.backend.history.listFrom(l, from.Get(0)) {
		if e.offset >= to.Get(0) || ctx.Err() != nil || !yield(&backend.Delivery{Event: e.event, Offset: e.offset}) {
			break
		}
	}
	return ctx.Err()
}

func (l *log) OpenCursor(_ context.Context, s *model.Subscription, o backend.CursorOptions) (backend.Cursor, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.cursors[s.Ref]
	if c == nil {
		c = newCursor(l, o.Start.Get(0))
		c.state.values[backend.ControlKey] = o.ControlState
		l.cursors[s.Ref] = c
	}
	return c, nil
}

func (l *log) listCursors() []model.Ref {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.cursors))
}

func (l *log) removeCursor(ref model.Ref) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := l.cursors[ref]; c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.freeAll()
		delete(l.cursors, ref)
	}
}

func (l *log) StateStore() backend.StateStore { return l.state }
func (*log) Check() error                     { return nil }
func (*log) Close(context.Context) error      { return nil }
