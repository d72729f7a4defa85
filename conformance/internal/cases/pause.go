package cases

import (
	"slices"
	"strings"
	"time"

	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/cloudevent"
	"backstop.dev/conformance/internal/respond"
	"backstop.dev/conformance/internal/testenv"
)

var pauseCases = []Case{
	newCase("pauses by field, annotation and command, while other subscriptions continue", func(c *testContext) {
		subscriber, sibling := c.StartEndpoint(respond.Accepted), c.StartEndpoint(respond.Accepted)
		byField, byAnnotation, byCommand := c.NewSubscription(subscriber, nil), c.NewSubscription(subscriber, nil), c.NewSubscription(subscriber, nil)
		c.Apply(byField, byAnnotation, byCommand, c.NewSubscription(sibling, nil))
		c.Apply(byField.WithDelivery(paused), byAnnotation.Annotated(annotationPrefix+"enabled", "false"))
		c.Pause(byCommand)
		sent := testenv.GenerateIDs("e", 30)
		c.PublishIDs(sent...)
		sibling.AssertReceivedThenQuiet(sent...)
		for _, subscription := range []harness.Resource{byField, byAnnotation, byCommand} {
			c.WaitForPauseState(subscription, true)
			c.WaitForCounts(subscription, 30, 0, 0)
		}
		subscriber.AssertReceived()
		c.Apply(byField, byAnnotation)
		c.Resume(byCommand)
		subscriber.AssertReceivedThenQuiet(slices.Repeat(sent, 3)...)
		c.WaitForPauseState(byField, false)
		c.WaitForCounts(byCommand, 0, 0, 0)
	}),

	newCase("pauses with its topic", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		c.Topic = c.Topic.WithDelivery(paused)
		subscription := c.Subscribe(subscriber, retryQuickly(1))
		c.PublishIDs("e")
		subscriber.AssertReceivedThenQuiet()
		c.Apply(subscription.WithDelivery(enabled))
		subscriber.AssertReceivedThenQuiet("e")
	}),

	newCase("suspends retries while paused, and counts no attempt", func(c *testContext) {
		blocking, release := respond.AfterRelease(respond.ServerError)
		subscriber, sink := c.StartEndpoint(respond.ByAttempt(blocking, respond.ServerError)), c.StartEndpoint(respond.Accepted)
		subscription := c.Subscribe(subscriber, addDeadLetterSink(retryAtInterval(2, time.Second), sink))
		c.PublishIDs("e")
		subscriber.WaitForEvents("e")
		c.Pause(subscription)
		release()
		time.Sleep(3 * time.Second)
		subscriber.AssertReceivedThenQuiet("e")
		c.Resume(subscription)
		sink.WaitForEvents("e")
		subscriber.AssertReceived(testenv.RepeatID(3, "e")...)
	}),

	newCase("does not shorten a wait by pausing and resuming", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ServerError)
		subscription := c.Subscribe(subscriber, fields{"retry": 1, "backoffDelay": longWait})
		c.PublishIDs("waiting")
		c.WaitForCounts(subscription, 0, 1, 0)
		c.Pause(subscription)
		c.Resume(subscription)
		c.PublishIDs("fresh")
		subscriber.AssertReceivedThenQuiet("waiting", "fresh")
	}),

	newCase("keeps an inherited retry policy through a pause", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.ServerError), c.StartEndpoint(respond.Accepted)
		c.Topic = c.Topic.WithDelivery(addDeadLetterSink(retryAtInterval(2, 500*time.Millisecond), sink))
		subscription := c.Subscribe(subscriber, paused)
		c.PublishIDs("e")
		subscriber.AssertReceivedThenQuiet()
		c.Apply(subscription.WithDelivery(enabled))
		sink.WaitForEvents("e")
		subscriber.AssertReceived(testenv.RepeatID(3, "e")...)
		c.AssertNeverEarly(subscriber.GetRequests(), toDurations(0.5, 0.5)...)
	}),

	newCase("applies the later of a command and a manifest edit", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		subscription := c.Subscribe(subscriber, nil)
		c.Pause(subscription)
		subscription = subscription.WithDelivery(fields{"maxConcurrency": 7}) // This edit does not set enabled.
		c.Apply(subscription)
		c.PublishIDs("a")
		subscriber.AssertReceivedThenQuiet()

		c.Apply(subscription.WithDelivery(paused))
		c.Apply(subscription.WithDelivery(enabled))
		subscriber.WaitForEvents("a")

		c.Apply(subscription.WithDelivery(paused))
		c.Resume(subscription)
		c.PublishIDs("b")
		subscriber.AssertReceivedThenQuiet("a", "b")
	}),

	newCase("keeps a history of pauses, resumes, starts and stops", func(c *testContext) {
		subscription, startedAt := c.Subscribe(c.StartEndpoint(respond.Accepted), nil), time.Now().Truncate(time.Second)
		c.Pause(subscription)
		c.Resume(subscription)
		c.Replay(subscription, "earliest", "latest")
		status := c.WaitForStatus(subscription, "a history of enabled, enabled, start, stop", func(status harness.Status) bool {
			var types []string
			for _, change := range status.History {
				types = append(types, change.Type)
			}
			text := strings.Join(types, " ")
			return text == "enabled enabled start stop" || text == "enabled enabled stop start"
		})
		for _, change := range status.History {
			if change.At.Before(startedAt) || change.At.After(time.Now()) {
				c.Errorf("%+v is not dated between %v and now", change, startedAt)
			}
		}
	}),

	newCase("never sends an event that expired during a pause", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.Accepted), c.StartEndpoint(respond.Accepted)
		subscription := c.Subscribe(subscriber, addDeadLetterSink(nil, sink))
		c.Pause(subscription)
		expiry := time.Now().Add(2 * time.Second)
		c.PublishEvents(cloudevent.New("expiring", "expirytime", formatTime(expiry)), cloudevent.New("unexpired"))
		time.Sleep(time.Until(expiry))
		c.Resume(subscription)
		sink.WaitForEvents("expiring")
		subscriber.AssertReceivedThenQuiet("unexpired")
		assertFailureReason(c, sink.WaitForFirstRequest("expiring").Event, "expired", 0)
	}),
}
