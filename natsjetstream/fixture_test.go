package natsjetstream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/backoff"
	"backstop.dev/shared/event"
	"backstop.dev/shared/filter"
	"backstop.dev/shared/model"
)

const (
	testTimeout = time.Minute
	// quietPeriod is how long a test watches for what must not happen.
	quietPeriod = 500 * time.Millisecond
)

var testTopic = model.Ref{Kind: "Broker", Namespace: "shop", Name: "orders"}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertErrorContains(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, expected one that contains %q", err, text)
	}
}

// waitUntil polls check until it returns nil.
func waitUntil(t *testing.T, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); ; time.Sleep(20 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func toDuration(d time.Duration) metav1.Duration { return metav1.Duration{Duration: d} }

// testServer is a real server on loopback, inside the test's process.
type testServer struct {
	*testing.T
	options server.Options
	server  *server.Server
	// topic and history are for the replicas that open next.
	topic   model.Topic
	history time.Duration
}

func startServer(t *testing.T) *testServer {
	s := &testServer{T: t, topic: model.Topic{Ref: testTopic}}
	s.options = server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true}
	s.start()
	s.options.Port = s.server.Addr().(*net.TCPAddr).Port
	t.Cleanup(s.stop)
	return s
}

func startParallelServer(t *testing.T) *testServer {
	t.Parallel()
	return startServer(t)
}

func (s *testServer) start() {
	var err error
	s.server, err = server.NewServer(s.options.Clone())
	requireNoError(s, err)
	s.server.Start()
	if !s.server.ReadyForConnections(testTimeout) {
		s.Fatal("the server did not start")
	}
}

func (s *testServer) stop() {
	s.server.Shutdown()
	s.server.WaitForShutdown()
}

func newBackend(t *testing.T, o Options) *Backend {
	o.Logger = slog.New(slog.DiscardHandler)
	b := New(o)
	t.Cleanup(func() { requireNoError(t, b.Close(context.Background())) })
	return b
}

func (s *testServer) newBackend() *Backend {
	return newBackend(s.T, Options{Connection: Connection{URL: s.server.ClientURL()}, History: s.history})
}

// connect returns a client that belongs to no replica.
func (s *testServer) connect() jetstream.JetStream {
	c, release, err := s.newBackend().acquireClient(Connection{})
	requireNoError(s, err)
	s.Cleanup(release)
	return c.JS
}

// testLog is a topic as one replica has opened it.
type testLog struct {
	*testing.T
	*topicLog
}

func (s *testServer) openLog() testLog { return openLog(s.T, s.newBackend(), s.topic) }

func openLog(t *testing.T, b *Backend, topic model.Topic) testLog {
	t.Helper()
	log, err := b.Open(t.Context(), &topic)
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, log.Close(context.Background())) })
	return testLog{t, log.(*topicLog)}
}

func toMap(pairs []string) map[string]string {
	m := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		m[pair[0]] = pair[1]
	}
	return m
}

func newEvent(id string, attributes ...string) *event.Event {
	var b event.Builder
	for name, text := range toMap(append([]string{"specversion", "1.0", "id", id, "source", "test", "type", "plain"}, attributes...)) {
		b.Set(name, text)
	}
	e, err := b.Build([]byte("data of " + id))
	if err != nil {
		panic(err)
	}
	return e
}

func makeIDs(from, to int) (ids []string) {
	for n := from; n <= to; n++ {
		ids = append(ids, strconv.Itoa(n))
	}
	return ids
}

func getIDs(deliveries []*backend.Delivery) (ids []string) {
	for _, d := range deliveries {
		ids = append(ids, d.Event.Get("id"))
	}
	return ids
}

func (l testLog) appendEvents(events ...*event.Event) {
	l.Helper()
	requireNoError(l, l.Append(l.Context(), events))
}

func (l testLog) appendIDs(ids ...string) {
	l.Helper()
	var events []*event.Event
	for _, id := range ids {
		events = append(events, newEvent(id))
	}
	l.appendEvents(events...)
}

