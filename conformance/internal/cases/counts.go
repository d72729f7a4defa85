package cases

import (
	"slices"
	"time"

	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/cloudevent"
	"backstop.dev/conformance/internal/respond"
	"backstop.dev/conformance/internal/testenv"
)

var countCases = []Case{
	newCase("keeps exact counts of waiting events over repeated replays", func(c *testContext) {
		const eventCount = 50
		policy := fields{"retry": 5, "backoffDelay": longWait}
		unordered, keyed := c.StartEndpoint(respond.ServerError), c.StartEndpoint(respond.ServerError)
		subscriptions := []harness.Resource{c.NewSubscription(unordered, policy), c.NewSubscription(keyed, mergeFields(policy, keyedOrder))}
		c.Apply(subscriptions...)
		events, sent := newInterleavedEvents(eventCount, 1)
		c.PublishMessage(cloudevent.EncodeBatch(events...))
		for replayCount := range 3 {
			if replayCount > 0 {
				for _, subscription := range subscriptions {
					c.Replay(subscription, "earliest", "")
				}
			}
			unordered.AssertReceived(slices.Repeat(sent, replayCount+1)...)
			keyed.AssertReceived(slices.Repeat(sent, replayCount+1)...)
			c.AssertStableCounts(testenv.Counts{Waiting: eventCount}, subscriptions...)
		}
	}),

	newCase("keeps exact counts of a paused backlog over repeated replays", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ServerError)
		subscription := c.Subscribe(subscriber, fields{"retry": 5, "backoffDelay": longWait})
		h := publishHistory(c, subscriber)
		c.WaitForCounts(subscription, 0, 40, 0)
		c.Pause(subscription)
		backlog := testenv.GenerateIDs("backlog", 10)
		c.PublishIDs(backlog...)

		// A replay turns the waiting events at or after its start into backlog.
		c.Replay(subscription, h.from, "")
		c.AssertStableCounts(testenv.Counts{Backlog: 40, Waiting: 10}, subscription)
		for range 2 {
			c.Replay(subscription, "earliest", "")
			c.AssertStableCounts(testenv.Counts{Backlog: 50}, subscription)
		}
		subscriber.SetResponder(respond.Accepted)
		c.Resume(subscription)
		c.AssertStableCounts(testenv.Counts{}, subscription)
		subscriber.AssertReceived(h.listIDs(h.listIDs(backlog...)...)...)
	}),

	newCase("keeps exact counts while hundreds of events keep failing", func(c *testContext) {
		const eventCount = 350
		subscriber := c.StartEndpoint(respond.ServerError)
		subscription := c.Subscribe(subscriber, mergeFields(retryAtInterval(1000, time.Second), fields{"maxConcurrency": 16}))
		sent := testenv.GenerateIDs("e", eventCount)
		c.PublishInBatches(sent)
		subscriber.WaitForEvents(slices.Repeat(sent, 2)...)
		c.AssertStableCounts(testenv.Counts{Waiting: eventCount}, subscription)
		c.Pause(subscription)
		c.AssertStableCounts(testenv.Counts{Waiting: eventCount}, subscription)
		subscriber.SetResponder(respond.Accepted)
		c.Resume(subscription)
		subscriber.WaitForDelivery(sent...)
		c.AssertStableCounts(testenv.Counts{}, subscription)
	}),
}

var countCrashCases = []Case{
	newCase("keeps exact counts of a paused backlog", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		subscription := c.Subscribe(subscriber, retryAtInterval(5, time.Second))
		c.Pause(subscription)
		sent := testenv.GenerateIDs("e", 20)
		crashAfter(c, func() {
			c.PublishIDs(sent...)
			c.WaitForCounts(subscription, 20, 0, 0)
		})
		c.AssertStableCounts(testenv.Counts{Backlog: 20}, subscription)
		c.Resume(subscription)
		c.AssertStableCounts(testenv.Counts{}, subscription)
		subscriber.AssertReceived(sent...)
	}),
}
