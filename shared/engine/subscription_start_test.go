package engine_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/model"
	"backstop.dev/shared/wake"
)

func delayOpenCursor(delay time.Duration) func(context.Context, string) error {
	return func(ctx context.Context, method string) error {
		if method == "OpenCursor" && !wake.Sleep(ctx, delay) {
			return ctx.Err()
		}
		return nil
	}
}

func TestNewSubscriptionStartsWhereTheLogEndedAtTheEdit(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		runTest(t, func(f *fixture) {
			f.start()
			f.send("1")
			f.backend.setIntercept(delayOpenCursor(20 * time.Second))
			topics := []*model.Topic{newChannel("c", newSubscription("a", nil))}
			f.engine.Apply(&model.Model{Topics: topics})
			f.send("2")
			if waited := time.Since(f.startTime); waited > 100*time.Millisecond {
				t.Errorf("the producer waited %s", waited)
			}
			if restarts {
				f.restart()
				// A subscription that is added meanwhile does not share the stored start.
				topics[0] = newChannel("c", newSubscription("a", nil), newSubscription("b", nil))
			}
			f.apply(topics...)
			if requests := f.takeRequests(); len(requests) != 1 || requests[0].host != "a" || requests[0].ids != "2" {
				t.Errorf("the requests are %+v, expected event 2 at a", requests)
			}
			time.Sleep(time.Minute)
			stored, _, err := f.backend.logs[topics[0].Ref].state.Get(f.Context(), "start")
			if err != nil || string(stored) != `{"version":1}` {
				t.Errorf("the stored start is %s, expected it to be deleted", stored)
			}
		})
	}
}

func TestFirstStartAcceptsEventsForACursorThatCannotOpenYet(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.backend.setIntercept(func(_ context.Context, method string) error {
			return map[string]error{"OpenCursor": errors.New("too many consumers")}[method]
		})
		f.engine.Apply(&model.Model{Topics: []*model.Topic{newChannel("c", newSubscription("a", nil))}})
		time.Sleep(time.Minute)
		f.send("1")
		f.backend.setIntercept(nil)
		f.waitUntilReady()
		if requests := f.takeRequests(); len(requests) != 1 {
			t.Errorf("the requests are %+v, expected one", requests)
		}
	})
}

func TestSecondReplicaUsesTheStoredStart(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start()
		first, second := f.engine, f.newEngine()
		f.engine = second
		f.start()
		f.engine = first
		m := &model.Model{Topics: []*model.Topic{newChannel("c", newSubscription("a", nil))}}
		f.backend.setIntercept(delayOpenCursor(5 * time.Second))
		first.Apply(m)
		f.send("1 2 3")
		time.Sleep(time.Second)
		f.backend.setIntercept(nil)
		second.Apply(m)
		time.Sleep(time.Minute)
		f.waitUntilReady()
		if actual := f.takeRequests(); len(actual) != 3 {
			t.Errorf("%d requests, expected 3; stats %+v", len(actual), f.getStats("a"))
		}
	})
}

func TestEachEditHasItsOwnStart(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start()
		f.backend.setIntercept(delayOpenCursor(20 * time.Second))
		a, b := newSubscription("a", nil), newSubscription("b", nil)
		f.engine.Apply(&model.Model{Topics: []*model.Topic{newChannel("c", a)}})
		f.send("1")
		f.engine.Apply(&model.Model{Topics: []*model.Topic{newChannel("c", a, b)}})
		f.send("2")
		f.restart()
		f.apply(newChannel("c", a, b))
		if actual := f.formatRequests(); strings.Contains(actual, "b:1@") {
			t.Errorf("requests %s, expected no b:1", actual)
		}
	})
}

func TestReplacingASubscriptionBlocksNoProducer(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.options.Backends = map[string]backend.Backend{"test": volatileBackend{f.backend}}
		f.engine = f.newEngine()
		f.start(newSubscription("a", nil))
		f.respondWith(noResponse)
		f.send("1")
		f.engine.Apply(&model.Model{Topics: []*model.Topic{newChannel("c", newSubscription("a", func(s *model.Subscription, _ *model.Delivery) { s.UID = "2" }))}})
		time.Sleep(time.Millisecond)
		startedAt := time.Now()
		err := f.post("c", "2", 0)
		if err != nil || time.Since(startedAt) > time.Second {
			t.Errorf("Append returned %v after %s", err, time.Since(startedAt))
		}
	})
}

func TestReplacedSubscriptionCanStillAppendItsReply(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.options.Backends = map[string]backend.Backend{"test": volatileBackend{f.backend}}
		f.engine = f.newEngine()
		newBroker := func(uid string) *model.Topic {
			s := newFiltered("x", model.Unordered)
			s.UID = uid
			topic := newChannel("c", s)
			topic.Broker = true
			return topic
		}
		f.apply(newBroker("1"))
		f.setResponder(func(request) (int, string) {
			time.Sleep(100 * time.Millisecond)
			return 200, "Ce-Specversion: 1.0\r\nCe-Id: r\r\nCe-Source: /s\r\nCe-Type: reply\r\n"
		})
		f.send("x1")
		f.engine.Apply(&model.Model{Topics: []*model.Topic{newBroker("2")}})
		time.Sleep(time.Minute)
		if actual := f.formatRequests(); strings.Count(actual, "x1") != 1 {
			t.Errorf("requests %s, expected x1 once", actual)
		}
	})
}

func TestEditThatAddsASubscriptionAndReopensTheTopicBlocksNoProducerWhileItDrains(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.start(newSubscription("a", nil))
		f.setResponder(func(r request) (int, string) { return map[string]int{"b": 202}[r.host], "" })
		f.send("1")
		reopened := newChannel("c", newSubscription("a", nil), newSubscription("b", nil))
		reopened.Deduplication = time.Hour
		f.engine.Apply(&model.Model{Topics: []*model.Topic{reopened}})
		synctest.Wait()
		f.send("2")
		time.Sleep(time.Minute)
		f.assertRequests("1@0s 1@5s 2@5s b:2@5s")
	})
}
