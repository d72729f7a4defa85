package engine_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/engine"
	"backstop.dev/shared/model"
)

var errInjected = errors.New("injected failure")

// failableMethods are the backend calls that runLifecycle makes.
var failableMethods = strings.Fields(`Open Append GetBounds Locate OpenCursor StateStore.Get StateStore.Put Configure OpenLogReader OpenReader
	Fetch FetchRetries FetchDeadLetters Suspend Ack Release SaveProgress Enqueue ParkedStore.Put ParkedStore.Delete GetStats Reader.Close List Remove`)

// retryUntilDone repeats a command as its user would.
func (f *fixture) retryUntilDone(command func() error) {
	f.Helper()
	var err error
	for range 100 {
		err = command()
		if err == nil {
			return
		}
		time.Sleep(time.Second)
	}
	f.Fatal(err)
}

// runLifecycle takes events through every path, and checks that each reaches its
// destination. A failed call may delay an event, but not lose or reorder it.
func (f *fixture) runLifecycle() {
	var mu sync.Mutex
	attemptCounts, accepted := map[string]int{}, map[string][]string{}
	var isRepaired atomic.Bool
	f.setResponder(func(r request) (int, string) {
		mu.Lock()
		defer mu.Unlock()
		attemptCounts[r.host+r.ids]++
		switch {
		case r.ids == "k1" && attemptCounts[r.host+r.ids] < 3:
			return http.StatusBadGateway, ""
		case r.ids == "bad1" && r.host != "sink" && !isRepaired.Load():
			return http.StatusBadRequest, ""
		}
		accepted[r.host] = append(accepted[r.host], r.ids)
		return http.StatusOK, ""
	})
	subscriptions := []*model.Subscription{
		newSubscription("plain", nil),
		newSubscription("keyed", func(_ *model.Subscription, d *model.Delivery) { d.Order, d.DeadLetterSink = model.Keyed, sink }),
		newSubscription("batched", func(_ *model.Subscription, d *model.Delivery) { d.MaxBatchSize, d.MaxBatchWait = 100, time.Hour }),
	}
	f.start(subscriptions...)
	f.retryUntilDone(func() error { return f.post("c", "k1 k2 bad1", 0) })
	time.Sleep(5 * time.Minute)

	f.retryUntilDone(func() error { return f.getSubscription("batched").Pause(f.Context()) })
	isRepaired.Store(true)
	var parked []*backend.Parked
	f.retryUntilDone(func() error {
		store, err := f.getSubscription("plain").GetParkedEvents()
		parked = nil
		if err != nil {
			return err
		}
		return store.Scan(f.Context(), "", func(p *backend.Parked) bool { parked = append(parked, p); return true })
	})
	f.retryUntilDone(func() error { return f.getSubscription("plain").Redrive(f.Context(), parked) })
	f.retryUntilDone(func() error {
		return f.getSubscription("keyed").Replay(f.Context(), time.Now().Format(time.RFC3339Nano), "")
	})
	time.Sleep(5 * time.Minute)
	for name, expected := range map[string]engine.Stats{"plain": {}, "keyed": {}, "batched": {Backlog: 3}} {
		f.retryUntilDone(func() error {
			stats, err := f.getSubscription(name).GetStats(f.Context())
			if err == nil && stats != expected {
				f.Fatalf("%s has %+v, expected %+v", name, stats, expected)
			}
			return err
		})
	}

	f.apply(newChannel("c", subscriptions[:2]...))
	f.retryUntilDone(func() error {
		orphans, err := f.engine.ListOrphans(f.Context())
		if err != nil {
			return err
		}
		return f.engine.RemoveOrphan(f.Context(), orphans[0])
	})
	mu.Lock()
	defer mu.Unlock()
	// A redrive whose Delete failed is repeated, which repeats its event.
	plain := slices.Compact(slices.Sorted(slices.Values(accepted["plain"])))
	if actual := fmt.Sprint(plain, accepted["keyed"], accepted["sink"]); actual != "[bad1 k1 k2] [k1 k2] [bad1]" {
		f.Errorf("plain, keyed and the sink accepted %s", actual)
	}
}

func TestEachBackendCallCanFail(t *testing.T) {
	for _, method := range failableMethods {
		t.Run(method, func(t *testing.T) {
			runTest(t, func(f *fixture) {
				var callCount atomic.Int32
				f.backend.setIntercept(func(_ context.Context, called string) error {
					// The failures are spread over the first calls, so that some hit a running subscription.
					if called == method && slices.Contains([]int32{1, 2, 5, 6, 9}, callCount.Add(1)) {
						return errInjected
					}
					return nil
				})
				f.runLifecycle()
				if callCount.Load() == 0 {
					t.Error("the method was never called")
				}
			})
		})
	}
}

func TestRandomBackendFailuresLoseNothing(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			runTest(t, func(f *fixture) {
				var mu sync.Mutex
				random, remaining := rand.New(rand.NewPCG(seed, 0)), 40
				f.backend.setIntercept(func(context.Context, string) error {
					mu.Lock()
					defer mu.Unlock()
					if remaining > 0 && random.IntN(6) == 0 {
						remaining--
						return errInjected
					}
					return nil
				})
				f.runLifecycle()
			})
		})
	}
}

