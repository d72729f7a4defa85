package cases

import (
	"fmt"
	"net/http"

	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/cloudevent"
	"backstop.dev/conformance/internal/respond"
	"backstop.dev/conformance/internal/testenv"
)

// A new subscription starts where the log ended when the manifest was read,
// however long it takes to open.
var fanOutCases = []Case{
	newCase("delivers to 300 subscriptions added by one edit, once the edit is visible", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		c.Apply()
		c.PublishIDs("before-edit")
		subscriptions := newNumberedSubscriptions(c, subscriber, 300)
		c.ApplyWithoutWaiting(subscriptions...)
		c.WaitUntilVisible(subscriptions[0])
		c.PublishIDs("after-edit")
		assertEachReceivedOnce(c, subscriber, len(subscriptions), "after-edit")
	}),

	// Its first barrier waits until the other cases have ended.
	newCase("delivers to 3,000 Triggers at a first start, once ingress responds with 202", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		subscriptions := newNumberedSubscriptions(c, subscriber, 3000)
		c.ScaleReplicas(0)
		c.ApplyWithoutWaiting(append(subscriptions, c.Topic)...)
		c.StartReplicaWithoutWaiting()
		c.WaitUntil(func() error {
			response, err := c.TryPost(cloudevent.New("first").EncodeBinary())
			if err == nil && response.Status != http.StatusAccepted {
				return fmt.Errorf("ingress responded %d %s, expected 202", response.Status, response.Body)
			}
			return err
		})
		assertEachReceivedOnce(c, subscriber, len(subscriptions), "first")
	}).restrictTo(testenv.Broker),
}

// newNumberedSubscriptions returns count subscriptions, each to its own path under subscriber.URL.
func newNumberedSubscriptions(c *testContext, subscriber *testenv.Endpoint, count int) []harness.Resource {
	var subscriptions []harness.Resource
	for _, name := range testenv.GenerateIDs("sub-", count) {
		subscriptions = append(subscriptions, c.Topic.Subscriber(name, fields{"uri": subscriber.URL + "/" + name}))
	}
	return subscriptions
}

// assertEachReceivedOnce checks that each numbered subscription delivers the event id, and no other.
func assertEachReceivedOnce(c *testContext, subscriber *testenv.Endpoint, subscriptionCount int, id string) {
	c.Helper()
	c.WaitForCount("the number of requests for "+id, int64(subscriptionCount), func() int64 { return int64(subscriber.GetAttemptCounts()[id]) })
	subscriber.AssertReceivedThenQuiet(testenv.RepeatID(subscriptionCount, id)...)
	uris := map[string]bool{}
	for _, r := range subscriber.GetRequests() {
		uris[r.URI] = true
	}
	c.AssertEqual("the number of subscriptions that delivered "+id, len(uris), subscriptionCount)
}
