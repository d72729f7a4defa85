package engine_test

import (
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/backoff"
	"backstop.dev/shared/engine"
	"backstop.dev/shared/model"
)

var sink = &model.Destination{URL: "http://sink"}

func TestTenHourOutageEndsWithinOneCap(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", func(_ *model.Subscription, d *model.Delivery) { d.Backoff.Max = 10 * time.Minute }))
		f.respondWith(http.StatusServiceUnavailable)
		f.send("1")
		time.Sleep(10 * time.Hour)
		f.respondWith(http.StatusAccepted)
		time.Sleep(time.Hour)
		actual, wait := f.takeRequests(), time.Second
		for i := 1; i < len(actual); i++ {
			if gap := actual[i].at - actual[i-1].at; gap != wait {
				t.Fatalf("retry %d came after %s, expected %s", i, gap, wait)
			}
			wait = min(2*wait, 10*time.Minute)
		}
		if last := actual[len(actual)-1].at; last < 10*time.Hour || last > 10*time.Hour+10*time.Minute || f.getStats("a") != (engine.Stats{}) {
			t.Errorf("the last attempt was at %s, leaving %+v", last, f.getStats("a"))
		}
	})
}

func TestWaitRunsFromTheEndOfTheAttempt(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", func(_ *model.Subscription, d *model.Delivery) {
			d.Backoff.Policy, d.Backoff.Retries, d.Timeout = backoff.Linear, 3, 10*time.Second
		}))
		f.respondWith(noResponse)
		f.send("1")
		time.Sleep(time.Hour)
		f.assertRequests("1@0s 1@10s 1@21s 1@33s")
		if failure := f.listParked("a")[0].Progress.Failure; failure.Reason != backend.Exhausted || failure.Attempts != 4 || string(failure.Response) != "no response within 10s" {
			t.Errorf("parked with %+v", failure)
		}
	})
}

func TestRetryAfterObeysRetryAfterMaxAlone(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", func(_ *model.Subscription, d *model.Delivery) {
			d.Backoff.Retries, d.Backoff.Max, d.Backoff.RetryAfterMax = 4, time.Second, time.Minute
		}))
		responses := []string{"429 30", "503 86400", "500 30", "429 malformed", "202 0"}
		f.setResponder(func(request) (int, string) {
			status, header, _ := strings.Cut(responses[0], " ")
			responses = responses[1:]
			code, _ := strconv.Atoi(status)
			return code, "retry-after: " + header + "\r\n"
		})
		f.send("1")
		time.Sleep(time.Hour)
		f.assertRequests("1@0s 1@30s 1@1m30s 1@1m31s 1@1m32s")
	})
}

func TestWaitOfCenturiesIsKept(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", func(_ *model.Subscription, d *model.Delivery) { d.Backoff.Delay = backoff.Forever }))
		f.failIDs("1")
		f.send("1")
		time.Sleep(time.Hour)
		f.assertRequests("1@0s")
	})
}

func TestWaitingRetriesTakeNoGoroutineAndDelayNothing(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", func(_ *model.Subscription, d *model.Delivery) { d.Backoff.Delay = time.Hour }))
		before := runtime.NumGoroutine()
		f.failIDs("1")
		f.send(strings.Repeat("1 ", 5000))
		time.Sleep(2 * time.Minute)
		if grew := runtime.NumGoroutine() - before; grew > 5 || f.getStats("a").Waiting != 5000 {
			t.Errorf("%d more goroutines for %+v", grew, f.getStats("a"))
		}
		f.takeRequests()
		f.send("2")
		f.assertRequests("2@2m0s")
	})
}

func TestEventFailsWhenItExpires(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", func(_ *model.Subscription, d *model.Delivery) { d.TTL, d.DeadLetterSink = 10*time.Second, sink }))
		f.failIDs("1")
		f.send("1")
		time.Sleep(9 * time.Second)
		f.assertRequests("1@0s 1@1s 1@3s 1@7s")
		time.Sleep(time.Hour)
		actual := f.takeRequests()
		if h := actual[0].header; len(actual) != 1 || actual[0].at != 10*time.Second || h.Get("Ce-Backstopreason") != "expired" || h.Get("Ce-Backstopattempts") != "4" {
			t.Errorf("got %+v", actual)
		}
	})
}