func TestFailingBackendShowsInReadiness(t *testing.T) {
	for method := range strings.FieldsSeq("Open GetBounds OpenCursor StateStore.Get Configure OpenLogReader OpenReader") {
		runTest(t, func(f *fixture) {
			f.backend.setIntercept(func(_ context.Context, called string) error { return map[string]error{method: errInjected}[called] })
			f.engine.Apply(&model.Model{Topics: []*model.Topic{newChannel("c", newSubscription("a", nil))}})
			time.Sleep(time.Minute)
			if err := f.engine.CheckReady(); !errors.Is(err, errInjected) {
				t.Errorf("with %s failing, CheckReady returned %v", method, err)
			}
		})
	}
}

func TestStopEndsWhileResultsCannotBeStored(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", nil))
		f.backend.setIntercept(func(_ context.Context, method string) error { return map[string]error{"Ack": errInjected}[method] })
		f.send("1")
		f.restart()
		f.backend.setIntercept(nil)
		f.apply(newChannel("c", newSubscription("a", nil)))
		f.assertRequests("1@0s 1@6s")
	})
}

func TestNewerFormatStopsOneQueueAndShowsInReadiness(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", nil))
		f.backend.setIntercept(func(_ context.Context, method string) error {
			return map[string]error{"FetchRetries": backend.ErrNewerFormat}[method]
		})
		f.send("1")
		time.Sleep(time.Minute)
		f.send("2")
		f.assertRequests("1@0s 2@1m0s")
		if err := f.getSubscription("a").CheckReady(); !errors.Is(err, backend.ErrNewerFormat) || f.backend.getCallCount("OpenLogReader") != 1 {
			t.Errorf("CheckReady returned %v after %d readers", err, f.backend.getCallCount("OpenLogReader"))
		}
	})
}

// editFirstFetched applies edit to the first delivery that is fetched.
func (f *fixture) editFirstFetched(edit func(*backend.Delivery)) {
	f.backend.editFetched = func(d *backend.Delivery) {
		f.backend.editFetched = nil
		edit(d)
	}
}

func TestRevokedDeliveryIsReleasedWithoutARequest(t *testing.T) {
	runTest(t, func(f *fixture) {
		revoked, revoke := context.WithCancel(f.Context())
		revoke()
		f.editFirstFetched(func(d *backend.Delivery) { d.Claim = revoked })
		f.start(newSubscription("a", nil))
		f.send("1")
		f.assertRequests("1@0s")
		if count := f.backend.getCallCount("Release"); count != 1 {
			t.Errorf("Release was called %d times, expected once", count)
		}
	})
}

func TestMalformedRecordIsParkedWhateverTheFilter(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.editFirstFetched(func(d *backend.Delivery) {
			d.Event, d.Progress = backend.WrapMalformed(maps.All(map[string]string{}), nil, errInjected)
		})
		f.start(newFiltered("x", model.Keyed))
		f.send("1")
		f.assertRequests("")
		if stats := f.getStats("a"); stats != (engine.Stats{Parked: 1, Malformed: 1}) {
			t.Errorf("the counts are %+v", stats)
		}
	})
}

func TestDeadLetterInAnotherQueueIsMovedToItsOwn(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.editFirstFetched(func(d *backend.Delivery) {
			d.Progress = backend.Progress{DeadLetter: true, Failure: &backend.Failure{Reason: backend.Refused}}
		})
		f.start(newSubscription("a", func(_ *model.Subscription, d *model.Delivery) { d.DeadLetterSink = sink }))
		f.send("1")
		f.assertRequests("sink:1@0s")
	})
}

func TestRetentionWarningComesAtFourFifthsOfALimit(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.backend.retention = backend.Retention{MaxAge: 100 * time.Second, MaxAgeSetting: "maxAge", Capacity: []int64{5}, CapacitySetting: "maxMsgs"}
		f.start(newSubscription("a", func(s *model.Subscription, _ *model.Delivery) { s.Control.Paused = true }))
		assertWarning := func(expected string) {
			t.Helper()
			if warning := f.getStats("a").Warning; (warning == "") != (expected == "") || !strings.Contains(warning, expected) {
				t.Errorf("the warning is %q, expected %q in it", warning, expected)
			}
		}
		f.send("1 2 3 4")
		time.Sleep(79 * time.Second)
		assertWarning("")
		f.send("5")
		assertWarning("maxMsgs")
		time.Sleep(2 * time.Second)
		assertWarning("maxAge")
		f.must(f.getSubscription("a").Resume(f.Context()))
		assertWarning("")
	})
}

func TestDeadLetterInTheRetryQueueIsParkedIfThereIsNoSink(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", nil))
		f.respondWith(500)
		f.send("1")
		f.restart()
		f.backend.mu.Lock()
		f.backend.logs[newRef("Channel", "c")].cursors[newRef("Subscription", "a")].queues[backend.Retries][0].Progress.DeadLetter = true
		f.backend.mu.Unlock()
		f.start(newSubscription("a", nil))
		time.Sleep(time.Hour)
		if stats := f.getStats("a"); stats.Parked != 1 {
			t.Errorf("stats %+v, expected 1 parked", stats)
		}
	})
}
