package cases

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"

	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/cloudevent"
	"backstop.dev/conformance/internal/respond"
	"backstop.dev/conformance/internal/testenv"
)

var parkingCases = []Case{
	newCase("parks an event that has no sink, with the reason, attempts and status", func(c *testContext) {
		subscription := c.Subscribe(c.StartEndpoint(respond.WithStatusFromID), retryQuickly(2))
		c.PublishIDs("503", "422", "202")
		expected := map[string]harness.Parked{"503": {Reason: "exhausted", Attempts: 3, Status: 503}, "422": {Reason: "refused", Attempts: 1, Status: 422}}
		for _, p := range c.WaitForParked(subscription, "503", "422") {
			c.AssertEqual("parked event "+p.EventID, harness.Parked{Reason: p.Reason, Attempts: p.Attempts, Status: p.Status}, expected[p.EventID])
		}
		c.WaitForCounts(subscription, 0, 0, 2)
	}),

	newCase("parks an event that the sink does not accept, and redrives it to the subscriber", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.BadRequest), c.StartEndpoint(respond.ByID(map[string]respond.Func{"a": respond.ServerError, "b": respond.BadRequest}))
		subscription := c.Subscribe(subscriber, addDeadLetterSink(retryQuickly(1), sink))
		c.PublishIDs("a", "b")
		c.WaitForParked(subscription, "a", "b")
		subscriber.SetResponder(respond.Accepted)
		c.Redrive(subscription)
		subscriber.AssertReceivedThenQuiet("a", "b", "a", "b")
		sink.AssertReceived("a", "a", "b")
		c.AssertEqual("backstopreason on a redriven event", subscriber.GetRequestsFor("a")[1].Attributes["backstopreason"], "")
	}),

	newCase("redrives and purges chosen events, for one subscription", func(c *testContext) {
		subscriber, sibling := c.StartEndpoint(respond.BadRequest), c.StartEndpoint(respond.BadRequest)
		subscription, other := c.NewSubscription(subscriber, nil), c.NewSubscription(sibling, nil)
		c.Apply(subscription, other)
		original := newEdgeCaseEvents()[3].WithAttributes("id", "a", "custom", "value")
		c.PublishEvents(original, cloudevent.New("b"), cloudevent.New("c"))
		id := map[string]string{}
		for _, p := range c.WaitForParked(subscription, "a", "b", "c") {
			id[p.EventID] = p.ID
		}
		subscriber.SetResponder(respond.Accepted)
		c.Redrive(subscription, id["a"])
		c.Purge(subscription, id["b"])
		c.WaitForParked(subscription, "c")
		c.Purge(subscription)
		c.WaitForParked(subscription)
		subscriber.AssertReceivedThenQuiet("a", "b", "c", "a")
		c.AssertEventMatches(subscriber.GetRequestsFor("a")[1].Event, original)
		c.WaitForParked(other, "a", "b", "c")
		sibling.AssertReceived("a", "b", "c")
	}),

	newCase("resets attempts on each redrive, and bypasses de-duplication", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ServerError)
		c.Topic = c.Topic.WithDelivery(deduplicated)
		subscription := c.Subscribe(subscriber, retryQuickly(1))
		c.PublishIDs("e")
		for pass := 1; pass <= 2; pass++ {
			subscriber.WaitForEvents(testenv.RepeatID(2*pass, "e")...)
			c.AssertEqual("the attempts", c.WaitForParked(subscription, "e")[0].Attempts, 2)
			c.Redrive(subscription)
		}
		subscriber.AssertReceivedThenQuiet(testenv.RepeatID(6, "e")...)
		c.WaitForParked(subscription, "e")
	}),

	newCase("restarts ttl with a redrive", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ServerError)
		subscription := c.Subscribe(subscriber, fields{"retry": 5, "backoffDelay": longWait, "ttl": "PT4S"})
		c.PublishIDs("e")
		c.AssertEqual("the reason", c.WaitForParked(subscription, "e")[0].Reason, "expired")
		subscriber.SetResponder(respond.Accepted)
		c.WaitUntil(func() error { // On a loaded machine, the event may expire again.
			c.Redrive(subscription)
			if len(subscriber.GetDeliveredIDs()) == 0 {
				return errors.New("the redriven event is not delivered")
			}
			return nil
		})
	}),

	newCase("holds a redriven event while paused", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ByAttempt(respond.BadRequest, respond.Accepted))
		subscription := c.Subscribe(subscriber, nil)
		c.PublishIDs("e")
		c.WaitForParked(subscription, "e")
		c.Pause(subscription)
		c.Redrive(subscription)
		subscriber.AssertReceivedThenQuiet("e")
		c.Resume(subscription)
		subscriber.AssertReceivedThenQuiet("e", "e")
	}),
}

