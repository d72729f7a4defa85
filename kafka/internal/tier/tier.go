// Package tier times retries with first-in, first-out partitions. Every record in
// a tier has the same delay, so none waits behind a later due time. A record moves
// through tiers until at most a second remains, and then to a ready partition.
package tier

import (
	"context"
	"fmt"
	"strings"
	"time"

	"backstop.dev/shared/backoff"
	"backstop.dev/shared/wake"
)

// delays holds the delay of each tier. Each is a round duration minus margin, so
// that a round wait takes one tier and reaches the ready partition before it is due.
var delays = [...]time.Duration{
	time.Second - margin, 3*time.Second - margin, 10*time.Second - margin, 30*time.Second - margin,
	time.Minute - margin, 5*time.Minute - margin, 10*time.Minute - margin, time.Hour - margin,
}

const (
	// Count is the number of tiers. They are the first partitions of the retry topic.
	Count = int32(len(delays))

	margin = 500 * time.Millisecond
	// transferTime is reserved for the move from a tier to a ready partition.
	transferTime = 300 * time.Millisecond
	// maxReadyWait is the longest wait that needs no tier. It absorbs two margins.
	maxReadyWait = 2 * margin
	// batchInterval lets records that leave close together share a write.
	batchInterval = 25 * time.Millisecond
)

// Select returns the longest tier that fits wait, or false if wait needs none.
func Select(wait time.Duration) (index int32, found bool) {
	for index = Count - 1; index >= 0; index-- {
		if getMinWait(index) <= wait {
			return index, true
		}
	}
	return 0, false
}

func getMinWait(index int32) time.Duration { return max(delays[index]+transferTime, maxReadyWait+1) }

// Drain passes the records of one fetch from a tier to forward, in batches, as their
// delays elapse. A timestamp in the future counts as now, so a writer's fast clock
// cannot extend the delay. Drain stops at the first error or when ctx ends.
func Drain[T any](ctx context.Context, index int32, records []T, getTimestamp func(T) time.Time, forward func([]T) error) error {
	fetchTime := time.Now()
	getRemaining := func(record T) time.Duration {
		return delays[index] - max(time.Since(getTimestamp(record)), time.Since(fetchTime))
	}
	for isFirst := true; len(records) > 0; isFirst = false {
		// The records that became due during a write also wait for batchInterval, or a
		// busy tier would send one small write after another.
		if remaining := getRemaining(records[0]); (remaining > 0 || !isFirst) && !wake.Sleep(ctx, max(remaining, batchInterval)) {
			return ctx.Err()
		}
		count := 1
		for count < len(records) && getRemaining(records[count]) <= 0 {
			count++
		}
		if err := forward(records[:count]); err != nil {
			return err
		}
		records = records[count:]
	}
	return nil
}

// DescribeRoute returns the predicate of a sentence that lists the tiers of a wait.
func DescribeRoute(wait time.Duration) string {
	var hops []string
	for index, found := Select(wait); found; index, found = Select(wait) {
		hop, count := backoff.FormatDuration(delays[index]+margin), (wait-getMinWait(index))/delays[index]+1
		wait -= count * delays[index]
		if count > 1 {
			hop += fmt.Sprintf(" (%d times)", count)
		}
		hops = append(hops, hop)
	}
	if len(hops) == 0 {
		return "is short enough to need no tier"
	}
	return "goes through the tier of " + strings.Join(hops, ", then of ")
}
