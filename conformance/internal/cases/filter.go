package cases

import (
	"time"

	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/cloudevent"
	"backstop.dev/conformance/internal/respond"
	"backstop.dev/conformance/internal/testenv"
)

// filterExpectation is the filter fields of a Trigger, and the events that match them.
type filterExpectation struct {
	spec        fields
	expectedIDs []string
}

// assertFilterMatches publishes the same four events to one Trigger for each expectation.
func assertFilterMatches(c *testContext, expectations ...filterExpectation) {
	var triggers []harness.Resource
	var subscribers []*testenv.Endpoint
	for _, expectation := range expectations {
		subscriber := c.StartEndpoint(respond.Accepted)
		subscribers, triggers = append(subscribers, subscriber), append(triggers, c.NewSubscription(subscriber, nil).With(expectation.spec))
	}
	c.Apply(triggers...)
	c.PublishEvents(
		cloudevent.New("a", "type", "order.created", "region", "eu", "amount", "10"),
		cloudevent.New("b", "type", "order.deleted", "region", "us", "subject", "a%20b"),
		cloudevent.New("c", "type", "user.created", "region", "EU", "subject", "100%"),
	)
	c.PublishMessage(cloudevent.NewMessage(cloudevent.StructuredType, `{"specversion":"1.0","id":"d","source":"/other","type":"user.deleted","amount":250,"urgent":true,"subject":"a b"}`))
	for i, expectation := range expectations {
		subscribers[i].WaitForEvents(expectation.expectedIDs...)
	}
	time.Sleep(testenv.QuietPeriod)
	for i, expectation := range expectations {
		if err := testenv.CheckCountsEqual(subscribers[i].GetAttemptCounts(), testenv.CountIDs(expectation.expectedIDs)); err != nil {
			c.Errorf("filter %v: %v", expectation.spec, err)
		}
	}
}

var filterCases = []Case{
	newCase("filters on attributes: all present, equal and in the same case", func(c *testContext) {
		assertFilterMatches(c,
			filterExpectation{fields{"filter": fields{}}, []string{"a", "b", "c", "d"}},
			filterExpectation{filterByAttributes(fields{"region": "eu"}), []string{"a"}},
			filterExpectation{filterByAttributes(fields{"region": ""}), []string{"a", "b", "c"}},
			filterExpectation{filterByAttributes(fields{"source": "/conformance", "type": "order.deleted"}), []string{"b"}},
			filterExpectation{filterByAttributes(fields{"source": "/other", "type": "order.deleted"}), nil},
		)
	}).restrictTo(testenv.Broker),

	newCase("filters by exact, prefix and suffix", func(c *testContext) {
		assertFilterMatches(c,
			filterExpectation{filterByExpressions(matchExact("type", "order.created")), []string{"a"}},
			filterExpectation{filterByExpressions(fields{"prefix": fields{"type": "order."}}), []string{"a", "b"}},
			filterExpectation{filterByExpressions(fields{"suffix": fields{"type": ".created"}}), []string{"a", "c"}},
			filterExpectation{filterByExpressions(fields{"prefix": fields{"type": "user."}}, fields{"suffix": fields{"type": ".created"}}), []string{"c"}},
			filterExpectation{filterByExpressions(fields{"exact": fields{"amount": "250", "urgent": "true"}}), []string{"d"}},
		)
	}).restrictTo(testenv.Broker),

	newCase("filters by all, any and not", func(c *testContext) {
		eu, us := matchExact("region", "eu"), matchExact("region", "us")
		assertFilterMatches(c,
			filterExpectation{filterByExpressions(fields{"any": []fields{eu, us}}), []string{"a", "b"}},
			filterExpectation{filterByExpressions(fields{"all": []fields{us, matchExact("type", "order.deleted")}}), []string{"b"}},
			filterExpectation{filterByExpressions(fields{"not": eu}), []string{"b", "c", "d"}},
			filterExpectation{filterByExpressions(fields{"any": []fields{matchExact("id", "a"), {"not": fields{"any": []fields{eu, us}}}}}), []string{"a", "c", "d"}},
		)
	}).restrictTo(testenv.Broker),

	newCase("filters by CESQL, where an error is no match", func(c *testContext) {
		assertFilterMatches(c,
			filterExpectation{filterByExpressions(fields{"cesql": "type LIKE '%.created' AND region = 'eu'"}), []string{"a"}},
			filterExpectation{filterByExpressions(fields{"cesql": "amount > 100"}), []string{"d"}},
			filterExpectation{filterByExpressions(fields{"cesql": "NOT (EXISTS region)"}), []string{"d"}},
			filterExpectation{filterByExpressions(fields{"cesql": "missing = 'x'"}), nil},
		)
	}).restrictTo(testenv.Broker),

	newCase("lets filters override filter", func(c *testContext) {
		assertFilterMatches(c, filterExpectation{mergeFields(filterByType("order.deleted"), filterByExpressions(fields{"suffix": fields{"type": ".created"}})), []string{"a", "c"}})
	}).restrictTo(testenv.Broker),

	newCase("filters on percent-decoded values", func(c *testContext) {
		assertFilterMatches(c,
			filterExpectation{filterByAttributes(fields{"subject": "a b"}), []string{"b", "d"}},
			filterExpectation{filterByExpressions(matchExact("subject", "100%")), []string{"c"}},
			filterExpectation{filterByExpressions(fields{"cesql": "subject = 'a b'"}), []string{"b", "d"}},
		)
	}, harness.Extensions).restrictTo(testenv.Broker),

	newCase("rejects an unsupported or malformed filter", func(c *testContext) {
		trigger := c.NewSubscription(c.StartEndpoint(respond.Accepted), nil)
		assertResourceRejected(c, "regex", trigger.With(filterByExpressions(fields{"regex": fields{"type": ".*"}})))
		assertResourceRejected(c, "cesql", trigger.With(filterByExpressions(fields{"cesql": "type = = 1"})))
	}).restrictTo(testenv.Broker),

	newCase("applies an edited filter to later events", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		trigger := c.NewSubscription(subscriber, nil)
		c.Apply(trigger.With(filterByType("first")))
		c.PublishEvents(cloudevent.New("a", "type", "first"))
		subscriber.WaitForEvents("a")
		c.Apply(trigger.With(filterByType("second")))
		c.PublishEvents(cloudevent.New("b", "type", "first"), cloudevent.New("c", "type", "second"))
		subscriber.AssertReceivedThenQuiet("a", "c")
	}).restrictTo(testenv.Broker),
}
