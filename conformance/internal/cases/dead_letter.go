package cases

import (
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"

	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/cloudevent"
	"backstop.dev/conformance/internal/respond"
	"backstop.dev/conformance/internal/testenv"
)

var deadLetterCases = []Case{
	newCase("dead-letters an event whose retries are exhausted, with the reason", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.WithMessage(503, cloudevent.NewMessage("text/plain", "database unavailable"))), c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, addDeadLetterSink(retryQuickly(2), sink))
		c.PublishIDs("e")
		sink.AssertReceivedThenQuiet("e")
		deadLetter := sink.WaitForFirstRequest("e").Event
		c.AssertEventMatches(deadLetter, cloudevent.New("e", "knativeerrordest", subscriber.URL, "knativeerrorcode", "503"))
		c.AssertEqual("knativeerrordata", decodeErrorData(c, deadLetter), "database unavailable")
		assertFailureReason(c, deadLetter, "exhausted", 3)
	}),

	newCase("dead-letters a rejected event after one attempt", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.BadRequest), c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, addDeadLetterSink(fields{"retry": 5, "backoffDelay": longWait}, sink))
		c.PublishEvents(cloudevent.New("e", "knativeerrorcode", "599", "backstopreason", "stale"))
		deadLetter := sink.WaitForFirstRequest("e").Event
		assertFailureReason(c, deadLetter, "refused", 1)
		c.AssertEqual("knativeerrorcode", deadLetter.Attributes["knativeerrorcode"], "400")
		subscriber.AssertReceivedThenQuiet("e")
	}, harness.Extensions),

	newCase("truncates a long error body", func(c *testContext) {
		body := strings.Repeat("\xff error\n", 10_000)
		subscriber, sink := c.StartEndpoint(respond.WithMessage(400, cloudevent.NewMessage("text/plain", body))), c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, addDeadLetterSink(nil, sink))
		c.PublishIDs("e")
		if data := decodeErrorData(c, sink.WaitForFirstRequest("e").Event); data == "" || len(data) > 1024 || !strings.HasPrefix(body, data) {
			c.Errorf("knativeerrordata is %s, expected a prefix of the body of at most 1024 bytes", testenv.FormatTruncated(data))
		}
	}),

	newCase("retries a failing sink under the same policy, and delays no other event", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.ForIDs(respond.BadRequest, "dead")), c.StartEndpoint(respond.WithStatus(http.StatusServiceUnavailable))
		c.Subscribe(subscriber, addDeadLetterSink(retryAtInterval(1000, 300*time.Millisecond), sink))
		c.PublishIDs("dead")
		sink.WaitForEvents(testenv.RepeatID(3, "dead")...)
		c.PublishIDs("fresh")
		subscriber.WaitForEvents("fresh")
		sink.SetResponder(respond.Accepted)
		sink.WaitForDelivery("dead")
		subscriber.AssertReceivedThenQuiet("dead", "fresh")
		c.AssertNeverEarly(sink.GetRequests(), toDurations(0.3, 0.3)...)
		assertFailureReason(c, sink.GetRequests()[2].Event, "refused", 1)
	}, harness.Extensions),

	newCase("gives the sink its own retries", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.ServerError), c.StartEndpoint(respond.ServerError)
		c.Subscribe(subscriber, addDeadLetterSink(retryQuickly(2), sink))
		c.PublishIDs("e")
		sink.AssertReceivedThenQuiet(testenv.RepeatID(3, "e")...)
		subscriber.AssertReceived(testenv.RepeatID(3, "e")...)
	}),

	newCase("dead-letters to a topic that others subscribe to", func(c *testContext) {
		subscriber, reader, deadLetterTopic := c.StartEndpoint(respond.BadRequest), c.StartEndpoint(respond.Accepted), c.NewTopic("dead-letters")
		c.Apply(deadLetterTopic, deadLetterTopic.Subscriber("reader", reader.AsDestination()), c.NewSubscription(subscriber, fields{"deadLetterSink": referTo(deadLetterTopic)}))
		c.PublishIDs("e")
		reader.AssertReceivedThenQuiet("e")
		deadLetter := reader.WaitForFirstRequest("e").Event
		c.AssertEventMatches(deadLetter, cloudevent.New("e", "knativeerrordest", subscriber.URL, "knativeerrorcode", "400"))
		assertFailureReason(c, deadLetter, "refused", 1)
	}),

	newCase("prefers a subscription's sink to its parent's", func(c *testContext) {
		subscriber, ownSink, parentSink := c.StartEndpoint(respond.BadRequest), c.StartEndpoint(respond.Accepted), c.StartEndpoint(respond.Accepted)
		c.Topic = c.Topic.WithDelivery(addDeadLetterSink(nil, parentSink))
		c.Subscribe(subscriber, addDeadLetterSink(nil, ownSink))
		c.PublishIDs("e")
		ownSink.AssertReceivedThenQuiet("e")
		parentSink.AssertReceived()
	}),

	newCase("discards a sink's reply", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.BadRequest), c.StartEndpoint(respond.WithMessage(200, cloudevent.New("reply").EncodeBinary()))
		subscription, replies := routeReplies(c, c.NewSubscription(subscriber, addDeadLetterSink(nil, sink)))
		c.Apply(subscription...)
		c.PublishIDs("e")
		sink.AssertReceivedThenQuiet("e")
		c.AssertEqual("the replies routed", len(replies.GetRequestsFor("reply")), 0)
	}),

	newCase("keeps credentials in a URL out of dead letters", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.CloseConnection), c.StartEndpoint(respond.Accepted)
		uri := strings.Replace(subscriber.URL, "://", "://user:hunter2@", 1) + "?token=hunter2"
		c.Apply(c.Topic.Subscriber("s", fields{"uri": uri}).WithDelivery(addDeadLetterSink(fields{"retry": 0}, sink)))
		c.PublishIDs("e")
		deadLetter := sink.WaitForFirstRequest("e").Event
		if text := deadLetter.EncodeJSON() + decodeErrorData(c, deadLetter); strings.Contains(text, "hunter2") {
			c.Errorf("the dead letter contains the password: %s", text)
		}
	}, harness.Extensions),
}

func decodeErrorData(c *testContext, deadLetter cloudevent.Event) string {
	c.Helper()
	data, err := base64.StdEncoding.DecodeString(deadLetter.Attributes["knativeerrordata"])
	c.RequireNoError(err, "decoding knativeerrordata")
	return string(data)
}

// assertFailureReason checks the extensions that Backstop adds to Knative's.
func assertFailureReason(c *testContext, deadLetter cloudevent.Event, reason string, attempts int) {
	c.Helper()
	if c.HasCapability(harness.Extensions) {
		c.AssertEqual("backstopreason", deadLetter.Attributes["backstopreason"], reason)
		c.AssertEqual("backstopattempts", deadLetter.Attributes["backstopattempts"], strconv.Itoa(attempts))
	}
}