func TestSinkGetsTheSameScheduleAndThenTheEventIsParked(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", func(_ *model.Subscription, d *model.Delivery) { d.Backoff.Retries, d.DeadLetterSink = 2, sink }))
		f.respondWith(http.StatusBadGateway)
		f.send("1")
		time.Sleep(time.Minute)
		f.assertRequests("1@0s 1@1s 1@3s sink:1@3s sink:1@4s sink:1@6s")
		parked := f.listParked("a")
		if failure := parked[0].Progress.Failure; failure.Attempts != 3 || failure.Destination != "http://a" || !strings.Contains(failure.Sink, "502") {
			t.Errorf("parked with %+v", failure)
		}
		f.respondWith(http.StatusOK)
		f.must(f.getSubscription("a").Redrive(f.Context(), parked))
		if stats := f.getStats("a"); stats != (engine.Stats{}) {
			t.Errorf("the redrive left %+v", stats)
		}
		f.assertRequests("1@1m0s")
	})
}

func TestHangingSinkDelaysNoFreshEvent(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", func(_ *model.Subscription, d *model.Delivery) { d.MaxConcurrency, d.DeadLetterSink = 1, sink }))
		f.setResponder(func(a request) (int, string) {
			return map[string]int{"a": http.StatusBadRequest, "sink": noResponse}[a.host], ""
		})
		f.send("1 2 3")
		f.assertRequests("1@0s 2@0s 3@0s sink:1@0s")
	})
}

func TestFullBatchGoesAtOnceAndTheRestAfterItsOwnWait(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", func(_ *model.Subscription, d *model.Delivery) { d.MaxBatchSize, d.MaxBatchWait = 3, 10*time.Second }))
		f.send("1")
		time.Sleep(9 * time.Second)
		f.failIDs("4")
		f.send("2 3 4")
		time.Sleep(10500 * time.Millisecond)
		f.failIDs()
		time.Sleep(time.Minute)
		f.assertRequests("1+2+3@9s 4@19s 4@20.02s")
	})
}

func TestBatchIsBoundedInBytes(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", func(_ *model.Subscription, d *model.Delivery) { d.MaxBatchSize = 100 }))
		f.must(f.post("c", "1 2 3 4 5", 1_000_000))
		time.Sleep(time.Second)
		f.assertRequests("1+2+3+4@0s 5@100ms")
	})
}

func TestWaitingEventBlocksOnlyItsKey(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", func(_ *model.Subscription, d *model.Delivery) { d.Order = model.Keyed }))
		f.failIDs("x1", "1")
		f.send("x1 x2 y1 1 2")
		time.Sleep(2 * time.Second)
		f.failIDs()
		time.Sleep(time.Minute)
		f.assertRequests("x1@0s y1@0s 1@0s 2@0s x1@1s 1@1s x1@3s 1@3s x2@3s")
	})
}

func TestOrderedBatchIsRetriedAheadOfItsFollowers(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", func(_ *model.Subscription, d *model.Delivery) { d.Order, d.MaxBatchSize = model.Ordered, 2 }))
		f.failIDs("1")
		f.send("1 2 3 4")
		f.failIDs()
		time.Sleep(time.Minute)
		f.assertRequests("1+2@0s 1+2@1s 3+4@1s")
	})
}

func TestTurningOrderOffKeepsARunningWait(t *testing.T) {
	runTest(t, func(f *fixture) {
		slow := func(order model.Order) *model.Subscription {
			return newSubscription("a", func(_ *model.Subscription, d *model.Delivery) { d.Order, d.Backoff.Delay = order, time.Minute })
		}
		f.start(slow(model.Keyed))
		f.failIDs("x1")
		f.send("x1 x2")
		time.Sleep(time.Second)
		f.apply(newChannel("c", slow(model.Unordered)))
		time.Sleep(3 * time.Minute)
		f.assertRequests("x1@0s x2@1s x1@1m0s x1@3m0s")
	})
}

func TestRateLimitSpacesRequests(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", func(_ *model.Subscription, d *model.Delivery) { d.RateLimit = 0.5 }))
		f.send("1 2 3 4")
		time.Sleep(time.Minute)
		actual := f.takeRequests()
		for i, a := range actual {
			if len(actual) != 4 || a.at.Truncate(time.Millisecond) != time.Duration(i)*2*time.Second {
				t.Fatalf("got %+v", actual)
			}
		}
	})
}