func (l testLog) waitForConsumerCount(expected int) {
	l.Helper()
	waitUntil(l.T, func() error {
		info, err := l.getStreamInfo(l.Context())
		if err == nil && info.State.Consumers != expected {
			return fmt.Errorf("the stream has %d consumers, expected %d", info.State.Consumers, expected)
		}
		return err
	})
}

// newTrigger returns a Trigger whose every retry has the same wait.
func newTrigger(name string, wait time.Duration, attributes ...string) *model.Subscription {
	s := &model.Subscription{Ref: model.Ref{Kind: "Trigger", Namespace: "shop", Name: name}, Delivery: model.DefaultDelivery()}
	s.Delivery.Backoff = backoff.Schedule{Retries: 10, Delay: wait, Max: wait}
	s.Filter, _ = filter.Compile(toMap(attributes), nil)
	return s
}

func newSeek(epoch, to int64) backend.Seek {
	return backend.Seek{Epoch: epoch, To: backend.Offsets{to}}
}

// testCursor makes the engine's calls for one cursor.
type testCursor struct {
	*testing.T
	cursor  *cursor
	options backend.ReadOptions
	// readers are indexed by backend.Queue.
	readers []backend.Reader
}

// openCursor opens no reader.
func (l testLog) openCursor(s *model.Subscription) *testCursor {
	l.Helper()
	opened, err := l.OpenCursor(l.Context(), s, backend.CursorOptions{})
	requireNoError(l, err)
	c := &testCursor{T: l.T, cursor: opened.(*cursor)}
	c.configure(s)
	l.Cleanup(func() { _ = c.closeReaders() })
	return c
}

func (l testLog) subscribe(s *model.Subscription, o backend.ReadOptions) *testCursor {
	l.Helper()
	c := l.openCursor(s)
	c.reopenReaders(o)
	return c
}

func (c *testCursor) configure(s *model.Subscription) {
	c.Helper()
	requireNoError(c, c.cursor.Configure(c.Context(), backend.CursorConfig{Subscription: s, Edited: true, Filters: filter.History{{Filter: s.Filter}}}))
}

func (c *testCursor) closeReaders() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), testTimeout)
	defer cancel()
	for _, r := range slices.Backward(c.readers) {
		err = errors.Join(err, r.Close(ctx))
	}
	c.readers = nil
	return err
}

func (c *testCursor) reopenReaders(o backend.ReadOptions) {
	c.Helper()
	requireNoError(c, c.closeReaders())
	o.ReadAhead = new(backend.ReadAheadBudget)
	logReader, err := c.cursor.OpenLogReader(c.Context(), o)
	requireNoError(c, err)
	retryReader, err := c.cursor.RetryQueue(backend.Retries).OpenReader(c.Context(), o)
	requireNoError(c, err)
	c.options, c.readers = o, []backend.Reader{logReader, retryReader}
}

// crash closes the replica's connection, so that the server hears nothing more from it.
func (c *testCursor) crash() {
	c.cursor.client.Close()
	_ = c.closeReaders()
}

func (c *testCursor) fetch(queue backend.Queue, count int) (fetched []*backend.Delivery) {
	c.Helper()
	ctx, cancel := context.WithTimeout(c.Context(), testTimeout)
	defer cancel()
	for len(fetched) < count {
		var err error
		if fetched, err = c.readers[queue].Fetch(ctx, fetched, min(count-len(fetched), 256), 1<<20); err != nil {
			c.Fatalf("after %v: %v", getIDs(fetched), err)
		}
	}
	for _, d := range fetched {
		d.Queue = queue
	}
	return fetched
}

// expectFrom fetches these events, in any order.
func (c *testCursor) expectFrom(queue backend.Queue, ids ...string) []*backend.Delivery {
	c.Helper()
	fetched := c.fetch(queue, len(ids))
	if !slices.Equal(slices.Sorted(slices.Values(getIDs(fetched))), slices.Sorted(slices.Values(ids))) {
		c.Fatalf("got %v, expected %v", getIDs(fetched), ids)
	}
	return fetched
}

func (c *testCursor) expectEvents(ids ...string) []*backend.Delivery {
	c.Helper()
	return c.expectFrom(backend.LogQueue, ids...)
}

