package cases

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/cloudevent"
	"backstop.dev/conformance/internal/respond"
	"backstop.dev/conformance/internal/testenv"
)

// Knative's extensions that give an event's partition and offset in Kafka.
const (
	kafkaPartition = "knativekafkapartition"
	kafkaOffset    = "knativekafkaoffset"
)

var replayCases = []Case{
	newCase("replays exactly a window to one subscription, then idles", func(c *testContext) {
		subscriber, sibling := c.StartEndpoint(respond.Accepted), c.StartEndpoint(respond.Accepted)
		subscription := c.NewSubscription(subscriber, nil)
		c.Apply(subscription, c.NewSubscription(sibling, nil))
		h := publishHistory(c, subscriber)
		c.Replay(subscription, h.from, h.to)
		c.PublishIDs("later")
		sibling.WaitForEvents("later")
		subscriber.AssertReceivedThenQuiet(h.listIDs(h.window...)...)
		sibling.AssertReceived(h.listIDs("later")...)
		c.AssertEventMatches(subscriber.GetRequestsFor(h.window[0])[1].Event, cloudevent.New(h.window[0]))
	}),

	newCase("rewinds by startPosition once, and continues", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		subscription := c.Subscribe(subscriber, nil)
		h := publishHistory(c, subscriber)
		subscription = subscription.WithDelivery(fields{"startPosition": h.from})
		c.Apply(subscription)
		twice := h.listIDs(slices.Concat(h.window, h.after)...)
		subscriber.WaitForEvents(twice...)
		c.Apply(subscription.WithDelivery(fields{"maxConcurrency": 7}))
		c.PublishIDs("later")
		subscriber.AssertReceivedThenQuiet(append(twice, "later")...)
	}),

	newCase("replays again for a repeated command", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		subscription := c.Subscribe(subscriber, nil)
		c.PublishIDs("e")
		for n := 1; n <= 2; n++ {
			subscriber.WaitForEvents(testenv.RepeatID(n, "e")...)
			c.Replay(subscription, "earliest", "")
		}
		subscriber.AssertReceivedThenQuiet(testenv.RepeatID(3, "e")...)
	}),

	newCase("starts new subscriptions at earliest, latest or a time, or over a window", func(c *testContext) {
		live, earliest, latest, since, window := c.StartEndpoint(respond.Accepted), c.StartEndpoint(respond.Accepted), c.StartEndpoint(respond.Accepted), c.StartEndpoint(respond.Accepted), c.StartEndpoint(respond.Accepted)
		c.Subscribe(live, nil)
		h := publishHistory(c)
		c.Apply(
			c.NewSubscription(earliest, fields{"startPosition": "earliest"}),
			c.NewSubscription(latest, fields{"startPosition": "latest"}),
			c.NewSubscription(since, fields{"startPosition": h.to}),
			c.NewSubscription(window, nil).Annotated(annotationPrefix+"startPosition", h.from).Annotated(annotationPrefix+"endPosition", h.to),
		)
		c.PublishIDs("later")
		window.WaitForEvents(h.window...)
		earliest.AssertReceivedThenQuiet(h.listIDs("later")...)
		latest.AssertReceived("later")
		since.AssertReceived(append(h.after, "later")...)
		window.AssertReceived(h.window...)
		live.AssertReceived(h.listIDs("later")...)
	}),

	newCase("keeps history from before there was a subscription", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		c.Apply()
		c.PublishIDs("early")
		c.Subscribe(subscriber, fields{"startPosition": "earliest"})
		subscriber.AssertReceivedThenQuiet("early")
	}),

	newCase("replays from the backend's own position", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		subscription := c.Subscribe(subscriber, nil)
		const keyCount = 150 // Enough to reach every partition.
		events, sent := newInterleavedEvents(keyCount, 2)
		c.PublishMessage(cloudevent.EncodeBatch(events...))
		subscriber.WaitForEvents(sent...)
		var offsets []string
		seenPartitions := map[string]bool{}
		for _, id := range sent[keyCount:] {
			if attributes := subscriber.WaitForFirstRequest(id).Attributes; attributes[kafkaOffset] != "" && !seenPartitions[attributes[kafkaPartition]] {
				seenPartitions[attributes[kafkaPartition]] = true
				offsets = append(offsets, attributes[kafkaPartition]+":"+attributes[kafkaOffset])
			}
		}
		c.Replay(subscription, cmp.Or(strings.Join(offsets, ","), strconv.Itoa(keyCount+1)), "") // Sequence numbers start at 1.
		subscriber.AssertReceivedThenQuiet(slices.Concat(sent, sent[keyCount:])...)
	}),

	newCase("skips a backlog by moving to latest", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		subscription := c.Subscribe(subscriber, nil)
		c.Pause(subscription)
		c.PublishIDs(testenv.GenerateIDs("skipped", 10)...)
		c.Replay(subscription, "latest", "")
		c.PublishIDs("kept")
		subscriber.AssertReceivedThenQuiet()
		c.Resume(subscription)
		subscriber.AssertReceivedThenQuiet("kept")
	}),

	newCase("stops at an endPosition in the past, and resumes without it", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		subscription := c.Subscribe(subscriber, nil)
		past := capturePosition()
		c.PublishIDs("before")
		subscriber.WaitForEvents("before")
		c.WaitForCounts(subscription, 0, 0, 0)
		c.Apply(subscription.WithDelivery(fields{"endPosition": past}))
		c.PublishIDs("held")
		subscriber.AssertReceivedThenQuiet("before")
		c.Apply(subscription)
		subscriber.AssertReceivedThenQuiet("before", "held")
	}),

	newCase("stops at an endPosition in the future", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		subscription := c.Subscribe(subscriber, nil)
		c.PublishIDs("first")
		end := time.Now().Add(3 * time.Second)
		c.Apply(subscription.WithDelivery(fields{"endPosition": formatTime(end)}))
		expected := []string{"first"}
		c.PublishIDs("before")
		if time.Until(end) > 10*time.Millisecond {
			expected = append(expected, "before") // On a loaded machine it may have been accepted after end.
		}
		time.Sleep(time.Until(end) + 10*time.Millisecond)
		c.PublishIDs("after")
		subscriber.WaitForEvents(expected...)
		time.Sleep(testenv.QuietPeriod)
		c.AssertEqual("the requests for an event past the end", len(subscriber.GetRequestsFor("after")), 0)
		c.Apply(subscription)
		subscriber.AssertReceivedThenQuiet("first", "before", "after")
	}),

	newCase("delivers nothing for a start after the end, and reports the reason", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		c.Subscribe(c.StartEndpoint(respond.Accepted), nil)
		h := publishHistory(c)
		subscription := c.NewSubscription(subscriber, fields{"startPosition": h.to, "endPosition": h.from})
		c.ApplyWithoutWaiting(subscription) // It need not become Ready.
		reasonPattern := regexp.MustCompile(`(?is)start.*end|end.*start`)
		c.WaitForStatus(subscription, "a message about start and end", func(status harness.Status) bool { return reasonPattern.MatchString(status.Message) })
		c.PublishIDs("later")
		subscriber.AssertReceivedThenQuiet()
	}),

	newCase("rejects a malformed position by name", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		subscription := c.Subscribe(subscriber, nil)
		c.PublishIDs("a")
		assertDeliveryRejected(c, "startPosition", fields{"startPosition": "not-a-position"})
		assertDeliveryRejected(c, "endPosition", fields{"endPosition": "2027-13-45T00:00:00Z"})
		for _, window := range [][2]string{{"not-a-position", ""}, {"earliest", "not-a-position"}} {
			if err := c.GetOperator().Replay(c.NewCallContext(), subscription, window[0], window[1]); err == nil {
				c.Errorf("a replay of %q was accepted", window)
			} else {
				c.AssertContains("the error", err.Error(), "not-a-position")
			}
		}
		c.PublishIDs("b")
		subscriber.AssertReceivedThenQuiet("a", "b")
	}),

	newCase("keeps a waiting retry from before a replay's start, and does not duplicate a later one", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ServerError)
		subscription := c.Subscribe(subscriber, retryAtInterval(1000, 2*time.Second))
		c.PublishIDs("before")
		from := capturePosition()
		c.PublishIDs("within")
		subscriber.WaitForEvents("before", "within")
		c.Pause(subscription)
		c.WaitForStatus(subscription, "no attempt in flight", func(status harness.Status) bool { return status.Backlog == 0 })
		time.Sleep(testenv.QuietPeriod)
		c.Replay(subscription, from, "")
		subscriber.SetResponder(respond.Accepted)
		c.Resume(subscription)
		subscriber.WaitForDelivery("before", "within")
		time.Sleep(2*time.Second + testenv.QuietPeriod)
		c.AssertEqual("the number of successful deliveries", len(subscriber.GetDeliveredIDs()), 2)
	}),

	newCase("bypasses de-duplication in a replay, without the discarded duplicates", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		c.Topic = c.Topic.WithDelivery(deduplicated)
		subscription := c.Subscribe(subscriber, nil)
		c.PublishIDs("a", "a", "b")
		subscriber.WaitForEvents("a", "b")
		c.Replay(subscription, "earliest", "")
		c.PublishIDs("a")
		subscriber.AssertReceivedThenQuiet("a", "b", "a", "b")
	}),

	newCase("replays through the filter", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		subscription := c.NewSubscription(subscriber, nil)
		c.Apply(subscription.With(filterByType("first")))
		c.PublishEvents(cloudevent.New("a", "type", "first"), cloudevent.New("b", "type", "second"))
		subscriber.WaitForEvents("a")
		c.Apply(subscription.With(filterByType("second")))
		c.Replay(subscription, "earliest", "")
		subscriber.WaitForEvents("b")
		time.Sleep(testenv.QuietPeriod)
		c.AssertEqual("the requests for an event that no longer matches", len(subscriber.GetRequestsFor("a")), 1)
	}).restrictTo(testenv.Broker),
}

