package cases

import (
	"time"

	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/cloudevent"
	"backstop.dev/conformance/internal/respond"
	"backstop.dev/conformance/internal/testenv"
)

var orderCases = []Case{
	newCase("keeps each key in order through retries", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.AfterDelay(2*time.Millisecond, respond.FailEveryNth(5)))
		c.Subscribe(subscriber, mergeFields(retryAtInterval(1000, 100*time.Millisecond), keyedOrder))
		events, sent := newInterleavedEvents(5, 20)
		c.PublishEvents(events[:50]...)
		c.PublishMessage(cloudevent.EncodeBatch(events[50:]...))
		subscriber.WaitForDelivery(sent...)
		assertInOrder(c, subscriber, sent, getPartitionKey)
		c.AssertEqual("the number of successful deliveries", len(subscriber.GetDeliveredIDs()), len(sent))
	}),

	newCase("blocks only the key of a waiting event", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ForIDs(respond.ServerError, "blocked-0", "keyless-0"))
		c.Apply(c.NewSubscription(subscriber, fields{"retry": 1, "backoffDelay": longWait}).Annotated(annotationPrefix+"order", "keyed"))
		events, sent := newInterleavedEvents(20, 3)
		c.PublishEvents(cloudevent.NewKeyed("blocked", 0), cloudevent.NewKeyed("blocked", 1), cloudevent.New("keyless-0"), cloudevent.New("keyless-1"))
		c.PublishMessage(cloudevent.EncodeBatch(events...))
		subscriber.AssertReceivedThenQuiet(append(sent, "blocked-0", "keyless-0", "keyless-1")...)
	}),

	newCase("unblocks a key when its event fails permanently", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.ByID(map[string]respond.Func{"k-0": respond.ServerError, "k-1": respond.BadRequest})), c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, addDeadLetterSink(mergeFields(retryAtInterval(2, 300*time.Millisecond), keyedOrder), sink))
		c.PublishEvents(cloudevent.NewKeyed("k", 0), cloudevent.NewKeyed("k", 1), cloudevent.NewKeyed("k", 2))
		sink.WaitForEvents("k-0", "k-1")
		subscriber.AssertReceivedThenQuiet("k-0", "k-0", "k-0", "k-1", "k-2")
		var order string
		for _, r := range subscriber.GetRequests() {
			order += r.ID() + " "
		}
		c.AssertEqual("the order of requests", order, "k-0 k-0 k-0 k-1 k-2 ")
		c.AssertNeverEarly(subscriber.GetRequestsFor("k-0"), toDurations(0.3, 0.3)...)
		assertFailureReason(c, sink.WaitForFirstRequest("k-0").Event, "exhausted", 3)
	}),

	newCase("unblocks a key when its waiting event expires", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.ForIDs(respond.ServerError, "k-0")), c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, addDeadLetterSink(mergeFields(fields{"retry": 1, "backoffDelay": longWait}, keyedOrder), sink))
		expiry := time.Now().Add(2 * time.Second).Truncate(time.Millisecond)
		c.PublishEvents(cloudevent.NewKeyed("k", 0).WithAttributes("expirytime", formatTime(expiry)), cloudevent.NewKeyed("k", 1))
		sink.WaitForEvents("k-0")
		if early := expiry.Sub(subscriber.WaitForFirstRequest("k-1").ArrivedAt); early > 0 {
			c.Errorf("k-1 arrived %v before k-0 expired", early)
		}
	}),

	newCase("keeps keyless events in order when ordered, by field or Knative's annotation", func(c *testContext) {
		byField, byAnnotation := c.StartEndpoint(respond.FailEveryNth(4)), c.StartEndpoint(respond.FailEveryNth(4))
		policy := retryAtInterval(1000, 100*time.Millisecond)
		c.Apply(
			c.NewSubscription(byField, mergeFields(policy, fields{"order": "ordered"})),
			c.NewSubscription(byAnnotation, policy).Annotated("kafka.eventing.knative.dev/delivery.order", "ordered"),
		)
		sent := testenv.GenerateIDs("e", 40)
		c.PublishIDs(sent[:20]...)
		c.PublishInBatches(sent[20:])
		for _, subscriber := range []*testenv.Endpoint{byField, byAnnotation} {
			subscriber.WaitForDelivery(sent...)
			assertInOrder(c, subscriber, sent, func(e cloudevent.Event) string { return e.Attributes[kafkaPartition] })
		}
	}),

	newCase("blocks no key when unordered", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ForIDs(respond.ServerError, "k-0"))
		c.Subscribe(subscriber, fields{"retry": 1, "backoffDelay": longWait, "order": "unordered"})
		c.PublishEvents(cloudevent.NewKeyed("k", 0), cloudevent.NewKeyed("k", 1))
		subscriber.AssertReceivedThenQuiet("k-0", "k-1")
	}),

	newCase("orders a paused backlog after order is edited from unordered to keyed", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.AfterDelay(2*time.Millisecond, respond.FailEveryNth(50)))
		subscription := c.Subscribe(subscriber, mergeFields(retryAtInterval(1000, 100*time.Millisecond), fields{"order": "unordered"}))
		c.Pause(subscription)
		events, sent := newInterleavedEvents(8, 50)
		c.PublishEvents(events...)
		c.Apply(subscription.WithDelivery(keyedOrder))
		c.Resume(subscription)
		subscriber.WaitForDelivery(sent...)
		time.Sleep(testenv.QuietPeriod)
		assertInOrder(c, subscriber, sent, getPartitionKey)
		c.AssertEqual("the number of successful deliveries", len(subscriber.GetDeliveredIDs()), len(sent))
	}, harness.Operations),

	newCase("keeps order through a pause and a replay", func(c *testContext) {
		subscriber, again := c.StartEndpoint(respond.FailEveryNth(6)), c.StartEndpoint(respond.FailEveryNth(6))
		subscription := c.Subscribe(subscriber, mergeFields(retryAtInterval(1000, 100*time.Millisecond), keyedOrder))
		events, sent := newInterleavedEvents(3, 15)
		c.PublishMessage(cloudevent.EncodeBatch(events...))
		subscriber.WaitForRequestCount(5)
		c.Pause(subscription)
		c.Resume(subscription)
		subscriber.WaitForDelivery(sent...)
		assertInOrder(c, subscriber, sent, getPartitionKey)
		c.Apply(subscription.With(fields{"subscriber": again.AsDestination()}))
		c.Replay(subscription, "earliest", "")
		again.WaitForDelivery(sent...)
		assertInOrder(c, again, sent, getPartitionKey)
	}, harness.Operations),
}

