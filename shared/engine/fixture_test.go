package engine_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/engine"
	"backstop.dev/shared/event"
	"backstop.dev/shared/model"
	"backstop.dev/shared/sender"
)

// These tests run the whole engine on a testBackend under synctest's clock, with
// subscribers on pipes. Hours take no time, and every wait is exact.

// request is what a destination received. For a batch, ids has several, joined by "+".
type request struct {
	host   string
	ids    string
	at     time.Duration
	header http.Header
}

// noResponse is a status with which a destination never responds.
const noResponse = 0

type fixture struct {
	*testing.T
	backend *testBackend
	options engine.Options
	engine  *engine.Engine

	mu        sync.Mutex
	startTime time.Time
	responder func(request) (status int, headers string)
	requests  []request
}

func runTest(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, backend: newTestBackend(), startTime: time.Now()}
		f.respondWith(http.StatusAccepted)
		f.options = engine.Options{
			Backends:  map[string]backend.Backend{"test": f.backend},
			Sender:    sender.Options{Dial: f.dial},
			Logger:    slog.New(slog.DiscardHandler),
			OpenFiles: 1 << 20,
		}
		f.engine = f.newEngine()
		test(f)
	})
}

// newEngine returns another replica, with the fixture's current options.
func (f *fixture) newEngine() *engine.Engine {
	e := engine.New(f.options)
	f.Cleanup(func() {
		f.backend.setIntercept(nil)
		f.stopEngine(e, time.Second)
	})
	return e
}

func (f *fixture) stopEngine(e *engine.Engine, grace time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	f.must(e.Stop(ctx))
}

func (f *fixture) stop(grace time.Duration) { f.stopEngine(f.engine, grace) }

// restart replaces the engine with one that has no model yet.
func (f *fixture) restart() {
	f.stop(time.Second)
	f.engine = f.newEngine()
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
	synctest.Wait()
}

// dial never reaches the host "dead", and takes 100 ms to reach "far".
func (f *fixture) dial(ctx context.Context, address string) (net.Conn, error) {
	switch address {
	case "dead:80":
		<-ctx.Done()
		return nil, ctx.Err()
	case "far:80":
		time.Sleep(100 * time.Millisecond)
	}
	client, server := net.Pipe()
	go func() {
		defer server.Close()
		for reader := bufio.NewReader(server); ; {
			r, err := http.ReadRequest(reader)
			if err != nil {
				return
			}
			if status, headers := f.handleRequest(r); status != noResponse {
				_, _ = fmt.Fprintf(server, "HTTP/1.1 %d x\r\nContent-Length: 0\r\n%s\r\n", status, headers)
			}
		}
	}()
	return client, nil
}

func (f *fixture) handleRequest(r *http.Request) (int, string) {
	received := request{host: r.Host, ids: r.Header.Get("Ce-Id"), header: r.Header}
	body, _ := io.ReadAll(r.Body)
	var batch []struct{ ID string }
	if received.ids == "" && json.Unmarshal(body, &batch) == nil {
		for _, e := range batch {
			received.ids = strings.TrimPrefix(received.ids+"+"+e.ID, "+")
		}
	}
	f.mu.Lock()
	received.at = time.Since(f.startTime)
	f.requests = append(f.requests, received)
	responder := f.responder
	f.mu.Unlock()
	return responder(received)
}

func (f *fixture) resetClock() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.startTime = time.Now()
}

func (f *fixture) setResponder(responder func(request) (int, string)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.responder = responder
}

func (f *fixture) respondWith(status int) {
	f.setResponder(func(request) (int, string) { return status, "" })
}

// failIDs responds with 500 to the requests that hold one of the ids, except at the sink.
func (f *fixture) failIDs(ids ...string) {
	f.setResponder(func(r request) (int, string) {
		if r.host != "sink" && slices.ContainsFunc(strings.Split(r.ids, "+"), func(id string) bool { return slices.Contains(ids, id) }) {
			return http.StatusInternalServerError, ""
		}
		return http.StatusAccepted, ""
	})
}