const bulkEventCount = 100_000

var bulkCase = newCase("lists and redrives 100,000 parked events, through a kill if durable", func(c *testContext) {
	subscriber := &bulkSubscriber{}
	server := httptest.NewServer(subscriber)
	c.Cleanup(server.Close)
	subscription := c.Topic.Subscriber("bulk", fields{"uri": server.URL}).WithDelivery(fields{"retry": 100, "backoffDelay": "PT0.2S", "backoffMax": "PT1S", "maxBatchSize": 500, "maxConcurrency": 4})
	c.Apply(subscription)
	sent := testenv.GenerateIDs("", bulkEventCount)
	c.PublishInBatches(sent)
	c.WaitForCount("the parked count", bulkEventCount, func() int64 { return c.GetStatus(subscription).Parked })

	page, err := c.GetOperator().Parked(c.NewCallContext(), subscription, 100)
	c.RequireNoError(err, "listing a page")
	c.AssertEqual("the length of a page", len(page), 100)
	c.WaitForParked(subscription, sent...)

	subscriber.accepting.Store(true)
	if c.HasCapability(harness.Durability) {
		subscriber.failsSecondHalf.Store(true)
		ctx, cancel := context.WithCancel(c.Context())
		var redriving sync.WaitGroup
		redriving.Go(func() { c.Log("the redrive that was killed:", c.GetOperator().Redrive(ctx, subscription)) })
		c.Cleanup(redriving.Wait)
		c.WaitForCount("the number of redriven events", bulkEventCount/20, subscriber.distinctCount.Load)
		c.KillOldestReplica()
		cancel()
		redriving.Wait()
		subscriber.failsSecondHalf.Store(false)
		c.ScaleReplicas(1)
	}
	c.RequireNoError(c.GetOperator().Redrive(c.Context(), subscription), "redriving")
	c.WaitForCount("the number of redriven events", bulkEventCount, subscriber.distinctCount.Load)
	c.WaitForCounts(subscription, 0, 0, 0)
})

// bulkSubscriber rejects batches until accepting is set, and then records their
// ids in seen. A testenv.Endpoint would keep every event in memory.
type bulkSubscriber struct {
	accepting atomic.Bool
	// failsSecondHalf keeps the redrive incomplete until the dispatcher is killed.
	failsSecondHalf atomic.Bool
	seen            [bulkEventCount]atomic.Bool
	distinctCount   atomic.Int64
}

func (b *bulkSubscriber) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var batch []struct{ ID string }
	switch err := json.NewDecoder(r.Body).Decode(&batch); {
	case !b.accepting.Load():
		w.WriteHeader(http.StatusBadRequest)
	case err != nil || b.failsSecondHalf.Load() && b.distinctCount.Load() > bulkEventCount/2:
		w.WriteHeader(http.StatusServiceUnavailable)
	default:
		for _, e := range batch {
			if n, err := strconv.ParseUint(e.ID, 10, 32); err == nil && n < bulkEventCount && !b.seen[n].Swap(true) {
				b.distinctCount.Add(1)
			}
		}
	}
}
