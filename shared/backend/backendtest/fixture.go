package backendtest

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/event"
	"backstop.dev/shared/filter"
	"backstop.dev/shared/model"
	"backstop.dev/shared/wake"
)

const (
	// waitTimeout bounds the wait for anything that must happen, such as a rebalance.
	waitTimeout = 90 * time.Second
	// quietPeriod is how long the suite watches for something that must not happen.
	quietPeriod = 1500 * time.Millisecond
	// retryDelay is the first wait of the subscriptions' schedule.
	retryDelay = 2 * time.Second
)

// fixture is one case's storage and topic. Its own process is the embedded one.
type fixture struct {
	*testing.T
	*process
	harness    Harness
	newBackend func() backend.Backend
	topic      *model.Topic
	readAhead  backend.ReadAheadBudget
}

// process is one Backend with the topic open.
type process struct {
	fixture *fixture
	backend backend.Backend
	log     backend.Log
	cursors []*cursor
}

func newFixture(t *testing.T, h Harness) *fixture {
	ref := model.Ref{Kind: "Broker", Namespace: "contract", Name: strings.ToLower(rand.Text()[:12])}
	f := &fixture{T: t, harness: h, newBackend: h.NewStorage(t), topic: &model.Topic{Ref: ref, Broker: true}}
	for _, name := range []string{"first", "second"} {
		s := &model.Subscription{Ref: model.Ref{Kind: "Trigger", Namespace: ref.Namespace, Name: ref.Name + "-" + name}, Delivery: model.DefaultDelivery()}
		s.Delivery.Backoff.Delay = retryDelay
		f.topic.Subscriptions = append(f.topic.Subscriptions, s)
	}
	if h.Configure != nil {
		h.Configure(t, f.topic)
	}
	f.process = f.startProcess()
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// call repeats a backend call while it fails, as the engine does.
func (f *fixture) call(do func(context.Context) error) {
	f.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	for err := do(ctx); err != nil; err = do(ctx) {
		if !wake.Sleep(ctx, 200*time.Millisecond) {
			f.Fatal(err)
		}
	}
}

func (f *fixture) startProcess() *process {
	p := &process{fixture: f, backend: f.newBackend()}
	f.Cleanup(p.stop)
	p.openLog()
	return p
}

func (p *process) openLog() {
	p.fixture.call(func(ctx context.Context) (err error) {
		p.log, err = p.backend.Open(ctx, p.fixture.topic)
		return err
	})
}

func (p *process) closeLog() {
	for _, c := range p.cursors {
		c.close()
	}
	if p.log != nil {
		p.fixture.must(p.log.Close(context.Background()))
	}
	p.cursors, p.log = nil, nil
}

func (p *process) stop() {
	p.closeLog()
	if p.backend != nil {
		p.fixture.must(p.backend.Close(context.Background()))
	}
	p.backend = nil
}

// restart replaces the process. A volatile backend only closes and reopens its log.
func (f *fixture) restart() {
	if _, isVolatile := f.backend.(backend.Volatile); isVolatile {
		f.closeLog()
		f.openLog()
		return
	}
	f.stop()
	f.process = f.startProcess()
}

func (f *fixture) requireReplicas() {
	if !f.harness.HasReplicas {
		f.Skip("the backend has no replicas")
	}
}

// newEvent returns an event whose type is the first letter of id.
func newEvent(id string) *event.Event {
	var b event.Builder
	for name, text := range map[string]string{"specversion": "1.0", "id": id, "source": "/contract", "type": id[:1]} {
		b.Set(name, text)
	}
	e, _ := b.Build([]byte("data of " + id)) // every attribute is valid
	e.Accepted = time.Now()
	return e
}

// appendEvents appends an event for each word of ids.
func (p *process) appendEvents(ids string) {
	p.fixture.Helper()
	var events []*event.Event
	for id := range strings.FieldsSeq(ids) {
		events = append(events, newEvent(id))
	}
	p.fixture.must(p.log.Append(p.fixture.Context(), events))
}

// generateIDs returns "a1 a2 ..." up to count.
func generateIDs(count int) string {
	ids := make([]string, count)
	for i := range ids {
		ids[i] = fmt.Sprint("a", i+1)
	}
	return strings.Join(ids, " ")
}

func (p *process) getBounds() backend.Bounds {
	p.fixture.Helper()
	bounds, err := p.log.GetBounds(p.fixture.Context())
	p.fixture.must(err)
	return bounds
}

// cursor is a backend.Cursor with its readers.
type cursor struct {
	backend.Cursor
	fixture   *fixture
	spec      *model.Subscription
	logReader backend.LogReader
	readers   [backend.QueueCount]backend.Reader
	end       backend.Offsets
}

// openCursor opens the first subscription with no filter, at the end of the log if it is new.
func (p *process) openCursor() *cursor {
	return p.openCursorWith(0, backend.CursorOptions{Start: p.getBounds().Next}, filter.History{{}})
}

func (p *process) openCursorWith(index int, o backend.CursorOptions, filters filter.History) *cursor {
	c := &cursor{fixture: p.fixture, spec: p.fixture.topic.Subscriptions[index]}
	if o.ControlState == nil {
		o.ControlState = []byte(`{"version":1}`)
	}
	p.fixture.call(func(ctx context.Context) (err error) {
		c.Cursor, err = p.log.OpenCursor(ctx, c.spec, o)
		return err
	})
	p.cursors = append(p.cursors, c)
	c.configure(filters)
	return c
}

func (c *cursor) configure(filters filter.History) {
	c.fixture.call(func(ctx context.Context) error {
		return c.Configure(ctx, backend.CursorConfig{Subscription: c.spec, Edited: true, Filters: filters})
	})
}

// openReaders replaces the cursor's three readers.
func (c *cursor) openReaders(o backend.ReadOptions) *cursor {
	c.closeReaders()
	o.OnRevoke, o.ReadAhead, c.end = func() {}, &c.fixture.readAhead, o.End
	c.fixture.call(func(ctx context.Context) (err error) {
		c.logReader, err = c.OpenLogReader(ctx, o)
		return err
	})
	c.readers[backend.LogQueue] = c.logReader
	for _, q := range []backend.Queue{backend.Retries, backend.DeadLetters} {
		c.fixture.call(func(ctx context.Context) (err error) {
			c.readers[q], err = c.RetryQueue(q).OpenReader(ctx, o)
			return err
		})
	}
	return c
}

// openUnordered opens the first subscription and its readers.
func (p *process) openUnordered() *cursor { return p.openCursor().openReaders(backend.ReadOptions{}) }

func (p *process) openOrdered() *cursor {
	c := p.openCursor()
	c.setOrder(model.Ordered, backend.ReadOptions{})
	return c
}

func (c *cursor) setOrder(order model.Order, o backend.ReadOptions) {
	c.spec = new(*c.spec)
	c.spec.Delivery.Order, o.Ordered = order, order != model.Unordered
	c.configure(filter.History{{}})
	c.openReaders(o)
}

func (c *cursor) closeReaders() {
	for q, reader := range slices.Backward(c.readers[:]) {
		if reader != nil {
			c.readers[q] = nil
			c.fixture.must(reader.Close(context.Background()))
		}
	}
}

func (c *cursor) close() {
	c.closeReaders()
	if c.Cursor != nil {
		c.fixture.must(c.Close(context.Background()))
	}
	c.Cursor = nil
}

// fetchWithin returns up to count deliveries of q that arrive within timeout.
func (c *cursor) fetchWithin(q backend.Queue, count int, timeout time.Duration) (deliveries []*backend.Delivery) {
	c.fixture.Helper()
	ctx, cancel := context.WithTimeout(c.fixture.Context(), timeout)
	defer cancel()
	for len(deliveries) < count && ctx.Err() == nil {
		var err error
		deliveries, err = c.readers[q].Fetch(ctx, deliveries, count-len(deliveries), 1<<20)
		if ctx.Err() == nil {
			c.fixture.must(err)
		}
	}
	for _, d := range deliveries {
		d.Queue = q
	}
	return deliveries
}

// fetch expects exactly the events ids from q: in that order from an ordered
// reader, and otherwise in any. It returns them in the order of ids.
func (c *cursor) fetch(q backend.Queue, ids string) []*backend.Delivery {
	c.fixture.Helper()
	expected := strings.Fields(ids)
	deliveries := c.fetchWithin(q, len(expected), waitTimeout)
	if len(deliveries) > 0 && !deliveries[0].InOrder {
		slices.SortFunc(deliveries, func(a, b *backend.Delivery) int {
			return slices.Index(expected, a.Event.Get("id")) - slices.Index(expected, b.Event.Get("id"))
		})
	}
	if actual := joinIDs(deliveries); actual != ids {
		c.fixture.Fatalf("queue %d returned %q, expected %q", q, actual, ids)
	}
	return deliveries
}

func (c *cursor) assertEmpty(q backend.Queue) {
	c.fixture.Helper()
	if deliveries := c.fetchWithin(q, 1, quietPeriod); len(deliveries) > 0 {
		c.fixture.Fatalf("queue %d returned %q, expected nothing", q, joinIDs(deliveries))
	}
}

func joinIDs(deliveries []*backend.Delivery) string {
	ids := make([]string, len(deliveries))
	for i, d := range deliveries {
		ids[i] = d.Event.Get("id")
	}
	return strings.Join(ids, " ")
}

func (c *cursor) ack(deliveries ...*backend.Delivery) {
	c.fixture.Helper()
	c.fixture.must(c.readers[deliveries[0].Queue].Ack(c.fixture.Context(), deliveries))
}

// markFailed records one more failed attempt, with the next after wait.
func markFailed(wait time.Duration, deliveries ...*backend.Delivery) []*backend.Delivery {
	now := time.Now()
	for _, d := range deliveries {
		d.Progress.Attempts++
		d.Progress.Failure = &backend.Failure{At: now, Attempts: d.Progress.Attempts, Status: 503, Response: []byte("busy")}
		d.Due, d.OnSchedule = now.Add(wait), false
	}
	return deliveries
}

func (c *cursor) enqueue(q backend.Queue, deliveries []*backend.Delivery) {
	c.fixture.Helper()
	c.fixture.call(func(ctx context.Context) error { return c.RetryQueue(q).Enqueue(ctx, deliveries) })
}

// assertProgress checks what markFailed stored. A backend may round Due up to a millisecond.
func (f *fixture) assertProgress(d *backend.Delivery, attempts int, due time.Time) {
	f.Helper()
	failure := d.Progress.Failure
	if d.Progress.Attempts != attempts || failure == nil || failure.Status != 503 || string(failure.Response) != "busy" {
		f.Errorf("%s has the progress %s, expected %d attempts and the last failure", d.Event.Get("id"), d.Progress.Encode(), attempts)
	}
	if late := d.Due.Sub(due); late < 0 || late > time.Millisecond {
		f.Errorf("%s is due at %s, expected %s", d.Event.Get("id"), d.Due, due)
	}
}

// counts is the part of backend.Stats that cases compare.
type counts struct{ backlog, pastEnd, waiting, parked int64 }

// waitForCounts waits until the cursor's counts are as expected, and returns its Stats.
func (c *cursor) waitForCounts(expected counts) (stats backend.Stats) {
	c.fixture.Helper()
	c.fixture.call(func(ctx context.Context) (err error) {
		stats, err = c.GetStats(context.WithoutCancel(ctx), c.end)
		if actual := (counts{stats.Backlog, stats.PastEnd, stats.Waiting, stats.Parked}); err == nil && (actual != expected || stats.Lost != 0) {
			err = fmt.Errorf("the counts are %+v with %d lost, expected %+v", actual, stats.Lost, expected)
		}
		return err
	})
	return stats
}

func (f *fixture) newTimeoutContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(f.Context(), waitTimeout)
}