// trimmedCases evict history, which the in-memory backend shares among all topics.
var trimmedCases = []Case{
	newCase("reports a position that is older than the stored history", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		subscriber.DiscardBodies()
		subscription := c.Subscribe(subscriber, nil)
		from := capturePosition()
		sent := testenv.GenerateIDs("e", 40)
		size := maxEventBytes - 1000
		trim := c.Deployment.Profile.Trim
		if trim != nil {
			size = 100
		}
		for _, id := range sent {
			c.PublishEvents(cloudevent.New(id).WithDataSize(size))
		}
		subscriber.WaitForEvents(sent...)
		c.WaitForCounts(subscription, 0, 0, 0)
		if trim != nil {
			topic, err := trim(c.NewCallContext(), c.Topic)
			c.RequireNoError(err, "trimming")
			c.Apply(topic)
		}
		tooOldPattern := regexp.MustCompile(`(?i)older|oldest|no longer`)
		// An annotation does not increment the generation, so WaitReady may return before the trim.
		c.WaitUntil(func() error {
			var status harness.Status
			err := c.GetOperator().Replay(c.NewCallContext(), subscription, from, "")
			if err == nil {
				status, err = c.GetOperator().Status(c.NewCallContext(), subscription)
			}
			if message := fmt.Sprint(err, " ", status.Message); !tooOldPattern.MatchString(message) {
				return fmt.Errorf("neither the error nor the status reports that position %s is too old: %s", from, message)
			}
			return nil
		})
	}),
}
