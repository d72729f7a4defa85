package engine_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/engine"
	"backstop.dev/shared/model"
)

func newControlledChannel(c model.Control) *model.Topic {
	return newChannel("c", newSubscription("a", func(s *model.Subscription, _ *model.Delivery) { s.Control = c }))
}

func TestLaterOfCommandAndManifestWins(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start()
		f.apply(newControlledChannel(model.Control{Paused: true}))
		f.send("1")
		f.assertRequests("")
		f.must(f.getSubscription("a").Resume(f.Context()))
		f.assertRequests("1@0s")
		// Neither an edit of something else nor a return to the model pauses it again.
		f.apply(newChannel("c"))
		f.send("2")
		f.apply(newControlledChannel(model.Control{Paused: true}))
		f.assertRequests("2@0s")
		f.must(f.getSubscription("a").Pause(f.Context()))
		f.send("3")
		f.assertRequests("")
		f.apply(newControlledChannel(model.Control{}))
		f.assertRequests("3@0s")
		if history := f.getSubscription("a").GetStatus().History; len(history) != 4 || *history[0].Value || !*history[3].Value {
			t.Errorf("got %+v", history)
		}
	})
}

func TestReplayKeepsEarlierRetriesAndReplacesLaterOnes(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", nil), newSubscription("b", func(_ *model.Subscription, d *model.Delivery) { d.Backoff.Retries = 0 }))
		f.failIDs("1", "3")
		f.send("1 2 3 4")
		f.takeRequests()
		f.failIDs()
		f.must(f.getSubscription("a").Replay(f.Context(), "2", "3"))
		f.send("5")
		time.Sleep(time.Minute)
		f.assertRequests("2@0s 3@0s b:5@0s 1@1s")
		if status, stats := f.getSubscription("a").GetStatus(), f.getStats("a"); status.Replay.Events != 2 || stats.Backlog != 2 || stats.PastEnd != 2 {
			t.Errorf("got %+v and %+v", status.Replay, stats)
		}
		f.must(f.getSubscription("a").Resume(f.Context()))
		f.assertRequests("4@1m0s 5@1m0s")
	})
}

func TestStartPositionIsAppliedOnce(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start()
		f.send("1")
		for _, start := range []string{"earliest", "", "earliest"} {
			f.apply(newControlledChannel(model.Control{Start: start}))
		}
		f.assertRequests("1@0s")
	})
}

func TestStartAfterTheEndDeliversNothing(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start()
		f.send("1 2 3")
		f.apply(newControlledChannel(model.Control{Start: "3", End: "2"}))
		f.send("4")
		f.assertRequests("")
		if status := f.getSubscription("a").GetStatus(); !status.Blocked || !strings.Contains(status.Problem, "after the end") {
			t.Errorf("got %+v", status)
		}
		f.apply(newControlledChannel(model.Control{Start: "3", End: "3"}))
		f.assertRequests("3@0s")
	})
}

func TestFutureEndTimeStopsDeliveryThen(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start()
		f.apply(newControlledChannel(model.Control{End: time.Now().Add(time.Minute).Format(time.RFC3339Nano)}))
		f.send("1")
		time.Sleep(time.Minute + time.Millisecond)
		f.send("2")
		time.Sleep(time.Minute - time.Millisecond)
		f.send("3")
		f.assertRequests("1@0s")
		f.apply(newControlledChannel(model.Control{}))
		f.assertRequests("2@2m0s 3@2m0s")
	})
}

func TestEndThatIsAlreadyPastHoldsLaterRetries(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", nil))
		f.failIDs("1", "2")
		f.send("1 2")
		f.failIDs()
		f.apply(newControlledChannel(model.Control{End: "1"}))
		time.Sleep(time.Minute)
		f.apply(newControlledChannel(model.Control{}))
		f.assertRequests("1@0s 2@0s 1@1s 2@1m0s")
	})
}

func TestUnusablePositionsChangeNothing(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", nil))
		time.Sleep(time.Hour)
		f.must(f.post("c", "1 2 3 4", 1000))
		f.takeRequests()
		for from, cause := range map[string]string{
			"soon": "not a position", "4": "after the end",
			"9": "past the end", "0:3,1:3": "partitions", "2999-01-01T00:00:00Z": "future",
		} {
			if err := f.getSubscription("a").Replay(f.Context(), from, "3"); !errors.Is(err, engine.ErrPosition) || !strings.Contains(err.Error(), cause) {
				t.Errorf("%s: got %v", from, err)
			}
		}
		f.assertRequests("")
	})
}

func TestEditAbortsAHungRequestWithoutCostingAnAttempt(t *testing.T) {
	runTest(t, func(f *fixture) {
		once := newSubscription("a", func(_ *model.Subscription, d *model.Delivery) { d.Backoff.Retries = 0 })
		f.start(once)
		f.respondWith(noResponse)
		f.send("1")
		f.respondWith(http.StatusAccepted)
		reopened := newChannel("c", once)
		reopened.Deduplication = time.Hour
		f.engine.Apply(&model.Model{Topics: []*model.Topic{reopened}})
		time.Sleep(time.Second)
		f.send("2")
		time.Sleep(time.Minute)
		f.send("3")
		f.assertRequests("1@0s 1@5s 2@5s 3@1m1s")
	})
}

func TestStopDeliversAVolatileBacklogFirst(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.options.Backends = map[string]backend.Backend{"test": volatileBackend{f.backend}}
		f.restart()
		f.start(newSubscription("a", func(_ *model.Subscription, d *model.Delivery) { d.MaxConcurrency = 1 }))
		f.setResponder(func(request) (int, string) { time.Sleep(time.Second); return http.StatusOK, "" })
		f.send("1 2 3")
		f.stop(time.Minute)
		f.assertRequests("1@0s 2@1s 3@2s")
	})
}
