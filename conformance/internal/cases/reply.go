package cases

import (
	"fmt"
	"net/http"
	"time"

	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/cloudevent"
	"backstop.dev/conformance/internal/respond"
	"backstop.dev/conformance/internal/testenv"
)

const (
	defaultHopLimit = 255
	replyType       = "dev.backstop.reply"
)

func newReply(id string) cloudevent.Event { return cloudevent.New(id, "type", replyType) }

// routeReplies routes the replies of subscription to a new endpoint: through spec.reply on a
// Channel, and through a second Trigger on a Broker.
func routeReplies(c *testContext, subscription harness.Resource) ([]harness.Resource, *testenv.Endpoint) {
	replies := c.StartEndpoint(respond.Accepted)
	if c.TopicKind == testenv.Channel {
		return []harness.Resource{subscription.With(fields{"reply": replies.AsDestination()})}, replies
	}
	return []harness.Resource{subscription.With(filterByType(cloudevent.New("").Attributes["type"])), c.NewSubscription(replies, nil).With(filterByType(replyType))}, replies
}

var replyCases = []Case{
	newCase("routes binary and structured replies intact", func(c *testContext) {
		binary, structured := newReply("binary").WithAttributes("custom", "x").WithDataSize(12_000), newReply("structured").WithDataSize(200_000)
		subscriber := c.StartEndpoint(respond.ByID(map[string]respond.Func{"a": respond.WithMessage(200, binary.EncodeBinary()), "b": respond.WithMessage(200, structured.EncodeStructured())}))
		subscription, replies := routeReplies(c, c.NewSubscription(subscriber, nil))
		c.Apply(subscription...)
		c.PublishIDs("a", "b")
		replies.AssertReceivedThenQuiet("binary", "structured")
		c.AssertEventMatches(replies.WaitForFirstRequest("binary").Event, binary)
		c.AssertEventMatches(replies.WaitForFirstRequest("structured").Event, structured)
		subscriber.AssertReceived("a", "b")
	}),

	newCase("treats only a 200 with an event as a reply", func(c *testContext) {
		sink := c.StartEndpoint(respond.Accepted)
		subscriber := c.StartEndpoint(respond.ByID(map[string]respond.Func{
			"text": respond.WithMessage(200, cloudevent.NewMessage("text/plain", "OK")),
			"json": respond.WithMessage(200, cloudevent.NewMessage("application/json", `{"ok":true}`)),
			"202":  respond.WithMessage(202, newReply("in-202").EncodeBinary()),
			"201":  respond.WithMessage(201, newReply("in-201").EncodeStructured()),
		}))
		subscription, replies := routeReplies(c, c.NewSubscription(subscriber, addDeadLetterSink(retryQuickly(2), sink)))
		c.Apply(subscription...)
		c.PublishIDs("text", "json", "202", "201")
		subscriber.AssertReceivedThenQuiet("text", "json", "202", "201")
		replies.AssertReceived()
		sink.AssertReceived()
	}),

	newCase("fails permanently on a reply that is not a valid event", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.WithMessage(200, newReply("").WithAttributes("id", "").EncodeBinary())), c.StartEndpoint(respond.Accepted)
		subscription, replies := routeReplies(c, c.NewSubscription(subscriber, addDeadLetterSink(retryQuickly(2), sink)))
		c.Apply(subscription...)
		c.PublishIDs("e")
		sink.AssertReceivedThenQuiet("e")
		subscriber.AssertReceived("e")
		replies.AssertReceived()
	}, harness.Extensions),

	newCase("retries the whole delivery when a reply is truncated", func(c *testContext) {
		reply := newReply("reply").WithDataSize(12_000)
		subscriber := c.StartEndpoint(respond.ByAttempt(respond.WithTruncatedBody(reply.EncodeBinary()), respond.WithMessage(200, reply.EncodeBinary())))
		subscription, replies := routeReplies(c, c.NewSubscription(subscriber, retryQuickly(2)))
		c.Apply(subscription...)
		c.PublishIDs("e")
		replies.AssertReceivedThenQuiet("reply")
		c.AssertEventMatches(replies.WaitForFirstRequest("reply").Event, reply)
		subscriber.AssertReceived("e", "e")
	}),

	newCase("retries the whole delivery when the reply target fails", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.WithMessage(200, newReply("reply").EncodeBinary()))
		subscription, replies := routeReplies(c, c.NewSubscription(subscriber, retryQuickly(3)))
		replies.SetResponder(respond.ByAttempt(respond.WithStatus(http.StatusServiceUnavailable), respond.Accepted))
		c.Apply(subscription...)
		c.PublishIDs("e")
		replies.AssertReceivedThenQuiet("reply", "reply")
		subscriber.AssertReceived("e", "e")
	}).restrictTo(testenv.Channel),

	newCase("dead-letters the original when the reply target rejects the reply", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.WithMessage(200, newReply("reply").EncodeBinary())), c.StartEndpoint(respond.Accepted)
		subscription, replies := routeReplies(c, c.NewSubscription(subscriber, addDeadLetterSink(retryQuickly(3), sink)))
		replies.SetResponder(respond.BadRequest)
		c.Apply(subscription...)
		c.PublishIDs("e")
		sink.AssertReceivedThenQuiet("e")
		c.AssertEqual("knativeerrordest", sink.WaitForFirstRequest("e").Attributes["knativeerrordest"], replies.URL)
	}).restrictTo(testenv.Channel),

	newCase("sends replies to another Channel", func(c *testContext) {
		subscriber, reader, next := c.StartEndpoint(respond.WithMessage(200, newReply("reply").EncodeBinary())), c.StartEndpoint(respond.Accepted), c.NewTopic("next")
		c.Apply(next, next.Subscriber("reader", reader.AsDestination()), c.NewSubscription(subscriber, nil).With(fields{"reply": referTo(next)}))
		c.PublishIDs("e")
		reader.AssertReceivedThenQuiet("reply")
	}).restrictTo(testenv.Channel),

	newCase("discards a reply that has no target", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.WithMessage(200, newReply("reply").EncodeBinary())), c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, addDeadLetterSink(retryQuickly(2), sink))
		c.PublishIDs("e")
		subscriber.AssertReceivedThenQuiet("e")
		sink.AssertReceived()
	}).restrictTo(testenv.Channel),

	newCase("offers a reply to every Trigger, its own included", func(c *testContext) {
		subscriber, other := c.StartEndpoint(respond.ForIDs(respond.WithMessage(200, newReply("reply").EncodeBinary()), "e")), c.StartEndpoint(respond.Accepted)
		c.Apply(c.NewSubscription(subscriber, nil), c.NewSubscription(other, nil))
		c.PublishIDs("e")
		subscriber.AssertReceivedThenQuiet("e", "reply")
		other.AssertReceived("e", "reply")
	}).restrictTo(testenv.Broker),

	newCase("stops a reply loop at 255 hops", func(c *testContext) { assertReplyLoopStops(c, defaultHopLimit) }, harness.Extensions),

	newCase("bounds endless responses", func(c *testContext) {
		text := cloudevent.NewMessage("text/plain", "")
		responders := map[string]respond.Func{
			"success":    respond.WithEndlessBody(200, text, 64<<10, time.Millisecond),
			"failure":    respond.WithEndlessBody(400, text, 64<<10, time.Millisecond),
			"reply":      respond.WithEndlessBody(200, newReply("reply").EncodeBinary(), 64<<10, time.Millisecond),
			"slow-reply": respond.WithEndlessBody(200, newReply("reply").EncodeBinary(), 1, 50*time.Millisecond),
			"headers":    respond.WithMessage(400, text.WithHeader("X-Padding", cloudevent.New("").WithDataSize(2<<20).Data)),
		}
		subscriber, sink := c.StartEndpoint(respond.ByID(responders)), c.StartEndpoint(respond.Accepted)
		subscription, replies := routeReplies(c, c.NewSubscription(subscriber, addDeadLetterSink(fields{"retry": 0, "timeout": "PT5S"}, sink)))
		c.Apply(subscription...)
		c.PublishIDs("success", "failure", "reply", "slow-reply", "headers")
		sink.WaitForEvents("failure", "reply", "slow-reply", "headers")
		c.PublishIDs("after")
		subscriber.WaitForDelivery("after")
		replies.AssertReceived()
	}, harness.Extensions),
}

