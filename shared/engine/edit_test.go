package engine_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/filter"
	"backstop.dev/shared/model"
)

// newFiltered returns the subscription "a" for the events whose id starts with one of the letters.
func newFiltered(letters string, order model.Order) *model.Subscription {
	var anyOf []filter.Expression
	for _, letter := range letters {
		anyOf = append(anyOf, filter.Expression{Exact: map[string]string{"type": "t" + string(letter)}})
	}
	return newSubscription("a", func(s *model.Subscription, d *model.Delivery) {
		s.Filter, _ = filter.Compile(nil, []filter.Expression{{Any: anyOf}})
		d.Order = order
	})
}

func (f *fixture) getControlState() string {
	f.backend.mu.Lock()
	defer f.backend.mu.Unlock()
	return string(f.backend.logs[newRef("Channel", "c")].cursors[newRef("Subscription", "a")].state.values[backend.ControlKey])
}

func TestEventIsMatchedAgainstTheFilterInForceWhenItWasAccepted(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newFiltered("x", model.Unordered))
		f.must(f.getSubscription("a").Pause(f.Context()))
		f.send("x1 y1 z1")
		f.start(newFiltered("y", model.Unordered))
		f.send("x2 y2 z2")
		// This edit is made while the dispatcher is stopped.
		f.restart()
		f.start(newFiltered("z", model.Unordered))
		f.send("x3 y3 z3")
		time.Sleep(time.Hour)
		f.must(f.getSubscription("a").Resume(f.Context()))
		f.assertRequests("x1@1h0m0s y2@1h0m0s z3@1h0m0s")
		time.Sleep(time.Minute)
		if state := f.getControlState(); strings.Contains(state, `"tx"`) || strings.Contains(state, `"ty"`) {
			t.Errorf("the obsolete filters are still stored: %s", state)
		}
	})
}

func TestReplayUsesTheCurrentFilter(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newFiltered("x", model.Unordered))
		f.must(f.getSubscription("a").Pause(f.Context()))
		f.send("x1 y1")
		f.start(newFiltered("y", model.Unordered))
		f.must(f.getSubscription("a").Replay(f.Context(), "earliest", ""))
		f.must(f.getSubscription("a").Resume(f.Context()))
		f.assertRequests("y1@0s")
	})
}

func TestReplicaWithAnOldSpecFollowsAFilterEdit(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newFiltered("x", model.Unordered))
		stale := f.engine
		f.engine = f.newEngine()
		f.start(newFiltered("xy", model.Unordered))
		f.stop(time.Second)
		f.engine = stale
		// An edit of another field does not bring its old filter back.
		edited := newFiltered("x", model.Unordered)
		edited.Delivery.MaxConcurrency = 5
		f.start(edited)
		f.send("x1 y1 z1")
		f.assertRequests("x1@0s y1@0s")
	})
}

func TestFilterEditKeepsAnEventThatWaitsInPlace(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newFiltered("x", model.Keyed))
		f.failIDs("x1")
		f.send("x1 x2")
		f.start(newFiltered("y", model.Keyed))
		time.Sleep(time.Minute)
		f.restart()
		f.takeRequests()
		f.failIDs()
		f.start(newFiltered("y", model.Keyed))
		time.Sleep(time.Minute)
		if requests := f.takeRequests(); len(requests) != 2 || requests[0].ids != "x1" || requests[1].ids != "x2" {
			t.Errorf("the requests are %+v, expected x1 and then x2", requests)
		}
	})
}

func TestOrderThatIsTurnedOnAppliesToAPausedBacklog(t *testing.T) {
	runTest(t, func(f *fixture) {
		withOrder := func(order model.Order) *model.Subscription {
			return newSubscription("a", func(_ *model.Subscription, d *model.Delivery) { d.Order, d.MaxBatchSize = order, 4 })
		}
		f.start(withOrder(model.Unordered))
		f.send("x1 x2") // these are fetched, and wait for the rest of their batch
		f.must(f.getSubscription("a").Pause(f.Context()))
		f.send("x3 x4 x5")
		f.start(withOrder(model.Keyed))
		f.must(f.getSubscription("a").Resume(f.Context()))
		time.Sleep(time.Second)
		f.assertRequests("x1+x2+x3+x4@0s x5@100ms")
	})
}

func TestDeadLettersAreParkedAfterTheirSinkIsRemoved(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", func(_ *model.Subscription, d *model.Delivery) { d.DeadLetterSink = sink }))
		f.setResponder(func(r request) (int, string) {
			return map[string]int{"a": http.StatusBadRequest, "sink": http.StatusBadGateway}[r.host], ""
		})
		f.send("1")
		f.restart()
		f.start(newSubscription("a", nil))
		time.Sleep(time.Minute)
		synctest.Wait()
		if parked := f.listParked("a"); len(parked) != 1 || parked[0].Progress.Failure.Status != http.StatusBadRequest {
			t.Errorf("the parked events are %+v, expected one with the subscriber's failure", parked)
		}
	})
}

func TestEditThatResumesSendsNothingUnderTheOldSpec(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", func(s *model.Subscription, _ *model.Delivery) { s.Control.Paused = true }))
		f.send("x1 x2 x3")
		f.setResponder(func(request) (int, string) { time.Sleep(time.Second); return 202, "" })
		f.backend.setIntercept(func(_ context.Context, method string) error {
			if method == "Configure" {
				time.Sleep(10 * time.Millisecond)
			}
			return nil
		})
		f.apply(newChannel("c", newSubscription("a", func(s *model.Subscription, d *model.Delivery) { d.Order, s.Subscriber.URL = model.Keyed, "http://b" })))
		time.Sleep(time.Minute)
		f.assertRequests("b:x1@10ms b:x2@1.01s b:x3@2.01s")
	})
}

func TestReplicaThatCannotReadAFilterEditDiscardsNothing(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newFiltered("x", model.Unordered))
		edited := f.engine
		f.engine = f.newEngine()
		f.start(newFiltered("x", model.Unordered))
		// Reads fail from the moment that the edit is written.
		putCount := f.backend.getCallCount("StateStore.Put")
		f.backend.setIntercept(func(_ context.Context, method string) error {
			if method == "StateStore.Get" && f.backend.getCallCount("StateStore.Put") > putCount {
				return errInjected
			}
			return nil
		})
		edited.Apply(&model.Model{Topics: []*model.Topic{newChannel("c", newFiltered("xy", model.Unordered))}})
		time.Sleep(time.Second)
		for i := range 100 {
			f.send(fmt.Sprint("y", i))
		}
		f.backend.setIntercept(nil)
		time.Sleep(time.Minute)
		if count := len(f.takeRequests()); count != 100 {
			t.Errorf("%d events arrived, expected 100", count)
		}
	})
}
