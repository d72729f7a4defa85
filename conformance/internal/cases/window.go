package cases

import (
	"slices"
	"sync/atomic"
	"time"

	"backstop.dev/conformance/internal/respond"
	"backstop.dev/conformance/internal/testenv"
)

// overflowEventCount exceeds the 10,000 events that a subscription holds in memory.
const overflowEventCount = 12_000

// windowCases check that events that cannot be sent yet do not fill that window.
// Channels and Brokers share it, so each of these expensive cases runs on one kind.
var windowCases = []Case{
	newCase("delivers fresh events past 12,000 dead letters for a hung sink", func(c *testContext) {
		blocking, release := respond.AfterRelease(respond.Accepted)
		subscriber, sink := c.StartEndpoint(respond.BadRequest), c.StartEndpoint(blocking)
		subscription := c.Subscribe(subscriber, addDeadLetterSink(fields{"retry": 3, "timeout": longWait, "maxConcurrency": 64}, sink))
		rejected := testenv.GenerateIDs("rejected", overflowEventCount)
		c.PublishInBatches(rejected)
		waitForDistinctEvents(c, "subscriber", subscriber, overflowEventCount)

		subscriber.SetResponder(respond.Accepted)
		fresh := testenv.GenerateIDs("fresh", 20)
		c.PublishIDs(fresh...)
		subscriber.WaitForEvents(fresh...)
		c.AssertStableCounts(testenv.Counts{Waiting: overflowEventCount}, subscription)

		release()
		waitForDistinctEvents(c, "sink", sink, overflowEventCount)
		sink.AssertReceivedThenQuiet(rejected...)
		subscriber.AssertReceived(slices.Concat(rejected, fresh)...)
	}).restrictTo(testenv.Broker),

	newCase("retries an event before the end position past 12,000 retries after it", func(c *testContext) {
		const wait = 5 * time.Second
		subscriber := c.StartEndpoint(respond.ServerError)
		subscription := c.Subscribe(subscriber, mergeFields(retryAtInterval(1000, wait), fields{"maxConcurrency": 64}))
		c.PublishIDs("before-end")
		end := capturePosition()
		pastEnd := testenv.GenerateIDs("past-end", overflowEventCount)
		c.PublishInBatches(pastEnd)
		waitForDistinctEvents(c, "subscriber", subscriber, overflowEventCount+1)
		c.Apply(subscription.WithDelivery(fields{"endPosition": end}))
		time.Sleep(wait + testenv.QuietPeriod) // Every retry past the end is now due.

		var deliveredCount atomic.Int64
		subscriber.SetResponder(func(r respond.Request) respond.Response {
			deliveredCount.Add(1)
			return respond.Accepted(r)
		})
		subscriber.WaitForDelivery("before-end")
		c.AssertEqual("the number of deliveries with the end position set", deliveredCount.Load(), 1)

		c.Apply(subscription)
		c.WaitForCount("the number of deliveries", overflowEventCount+1, deliveredCount.Load)
		subscriber.WaitForDelivery(pastEnd...)
		c.WaitForCounts(subscription, 0, 0, 0)
	}).restrictTo(testenv.Channel),
}

// waitForDistinctEvents waits until count different events have arrived at endpoint.
func waitForDistinctEvents(c *testContext, endpointName string, endpoint *testenv.Endpoint, count int64) {
	c.Helper()
	c.WaitForCount("the number of distinct events at the "+endpointName, count, endpoint.CountDistinctEvents)
}