// assertReplyLoopStops runs a subscriber that replies to every event with a new one.
func assertReplyLoopStops(c *testContext, hopLimit int) {
	sink := c.StartEndpoint(respond.Accepted)
	subscriber := c.StartEndpoint(func(r respond.Request) respond.Response {
		return respond.WithMessage(200, cloudevent.New(fmt.Sprint("reply-", c.NextSerial())).EncodeBinary())(r)
	})
	subscription := c.NewSubscription(subscriber, addDeadLetterSink(retryQuickly(2), sink))
	if c.TopicKind == testenv.Channel {
		subscription = subscription.With(fields{"reply": referTo(c.Topic)})
	}
	c.Apply(subscription)
	c.PublishIDs("e")
	assertLoopEndsAtHop(c, subscriber, hopLimit)
	sink.WaitForRequestCount(1)
	c.AssertEqual("the number of dead letters", len(sink.GetRequests()), 1)
	c.AssertEqual("backstopreason", sink.GetRequests()[0].Attributes["backstopreason"], "looped")
}

// assertLoopEndsAtHop accepts a hop count with or without the first delivery.
func assertLoopEndsAtHop(c *testContext, subscriber *testenv.Endpoint, hopLimit int) {
	c.Helper()
	subscriber.WaitForRequestCount(hopLimit / 2)
	subscriber.WaitForRequestCount(hopLimit)
	time.Sleep(testenv.QuietPeriod)
	if n := len(subscriber.GetRequests()); n > hopLimit+1 {
		c.Errorf("the loop is at %d deliveries, past the limit of %d hops", n, hopLimit)
	}
}
