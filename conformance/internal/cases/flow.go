package cases

import (
	"time"

	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/respond"
	"backstop.dev/conformance/internal/testenv"
)

var flowCases = []Case{
	newCase("delivers events concurrently", func(c *testContext) {
		blocking, release := respond.AfterRelease(respond.Accepted)
		subscriber := c.StartEndpoint(blocking)
		c.Subscribe(subscriber, nil)
		sent := testenv.GenerateIDs("e", 100)
		c.PublishInBatches(sent)
		subscriber.WaitForEvents(sent...)
		release()
		subscriber.WaitForDelivery(sent...)
	}, harness.Extensions),

	newCase("limits requests in flight to maxConcurrency", func(c *testContext) {
		blocking, release := respond.AfterRelease(respond.AfterDelay(5*time.Millisecond, respond.ByAttempt(respond.ServerError, respond.Accepted)))
		subscriber := c.StartEndpoint(blocking)
		c.Subscribe(subscriber, mergeFields(retryQuickly(1), fields{"maxConcurrency": 3}))
		sent := testenv.GenerateIDs("e", 20)
		c.PublishIDs(sent...)
		subscriber.WaitForRequestCount(3)
		time.Sleep(testenv.QuietPeriod)
		release()
		subscriber.WaitForDelivery(sent...)
		c.AssertEqual("the maximum number of requests in flight", subscriber.GetMaxInFlight(), 3)
	}, harness.Extensions),

	newCase("sends at rateLimit, neither faster nor much slower, retries included", func(c *testContext) {
		const rate, eventCount = 10, 30
		subscriber := c.StartEndpoint(respond.ByAttempt(respond.ServerError, respond.Accepted))
		c.Subscribe(subscriber, mergeFields(retryQuickly(1), fields{"rateLimit": rate}))
		sent, start := testenv.GenerateIDs("e", eventCount), time.Now()
		c.PublishInBatches(sent)
		subscriber.WaitForDelivery(sent...)
		// A token bucket may start with one second's tokens.
		requests := subscriber.GetRequests()
		for i, r := range requests {
			if allowed := rate * (1 + r.ArrivedAt.Sub(start).Seconds()); float64(i) > allowed {
				c.Fatalf("request %d arrived after %v, at a rateLimit of %d", i+1, r.ArrivedAt.Sub(start), rate)
			}
		}
		// After the initial burst, each window of rate requests should span one
		// second. A CPU stall lengthens only the windows that contain it.
		const maxWindow = 1500 * time.Millisecond
		var windows []time.Duration
		for i := 2 * rate; i < len(requests); i++ {
			windows = append(windows, requests[i].ArrivedAt.Sub(requests[i-rate].ArrivedAt))
		}
		if median := testenv.ComputeMedian(windows); median > maxWindow {
			c.Errorf("%d requests took a median of %v at a rateLimit of %d, expected at most %v", rate, median, rate, maxWindow)
		}

	}, harness.Extensions),

	newCase("sends once to a subscriber that is slower than the backoff", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.ForIDs(respond.AfterDelay(5*time.Second, respond.Accepted), "slow")), c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, addDeadLetterSink(fields{"retry": 2, "backoffDelay": "PT0.1S", "timeout": "PT1M"}, sink))
		c.PublishIDs("slow")
		subscriber.WaitForDelivery("slow")
		subscriber.AssertReceivedThenQuiet("slow")
		sink.AssertReceived()
	}),

	newCase("counts no attempt for queued events", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.AfterDelay(400*time.Millisecond, respond.Accepted)), c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, addDeadLetterSink(fields{"retry": 0, "maxConcurrency": 1}, sink))
		sent := testenv.GenerateIDs("e", 12)
		c.PublishInBatches(sent)
		subscriber.WaitForDelivery(sent...)
		subscriber.AssertReceivedThenQuiet(sent...)
		sink.AssertReceived()
	}, harness.Extensions),

	newCase("delivers a fresh event while thousands wait for a retry", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ServerError)
		c.Subscribe(subscriber, fields{"retry": 3, "backoffDelay": longWait, "maxConcurrency": 16})
		waiting := testenv.GenerateIDs("w", 2000)
		c.PublishInBatches(waiting)
		subscriber.WaitForEvents(waiting...)
		c.PublishIDs("fresh")
		subscriber.AssertReceivedThenQuiet(append(waiting, "fresh")...)
	}, harness.Extensions),

	newCase("lets no hung or failing subscriber delay another", func(c *testContext) {
		hung, failing, healthy := c.StartEndpoint(respond.Never), c.StartEndpoint(respond.ServerError), c.StartEndpoint(respond.Accepted)
		lowConcurrency := fields{"maxConcurrency": 4}
		c.Apply(c.NewSubscription(hung, lowConcurrency), c.NewSubscription(failing, mergeFields(lowConcurrency, fields{"retry": 1, "backoffDelay": longWait})), c.NewSubscription(healthy, lowConcurrency))
		sent := testenv.GenerateIDs("e", 1200)
		c.PublishInBatches(sent)
		healthy.AssertReceivedThenQuiet(sent...)
	}, harness.Extensions),
}
