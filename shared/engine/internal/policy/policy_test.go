package policy

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"pgregory.net/rapid"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/backoff"
	"backstop.dev/shared/event"
	"backstop.dev/shared/filter"
	"backstop.dev/shared/model"
	"backstop.dev/shared/sender"
)

var now = time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)

// newDelivery returns a delivery at offset 10 that was accepted now.
func newDelivery(attributes ...string) *backend.Delivery {
	var b event.Builder
	attributes = append(attributes, "specversion", "1.0", "id", "1", "source", "/s", "type", "t")
	for i := 0; i < len(attributes); i += 2 {
		b.Set(attributes[i], attributes[i+1])
	}
	e, _ := b.Build(nil)
	e.Accepted = now
	return &backend.Delivery{Event: e, Offset: 10}
}

func newRules() *Rules {
	return &Rules{Delivery: model.DefaultDelivery(), Filters: filter.History{{}}, MaxHops: 5}
}

func TestClassify(t *testing.T) {
	const retried, success = backend.Reason(""), backend.Reason("success")
	for expected, statuses := range map[backend.Reason][]int{
		success:         {200, 202, 299},
		retried:         {0, 404, 408, 409, 429, 500, 503, 600},
		backend.Refused: {101, 301, 400, 401, 410, 413},
	} {
		for _, status := range statuses {
			actual := success
			if f := newRules().Classify("", 5, &sender.Response{Status: status}); f != nil {
				actual = f.Permanent
			}
			if actual != expected {
				t.Errorf("status %d is classified as %q, expected %q", status, actual, expected)
			}
		}
	}
	if f := newRules().Classify("", 6, &sender.Response{Status: http.StatusBadRequest}); f.Permanent != backend.Looped {
		t.Errorf("a 400 past the hop limit is classified as %q", f.Permanent)
	}
	if f := newRules().Classify("", 1, &sender.Response{Err: errors.New("refused")}); string(f.Excerpt) != "refused" {
		t.Errorf("the excerpt is %q, expected the error's text", f.Excerpt)
	}
}

func TestIsDiscarded(t *testing.T) {
	rejecting, _ := filter.Compile(map[string]string{"type": "other"}, nil)
	failed := backend.Progress{Attempts: 1, Failure: &backend.Failure{}}
	seekTo := func(offset int64) Range { return Range{Seek: backend.Seek{Epoch: 1, To: backend.Offsets{offset}}} }
	for name, c := range map[string]struct {
		logRange Range
		filters  filter.History
		progress backend.Progress
		expected bool
	}{
		"a match":                         {filters: filter.History{{}}},
		"accepted before a narrower edit": {filters: filter.History{{}, {From: []int64{11}, Filter: rejecting}}},
		"accepted after a narrower edit":  {filters: filter.History{{}, {From: []int64{10}, Filter: rejecting}}, expected: true},
		"accepted before a wider edit":    {filters: filter.History{{Filter: rejecting}, {From: []int64{11}}}, expected: true},
		"a retry that no longer matches":  {filters: filter.History{{Filter: rejecting}}, progress: failed},
		"a retry that is replayed":        {logRange: seekTo(10), progress: failed, expected: true},
		"a retry before the replay":       {logRange: seekTo(11), progress: failed},
		"untried and skipped by a seek":   {logRange: seekTo(11), expected: true},
		"a dead letter that is replayed":  {logRange: seekTo(10), progress: backend.Progress{DeadLetter: true, Failure: failed.Failure}},
	} {
		rules, d := &Rules{Range: c.logRange, Filters: c.filters}, newDelivery()
		d.Progress = c.progress
		if actual := rules.IsDiscarded(d); actual != c.expected {
			t.Errorf("%s: IsDiscarded returned %t", name, actual)
		}
	}
}

func TestOnlyAnOrderedEventWaitsLongInMemory(t *testing.T) {
	for _, c := range []struct {
		order    model.Order
		key      string
		expected Route
	}{{model.Keyed, "k", ToSubscriber}, {model.Keyed, "", ToQueue}, {model.Ordered, "", ToSubscriber}, {model.Unordered, "k", ToQueue}} {
		rules, d := newRules(), newDelivery("partitionkey", c.key)
		rules.Order, d.InOrder, d.Due = c.order, c.order != model.Unordered, now.Add(time.Minute)
		if actual := rules.GetRoute(d, now); actual != c.expected {
			t.Errorf("order %s, key %q: the route is %d, expected %d", c.order, c.key, actual, c.expected)
		}
	}
}

func TestRedriveRestartsTheTTL(t *testing.T) {
	rules, d := newRules(), newDelivery()
	rules.TTL = time.Minute
	if rules.IsExpired(d, now.Add(time.Minute-1)) || !rules.IsExpired(d, now.Add(time.Minute)) {
		t.Error("the event does not expire exactly at its ttl")
	}
	d.Progress.Redriven = now.Add(time.Hour).UnixMilli()
	if rules.IsExpired(d, now.Add(time.Hour+time.Second)) {
		t.Error("the redriven event has expired")
	}
}

// Whatever the policy, an event that always fails gets Retries+1 attempts at the
// subscriber and as many at the sink, each after a wait within the cap, and is then parked.
func TestFailingEventEndsParked(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rules, d := newRules(), newDelivery()
		rules.Backoff = backoff.Schedule{
			Retries: rapid.IntRange(0, 70).Draw(t, "retries"), Policy: rapid.SampledFrom([]backoff.Policy{backoff.Linear, backoff.Exponential}).Draw(t, "policy"),
			Delay: time.Second, Max: time.Duration(rapid.IntRange(1, 1000).Draw(t, "max")) * time.Second, Jitter: rapid.IntRange(0, 100).Draw(t, "jitter"),
		}
		expected := rules.Backoff.Retries + 1
		if rapid.Bool().Draw(t, "sink") {
			rules.DeadLetterSink, expected = &model.Destination{}, 2*expected
		}
		attemptCount := 0
		for outcome := (Outcome{}); outcome.Action != Park && attemptCount <= expected; attemptCount++ {
			apply := rules.ApplyFailure
			if d.Progress.DeadLetter {
				apply = rules.ApplySinkFailure
			}
			outcome = apply(d, &AttemptFailure{Status: 500, End: now})
			wait := d.Due.Sub(now)
			if outcome.Action == Enqueue && (wait < 0 || wait > rules.Backoff.Max || d.OnSchedule && wait != rules.Backoff.Wait(d.Progress.Attempts)) {
				t.Fatalf("attempt %d is followed by a wait of %s", attemptCount+1, wait)
			}
		}
		if cause := d.Progress.Failure; attemptCount != expected || cause.Reason != backend.Exhausted || cause.Attempts != rules.Backoff.Retries+1 {
			t.Fatalf("parked after %d attempts with %+v, expected %d attempts", attemptCount, cause, expected)
		}
	})
}