func (c *testCursor) expectInOrder(ids ...string) []*backend.Delivery {
	c.Helper()
	fetched := c.fetch(backend.LogQueue, len(ids))
	if !slices.Equal(getIDs(fetched), ids) || slices.ContainsFunc(fetched, func(d *backend.Delivery) bool { return !d.InOrder }) {
		c.Fatalf("got %v, expected %v, each InOrder", getIDs(fetched), ids)
	}
	return fetched
}

func (c *testCursor) expectNothing(duration time.Duration) {
	c.Helper()
	for _, r := range c.readers {
		ctx, cancel := context.WithTimeout(c.Context(), duration)
		fetched, err := r.Fetch(ctx, nil, 256, 1<<20)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			c.Fatalf("got %v and error %v, expected nothing", getIDs(fetched), err)
		}
	}
}

func (c *testCursor) ack(deliveries ...*backend.Delivery) {
	c.Helper()
	for _, d := range deliveries {
		requireNoError(c, c.readers[d.Queue].Ack(c.Context(), []*backend.Delivery{d}))
	}
}

func (c *testCursor) expectAndAck(ids ...string) {
	c.Helper()
	c.ack(c.expectEvents(ids...)...)
}

func (c *testCursor) park(deliveries ...*backend.Delivery) {
	c.Helper()
	requireNoError(c, c.cursor.ParkedStore().Put(c.Context(), deliveries))
}

func (c *testCursor) enqueue(deliveries ...*backend.Delivery) {
	c.Helper()
	requireNoError(c, c.cursor.RetryQueue(backend.Retries).Enqueue(c.Context(), deliveries))
}

func (c *testCursor) saveProgress(d *backend.Delivery, attempts int, due time.Time) {
	c.Helper()
	d.Progress.Attempts, d.Due = attempts, due
	requireNoError(c, c.readers[backend.LogQueue].(backend.LogReader).SaveProgress(c.Context(), []*backend.Delivery{d}))
}

// failOnSchedule enqueues each delivery after one ordinary failure, and returns when they are due.
func (c *testCursor) failOnSchedule(deliveries ...*backend.Delivery) (due time.Time) {
	c.Helper()
	now := time.Now()
	for _, d := range deliveries {
		d.Progress.Attempts++
		d.Progress.Failure = &backend.Failure{Status: 500, Attempts: d.Progress.Attempts}
		due = now.Add(c.cursor.consumers.config.Load().Subscription.Delivery.Backoff.Wait(d.Progress.Attempts))
		d.Due, d.OnSchedule = due, true
	}
	c.enqueue(deliveries...)
	return due
}

func (c *testCursor) assertProgress(attempts int, due time.Time, deliveries ...*backend.Delivery) {
	c.Helper()
	for _, d := range deliveries {
		if d.Progress.Attempts != attempts || !d.Due.Equal(due) {
			c.Fatalf("%s has %d attempts and is due at %v, expected %d and %v", d.Event.Get("id"), d.Progress.Attempts, d.Due, attempts, due)
		}
	}
}

func (c *testCursor) getConsumerInfo() *jetstream.ConsumerInfo {
	c.Helper()
	info, err := getConsumerInfo(c.Context(), c.cursor.log.stream.Load(), c.cursor.consumers.view.Load().getCurrentConsumer().info.Name)
	requireNoError(c, err)
	return info
}

// waitForStats ignores Floor.
func (c *testCursor) waitForStats(expected backend.Stats) {
	c.Helper()
	waitUntil(c.T, func() error {
		stats, err := c.cursor.GetStats(c.Context(), c.options.End)
		stats.Floor = backend.Seek{}
		if err == nil && !reflect.DeepEqual(stats, expected) {
			return fmt.Errorf("stats are %+v, expected %+v", stats, expected)
		}
		return err
	})
}

func (c *testCursor) listParked() (parked []*backend.Parked) {
	c.Helper()
	requireNoError(c, c.cursor.ParkedStore().Scan(c.Context(), "", func(p *backend.Parked) bool {
		parked = append(parked, p)
		return true
	}))
	return parked
}