// takeRequests returns the requests since the last call.
func (f *fixture) takeRequests() []request {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	requests := f.requests
	f.requests = nil
	return requests
}

// assertRequests checks the requests since the last call, in any order. Each is
// written host:ids@time, without the host if that is "a".
func (f *fixture) assertRequests(expected string) {
	f.Helper()
	var actual []string
	for _, r := range f.takeRequests() {
		actual = append(actual, strings.TrimPrefix(fmt.Sprintf("%s:%s@%s", r.host, r.ids, r.at), "a:"))
	}
	if !slices.Equal(slices.Sorted(slices.Values(actual)), slices.Sorted(strings.FieldsSeq(expected))) {
		f.Fatalf("actual   %s\nexpected %s", strings.Join(actual, " "), expected)
	}
}

func newRef(kind, name string) model.Ref { return model.Ref{Kind: kind, Namespace: "ns", Name: name} }

// newSubscription returns a subscription whose host is its name, with 100 retries from 1 s.
func newSubscription(name string, edit func(*model.Subscription, *model.Delivery)) *model.Subscription {
	s := &model.Subscription{Ref: newRef("Subscription", name), Subscriber: model.Destination{URL: "http://" + name}, Delivery: model.DefaultDelivery()}
	s.Delivery.Backoff.Retries, s.Delivery.Backoff.Delay = 100, time.Second
	if edit != nil {
		edit(s, &s.Delivery)
	}
	return s
}

func newChannel(name string, subscriptions ...*model.Subscription) *model.Topic {
	return &model.Topic{Ref: newRef("Channel", name), Backend: "test", Subscriptions: subscriptions}
}

// apply takes a whole number of seconds, so that later times are round.
func (f *fixture) apply(topics ...*model.Topic) {
	f.Helper()
	f.engine.Apply(&model.Model{Topics: topics})
	f.waitUntilReady()
}

func (f *fixture) waitUntilReady() {
	f.Helper()
	for range 120 {
		synctest.Wait()
		if f.engine.CheckReady() == nil {
			return
		}
		time.Sleep(time.Second)
	}
	f.Fatal(f.engine.CheckReady())
}

// start serves the channel "c", and resets the clock.
func (f *fixture) start(subscriptions ...*model.Subscription) {
	f.Helper()
	f.apply(newChannel("c", subscriptions...))
	f.resetClock()
}

// post appends an event for each id. The letters before the id's digits are its key and the end of its type.
func (f *fixture) post(topic, ids string, dataBytes int) error {
	var events []*event.Event
	for id := range strings.FieldsSeq(ids) {
		var b event.Builder
		key := strings.TrimRight(id, "0123456789")
		for name, text := range map[string]string{"specversion": "1.0", "id": id, "source": "/s", "type": "t" + key, "partitionkey": key} {
			b.Set(name, text)
		}
		e, err := b.Build(make([]byte, dataBytes))
		if err != nil {
			return err
		}
		events = append(events, e)
	}
	defer synctest.Wait()
	return f.engine.Topic(newRef("Channel", topic)).Append(events)
}

func (f *fixture) send(ids string) {
	f.Helper()
	f.must(f.post("c", ids, 0))
}

func (f *fixture) getSubscription(name string) *engine.Subscription {
	return f.engine.Subscription(newRef("Subscription", name))
}

func (f *fixture) getStats(name string) engine.Stats {
	f.Helper()
	synctest.Wait()
	stats, err := f.getSubscription(name).GetStats(f.Context())
	f.must(err)
	return stats
}

func (f *fixture) listParked(name string) (all []*backend.Parked) {
	f.Helper()
	store, err := f.getSubscription(name).GetParkedEvents()
	f.must(err)
	f.must(store.Scan(f.Context(), "", func(p *backend.Parked) bool {
		all = append(all, p)
		return true
	}))
	return all
}

func (f *fixture) formatRequests() string {
	var lines []string
	for _, r := range f.takeRequests() {
		lines = append(lines, fmt.Sprintf("%s:%s@%s", r.host, r.ids, r.at))
	}
	return strings.Join(lines, " ")
}
