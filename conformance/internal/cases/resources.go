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

// cappedPolicy is a typical use of backoffMax: many retries, at most ten minutes apart.
var cappedPolicy = fields{"retry": 100, "backoffPolicy": "exponential", "backoffDelay": "PT1S", "backoffMax": "PT10M"}

var resourceCases = []Case{
	newCase("runs a capped policy on a Service, set directly", func(c *testContext) {
		service, subscriber := c.StartServiceEndpoint(respond.ByAttempt(respond.ServerError, respond.ServerError, respond.Accepted))
		c.Apply(c.Topic.Subscriber("s", referTo(service)).WithDelivery(cappedPolicy))
		c.AssertRetrySchedule(subscriber, 900*time.Millisecond, toDurations(1, 2)...)
	}, harness.Extensions),

	newCase("runs a capped policy on a Service, inherited", func(c *testContext) {
		service, subscriber := c.StartServiceEndpoint(respond.ByAttempt(respond.ServerError, respond.ServerError, respond.Accepted))
		c.Topic = c.Topic.WithDelivery(cappedPolicy)
		c.Apply(c.Topic.Subscriber("s", referTo(service)))
		c.AssertRetrySchedule(subscriber, 900*time.Millisecond, toDurations(1, 2)...)
	}, harness.Extensions),

	newCase("resolves a uri relative to its ref", func(c *testContext) {
		service, subscriber := c.StartServiceEndpoint(respond.Accepted)
		c.Apply(c.Topic.Subscriber("s", mergeFields(referTo(service), fields{"uri": "/orders?v=2"})))
		c.PublishEvents(cloudevent.New("e", "subject", c.Namespace))
		c.AssertEqual("the target", subscriber.WaitForFirstRequest("e").URI, "/orders?v=2")
	}),

	newCase("delivers to another topic", func(c *testContext) {
		subscriber, next := c.StartEndpoint(respond.Accepted), c.NewTopic("next")
		c.Apply(next, next.Subscriber("last", subscriber.AsDestination()), c.Topic.Subscriber("forward", referTo(next)))
		c.PublishIDs("e")
		subscriber.AssertReceivedThenQuiet("e")
		c.AssertEventMatches(subscriber.WaitForFirstRequest("e").Event, cloudevent.New("e"))
	}),

	newCase("inherits delivery whole, apart from the dead letter sink", func(c *testContext) {
		inheriting, child, sink := c.StartEndpoint(respond.ServerError), c.StartEndpoint(respond.ServerError), c.StartEndpoint(respond.Accepted)
		c.Topic = c.Topic.WithDelivery(addDeadLetterSink(retryQuickly(2), sink))
		c.Apply(c.NewSubscription(inheriting, nil), c.NewSubscription(child, fields{"retry": 1}))
		c.PublishIDs("e")
		sink.AssertReceivedThenQuiet("e", "e")
		inheriting.AssertReceived(testenv.RepeatID(3, "e")...)
		child.AssertReceived(testenv.RepeatID(2, "e")...)
	}),

	newCase("hides the parent's Knative fields behind any one of the child's", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ByAttempt(respond.ServerError, respond.Accepted))
		c.Topic = c.Topic.WithDelivery(fields{"retry": 5, "backoffDelay": longWait, "format": "json"})
		c.Subscribe(subscriber, fields{"retry": 1})
		c.PublishIDs("e")
		subscriber.WaitForDelivery("e")
		c.AssertEqual("Ce-Id", subscriber.WaitForFirstRequest("e").Header.Get("Ce-Id"), "e")
	}),

	newCase("inherits the cap, and lets other fields and annotations hide nothing", func(c *testContext) {
		field, annotated := c.StartEndpoint(respond.ServerError), c.StartEndpoint(respond.ServerError)
		c.Topic = c.Topic.WithDelivery(fields{"retry": 2, "backoffDelay": longWait, "backoffMax": "PT0.3S"})
		c.Apply(c.NewSubscription(field, fields{"maxConcurrency": 5}), c.NewSubscription(annotated, nil).Annotated(annotationPrefix+"backoffMax", "PT0.6S"))
		c.PublishIDs("e")
		annotated.WaitForEvents(testenv.RepeatID(3, "e")...)
		field.AssertReceivedThenQuiet(testenv.RepeatID(3, "e")...)
		annotated.AssertReceived(testenv.RepeatID(3, "e")...)
		c.AssertNeverEarly(field.GetRequests(), toDurations(0.3, 0.3)...)
		c.AssertNeverEarly(annotated.GetRequests(), toDurations(0.6, 0.6)...)
	}, harness.Extensions),

	newCase("prefers a field to its annotation", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ByAttempt(respond.ServerError, respond.Accepted))
		subscription := c.NewSubscription(subscriber, fields{"retry": 1, "backoffDelay": longWait, "backoffMax": "PT0.2S"})
		c.Apply(subscription.Annotated(annotationPrefix+"backoffMax", longWait))
		c.PublishIDs("e")
		subscriber.WaitForDelivery("e")
	}, harness.Extensions),

	newCase("rejects a malformed delivery by name", func(c *testContext) {
		assertDeliveryRejected(c, "retry", fields{"retry": -1})
		assertDeliveryRejected(c, "backoffDelay", fields{"backoffDelay": "1s"})
		assertDeliveryRejected(c, "backofMax", fields{"backofMax": "PT1S"})
	}),

	newCase("rejects a backoffMax that is not a positive duration", func(c *testContext) {
		for _, value := range []string{"PT0S", "-PT1S", "10m"} {
			assertDeliveryRejected(c, "backoffMax", fields{"retry": 1, "backoffMax": value})
		}
	}, harness.Extensions),

	newCase("delivers every event to each subscription, even at one destination", func(c *testContext) {
		shared, other := c.StartEndpoint(respond.Accepted), c.StartEndpoint(respond.Accepted)
		c.Apply(c.NewSubscription(shared, nil), c.NewSubscription(shared, nil), c.NewSubscription(other, nil))
		ids := testenv.GenerateIDs("e", 30)
		c.PublishIDs(ids...)
		shared.AssertReceivedThenQuiet(append(testenv.GenerateIDs("e", 30), ids...)...)
		other.AssertReceived(ids...)
	}),

	newCase("starts a new subscription at the latest event", func(c *testContext) {
		early, late := c.StartEndpoint(respond.Accepted), c.StartEndpoint(respond.Accepted)
		c.Subscribe(early, nil)
		c.PublishIDs("old")
		c.Subscribe(late, nil)
		c.PublishIDs("new")
		late.AssertReceivedThenQuiet("new")
		early.AssertReceived("old", "new")
	}),

	newCase("isolates topics", func(c *testContext) {
		subscriber, other, otherTopic := c.StartEndpoint(respond.Accepted), c.StartEndpoint(respond.Accepted), c.NewTopic("events-2")
		c.Apply(c.NewSubscription(subscriber, nil), otherTopic, otherTopic.Subscriber("other", other.AsDestination()))
		c.PublishIDs("e")
		subscriber.AssertReceivedThenQuiet("e")
		other.AssertReceived()
	}),

	newCase("sends a waiting retry to an edited subscriber", func(c *testContext) {
		old, edited := c.StartEndpoint(respond.ServerError), c.StartEndpoint(respond.Accepted)
		subscription := c.Subscribe(old, retryAtInterval(1000, 500*time.Millisecond))
		c.PublishIDs("waiting")
		old.WaitForEvents("waiting")
		c.Apply(subscription.With(fields{"subscriber": edited.AsDestination()}))
		c.PublishIDs("fresh")
		edited.AssertReceivedThenQuiet("waiting", "fresh")
		c.AssertEqual("the fresh event's requests to the old subscriber", len(old.GetRequestsFor("fresh")), 0)
	}, harness.Extensions),

	newCase("applies an edited policy", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.ServerError), c.StartEndpoint(respond.Accepted)
		subscription := c.Subscribe(subscriber, fields{"retry": 5, "backoffDelay": longWait})
		c.Apply(subscription.WithDelivery(addDeadLetterSink(fields{"retry": 2, "backoffDelay": "PT0.3S"}, sink)))
		c.PublishIDs("e")
		sink.WaitForEvents("e")
		subscriber.AssertReceived(testenv.RepeatID(3, "e")...)
		c.AssertNeverEarly(subscriber.GetRequests(), toDurations(0.3, 0.6)...)
	}),

	newCase("stops delivering for a deleted subscription, and accepting events for a deleted topic", func(c *testContext) {
		deletedSubscriber, retainedSubscriber := c.StartEndpoint(respond.Accepted), c.StartEndpoint(respond.Accepted)
		deleted, retained := c.NewSubscription(deletedSubscriber, nil), c.NewSubscription(retainedSubscriber, nil)
		c.Apply(deleted, retained)
		c.Delete(deleted)
		c.PublishIDs("e")
		retainedSubscriber.AssertReceivedThenQuiet("e")
		deletedSubscriber.AssertReceived()

		addresses, err := c.Deployment.Addresses(c.NewCallContext(), c.Topic)
		c.RequireNoError(err, "getting the topic's addresses")
		c.Delete(retained)
		c.Delete(c.Topic)
		c.WaitUntil(func() error {
			response, err := c.TryPostTo(addresses[0], cloudevent.New("late").EncodeBinary())
			c.RequireNoError(err, "posting")
			if response.Status != http.StatusNotFound {
				return fmt.Errorf("the deleted topic responded %d, expected 404", response.Status)
			}
			return nil
		})
	}),
}

// assertDeliveryRejected checks that a subscription with this delivery is rejected with an error that names field.
func assertDeliveryRejected(c *testContext, field string, delivery fields) {
	c.Helper()
	assertResourceRejected(c, field, c.NewSubscription(c.StartEndpoint(respond.Accepted), delivery))
}

func assertResourceRejected(c *testContext, field string, r harness.Resource) {
	c.Helper()
	if err := c.Deployment.Admit(c.NewCallContext(), c.Topic, r); err == nil {
		c.Errorf("%v was admitted", r.Spec)
	} else {
		c.AssertContains("the error", err.Error(), field)
	}
}
