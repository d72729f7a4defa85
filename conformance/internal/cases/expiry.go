package cases

import (
	"net/http"
	"time"

	"backstop.dev/conformance/internal/cloudevent"
	"backstop.dev/conformance/internal/respond"
)

var expiryCases = []Case{
	newCase("delivers unexpired events, and rejects a malformed expiry", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, fields{"ttl": "PT1H"})
		futureExpiry := time.Now().Add(time.Hour).In(time.FixedZone("", -8*3600)).Format(time.RFC3339)
		c.PublishEvents(cloudevent.New("none"), cloudevent.New("expirytime", "expirytime", futureExpiry), cloudevent.New("dapr", "daprmessageexpiration", futureExpiry))
		c.PublishEvents(cloudevent.New("old", "time", "2001-01-01T00:00:00Z"))
		for _, name := range []string{"expirytime", "daprmessageexpiration"} {
			c.AssertRejected(c.PostMessage(cloudevent.New("malformed", name, "soon").EncodeBinary()), http.StatusBadRequest, name)
		}
		subscriber.AssertReceivedThenQuiet("none", "expirytime", "dapr", "old")
	}),

	newCase("dead-letters an event that arrived expired, with no attempt", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.Accepted), c.StartEndpoint(respond.ByAttempt(respond.ServerError, respond.Accepted))
		c.Subscribe(subscriber, addDeadLetterSink(retryQuickly(2), sink))
		past := formatTime(time.Now().Add(-time.Second))
		c.PublishEvents(cloudevent.New("a", "expirytime", past))
		c.PublishMessage(cloudevent.New("b", "daprMessageExpiration", past).EncodeStructured())
		sink.AssertReceivedThenQuiet("a", "a", "b", "b")
		subscriber.AssertReceived()
		assertFailureReason(c, sink.WaitForFirstRequest("a").Event, "expired", 0)
	}),

	newCase("dead-letters at the earliest expiry, not at the next retry", func(c *testContext) {
		const ttl = 3 * time.Second
		long, short, sink, ttlSink := c.StartEndpoint(respond.ServerError), c.StartEndpoint(respond.ServerError), c.StartEndpoint(respond.Accepted), c.StartEndpoint(respond.Accepted)
		policy := fields{"retry": 5, "backoffDelay": longWait}
		c.Apply(
			c.NewSubscription(long, addDeadLetterSink(mergeFields(policy, fields{"ttl": "PT1H"}), sink)),
			c.NewSubscription(short, addDeadLetterSink(policy, ttlSink)).Annotated(annotationPrefix+"ttl", formatDuration(ttl)),
		)
		expiry := time.Now().Add(ttl).Truncate(time.Millisecond)
		earlier, later := formatTime(expiry), formatTime(expiry.Add(time.Hour))
		c.PublishEvents(
			cloudevent.New("a", "expirytime", earlier, "daprmessageexpiration", later),
			cloudevent.New("b", "expirytime", later, "daprmessageexpiration", earlier),
			cloudevent.New("c", "expirytime", later),
		)
		ttlSink.WaitForEvents("a", "b", "c")
		sink.AssertReceivedThenQuiet("a", "b")
		for _, r := range append(sink.GetRequests(), ttlSink.GetRequests()...) {
			c.AssertEqual("backstopreason", r.Attributes["backstopreason"], "expired")
			if r.ArrivedAt.Before(expiry) {
				c.Errorf("%s was dead-lettered %v before it expired", r.ID(), expiry.Sub(r.ArrivedAt))
			}
			if len(long.GetRequestsFor(r.ID())) > 1 || len(short.GetRequestsFor(r.ID())) > 1 {
				c.Errorf("%s was retried before its wait was over", r.ID())
			}
		}
	}),

	newCase("never sends an event that expired in the queue", func(c *testContext) {
		blocking, release := respond.AfterRelease(respond.Accepted)
		subscriber, sink := c.StartEndpoint(blocking), c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, addDeadLetterSink(fields{"maxConcurrency": 1}, sink))
		c.PublishIDs("first")
		subscriber.WaitForEvents("first")
		expiry := time.Now().Add(time.Second)
		c.PublishEvents(cloudevent.New("queued", "expirytime", formatTime(expiry)))
		time.Sleep(time.Until(expiry))
		release()
		sink.WaitForEvents("queued")
		subscriber.AssertReceivedThenQuiet("first")
	}),
}
