package jetstream_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"backstop.dev/conformance"
	"backstop.dev/conformance/load"
	"backstop.dev/conformance/serve"
)

const testTimeout = 2 * time.Minute

type fields = conformance.Fields

// The routes of a fixture's subscriber.
const (
	subscriber = iota
	deadLetters
)

// fixture is a dispatcher with one Broker, and a subscriber that records its requests.
type fixture struct {
	*testing.T
	*serve.Dispatcher
	broker conformance.Resource
	server *load.Subscriber

	mu sync.Mutex
	// attempts holds, by route and event, when each request arrived.
	attempts [2]map[int][]time.Time
	next     int
}

// newFixture starts a dispatcher whose subscriber gives the status that getStatus
// returns for an event and its attempt, from 1.
func newFixture(t *testing.T, getStatus func(n, attempt int) int, flags ...string) *fixture {
	t.Helper()
	if testing.Short() {
		t.Skip("-short: builds and runs backstop")
	}
	f := &fixture{T: t, broker: conformance.BrokerOfClass("NatsJetStreamBroker").Named("default", "b"), attempts: [2]map[int][]time.Time{{}, {}}}
	var err error
	f.server, err = load.Listen("127.0.0.1:0", nil, func(route int, ids []load.ID) load.Response {
		n := ids[0].N
		f.mu.Lock()
		f.attempts[route][n] = append(f.attempts[route][n], time.Now())
		attempt := len(f.attempts[route][n])
		f.mu.Unlock()
		if route == deadLetters {
			return load.Accepted
		}
		return load.Response{Status: getStatus(n, attempt)}
	})
	requireNoError(t, err)
	f.Dispatcher, err = serve.New(t.TempDir(), flags...)
	requireNoError(t, err)
	t.Cleanup(func() {
		if err := f.Close(); err != nil || t.Failed() {
			t.Error(err, f.Logs())
		}
		f.server.Close()
	})
	f.setReplicaCount(1)
	return f
}

func acceptAll(int, int) int { return http.StatusAccepted }

func (f *fixture) newTimeoutContext() context.Context {
	ctx, cancel := context.WithTimeout(f.Context(), testTimeout)
	f.Cleanup(cancel)
	return ctx
}

func (f *fixture) setReplicaCount(n int) {
	f.Helper()
	requireNoError(f.T, f.Scale(f.newTimeoutContext(), n))
}

// applyTrigger applies the Broker and a Trigger that has a dead letter sink.
func (f *fixture) applyTrigger(name string, delivery fields) conformance.Resource {
	f.Helper()
	trigger := f.broker.Subscriber(name, fields{"uri": f.server.URL(subscriber)}).
		WithDelivery(delivery).WithDelivery(fields{"deadLetterSink": fields{"uri": f.server.URL(deadLetters)}})
	requireNoError(f.T, f.Apply(f.Context(), f.broker, trigger))
	requireNoError(f.T, f.WaitReady(f.newTimeoutContext(), trigger))
	return trigger
}

func (f *fixture) newPoster(shape load.Shape) *load.Poster {
	f.Helper()
	addresses, err := f.Addresses(f.Context(), f.broker)
	requireNoError(f.T, err)
	p, err := load.NewPoster(load.Target{URL: addresses[0].URL}, shape)
	requireNoError(f.T, err)
	p.Timeout = testTimeout
	f.Cleanup(p.Close)
	return p
}

// postEvents sends one request, and returns its events' numbers and its status.
func (f *fixture) postEvents(p *load.Poster, count int) (events []int, status int) {
	f.mu.Lock()
	for range count {
		events, f.next = append(events, f.next), f.next+1
	}
	f.mu.Unlock()
	status, err := p.Post(load.ID{N: events[0]})
	if err != nil {
		f.Error(err)
	}
	return events, status
}

// sendEvents posts a batch that must be accepted.
func (f *fixture) sendEvents(count int) []int {
	f.Helper()
	events, status := f.postEvents(f.newPoster(load.Shape{Bytes: 100, Batch: count}), count)
	if status != http.StatusAccepted {
		f.Fatalf("got status %d", status)
	}
	return events
}

// traffic posts steadily, and keeps the numbers of the accepted events.
type traffic struct {
	fixture  *fixture
	stop     context.CancelFunc
	stopped  sync.WaitGroup
	accepted []int // under the fixture's lock
}

func (f *fixture) startTraffic() *traffic {
	ctx, stop := context.WithTimeout(f.Context(), 3*testTimeout)
	tr := &traffic{fixture: f, stop: stop}
	for range 4 {
		p := f.newPoster(load.Shape{Bytes: 100, Keys: 16})
		tr.stopped.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
				events, status := f.postEvents(p, 1)
				f.mu.Lock()
				if status == http.StatusAccepted {
					tr.accepted = append(tr.accepted, events...)
				} else if status != http.StatusServiceUnavailable {
					f.Errorf("a producer got status %d", status)
				}
				f.mu.Unlock()
			}
		})
	}
	f.Cleanup(func() { tr.stopPosting() })
	return tr
}

// waitForProgress waits until events that are posted from now on have been delivered.
func (tr *traffic) waitForProgress() {
	f := tr.fixture
	f.Helper()
	f.mu.Lock()
	from := len(tr.accepted)
	f.mu.Unlock()
	f.waitUntil("new events to be delivered", func() bool {
		return len(tr.accepted) > from+100 && len(f.attempts[subscriber][tr.accepted[from+100]]) > 0
	})
}

func (tr *traffic) stopPosting() []int {
	tr.stop()
	tr.stopped.Wait()
	return tr.accepted
}

// waitUntil waits for a condition, which runs under the lock.
func (f *fixture) waitUntil(description string, condition func() bool) {
	f.Helper()
	for deadline := time.Now().Add(testTimeout); ; time.Sleep(20 * time.Millisecond) {
		f.mu.Lock()
		ok := condition()
		f.mu.Unlock()
		if ok {
			return
		} else if time.Now().After(deadline) {
			f.Fatal("timed out waiting for " + description)
		}
	}
}

// waitForAttempts waits until each event has reached a route at least count times.
func (f *fixture) waitForAttempts(route, count int, events ...int) {
	f.Helper()
	f.waitUntil(fmt.Sprintf("%d events to reach route %d, %d times each", len(events), route, count), func() bool {
		return !slices.ContainsFunc(events, func(n int) bool { return len(f.attempts[route][n]) < count })
	})
}

func (f *fixture) getAttemptTimes(route, event int) []time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.attempts[route][event])
}

// assertAttemptCount checks how often each event has reached a route.
func (f *fixture) assertAttemptCount(route, count int, events ...int) {
	f.Helper()
	for _, n := range events {
		if got := len(f.getAttemptTimes(route, n)); got != count {
			f.Errorf("event %d reached route %d %d times, expected %d", n, route, got, count)
		}
	}
}

// assertNoEarlyRetry checks the gaps between an event's attempts.
func (f *fixture) assertNoEarlyRetry(event int, wait time.Duration) {
	f.Helper()
	at := f.getAttemptTimes(subscriber, event)
	for i := 1; i < len(at); i++ {
		if gap := at[i].Sub(at[i-1]); gap < wait {
			f.Errorf("retry %d came after %v, before its wait of %v", i, gap, wait)
		}
	}
}

// assertRefused checks that a producer gets 503, and returns the event's number.
func (f *fixture) assertRefused(p *load.Poster) []int {
	f.Helper()
	events, status := f.postEvents(p, 1)
	if status != http.StatusServiceUnavailable {
		f.Fatalf("got status %d, expected 503", status)
	}
	return events
}
