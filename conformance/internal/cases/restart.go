package cases

import (
	"slices"
	"time"

	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/respond"
	"backstop.dev/conformance/internal/testenv"
)

// restartAfter calls prepare, stops the dispatcher cleanly and starts it again.
// It is the only process action of the restart group.
func restartAfter(c *testContext, prepare func()) {
	c.Helper()
	c.WaitForGroup()
	prepare()
	c.ScaleReplicas(0)
	c.ScaleReplicas(1)
}

func doNothing() {}

var restartCases = []Case{
	newCase("keeps attempt counts and waits through a restart in every wait", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.ServerError), c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, addDeadLetterSink(retryAtInterval(3, 3*time.Second), sink))
		restartAfter(c, func() {
			c.PublishIDs("e")
			subscriber.WaitForEvents("e")
		})
		restartAfter(c, func() { subscriber.WaitForEvents("e", "e") })
		restartAfter(c, func() { subscriber.WaitForEvents("e", "e", "e") })
		sink.AssertReceivedThenQuiet("e")
		subscriber.AssertReceived(testenv.RepeatID(4, "e")...)
		c.AssertNeverEarly(subscriber.GetRequests(), toDurations(3, 3, 3)...)
		assertFailureReason(c, sink.WaitForFirstRequest("e").Event, "exhausted", 4)
	}),

	newCase("finishes requests in flight, and counts no attempt for the rest", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.AfterDelay(500*time.Millisecond, respond.Accepted)), c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, addDeadLetterSink(fields{"retry": 0, "maxConcurrency": 4}, sink))
		sent := testenv.GenerateIDs("e", 40)
		restartAfter(c, func() {
			c.PublishInBatches(sent)
			subscriber.WaitForRequestCount(1)
		})
		subscriber.WaitForDelivery(sent...)
		subscriber.AssertReceivedThenQuiet(sent...)
		sink.AssertReceived()
	}),

	newCase("loses and duplicates nothing under traffic", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.AfterDelay(10*time.Millisecond, respond.FailEveryNth(7)))
		c.Subscribe(subscriber, mergeFields(retryAtInterval(1000, 200*time.Millisecond), fields{"order": "unordered"}))
		var traffic *testenv.Traffic
		restartAfter(c, func() {
			traffic = c.StartTraffic()
			traffic.WaitForProgress()
		})
		traffic.WaitForProgress()
		subscriber.WaitForDelivery(traffic.Stop()...)
		time.Sleep(testenv.QuietPeriod)
		c.AssertEqual("the number of duplicates", countDuplicates(subscriber), 0)
	}),

	newCase("fixes a new subscription's start before it is ready", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		c.Apply()
		c.PublishIDs("old")
		subscription := c.Subscribe(subscriber, paused)
		sent := testenv.GenerateIDs("e", 10)
		restartAfter(c, func() { c.PublishIDs(sent...) })
		c.Apply(subscription.WithDelivery(enabled))
		subscriber.AssertReceivedThenQuiet(sent...)
	}),

	newCase("stays paused, retries included", func(c *testContext) { assertPauseSurvives(c, func() { restartAfter(c, doNothing) }) }, harness.Operations),

	newCase("keeps a resume that came after the manifest's pause", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		subscription := c.Subscribe(subscriber, paused)
		c.Resume(subscription)
		restartAfter(c, doNothing)
		c.PublishIDs("e")
		subscriber.AssertReceivedThenQuiet("e")
	}, harness.Operations),

	newCase("does not repeat a replay", func(c *testContext) {
		byField, byCommand := c.StartEndpoint(respond.Accepted), c.StartEndpoint(respond.Accepted)
		first, second := c.NewSubscription(byField, nil), c.NewSubscription(byCommand, nil)
		c.Apply(first, second)
		h := publishHistory(c, byField, byCommand)
		c.Apply(first.WithDelivery(fields{"startPosition": "earliest"}))
		c.Replay(second, h.from, h.to)
		byField.WaitForEvents(h.listIDs(h.listIDs()...)...)
		byCommand.WaitForEvents(h.listIDs(h.window...)...)
		restartAfter(c, doNothing)
		c.PublishIDs("later")
		byField.AssertReceivedThenQuiet(h.listIDs(h.listIDs("later")...)...)
		byCommand.AssertReceived(h.listIDs(h.window...)...)
	}, harness.Operations),

	newCase("finishes a replay that a restart interrupts", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		subscription := c.Subscribe(subscriber, fields{"maxConcurrency": 1})
		h := publishHistory(c, subscriber)
		subscriber.SetResponder(respond.AfterDelay(200*time.Millisecond, respond.Accepted))
		restartAfter(c, func() {
			c.Replay(subscription, h.from, h.to)
			subscriber.WaitForRequestCount(len(h.listIDs()) + 1)
		})
		subscriber.SetResponder(respond.Accepted)
		subscriber.AssertReceivedThenQuiet(h.listIDs(h.window...)...)
	}, harness.Operations),

	newCase("keeps the de-duplication window", func(c *testContext) { assertDeduplicationSurvives(c, func() { restartAfter(c, doNothing) }) }),

	newCase("keeps parked events", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ByAttempt(respond.BadRequest, respond.Accepted))
		subscription := c.Subscribe(subscriber, nil)
		c.PublishIDs("e")
		before := c.WaitForParked(subscription, "e")[0]
		restartAfter(c, doNothing)
		c.AssertEqual("the parked event", c.WaitForParked(subscription, "e")[0], before)
		c.Redrive(subscription, before.ID)
		subscriber.AssertReceivedThenQuiet("e", "e")
	}, harness.Operations),
}

// countDuplicates counts the successful deliveries beyond each event's first.
func countDuplicates(subscriber *testenv.Endpoint) int {
	delivered := subscriber.GetDeliveredIDs()
	return len(delivered) - len(testenv.CountIDs(delivered))
}

// assertPauseSurvives pauses a subscription that has a retry and a backlog, and then calls disrupt.
func assertPauseSurvives(c *testContext, disrupt func()) {
	blocking, release := respond.AfterRelease(respond.ServerError)
	subscriber, sibling := c.StartEndpoint(blocking), c.StartEndpoint(respond.Accepted)
	subscription := c.NewSubscription(subscriber, retryAtInterval(5, time.Second))
	c.Apply(subscription, c.NewSubscription(sibling, nil))
	c.PublishIDs("retried")
	subscriber.WaitForEvents("retried")
	c.Pause(subscription)
	release()
	sent := testenv.GenerateIDs("e", 10)
	c.PublishIDs(sent[:5]...)
	disrupt()
	c.PublishIDs(sent[5:]...)
	all := append(slices.Clone(sent), "retried")
	sibling.WaitForEvents(all...)
	time.Sleep(time.Second)
	subscriber.AssertReceivedThenQuiet("retried")
	c.WaitForPauseState(subscription, true)
	subscriber.SetResponder(respond.Accepted)
	c.Resume(subscription)
	subscriber.WaitForDelivery(all...)
}

func assertDeduplicationSurvives(c *testContext, disrupt func()) {
	subscriber := c.StartEndpoint(respond.Accepted)
	c.Topic = c.Topic.WithDelivery(deduplicated)
	// A crash may duplicate a delivery, so nothing is delivered before disrupt.
	subscription := c.Subscribe(subscriber, paused)
	sent := testenv.GenerateIDs("e", 10)
	c.PublishIDs(sent[:5]...)
	disrupt()
	c.PublishIDs(sent...)
	c.Apply(subscription.WithDelivery(enabled))
	subscriber.AssertReceivedThenQuiet(sent...)
}
