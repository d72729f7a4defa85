package cases

import (
	"net/http"
	"sync"
	"time"

	"backstop.dev/conformance/internal/cloudevent"
	"backstop.dev/conformance/internal/respond"
	"backstop.dev/conformance/internal/testenv"
)

var deduplicationCases = []Case{
	newCase("de-duplicates on source and id together", func(c *testContext) {
		first, second := c.StartEndpoint(respond.Accepted), c.StartEndpoint(respond.Accepted)
		c.Topic = c.Topic.WithDelivery(deduplicated)
		c.Apply(c.NewSubscription(first, nil), c.NewSubscription(second, nil))
		from := func(source, id string) cloudevent.Event { return cloudevent.New(id, "source", source) }
		c.PublishEvents(from("a", "1"), from("a", "1"), from("b", "1"), from("ab", "c"), from("a", "bc"))
		c.PublishMessage(from("a", "1").WithAttributes("type", "another").EncodeStructured())
		c.PublishMessage(cloudevent.EncodeBatch(from("a", "1"), from("a", "2"), from("a", "2"), from("a", "3")))
		second.WaitForEvents("1", "1", "c", "bc", "2", "3")
		first.AssertReceivedThenQuiet("1", "1", "c", "bc", "2", "3")
		second.AssertReceived("1", "1", "c", "bc", "2", "3")
	}),

	newCase("de-duplicates concurrent requests", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		c.Topic = c.Topic.Annotated(annotationPrefix+"deduplicationWindow", "PT10M")
		c.Subscribe(subscriber, nil)
		sent := testenv.GenerateIDs("e", 20)
		publishConcurrently(c, sent)
		subscriber.AssertReceivedThenQuiet(sent...)
	}),

	newCase("delivers a duplicate after the de-duplication window", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		c.Topic = c.Topic.WithDelivery(fields{"deduplicationWindow": "PT1S"})
		c.Subscribe(subscriber, nil)
		c.PublishIDs("e")
		time.Sleep(3 * time.Second)
		c.PublishIDs("e")
		subscriber.AssertReceivedThenQuiet("e", "e")
	}),

	newCase("does not de-duplicate a retry or a reply", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ByAttempt(respond.ServerError, respond.WithMessage(200, cloudevent.New("e").EncodeBinary()), respond.Accepted))
		c.Topic = c.Topic.WithDelivery(deduplicated)
		subscription := c.NewSubscription(subscriber, retryQuickly(2))
		if c.TopicKind == testenv.Channel {
			subscription = subscription.With(fields{"reply": referTo(c.Topic)})
		}
		c.Apply(subscription)
		c.PublishIDs("e")
		subscriber.AssertReceivedThenQuiet(testenv.RepeatID(3, "e")...)
	}),

	newCase("does not de-duplicate two dead letters of one event", func(c *testContext) {
		subscriber, reader, deadLetterTopic := c.StartEndpoint(respond.BadRequest), c.StartEndpoint(respond.Accepted), c.NewTopic("dead-letters").WithDelivery(deduplicated)
		delivery := fields{"deadLetterSink": referTo(deadLetterTopic)}
		c.Apply(deadLetterTopic, deadLetterTopic.Subscriber("reader", reader.AsDestination()), c.NewSubscription(subscriber, delivery), c.NewSubscription(subscriber, delivery))
		c.PublishIDs("e")
		reader.AssertReceivedThenQuiet("e", "e")
	}),

	newCase("rejects a field on a kind that does not support it", func(c *testContext) {
		assertDeliveryRejected(c, "deduplicationWindow", deduplicated)
		assertResourceRejected(c, "startPosition", c.NewTopic("other").WithDelivery(fields{"startPosition": "earliest"}))
	}),
}

// publishConcurrently posts each event four times concurrently, and then until it is accepted.
func publishConcurrently(c *testContext, ids []string) {
	c.Helper()
	for _, id := range ids {
		var producers sync.WaitGroup
		for range 4 {
			producers.Go(func() {
				response, err := c.TryPost(cloudevent.New(id).EncodeBinary())
				if err != nil || response.Status != http.StatusAccepted && !response.IsRetryable() {
					c.Errorf("posting %s: %d %s (%v)", id, response.Status, response.Body, err)
				}
			})
		}
		producers.Wait()
		c.PublishIDs(id)
	}
}
