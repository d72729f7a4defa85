package cases

import (
	"fmt"
	"slices"
	"time"

	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/cloudevent"
	"backstop.dev/conformance/internal/respond"
	"backstop.dev/conformance/internal/testenv"
)

// crashAfter calls prepare, kills the dispatcher and starts it again. It is the
// only process action of crashCases.
func crashAfter(c *testContext, prepare func()) {
	c.Helper()
	c.WaitForGroup()
	prepare()
	c.KillOldestReplica()
	c.ScaleReplicas(1)
}

var crashCases = []Case{
	newCase("loses no accepted event under traffic", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.AfterDelay(10*time.Millisecond, respond.FailEveryNth(7)))
		c.Subscribe(subscriber, mergeFields(retryAtInterval(1000, 200*time.Millisecond), fields{"order": "unordered"}))
		var traffic *testenv.Traffic
		crashAfter(c, func() {
			traffic = c.StartTraffic()
			traffic.WaitForProgress()
		})
		traffic.WaitForProgress()
		subscriber.WaitForDelivery(traffic.Stop()...)
	}),

	newCase("keeps each key in order under traffic", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.AfterDelay(5*time.Millisecond, respond.FailEveryNth(15)))
		c.Subscribe(subscriber, mergeFields(retryAtInterval(1000, 100*time.Millisecond), keyedOrder))
		var traffic *testenv.Traffic
		crashAfter(c, func() {
			traffic = c.StartTraffic()
			traffic.WaitForProgress()
		})
		traffic.WaitForProgress()
		accepted := traffic.Stop()
		subscriber.WaitForDelivery(accepted...)
		assertInOrder(c, subscriber, accepted, getPartitionKey)
	}),

	newCase("resumes a key with the event that was in flight", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ByAttempt(respond.ForIDs(respond.Never, "key0-0"), respond.Accepted))
		c.Subscribe(subscriber, mergeFields(retryAtInterval(5, time.Second), keyedOrder))
		events, sent := newInterleavedEvents(2, 10)
		c.PublishEvents(events...)
		subscriber.WaitForDelivery("key1-9")
		crashAfter(c, func() { subscriber.WaitForEvents("key0-0") })
		subscriber.WaitForDelivery(sent...)
		assertInOrder(c, subscriber, sent, getPartitionKey)
	}),

	newCase("keeps attempt counts, with at most one extra attempt", func(c *testContext) {
		unordered, ordered, sink := c.StartEndpoint(respond.ServerError), c.StartEndpoint(respond.ServerError), c.StartEndpoint(respond.Accepted)
		policy := addDeadLetterSink(retryAtInterval(3, 2*time.Second), sink)
		c.Apply(c.NewSubscription(unordered, mergeFields(policy, fields{"order": "unordered"})), c.NewSubscription(ordered, mergeFields(policy, keyedOrder)))
		crashAfter(c, func() {
			c.PublishEvents(cloudevent.NewKeyed("k", 0))
			unordered.WaitForEvents(testenv.RepeatID(3, "k-0")...)
			ordered.WaitForEvents(testenv.RepeatID(3, "k-0")...)
		})
		for _, subscriber := range []*testenv.Endpoint{unordered, ordered} {
			subscriber.WaitForEvents(testenv.RepeatID(4, "k-0")...)
		}
		sink.WaitForEvents("k-0", "k-0")
		time.Sleep(testenv.QuietPeriod)
		for _, subscriber := range []*testenv.Endpoint{unordered, ordered} {
			if n := len(subscriber.GetRequests()); n > 5 {
				c.Errorf("%d attempts were made for retry: 3 and one crash", n)
			}
		}
	}),

	newCase("keeps a long wait", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ForIDs(respond.ServerError, "waiting"))
		subscription := c.Subscribe(subscriber, fields{"retry": 3, "backoffDelay": longWait})
		c.PublishIDs("waiting")
		c.WaitForCounts(subscription, 0, 1, 0)
		crashAfter(c, func() { time.Sleep(3 * time.Second) })
		c.PublishIDs("fresh")
		subscriber.AssertReceivedThenQuiet("waiting", "fresh")
		c.WaitForCounts(subscription, 0, 1, 0)
	}, harness.Operations),

	newCase("skips no event under retry for a later one that succeeded", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ForIDs(respond.ServerError, "a", "b"))
		c.Subscribe(subscriber, mergeFields(retryAtInterval(1000, time.Second), fields{"order": "unordered"}))
		crashAfter(c, func() {
			c.PublishEvents(cloudevent.NewList([]string{"a", "b", "c"}, "partitionkey", "one")...)
			subscriber.WaitForEvents("a", "b", "c")
		})
		subscriber.SetResponder(respond.Accepted)
		subscriber.WaitForDelivery("a", "b", "c")
	}),

	newCase("dead-letters no event without an attempt", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.Never), c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, addDeadLetterSink(fields{"retry": 0, "maxConcurrency": 1}, sink))
		sent := testenv.GenerateIDs("e", 20)
		c.PublishInBatches(sent)
		subscriber.WaitForRequestCount(1)
		subscriber.SetResponder(respond.Accepted)
		crashAfter(c, doNothing)
		inFlight := subscriber.GetRequests()[0].ID()
		subscriber.WaitForDelivery(slices.DeleteFunc(sent, func(id string) bool { return id == inFlight })...)
		c.WaitUntil(func() error {
			if len(subscriber.GetRequestsFor(inFlight))+len(sink.GetRequestsFor(inFlight)) < 2 {
				return fmt.Errorf("event %s, which was in flight, is neither delivered nor dead-lettered", inFlight)
			}
			return nil
		})
	}),

	newCase("keeps a dead letter that its sink has not accepted", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.BadRequest), c.StartEndpoint(respond.ServerError)
		c.Subscribe(subscriber, addDeadLetterSink(retryAtInterval(1000, time.Second), sink))
		crashAfter(c, func() {
			c.PublishIDs("e")
			sink.WaitForEvents("e")
		})
		sink.SetResponder(respond.Accepted)
		sink.WaitForDelivery("e")
	}),

	newCase("stays paused, retries included", func(c *testContext) { assertPauseSurvives(c, func() { crashAfter(c, doNothing) }) }, harness.Operations),

	newCase("keeps the de-duplication window", func(c *testContext) { assertDeduplicationSurvives(c, func() { crashAfter(c, doNothing) }) }),
}
