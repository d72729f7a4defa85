package engine_test

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/event"
	"backstop.dev/shared/model"
	"backstop.dev/shared/wake"
)

// testBackend is the least that the engine's tests need of the contract. It
// filters nothing, keeps superseded retries, and outlives the engines that use it,
// so that whatever a test observes is the engine's doing.
type testBackend struct {
	// mu guards everything in the backend.
	mu   sync.Mutex
	logs map[model.Ref]*testLog
	// changed is closed and replaced whenever a Fetch may have more to return.
	changed chan struct{}
	// intercept runs before each call, without mu. Its error fails the call.
	intercept func(ctx context.Context, method string) error
	// editFetched may change a delivery before Fetch returns it.
	editFetched func(*backend.Delivery)
	callCounts  map[string]int
	retention   backend.Retention
}

func newTestBackend() *testBackend {
	return &testBackend{logs: map[model.Ref]*testLog{}, changed: make(chan struct{}), callCounts: map[string]int{}}
}

func (b *testBackend) setIntercept(intercept func(context.Context, string) error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.intercept = intercept
}

func (b *testBackend) getCallCount(method string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.callCounts[method]
}

// call runs body with mu held, unless intercept fails the method.
func (b *testBackend) call(ctx context.Context, method string, body func()) error {
	b.mu.Lock()
	intercept := b.intercept
	b.callCounts[method]++
	b.mu.Unlock()
	if intercept != nil {
		if err := intercept(ctx, method); err != nil {
			return err
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	body()
	return nil
}

func (b *testBackend) notify() {
	close(b.changed)
	b.changed = make(chan struct{})
}

func (b *testBackend) Open(ctx context.Context, t *model.Topic) (l backend.Log, err error) {
	err = b.call(ctx, "Open", func() {
		if b.logs[t.Ref] == nil {
			b.logs[t.Ref] = &testLog{testBackend: b, state: &testState{testBackend: b, values: map[string][]byte{}}, cursors: map[model.Ref]*storedCursor{}}
		}
		l = b.logs[t.Ref]
	})
	return l, err
}

func (b *testBackend) List(ctx context.Context) (stored []backend.Stored, err error) {
	err = b.call(ctx, "List", func() {
		for topic, l := range b.logs {
			for ref := range l.cursors {
				stored = append(stored, backend.Stored{Topic: topic, Subscription: &ref})
			}
		}
	})
	return stored, err
}

func (b *testBackend) Remove(ctx context.Context, s backend.Stored) error {
	return b.call(ctx, "Remove", func() { delete(b.logs[s.Topic].cursors, *s.Subscription) })
}

func (b *testBackend) Close(ctx context.Context) error { return b.call(ctx, "Close", func() {}) }

type testState struct {
	*testBackend
	values   map[string][]byte
	revision backend.Revision
	watchers []chan struct{}
}

// watchedState is one replica's view of a testState.
type watchedState struct {
	*testState
	watcher chan struct{}
}

func (s watchedState) Watch() <-chan struct{} { return s.watcher }

func (s *testState) Get(ctx context.Context, key string) (value []byte, revision backend.Revision, err error) {
	err = s.call(ctx, "StateStore.Get", func() { value, revision = s.values[key], s.revision })
	return value, revision, err
}

func (s *testState) Put(ctx context.Context, key string, value []byte, expectedRevision backend.Revision) error {
	conflict := backend.ErrConflict
	err := s.call(ctx, "StateStore.Put", func() {
		if expectedRevision == s.revision {
			s.values[key], s.revision, conflict = value, s.revision+1, nil
			for _, watcher := range s.watchers {
				wake.Signal(watcher)
			}
		}
	})
	return cmp.Or(err, conflict)
}

// testLog counts offsets from 1.
type testLog struct {
	*testBackend
	events  []*event.Event
	state   *testState
	cursors map[model.Ref]*storedCursor
}

func (l *testLog) Check() error                   { return nil }
func (l *testLog) StateStore() backend.StateStore { return watchedState{testState: l.state} }

func (l *testLog) Append(ctx context.Context, events []*event.Event) error {
	return l.call(ctx, "Append", func() {
		from := int64(len(l.events)) + 1
		l.events = append(l.events, events...)
		for _, c := range l.cursors {
			c.appendFrom(from)
		}
		l.notify()
	})
}

func (l *testLog) GetBounds(ctx context.Context) (bounds backend.Bounds, err error) {
	err = l.call(ctx, "GetBounds", func() {
		bounds = backend.Bounds{First: backend.Offsets{1}, Next: backend.Offsets{int64(len(l.events)) + 1}, Retention: l.retention}
	})
	return bounds, err
}

func (l *testLog) Locate(ctx context.Context, t time.Time) (offsets backend.Offsets, err error) {
	err = l.call(ctx, "Locate", func() {
		i, _ := slices.BinarySearchFunc(l.events, t, func(e *event.Event, t time.Time) int { return e.Accepted.Compare(t) })
		offsets = backend.Offsets{int64(i) + 1}
	})
	return offsets, err
}

func (l *testLog) Scan(context.Context, backend.Offsets, backend.Offsets, func(*backend.Delivery) bool) error {
	panic("the engine does not scan a log")
}

func (l *testLog) OpenCursor(ctx context.Context, s *model.Subscription, o backend.CursorOptions) (cursor backend.Cursor, err error) {
	err = l.call(ctx, "OpenCursor", func() {
		c := l.cursors[s.Ref]
		if c == nil {
			c = &storedCursor{testLog: l, fetched: map[*record]*testReader{}, parked: map[int]*backend.Parked{}}
			c.state = &testState{testBackend: l.testBackend, values: map[string][]byte{backend.ControlKey: o.ControlState}}
			c.appendFrom(o.Start[0])
			l.cursors[s.Ref] = c
		}
		watcher := make(chan struct{}, 1)
		c.state.watchers = append(c.state.watchers, watcher)
		cursor = testCursor{c, watcher}
	})
	return cursor, err
}

// record is a stored delivery. Fetch returns a copy whose Handle points to it.
type record struct{ backend.Delivery }

type storedCursor struct {
	*testLog
	state *testState
	epoch int64
	// queues are sorted: the log's by offset, and the others by due time.
	queues       [backend.QueueCount][]*record
	fetched      map[*record]*testReader
	parked       map[int]*backend.Parked
	lastParkedID int
}

func (c *storedCursor) appendFrom(offset int64) {
	for ; offset <= int64(len(c.events)); offset++ {
		c.insert(&record{backend.Delivery{Event: c.events[offset-1], Offset: offset, Epoch: c.epoch}})
	}
}

func (c *storedCursor) insert(r *record) {
	i, _ := slices.BinarySearchFunc(c.queues[r.Queue], r, func(a, b *record) int {
		if r.Queue == backend.LogQueue {
			return cmp.Compare(a.Offset, b.Offset)
		}
		return cmp.Or(a.Due.Compare(b.Due), cmp.Compare(a.Offset, b.Offset))
	})
	c.queues[r.Queue] = slices.Insert(c.queues[r.Queue], i, r)
}

// settle panics if the engine settles a delivery twice.
func (c *storedCursor) settle(d *backend.Delivery) *record {
	r, isFetched := d.Handle.(*record)
	if isFetched && c.fetched[r] == nil {
		panic("the delivery of " + d.Event.Get("id") + " was settled twice")
	}
	delete(c.fetched, r)
	return r
}

type testCursor struct {
	*storedCursor
	watcher chan struct{}
}

func (c testCursor) StateStore() backend.StateStore   { return watchedState{c.state, c.watcher} }
func (c testCursor) ParkedStore() backend.ParkedStore { return testParkedStore{c.storedCursor} }

func (c testCursor) RetryQueue(q backend.Queue) backend.RetryQueue {
	return testRetryQueue{c.storedCursor, q}
}

func (c testCursor) Configure(ctx context.Context, _ backend.CursorConfig) error {
	return c.call(ctx, "Configure", func() {})
}

func (c testCursor) OpenLogReader(ctx context.Context, o backend.ReadOptions) (backend.LogReader, error) {
	return &testReader{c.storedCursor, backend.LogQueue, o}, c.call(ctx, "OpenLogReader", func() {
		if o.Seek.Epoch > c.epoch {
			c.epoch = o.Seek.Epoch
			c.queues[backend.LogQueue] = slices.DeleteFunc(c.queues[backend.LogQueue], func(r *record) bool { return r.Progress.Attempts == 0 })
			c.appendFrom(o.Seek.To[0])
		}
	})
}

func (c testCursor) GetStats(ctx context.Context, end backend.Offsets) (stats backend.Stats, err error) {
	err = c.call(ctx, "GetStats", func() {
		floor := int64(len(c.events)) + 1
		for _, r := range slices.Concat(append(c.queues[:], slices.Collect(maps.Keys(c.fetched)))...) {
			if r.Queue == backend.LogQueue {
				floor = min(floor, r.Offset)
			}
			if r.Progress != (backend.Progress{}) {
				stats.Waiting++
				continue
			}
			stats.Backlog++
			if r.IsAtOrPast(end) {
				stats.PastEnd++
			}
		}
		stats.Parked, stats.Floor = int64(len(c.parked)), backend.Seek{Epoch: c.epoch, To: backend.Offsets{floor}}
	})
	return stats, err
}

type testReader struct {
	*storedCursor
	queue   backend.Queue
	options backend.ReadOptions
}

func (r *testReader) Fetch(ctx context.Context, into []*backend.Delivery, maxCount, maxBytes int) ([]*backend.Delivery, error) {
	for {
		var changed chan struct{}
		var due <-chan time.Time
		count := 0
		err := r.call(ctx, [...]string{"Fetch", "FetchRetries", "FetchDeadLetters"}[r.queue], func() {
			changed = r.changed
			for bytes := 0; len(r.queues[r.queue]) > 0 && count < maxCount && bytes < maxBytes; count++ {
				next := r.queues[r.queue][0]
				if r.queue == backend.LogQueue && next.IsAtOrPast(r.options.End) {
					return
				}
				// Retries come a second early, as they do from a server.
				if wait := time.Until(next.Due.Add(-time.Second)); r.queue != backend.LogQueue && wait > 0 {
					due = time.After(wait)
					return
				}
				d := new(next.Delivery)
				d.Handle, d.InOrder = next, r.queue == backend.LogQueue && r.options.Ordered
				if r.editFetched != nil {
					r.editFetched(d)
				}
				r.queues[r.queue], r.fetched[next] = r.queues[r.queue][1:], r
				into, bytes = append(into, d), bytes+d.Event.Size()
			}
		})
		if count > 0 || err != nil {
			return into, err
		}
		select {
		case <-changed:
		case <-due:
		case <-ctx.Done():
			return into, ctx.Err()
		}
	}
}

func (r *testReader) Suspend(ctx context.Context) error { return r.call(ctx, "Suspend", func() {}) }

func (r *testReader) Ack(ctx context.Context, deliveries []*backend.Delivery) error {
	return r.call(ctx, "Ack", func() {
		for _, d := range deliveries {
			r.settle(d)
		}
	})
}

func (r *testReader) Release(ctx context.Context, deliveries []*backend.Delivery) error {
	return r.call(ctx, "Release", func() {
		for _, d := range deliveries {
			r.insert(r.settle(d))
		}
		r.notify()
	})
}

func (r *testReader) SaveProgress(ctx context.Context, deliveries []*backend.Delivery) error {
	return r.call(ctx, "SaveProgress", func() {
		for _, d := range deliveries {
			stored := d.Handle.(*record)
			stored.Progress, stored.Due = d.Progress, d.Due
		}
	})
}

// Close releases the deliveries even if it fails, as a server does once their lease ends.
func (r *testReader) Close(ctx context.Context) error {
	err := r.call(ctx, "Reader.Close", func() {})
	r.mu.Lock()
	defer r.mu.Unlock()
	for stored, owner := range r.fetched {
		if owner == r {
			delete(r.fetched, stored)
			r.insert(stored)
		}
	}
	r.notify()
	return err
}

type testRetryQueue struct {
	*storedCursor
	queue backend.Queue
}

func (q testRetryQueue) OpenReader(ctx context.Context, o backend.ReadOptions) (backend.Reader, error) {
	return &testReader{q.storedCursor, q.queue, o}, q.call(ctx, "OpenReader", func() {})
}

func (q testRetryQueue) Enqueue(ctx context.Context, deliveries []*backend.Delivery) error {
	return q.call(ctx, "Enqueue", func() {
		for _, d := range deliveries {
			q.settle(d)
			q.insert(&record{backend.Delivery{Event: d.Event, Offset: d.Offset, Epoch: d.Epoch, Progress: d.Progress, Due: d.Due, Queue: q.queue}})
		}
		q.notify()
	})
}

func (q testRetryQueue) Scan(context.Context, func(*backend.Delivery) bool) error {
	panic("the engine does not scan a retry queue")
}

type testParkedStore struct{ *storedCursor }

func (s testParkedStore) Put(ctx context.Context, deliveries []*backend.Delivery) error {
	return s.call(ctx, "ParkedStore.Put", func() {
		for _, d := range deliveries {
			s.settle(d)
			s.lastParkedID++
			s.parked[s.lastParkedID] = &backend.Parked{ID: strconv.Itoa(s.lastParkedID), Event: d.Event, Progress: d.Progress}
		}
	})
}

func (s testParkedStore) Get(context.Context, string) (*backend.Parked, error) {
	panic("the engine does not get a parked event")
}

func (s testParkedStore) Scan(ctx context.Context, _ string, yield func(*backend.Parked) bool) error {
	return s.call(ctx, "ParkedStore.Scan", func() {
		for _, id := range slices.Sorted(maps.Keys(s.parked)) {
			yield(s.parked[id])
		}
	})
}

func (s testParkedStore) Delete(ctx context.Context, ids []string) error {
	return s.call(ctx, "ParkedStore.Delete", func() {
		maps.DeleteFunc(s.parked, func(_ int, p *backend.Parked) bool { return slices.Contains(ids, p.ID) })
	})
}

// volatileBackend makes the engine treat a testBackend as volatile.
type volatileBackend struct{ *testBackend }

func (volatileBackend) Volatile() {}
