package executor

import (
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/engine/internal/policy"
	"backstop.dev/shared/event"
)

// DurationBuckets are the upper bounds of the histogram of request durations.
var DurationBuckets = [...]time.Duration{
	5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, time.Minute,
}

// Counts counts events since the subscription entered this process's model.
type Counts struct {
	Delivered uint64 `json:"delivered"`
	// Failed counts each event's failed attempts at the subscriber.
	Failed  uint64 `json:"failed"`
	Replies uint64 `json:"replies"`
	// Exhausted, Refused, Expired and Looped count the permanent failures.
	Exhausted uint64 `json:"exhausted"`
	Refused   uint64 `json:"refused"`
	Expired   uint64 `json:"expired"`
	Looped    uint64 `json:"looped"`
	// DeadLettered counts those that the sink accepted, and Parked the rest.
	DeadLettered uint64 `json:"deadLettered"`
	Parked       uint64 `json:"parked"`
}

// Histogram holds the durations of the requests with one class of status.
type Histogram struct {
	// Buckets counts the requests up to each of DurationBuckets, and then the
	// longer ones. It is not cumulative.
	Buckets [len(DurationBuckets) + 1]uint64
	Sum     time.Duration
}

// Metrics counts a subscription's results. It outlives the subscription's executors.
type Metrics struct {
	delivered, failed, replies, deadLettered, parked atomic.Uint64
	exhausted, refused, expired, looped, malformed   atomic.Uint64
	durations                                        [6]struct {
		buckets [len(DurationBuckets) + 1]atomic.Uint64
		sum     atomic.Int64
	}
	// failingSince is in Unix milliseconds, or 0 after a success.
	failingSince atomic.Int64

	failureLog
}

// NewMetrics returns zero Metrics that log failures to logger.
func NewMetrics(logger *slog.Logger) *Metrics {
	m := new(Metrics)
	m.logger, m.metrics = logger, m
	return m
}

func (m *Metrics) recordDuration(status int, duration time.Duration) {
	class := &m.durations[min(status/100, len(m.durations)-1)]
	bucket, _ := slices.BinarySearch(DurationBuckets[:], duration)
	class.buckets[bucket].Add(1)
	class.sum.Add(int64(duration))
}

func (m *Metrics) recordSuccess(eventCount int) {
	m.delivered.Add(uint64(eventCount))
	if m.failingSince.Load() != 0 {
		m.failingSince.Store(0)
	}
}

func (m *Metrics) recordOutcome(e *event.Event, stage Stage, outcome policy.Outcome) {
	reason := outcome.Failure.Reason
	if stage != ToDeadLetterSink && reason != backend.Expired {
		m.failingSince.CompareAndSwap(0, outcome.Failure.At.UnixMilli())
	}
	m.recordFailure(e, stage, outcome)
	if outcome.Action == policy.Park {
		m.parked.Add(1)
	}
	if stage == ToDeadLetterSink {
		return // its reason was counted when it became a dead letter
	}
	switch reason {
	case backend.Exhausted:
		m.exhausted.Add(1)
	case backend.Refused:
		m.refused.Add(1)
	case backend.Expired:
		m.expired.Add(1)
	case backend.Looped:
		m.looped.Add(1)
	}
}

// GetCounts returns the totals.
func (m *Metrics) GetCounts() Counts {
	return Counts{
		Delivered: m.delivered.Load(), Failed: m.failed.Load(), Replies: m.replies.Load(),
		Exhausted: m.exhausted.Load(), Refused: m.refused.Load(), Expired: m.expired.Load(), Looped: m.looped.Load(),
		DeadLettered: m.deadLettered.Load(), Parked: m.parked.Load(),
	}
}

// GetMalformedCount returns how many records were parked because they were not CloudEvents.
func (m *Metrics) GetMalformedCount() int64 { return int64(m.malformed.Load()) }

// GetFailingSince returns the time of the first failure after the last success, or zero.
func (m *Metrics) GetFailingSince() time.Time {
	if since := m.failingSince.Load(); since != 0 {
		return time.UnixMilli(since)
	}
	return time.Time{}
}

// GetDurations returns the histogram of requests to the subscriber for each first
// digit of the status. Index 0 is for no response.
func (m *Metrics) GetDurations() (histograms [6]Histogram) {
	for i := range histograms {
		class := &m.durations[i]
		for b := range class.buckets {
			histograms[i].Buckets[b] = class.buckets[b].Load()
		}
		histograms[i].Sum = time.Duration(class.sum.Load())
	}
	return histograms
}
