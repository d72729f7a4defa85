package engine_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"backstop.dev/shared/model"
)

// overWindow is more events than one queue may hold in memory.
const overWindow = 10_500

func (f *fixture) countRequests(ids string) (count int) {
	for _, r := range f.takeRequests() {
		if r.ids == ids {
			count++
		}
	}
	return count
}

func TestDeadLettersForAHungSinkDelayNeitherFreshEventsNorRetries(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", func(_ *model.Subscription, d *model.Delivery) { d.MaxConcurrency, d.DeadLetterSink = 4, sink }))
		f.setResponder(func(r request) (int, string) {
			return map[string]int{"a1": http.StatusBadRequest, "a2": http.StatusBadGateway}[r.host+r.ids], ""
		})
		f.send(strings.Repeat("1 ", overWindow))
		f.takeRequests()
		f.send("2")
		time.Sleep(time.Second)
		f.assertRequests("2@0s 2@1s")
	})
}

func TestRetriesPastTheEndDelayNoEarlierRetry(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", func(_ *model.Subscription, d *model.Delivery) { d.MaxConcurrency, d.Backoff.Delay = 4, time.Minute }))
		f.failIDs("1", "2")
		f.send("1 " + strings.Repeat("2 ", overWindow))
		f.must(f.getSubscription("a").Replay(f.Context(), "", "1"))
		f.takeRequests()
		time.Sleep(3 * time.Minute)
		f.assertRequests("1@1m0s 1@3m0s")
		f.failIDs()
		f.must(f.getSubscription("a").Resume(f.Context()))
		time.Sleep(11 * time.Second)
		if count := f.countRequests("2"); count != overWindow {
			t.Errorf("%d retries came after the end was removed, expected %d", count, overWindow)
		}
	})
}

func TestFreshEventsAndRetriesAlternate(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", func(_ *model.Subscription, d *model.Delivery) { d.MaxConcurrency = 1 }))
		f.failIDs("1")
		f.send(strings.Repeat("1 ", 50))
		f.must(f.getSubscription("a").Pause(f.Context()))
		f.send(strings.Repeat("2 ", 50))
		time.Sleep(time.Minute)
		f.takeRequests()
		f.setResponder(func(request) (int, string) {
			time.Sleep(time.Second)
			return http.StatusOK, ""
		})
		f.must(f.getSubscription("a").Resume(f.Context()))
		time.Sleep(40 * time.Second)
		requests := f.takeRequests()
		f.respondWith(http.StatusOK)
		for window := range slices.Chunk(requests[:40], 4) {
			if !slices.ContainsFunc(window, func(r request) bool { return r.ids != window[0].ids }) {
				t.Errorf("four requests in a row were all for event %s", window[0].ids)
			}
		}
		time.Sleep(time.Minute)
	})
}

func TestReadersAreSuspendedByAPauseAndByAHungSubscriber(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", func(_ *model.Subscription, d *model.Delivery) { d.MaxConcurrency = 1 }))
		f.must(f.getSubscription("a").Pause(f.Context()))
		if count := f.backend.getCallCount("Suspend"); count != 2 {
			t.Errorf("the pause suspended %d readers, expected 2", count)
		}
		f.must(f.getSubscription("a").Resume(f.Context()))
		f.respondWith(noResponse)
		f.send("1")
		time.Sleep(time.Minute)
		if count := f.backend.getCallCount("Suspend"); count != 3 {
			t.Errorf("Suspend was called %d times, expected once more for the log", count)
		}
	})
}

func TestRetriesThatWereFetchedEarlyStarveNoFreshEvent(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", func(_ *model.Subscription, d *model.Delivery) { d.MaxConcurrency = 2 }))
		f.respondWith(500)
		var ids []string
		for i := range 200 {
			ids = append(ids, fmt.Sprint("r", i))
		}
		f.send(strings.Join(ids, " "))
		f.takeRequests()
		f.setResponder(func(request) (int, string) { time.Sleep(time.Second); return 202, "" })
		time.Sleep(1500 * time.Millisecond)
		for i := range 4 {
			f.send(fmt.Sprint("f", i))
		}
		time.Sleep(5 * time.Minute)
		for _, r := range f.takeRequests() {
			if r.ids[0] == 'f' && r.at > 10*time.Second {
				t.Errorf("%s was sent at %s, expected before 10s", r.ids, r.at)
			}
		}
	})
}
