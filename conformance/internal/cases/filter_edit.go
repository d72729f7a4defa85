package cases

import (
	"fmt"
	"slices"
	"time"

	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/cloudevent"
	"backstop.dev/conformance/internal/respond"
	"backstop.dev/conformance/internal/testenv"
)

// An event is matched against the filter that was in force when it was accepted.
// A replay matches events again, against the current filter.

var filterEditCases = []Case{
	newCase("matches a paused backlog against the filter at acceptance", func(c *testContext) {
		assertBacklogKeepsFilter(c, doNothing)
	}).restrictTo(testenv.Broker),

	newCase("retries waiting events that an edited filter excludes", func(c *testContext) {
		assertRetriesSurviveFilterEdit(c, doNothing)
	}).restrictTo(testenv.Broker),

	newCase("matches each part of a backlog against its own edited filter", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		trigger := c.NewSubscription(subscriber, nil)
		c.Apply(trigger)
		c.Pause(trigger)
		var expected []string
		for i, filterType := range []string{"a", "b", "a", "c", "b"} {
			c.Apply(trigger.With(filterByType(filterType)))
			idsByType := publishEachType(c, fmt.Sprint("edit", i), 5, "a", "b", "c")
			expected = append(expected, idsByType[filterType]...)
		}
		c.Resume(trigger)
		subscriber.AssertReceivedThenQuiet(expected...)
	}).restrictTo(testenv.Broker),
}

var filterEditRestartCases = []Case{
	newCase("matches a paused backlog against the filter at acceptance", func(c *testContext) {
		assertBacklogKeepsFilter(c, func() { restartAfter(c, doNothing) })
	}).restrictTo(testenv.Broker),

	newCase("retries waiting events that an edited filter excludes", func(c *testContext) {
		assertRetriesSurviveFilterEdit(c, func() { restartAfter(c, doNothing) })
	}).restrictTo(testenv.Broker),

	newCase("applies a filter edited while stopped only to later events", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		trigger := c.NewSubscription(subscriber, nil).With(filterByType("a"))
		c.Apply(trigger)
		c.Pause(trigger)
		before := publishEachType(c, "before", 20, "a", "b")
		// These are the barriers of restartAfter, with the edit between the last two.
		c.WaitForGroup()
		c.ScaleReplicas(0)
		c.ApplyWithoutWaiting(trigger.With(filterByType("b")))
		c.ScaleReplicas(1)
		c.WaitUntilReady(trigger)
		after := publishEachType(c, "after", 20, "a", "b")
		c.Resume(trigger)
		subscriber.AssertReceivedThenQuiet(slices.Concat(before["a"], after["b"])...)
	}).restrictTo(testenv.Broker),
}

var filterEditCrashCases = []Case{
	newCase("matches a paused backlog against the filter at acceptance", func(c *testContext) {
		assertBacklogKeepsFilter(c, func() { crashAfter(c, doNothing) })
	}).restrictTo(testenv.Broker),

	newCase("retries waiting events that an edited filter excludes", func(c *testContext) {
		assertRetriesSurviveFilterEdit(c, func() { crashAfter(c, doNothing) })
	}).restrictTo(testenv.Broker),
}

var filterEditReplicaCases = []Case{
	newCase("matches a paused backlog against the filter at acceptance", func(c *testContext) {
		addSecondReplica(c)
		assertBacklogKeepsFilter(c, func() { rebalanceReplicas(c, doNothing) })
	}).restrictTo(testenv.Broker),

	newCase("retries waiting events that an edited filter excludes", func(c *testContext) {
		addSecondReplica(c)
		assertRetriesSurviveFilterEdit(c, func() { rebalanceReplicas(c, doNothing) })
	}).restrictTo(testenv.Broker),

	newCase("shares a filter edited in one replica's manifest with the other", func(c *testContext) {
		addSecondReplica(c)
		widened, narrowed := c.StartEndpoint(respond.Accepted), c.StartEndpoint(respond.Accepted)
		onlyA := filterByExpressions(matchExact("type", "a"))
		aOrB := filterByExpressions(fields{"any": []fields{matchExact("type", "a"), matchExact("type", "b")}})
		widenedTrigger, narrowedTrigger := c.NewSubscription(widened, nil), c.NewSubscription(narrowed, nil)
		c.Apply(widenedTrigger.With(onlyA), narrowedTrigger.With(aOrB))
		c.ApplyToReplica(0, narrowedTrigger.With(onlyA))
		c.ApplyToReplica(1, widenedTrigger.With(aOrB))
		first := publishEachType(c, "first", 300, "a", "b")
		widened.WaitForEvents(slices.Concat(first["a"], first["b"])...)

		// Both replicas reload. Each still has one Trigger's old filter, which must not count as an edit.
		c.Subscribe(c.StartEndpoint(respond.Accepted), paused)
		time.Sleep(testenv.QuietPeriod)
		second := publishEachType(c, "second", 300, "a", "b")
		widened.AssertReceivedThenQuiet(slices.Concat(first["a"], first["b"], second["a"], second["b"])...)
		narrowed.AssertReceived(slices.Concat(first["a"], second["a"])...)
	}, harness.Manifests).restrictTo(testenv.Broker),
}

