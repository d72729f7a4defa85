package cases

import (
	"slices"
	"time"

	"backstop.dev/conformance/internal/cloudevent"
	"backstop.dev/conformance/internal/respond"
	"backstop.dev/conformance/internal/testenv"
)

var batchCases = []Case{
	newCase("sends full batches at once, with data unchanged", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ByAttempt(respond.ServerError, respond.Accepted))
		sent := newEdgeCaseEvents()
		c.Subscribe(subscriber, mergeFields(enableBatching(len(sent), longWait), retryQuickly(1)))
		c.PublishEvents(sent...)
		for _, expected := range sent {
			subscriber.WaitForDelivery(expected.ID())
			// A retry does not wait for maxBatchWait, so only the first batch must be full.
			c.AssertEqual("the size of the first batch", len(subscriber.WaitForFirstRequest(expected.ID()).Batch), len(sent))
			for _, r := range subscriber.GetRequestsFor(expected.ID()) {
				c.AssertEqual("Content-Type", cloudevent.ParseMediaType(r.Header.Get("Content-Type")), cloudevent.BatchType)
				c.AssertEventMatches(r.Batch[slices.IndexFunc(r.Batch, func(e cloudevent.Event) bool { return e.ID() == expected.ID() })], expected)
			}
		}
	}),

	newCase("sends a partial batch after maxBatchWait, in batched mode", func(c *testContext) {
		const wait = 3 * time.Second
		subscriber := c.StartEndpoint(respond.Accepted)
		subscription := c.NewSubscription(subscriber, nil).Annotated(annotationPrefix+"maxBatchSize", "20").Annotated(annotationPrefix+"maxBatchWait", formatDuration(wait))
		c.Apply(subscription)
		time.Sleep(wait * 2 / 3) // A timer started with the subscription would now be nearly due.
		sent, postedAt := testenv.GenerateIDs("e", 21), time.Now()
		c.PublishInBatches(sent)
		subscriber.AssertReceivedThenQuiet(sent...)
		for _, r := range subscriber.GetRequests() {
			c.AssertEqual("Content-Type", cloudevent.ParseMediaType(r.Header.Get("Content-Type")), cloudevent.BatchType)
			if elapsed := r.ArrivedAt.Sub(postedAt); len(r.Batch) > 20 || len(r.Batch) < 20 && elapsed < wait-time.Millisecond {
				c.Errorf("a batch of %d events arrived after %v", len(r.Batch), elapsed)
			}
		}
	}),

	newCase("counts attempts for each event of a batch, and dead-letters each", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.ServerError), c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, addDeadLetterSink(mergeFields(enableBatching(10, "PT0.6S"), retryAtInterval(2, 200*time.Millisecond)), sink))
		sent := testenv.GenerateIDs("e", 3)
		for _, id := range sent { // Each event may share a batch with earlier events' retries.
			c.PublishIDs(id)
			subscriber.WaitForEvents(id)
		}
		sink.AssertReceivedThenQuiet(sent...)
		subscriber.AssertReceived(slices.Repeat(sent, 3)...)
		for _, r := range sink.GetRequests() {
			for _, deadLetter := range r.Batch {
				assertFailureReason(c, deadLetter, "exhausted", 3)
			}
		}
		for _, id := range sent {
			c.AssertNeverEarly(subscriber.GetRequestsFor(id), toDurations(0.2, 0.2)...)
		}
	}),

	newCase("omits an expired event from a batch", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.Accepted), c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, addDeadLetterSink(enableBatching(10, "PT3S"), sink))
		c.PublishMessage(cloudevent.EncodeBatch(cloudevent.New("a"), cloudevent.New("expiring", "expirytime", formatTime(time.Now().Add(time.Second))), cloudevent.New("b")))
		sink.WaitForEvents("expiring")
		subscriber.WaitForEvents("a", "b")
		c.AssertEqual("the requests for the expired event", len(subscriber.GetRequestsFor("expiring")), 0)
	}),

	newCase("keeps order through batches, retries, expiry and dead letters", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.FailEveryNth(3)), c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, addDeadLetterSink(mergeFields(mergeFields(enableBatching(7, "PT0.05S"), retryAtInterval(1000, 100*time.Millisecond)), keyedOrder), sink))
		events, sent := newInterleavedEvents(4, 20)
		expired := cloudevent.NewKeyed("key0", 0).WithAttributes("id", "expired", "expirytime", formatTime(time.Now()))
		c.PublishMessage(cloudevent.EncodeBatch(slices.Insert(events, 20, expired)...))
		subscriber.WaitForDelivery(sent...)
		sink.AssertReceivedThenQuiet("expired")
		assertInOrder(c, subscriber, sent, getPartitionKey)
		c.AssertEqual("the number of successful deliveries", len(subscriber.GetDeliveredIDs()), len(sent))
		if !slices.ContainsFunc(subscriber.GetRequests(), func(r respond.Request) bool { return len(r.Batch) > 1 }) {
			c.Error("no request contained more than one event")
		}
	}),
}
