package cases

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/cloudevent"
	"backstop.dev/conformance/internal/respond"
	"backstop.dev/conformance/internal/testenv"
)

var retryCases = []Case{
	newCase("treats every 2xx as success", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.WithStatusFromID), c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, addDeadLetterSink(retryQuickly(2), sink))
		codes := []string{"200", "201", "202", "204", "206", "299"}
		c.PublishIDs(codes...)
		subscriber.AssertReceivedThenQuiet(codes...)
		sink.AssertReceived()
	}),

	newCase("retries 404, 408, 409, 429 and 5xx", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.WithStatusFromID), c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, addDeadLetterSink(retryQuickly(2), sink))
		codes := []string{"404", "408", "409", "429", "500", "501", "502", "503", "504", "599"}
		c.PublishIDs(codes...)
		sink.AssertReceivedThenQuiet(codes...)
		subscriber.AssertReceived(slices.Repeat(codes, 3)...)
	}),

	newCase("fails permanently on 3xx and other 4xx, and follows no redirect", func(c *testContext) {
		redirectTarget, sink := c.StartEndpoint(respond.Accepted), c.StartEndpoint(respond.Accepted)
		subscriber := c.StartEndpoint(func(r respond.Request) respond.Response {
			return respond.Response{Status: respond.WithStatusFromID(r).Status, Message: cloudevent.Message{Header: http.Header{"Location": {redirectTarget.URL}}}}
		})
		c.Subscribe(subscriber, addDeadLetterSink(retryQuickly(2), sink))
		codes := []string{"301", "302", "303", "304", "307", "308", "400", "401", "403", "405", "410", "413", "415", "422"}
		c.PublishIDs(codes...)
		sink.AssertReceivedThenQuiet(codes...)
		subscriber.AssertReceived(codes...)
		redirectTarget.AssertReceived()
		for _, r := range sink.GetRequests() {
			c.AssertEqual("knativeerrorcode", r.Attributes["knativeerrorcode"], r.ID())
		}
	}),

	newCase("counts a dropped connection as one attempt", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.ForIDs(respond.CloseConnection, "dropped")), c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, addDeadLetterSink(retryAtInterval(2, 300*time.Millisecond), sink))
		c.PublishIDs("dropped")
		sink.AssertReceivedThenQuiet("dropped")
		subscriber.AssertReceived(testenv.RepeatID(3, "dropped")...)
		c.AssertNeverEarly(subscriber.GetRequests(), toDurations(0.3, 0.3)...)
	}, harness.Extensions),

	newCase("retries until a subscriber can be reached", func(c *testContext) {
		subscriber := c.NewUnstartedEndpoint(respond.Accepted)
		server := httptest.NewUnstartedServer(subscriber)
		listener := &rejectingListener{Listener: server.Listener}
		server.Listener = listener
		subscriber.StartServer(server)
		c.Subscribe(subscriber, retryQuickly(100))
		c.PublishIDs("e")
		subscriber.AssertReceivedThenQuiet("e")
	}),

	newCase("retries an attempt that times out", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ByAttempt(respond.Never, respond.Accepted))
		c.Subscribe(subscriber, mergeFields(retryQuickly(20), fields{"timeout": "PT2S"}))
		postedAt := time.Now()
		c.PublishIDs("e")
		subscriber.WaitForDelivery("e")
		if elapsed := subscriber.GetRequests()[1].ArrivedAt.Sub(postedAt); elapsed < 2*time.Second {
			c.Errorf("the retry arrived %v after the event, within the timeout", elapsed)
		}
	}),

	newCase("makes retry plus one attempts, with or without a sink", func(c *testContext) {
		with, without, once, sink := c.StartEndpoint(respond.ServerError), c.StartEndpoint(respond.ServerError), c.StartEndpoint(respond.ServerError), c.StartEndpoint(respond.Accepted)
		c.Apply(c.NewSubscription(with, addDeadLetterSink(retryQuickly(3), sink)), c.NewSubscription(without, retryQuickly(3)), c.NewSubscription(once, fields{"retry": 0}))
		c.PublishIDs("e")
		sink.WaitForEvents("e")
		without.AssertReceivedThenQuiet(testenv.RepeatID(4, "e")...)
		with.AssertReceived(testenv.RepeatID(4, "e")...)
		once.AssertReceived("e")
	}),

	newCase("waits d, 2d, 4d under the exponential policy", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ServerError)
		c.Subscribe(subscriber, fields{"retry": 3, "backoffPolicy": "exponential", "backoffDelay": "PT0.6S"})
		c.AssertRetrySchedule(subscriber, 550*time.Millisecond, toDurations(0.6, 1.2, 2.4)...)
	}),

	newCase("waits 0, d, 2d under the linear policy", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ServerError)
		c.Subscribe(subscriber, fields{"retry": 3, "backoffPolicy": "linear", "backoffDelay": "PT1S"})
		c.AssertRetrySchedule(subscriber, 900*time.Millisecond, toDurations(0, 1, 2)...)
	}),

	newCase("retries exponentially from 200 ms by default", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ServerError)
		c.Subscribe(subscriber, nil)
		c.AssertRetrySchedule(subscriber, 1500*time.Millisecond, toDurations(0.2, 0.4, 0.8, 1.6)...)
	}),

	newCase("defaults a missing policy and delay", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ServerError)
		c.Subscribe(subscriber, fields{"retry": 4})
		c.AssertRetrySchedule(subscriber, 1500*time.Millisecond, toDurations(0.2, 0.4, 0.8, 1.6)...)
	}, harness.Extensions),

	newCase("caps exponential waits at backoffMax", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ServerError)
		c.Subscribe(subscriber, fields{"retry": 5, "backoffPolicy": "exponential", "backoffDelay": "PT0.25S", "backoffMax": "PT0.75S"})
		c.AssertRetrySchedule(subscriber, time.Second, toDurations(0.25, 0.5, 0.75, 0.75, 0.75)...)
	}, harness.Extensions),

	newCase("caps linear waits at backoffMax", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ServerError)
		c.Subscribe(subscriber, fields{"retry": 2147483647, "backoffPolicy": "linear", "backoffDelay": "PT1H", "backoffMax": "PT1S"})
		c.AssertRetrySchedule(subscriber, 900*time.Millisecond, toDurations(0, 1, 1)...)
	}, harness.Extensions),

	newCase("keeps the cap past the attempt where doubling overflows", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.ServerError), c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, addDeadLetterSink(fields{"retry": 100, "backoffPolicy": "exponential", "backoffDelay": "PT0.01S", "backoffMax": "PT0.05S"}, sink))
		c.PublishIDs("e")
		subscriber.WaitForEvents(testenv.RepeatID(50, "e")...)
		sink.WaitForEvents("e")
		subscriber.AssertReceived(testenv.RepeatID(101, "e")...)
		c.AssertNeverEarly(subscriber.GetRequests(), append(toDurations(0.01, 0.02, 0.04), slices.Repeat(toDurations(0.05), 97)...)...)
	}, harness.Extensions),

	newCase("does not overflow on a huge wait", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ServerError)
		c.Subscribe(subscriber, fields{"retry": 2147483647, "backoffPolicy": "linear", "backoffDelay": "P100000D"})
		c.PublishIDs("e")
		subscriber.AssertReceivedThenQuiet("e", "e")
	}, harness.Extensions),

	newCase("counts the wait from the end of the attempt", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ByAttempt(respond.AfterDelay(1500*time.Millisecond, respond.ServerError), respond.Accepted))
		c.Subscribe(subscriber, fields{"retry": 1, "backoffDelay": "PT1S", "backoffPolicy": "exponential"})
		c.PublishIDs("e")
		subscriber.AssertReceivedThenQuiet("e", "e")
		c.AssertNeverEarly(subscriber.GetRequests(), time.Second)
	}),

	newCase("shortens waits at random by backoffJitter, and no further", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ByAttempt(respond.ServerError, respond.Accepted))
		c.Subscribe(subscriber, mergeFields(retryAtInterval(1, 3*time.Second), fields{"backoffJitter": 50}))
		c.WaitUntil(func() error {
			ids := testenv.GenerateIDs("r"+strconv.FormatInt(c.NextSerial(), 10)+"-", 30)
			c.PublishIDs(ids...)
			subscriber.WaitForDelivery(ids...)
			var waits []time.Duration
			for _, id := range ids {
				c.AssertNeverEarly(subscriber.GetRequestsFor(id), 1500*time.Millisecond)
				waits = append(waits, testenv.MeasureRetryGaps(subscriber.GetRequestsFor(id))...)
			}
			if slices.Min(waits) >= 3*time.Second || slices.Max(waits)-slices.Min(waits) < 500*time.Millisecond {
				return fmt.Errorf("the waits range from %v to %v, expected a spread of 500ms that starts below 3s", slices.Min(waits), slices.Max(waits))
			}
			return nil
		})
	}, harness.Extensions),

	newCase("obeys Retry-After beyond backoffMax, up to retryAfterMax", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ByAttempt(respond.WithRetryAfter(429, "2"), respond.WithRetryAfter(503, "86400"), respond.WithRetryAfter(429, "malformed"), respond.WithRetryAfter(500, "60"), respond.Accepted))
		c.Subscribe(subscriber, mergeFields(retryAtInterval(4, 100*time.Millisecond), fields{"retryAfterMax": "PT3S"}))
		c.AssertRetrySchedule(subscriber, 900*time.Millisecond, toDurations(2, 3, 0.1, 0.1)...)
	}, harness.Extensions),

	newCase("obeys a Retry-After date", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, mergeFields(retryQuickly(1), fields{"retryAfterMax": "PT1M"}))
		date := time.Now().Add(4 * time.Second).Truncate(time.Second)
		subscriber.SetResponder(respond.ByAttempt(respond.WithRetryAfter(503, date.UTC().Format(http.TimeFormat)), respond.Accepted))
		c.PublishIDs("e")
		subscriber.WaitForEvents("e", "e")
		if early := date.Sub(subscriber.GetRequests()[1].ArrivedAt); early > 0 {
			c.Errorf("the retry arrived %v before the date", early)
		}
	}),

	newCase("ignores Retry-After unless retryAfterMax is positive", func(c *testContext) {
		responder := respond.ByAttempt(respond.WithRetryAfter(429, "3600"), respond.Accepted)
		unset, zero := c.StartEndpoint(responder), c.StartEndpoint(responder)
		c.Apply(c.NewSubscription(unset, retryQuickly(1)), c.NewSubscription(zero, mergeFields(retryQuickly(1), fields{"retryAfterMax": "PT0S"})))
		c.PublishIDs("e")
		unset.WaitForDelivery("e")
		zero.WaitForDelivery("e")
	}),

	newCase("never lets Retry-After shorten a wait, nor jitter a Retry-After", func(c *testContext) {
		short, long := c.StartEndpoint(respond.ByAttempt(respond.WithRetryAfter(429, "0"), respond.Accepted)), c.StartEndpoint(respond.ByAttempt(respond.WithRetryAfter(429, "2"), respond.Accepted))
		delivery := mergeFields(retryAtInterval(1, 2*time.Second), fields{"retryAfterMax": "PT1M"})
		c.Apply(c.NewSubscription(short, delivery), c.NewSubscription(long, mergeFields(delivery, fields{"backoffJitter": 100})))
		ids := testenv.GenerateIDs("e", 10)
		c.PublishIDs(ids...)
		for _, subscriber := range []*testenv.Endpoint{short, long} {
			subscriber.WaitForDelivery(ids...)
			for _, id := range ids {
				c.AssertNeverEarly(subscriber.GetRequestsFor(id), 2*time.Second)
			}
		}
	}, harness.Extensions),

	newCase("does not queue a short wait behind a long one", func(c *testContext) {
		subscriber := c.StartEndpoint(func(r respond.Request) respond.Response {
			if strings.HasPrefix(r.ID(), "long") {
				return respond.WithRetryAfter(429, "1800")(r)
			}
			return respond.ServerError(r)
		})
		c.Subscribe(subscriber, fields{"retry": 1, "backoffPolicy": "exponential", "backoffDelay": "PT1S", "retryAfterMax": "PT1H"})
		long := testenv.GenerateIDs("long", 20)
		c.PublishIDs(long...)
		subscriber.WaitForEvents(long...)
		c.AssertRetrySchedule(subscriber, time.Second, time.Second)
	}),

	newCase("retries only the subscription that failed", func(c *testContext) {
		healthy, failing := c.StartEndpoint(respond.Accepted), c.StartEndpoint(respond.ByAttempt(respond.ServerError, respond.ServerError, respond.Accepted))
		c.Apply(c.NewSubscription(healthy, retryQuickly(5)), c.NewSubscription(failing, retryQuickly(5)))
		c.PublishIDs("e")
		failing.AssertReceivedThenQuiet(testenv.RepeatID(3, "e")...)
		healthy.AssertReceived("e")
	}),
}

// rejectingListener closes its first three connections unread. Closing the port
// instead would let another case's server bind it.
type rejectingListener struct {
	net.Listener
	acceptCount atomic.Int32
}

func (l *rejectingListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || l.acceptCount.Add(1) > 3 {
			return conn, err
		}
		_ = conn.Close() // Nothing was written, so Close cannot lose data.
	}
}