// newInterleavedEvents returns eventsPerKey events for each of keyCount keys, round-robin, and their ids.
func newInterleavedEvents(keyCount, eventsPerKey int) (events []cloudevent.Event, ids []string) {
	for n := range eventsPerKey {
		for _, key := range testenv.GenerateIDs("key", keyCount) {
			e := cloudevent.NewKeyed(key, n)
			events, ids = append(events, e), append(ids, e.ID())
		}
	}
	return events, ids
}

func getPartitionKey(e cloudevent.Event) string { return e.Attributes["partitionkey"] }

// assertInOrder checks that no event was sent until the previous accepted event
// with its ordering key had succeeded, unless that preceded it in the same batch.
// Every event must have arrived. Duplicates, as after a crash, are allowed.
func assertInOrder(c *testContext, subscriber *testenv.Endpoint, accepted []string, getOrderingKey func(cloudevent.Event) string) {
	c.Helper()
	requests := subscriber.GetRequests()
	orderingKeys := map[string]string{}
	for _, r := range requests {
		for _, e := range r.Batch {
			orderingKeys[e.ID()] = getOrderingKey(e)
		}
	}
	previous, last := map[string]string{}, map[string]string{}
	for _, id := range accepted {
		previous[id], last[orderingKeys[id]] = last[orderingKeys[id]], id
	}
	succeeded := map[string]time.Time{}
	for _, r := range requests {
		earlierInBatch := map[string]bool{}
		for _, e := range r.Batch {
			before := previous[e.ID()]
			if at, ok := succeeded[before]; before != "" && !earlierInBatch[before] && (!ok || at.After(r.ArrivedAt)) {
				c.Fatalf("%s was sent before %s had succeeded", e.ID(), before)
			}
			earlierInBatch[e.ID()] = true
			if _, ok := succeeded[e.ID()]; !ok && r.HasSucceeded() {
				succeeded[e.ID()] = r.RespondedAt
			}
		}
	}
}
