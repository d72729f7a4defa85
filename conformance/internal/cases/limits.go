package cases

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/cloudevent"
	"backstop.dev/conformance/internal/respond"
	"backstop.dev/conformance/internal/testenv"
)

// lowHopLimit is the hop limit of the group that has limitCases.
const lowHopLimit = 5

// limitCases need a low hop limit, or would evict other cases' history from memory.
var limitCases = []Case{
	newCase("carries the largest event through retry and dead-lettering", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.WithMessage(500, cloudevent.NewMessage("text/plain", strings.Repeat("x", 5000)))), c.StartEndpoint(respond.ByAttempt(respond.ServerError, respond.Accepted))
		c.Subscribe(subscriber, addDeadLetterSink(retryAtInterval(1, 700*time.Millisecond), sink))
		padding := strings.Repeat("x", maxHeaderBytes-2000)
		large := cloudevent.New("large", "padding", padding).WithDataSize(maxEventBytes - maxHeaderBytes)
		plain := cloudevent.New("plain").WithDataSize(maxEventBytes - 500)
		c.PublishEvents(large)
		c.PublishMessage(plain.EncodeBinary(), useChunkedEncoding)
		sink.WaitForDelivery("large", "plain")
		for _, expected := range []cloudevent.Event{large, plain} {
			c.AssertEventMatches(subscriber.GetRequestsFor(expected.ID())[1].Event, expected)
			c.AssertEventMatches(sink.GetRequestsFor(expected.ID())[1].Event, expected)
		}
	}, harness.Extensions),

	newCase("bounds a batch in bytes", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, enableBatching(100, "PT2S"))
		sent := testenv.GenerateIDs("e", 20)
		for _, id := range sent {
			c.PublishEvents(cloudevent.New(id).WithData("application/json", `"`+cloudevent.New("").WithDataSize(900_000).Data+`"`))
		}
		subscriber.WaitForEvents(sent...)
		for _, r := range subscriber.GetRequests() {
			if len(r.Body) > maxBatchBytes {
				c.Errorf("a batch has %d bytes, more than ingress accepts", len(r.Body))
			}
		}
	}, harness.Extensions),

	newCase("stops a reply loop at the configured hop limit", func(c *testContext) { assertReplyLoopStops(c, lowHopLimit) }, harness.Extensions),

	newCase("stops a dead-letter loop at the hop limit", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.BadRequest)
		subscription := c.Subscribe(subscriber, fields{"deadLetterSink": referTo(c.Topic)})
		c.PublishIDs("e")
		assertLoopEndsAtHop(c, subscriber, lowHopLimit)
		if c.HasCapability(harness.Operations) {
			c.AssertEqual("the reason for parking", c.WaitForParked(subscription, "e")[0].Reason, "looped")
		}
	}, harness.Extensions),

	newCase("stops a topic that subscribes to itself at the hop limit", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		c.Apply(c.NewSubscription(subscriber, nil), c.Topic.Subscriber("itself", referTo(c.Topic)))
		c.PublishIDs("e")
		assertLoopEndsAtHop(c, subscriber, lowHopLimit)
	}, harness.Extensions),
}

// backlogCases fill the backlog of a whole Deployment.
var backlogCases = []Case{
	newCase("delivers every accepted event behind a hung subscriber, and rejects the rest atomically", func(c *testContext) {
		blocking, release := respond.AfterRelease(respond.Accepted)
		hung, healthy := c.StartEndpoint(blocking), c.StartEndpoint(respond.Accepted)
		hung.DiscardBodies()
		healthy.DiscardBodies()
		c.Apply(c.NewSubscription(hung, fields{"maxConcurrency": 2}), c.NewSubscription(healthy, fields{"maxConcurrency": 2}))
		// The in-memory backlog must be full at 256 MiB. A durable one need not be.
		maxCount := 300
		if c.HasCapability(harness.Durability) {
			maxCount = 40
		}
		large := cloudevent.New("").WithDataSize(maxEventBytes - 1000)
		var accepted []string
		for _, id := range testenv.GenerateIDs("e", maxCount) {
			response := c.PostMessage(large.WithAttributes("id", id).EncodeBinary())
			if response.Status == http.StatusAccepted {
				accepted = append(accepted, id)
				continue
			}
			if !response.IsRetryable() || response.Header.Get("Retry-After") == "" {
				c.Fatalf("ingress responded %d with Retry-After %q, expected 429 or 503 with Retry-After", response.Status, response.Header.Get("Retry-After"))
			}
			c.AssertRejected(response, response.Status, "")
			break
		}
		if !c.HasCapability(harness.Durability) && len(accepted) == maxCount {
			c.Errorf("%d MB were accepted into memory", maxCount)
		}
		healthy.WaitForEvents(accepted...)
		release()
		hung.WaitForEvents(accepted...)
		c.PublishIDs("afterwards")
		all := append(slices.Clone(accepted), "afterwards")
		hung.AssertReceivedThenQuiet(all...)
		healthy.AssertReceived(all...)
	}, harness.Extensions),
}