// publishEachType publishes count events of each type, and returns their ids by type.
func publishEachType(c *testContext, idPrefix string, count int, eventTypes ...string) map[string][]string {
	c.Helper()
	idsByType := map[string][]string{}
	for _, eventType := range eventTypes {
		idsByType[eventType] = testenv.GenerateIDs(idPrefix+"-"+eventType+"-", count)
		// Small batches reach every replica and several partitions.
		for batch := range slices.Chunk(idsByType[eventType], 50) {
			c.PublishInBatches(batch, "type", eventType)
		}
	}
	return idsByType
}

// assertBacklogKeepsFilter edits a paused Trigger's filter from type a to type b,
// with events of both types on either side of the edit, and then calls disrupt.
func assertBacklogKeepsFilter(c *testContext, disrupt func()) {
	subscriber := c.StartEndpoint(respond.Accepted)
	trigger := c.NewSubscription(subscriber, fields{"maxConcurrency": 16}).With(filterByType("a"))
	c.Apply(trigger)
	c.Pause(trigger)
	beforeA := publishEachType(c, "before", 1000, "a")["a"]
	beforeB := publishEachType(c, "before", 20, "b")["b"]
	c.Apply(trigger.With(filterByType("b")))
	after := publishEachType(c, "after", 20, "a", "b")
	disrupt()
	c.Resume(trigger)
	expected := slices.Concat(beforeA, after["b"])
	subscriber.AssertReceivedThenQuiet(expected...)
	c.WaitForCounts(trigger, 0, 0, 0)

	c.Replay(trigger, "earliest", "")
	subscriber.AssertReceivedThenQuiet(slices.Concat(expected, beforeB, after["b"])...)
}

// assertRetriesSurviveFilterEdit edits the filters of a keyed and an unordered
// Trigger so that they exclude an event that awaits a retry, and then calls
// disrupt. On the keyed Trigger, a second excluded event is blocked behind it.
func assertRetriesSurviveFilterEdit(c *testContext, disrupt func()) {
	keyed, unordered := c.StartEndpoint(respond.ForIDs(respond.ServerError, "k-0")), c.StartEndpoint(respond.ForIDs(respond.ServerError, "k-0"))
	policy := retryAtInterval(1000, time.Second)
	keyedTrigger, unorderedTrigger := c.NewSubscription(keyed, mergeFields(policy, keyedOrder)), c.NewSubscription(unordered, policy)
	newEvent := func(index int, eventType string) cloudevent.Event {
		return cloudevent.NewKeyed("k", index).WithAttributes("type", eventType)
	}
	c.Apply(keyedTrigger.With(filterByType("a")), unorderedTrigger.With(filterByType("a")))
	c.PublishEvents(newEvent(0, "a"), newEvent(1, "a"))
	keyed.WaitForEvents("k-0")
	unordered.WaitForEvents("k-0", "k-1")
	c.Apply(keyedTrigger.With(filterByType("b")), unorderedTrigger.With(filterByType("b")))
	c.PublishEvents(newEvent(2, "a"), newEvent(3, "b"))
	disrupt()

	expected := []string{"k-0", "k-1", "k-3"}
	keyed.SetResponder(respond.Accepted)
	unordered.SetResponder(respond.Accepted)
	keyed.WaitForDelivery(expected...)
	unordered.WaitForDelivery(expected...)
	time.Sleep(testenv.QuietPeriod)
	assertInOrder(c, keyed, expected, getPartitionKey)
	c.AssertEqual("the keyed Trigger's requests for k-2", len(keyed.GetRequestsFor("k-2")), 0)
	c.AssertEqual("the unordered Trigger's requests for k-2", len(unordered.GetRequestsFor("k-2")), 0)
}
