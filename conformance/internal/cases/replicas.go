package cases

import (
	"errors"
	"fmt"
	"time"

	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/cloudevent"
	"backstop.dev/conformance/internal/respond"
	"backstop.dev/conformance/internal/testenv"
)

// Each of replicaCases calls a prefix of this sequence, so that their barriers
// match: addSecondReplica, rebalanceReplicas, killOneReplicaAfter.

func addSecondReplica(c *testContext) {
	c.Helper()
	c.ScaleReplicas(2)
}

// rebalanceReplicas goes from two replicas to three, to one, through a clean restart,
// and back to two. It calls beforeEachStep before each step down to zero.
func rebalanceReplicas(c *testContext, beforeEachStep func()) {
	c.Helper()
	c.WaitForGroup()
	for _, replicas := range []int{3, 1, 0} {
		beforeEachStep()
		c.ScaleReplicas(replicas)
	}
	c.ScaleReplicas(2)
}

// killOneReplicaAfter calls prepare, and kills the older of the two replicas.
func killOneReplicaAfter(c *testContext, prepare func()) {
	c.Helper()
	c.WaitForGroup()
	prepare()
	c.KillOldestReplica()
}

var replicaCases = []Case{
	newCase("shares a subscription's work, with no duplicates", func(c *testContext) {
		addSecondReplica(c)
		blocking, release := respond.AfterRelease(respond.Accepted)
		subscriber := c.StartEndpoint(blocking)
		c.Subscribe(subscriber, fields{"maxConcurrency": 2, "order": "unordered"})
		var sent []string
		c.WaitUntil(func() error { // maxConcurrency is per replica, so a third request is from the second replica.
			if subscriber.GetMaxInFlight() > 2 {
				return nil
			}
			if more := testenv.GenerateIDs(fmt.Sprint("e", len(sent), "-"), 20); len(sent) < 5000 {
				c.PublishIDs(more...)
				sent = append(sent, more...)
			}
			return errors.New("only one replica delivers")
		})
		release()
		subscriber.AssertReceivedThenQuiet(sent...)
		if maxInFlight := subscriber.GetMaxInFlight(); maxInFlight > 4 {
			c.Errorf("%d requests were in flight, at a maxConcurrency of 2 on two replicas", maxInFlight)
		}
	}),

	newCase("retries on schedule, once each", func(c *testContext) {
		addSecondReplica(c)
		subscriber, sink := c.StartEndpoint(respond.ServerError), c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, addDeadLetterSink(retryAtInterval(3, 2*time.Second), sink))
		sent := testenv.GenerateIDs("e", 12)
		first := true
		rebalanceReplicas(c, func() {
			if first {
				c.PublishIDs(sent...)
				subscriber.WaitForEvents(sent...)
			}
			first = false
		})
		sink.AssertReceivedThenQuiet(sent...)
		for _, id := range sent {
			c.AssertEqual("the attempts at "+id, len(subscriber.GetRequestsFor(id)), 4)
			c.AssertNeverEarly(subscriber.GetRequestsFor(id), toDurations(2, 2, 2)...)
		}
	}),

	newCase("loses nothing through scaling and a kill, and duplicates only events in flight", func(c *testContext) {
		const concurrency = 4
		subscriber := c.StartEndpoint(respond.AfterDelay(5*time.Millisecond, respond.FailEveryNth(7)))
		c.Subscribe(subscriber, mergeFields(retryAtInterval(1000, 200*time.Millisecond), fields{"order": "unordered", "maxConcurrency": concurrency}))
		addSecondReplica(c)
		traffic := c.StartTraffic()
		rebalanceReplicas(c, traffic.WaitForProgress)
		killOneReplicaAfter(c, func() {
			traffic.WaitForProgress()
			if n := countDuplicates(subscriber); n > 3*concurrency {
				c.Errorf("clean scaling duplicated %d events", n)
			}
		})
		traffic.WaitForProgress()
		subscriber.WaitForDelivery(traffic.Stop()...)
	}),

	newCase("keeps each key in order through scaling and a kill, while another is blocked", func(c *testContext) {
		defaultResponder := respond.FailEveryNth(25)
		subscriber := c.StartEndpoint(func(r respond.Request) respond.Response {
			if r.ID() == "blocked-0" {
				return respond.ServerError(r)
			}
			return defaultResponder(r)
		})
		c.Subscribe(subscriber, mergeFields(retryAtInterval(1_000_000, 200*time.Millisecond), keyedOrder))
		c.PublishEvents(cloudevent.NewKeyed("blocked", 0), cloudevent.NewKeyed("blocked", 1))
		addSecondReplica(c)
		traffic := c.StartTraffic()
		rebalanceReplicas(c, traffic.WaitForProgress)
		killOneReplicaAfter(c, traffic.WaitForProgress)
		traffic.WaitForProgress()
		accepted := traffic.Stop()
		subscriber.WaitForDelivery(accepted...)
		subscriber.SetResponder(respond.Accepted)
		subscriber.WaitForDelivery("blocked-0", "blocked-1")
		assertInOrder(c, subscriber, append(accepted, "blocked-0", "blocked-1"), getPartitionKey)
	}),

	newCase("stays paused on every replica, retries included", func(c *testContext) {
		addSecondReplica(c)
		assertPauseSurvives(c, func() { rebalanceReplicas(c, doNothing) })
	}, harness.Operations),

	newCase("replays exactly a window, and not again after a restart", func(c *testContext) {
		addSecondReplica(c)
		byField, byCommand := c.StartEndpoint(respond.Accepted), c.StartEndpoint(respond.Accepted)
		first, second := c.NewSubscription(byField, nil), c.NewSubscription(byCommand, nil)
		c.Apply(first, second)
		h := publishHistory(c, byField, byCommand)
		c.Apply(first.WithDelivery(fields{"startPosition": h.from, "endPosition": h.to}))
		c.Replay(second, h.from, h.to)
		expected := h.listIDs(h.window...)
		byField.WaitForEvents(expected...)
		byCommand.AssertReceivedThenQuiet(expected...)
		rebalanceReplicas(c, doNothing)
		time.Sleep(testenv.QuietPeriod)
		byField.AssertReceived(expected...)
		byCommand.AssertReceived(expected...)
	}, harness.Operations),

	newCase("de-duplicates across replicas", func(c *testContext) {
		addSecondReplica(c)
		subscriber := c.StartEndpoint(respond.Accepted)
		c.Topic = c.Topic.WithDelivery(deduplicated)
		c.Subscribe(subscriber, nil)
		sent := testenv.GenerateIDs("e", 20)
		publishConcurrently(c, sent)
		subscriber.AssertReceivedThenQuiet(sent...)
	}),
}
