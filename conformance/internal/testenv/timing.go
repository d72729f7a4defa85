package testenv

import (
	"fmt"
	"slices"
	"time"

	"backstop.dev/conformance/internal/cloudevent"
	"backstop.dev/conformance/internal/respond"
)

// MeasureRetryGaps returns the time from the end of each attempt to the start
// of the next. An attempt without a response is measured from its start.
func MeasureRetryGaps(attempts []respond.Request) []time.Duration {
	var gaps []time.Duration
	for i := 1; i < len(attempts); i++ {
		end := attempts[i-1].RespondedAt
		if end.IsZero() {
			end = attempts[i-1].ArrivedAt
		}
		gaps = append(gaps, attempts[i].ArrivedAt.Sub(end))
	}
	return gaps
}

// AssertNeverEarly checks that the ith gap between attempts is at least waits[i].
func (c *Context) AssertNeverEarly(attempts []respond.Request, waits ...time.Duration) {
	c.Helper()
	for i, gap := range MeasureRetryGaps(attempts) {
		if i < len(waits) && gap < waits[i] {
			c.Errorf("retry %d of %s arrived after %v, before its wait of %v", i+1, attempts[0].ID(), gap, waits[i])
		}
	}
}

// AssertRetrySchedule publishes events that subscriber fails, and checks the
// gaps between their attempts. No retry may be early, and the median lateness
// of each wait must be below margin.
//
// A CPU stall delays every retry that is due during it. So the events of a round
// are staggered, and a late median adds another round. Late samples are never
// discarded: a wait passes only if most of all its samples are on time.
func (c *Context) AssertRetrySchedule(subscriber *Endpoint, margin time.Duration, waits ...time.Duration) {
	c.Helper()
	const (
		eventsPerRound  = 5
		maxRounds       = 5
		publishInterval = 150 * time.Millisecond
	)
	lateness := make([][]time.Duration, len(waits))
	medians := make([]time.Duration, len(waits))
	for range maxRounds {
		ids := GenerateIDs(fmt.Sprint("timed-", c.NextSerial(), "-"), eventsPerRound)
		for _, id := range ids {
			c.PublishEvents(cloudevent.New(id, "subject", c.Namespace))
			time.Sleep(publishInterval)
		}
		subscriber.WaitForEvents(slices.Repeat(ids, len(waits)+1)...)
		for _, id := range ids {
			attempts := subscriber.GetRequestsFor(id)[:len(waits)+1]
			c.AssertNeverEarly(attempts, waits...)
			for i, gap := range MeasureRetryGaps(attempts) {
				lateness[i] = append(lateness[i], gap-waits[i])
			}
		}
		for i, samples := range lateness {
			medians[i] = ComputeMedian(samples)
		}
		if slices.Max(medians) < margin {
			return
		}
	}
	c.Errorf("over %d events, the median lateness of the waits %v is %v, expected below %v", maxRounds*eventsPerRound, waits, medians, margin)
}

// ComputeMedian returns the middle sample, or the higher of the middle two.
func ComputeMedian(samples []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}
