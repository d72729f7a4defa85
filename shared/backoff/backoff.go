// Package backoff computes how long to wait before each retry of a delivery.
//
// It gives Knative's DeliverySpec one meaning that any implementation can
// import: with d the delay, the wait before retry k is d * 2^(k-1) or d * (k-1),
// never more than the cap. All arithmetic saturates at [Forever] and takes
// constant time for any k. The package depends on the standard library only.
package backoff

import (
	"math"
	"math/rand/v2"
	"time"
)

// Policy is the function by which waits increase.
type Policy string

// The policies of Knative's DeliverySpec.
const (
	Exponential Policy = "exponential"
	Linear      Policy = "linear"
)

// Forever is the wait at which arithmetic saturates.
const Forever = time.Duration(math.MaxInt64)

// Schedule is a retry policy. It is comparable.
type Schedule struct {
	// Retries is how many attempts may follow the first.
	Retries int
	// Policy is Exponential when empty.
	Policy Policy
	// Delay is the base delay, which each wait is a multiple of until it reaches Max.
	Delay time.Duration
	// Max caps computed waits. Zero means no cap.
	Max time.Duration
	// Jitter is the percentage, 0 to 100, by which a computed wait may be shortened.
	Jitter int
	// RetryAfterMax caps a Retry-After. Zero ignores the header.
	RetryAfterMax time.Duration
}

// Wait returns the wait before retry k, counted from 1, without jitter.
func (s Schedule) Wait(k int) time.Duration {
	if k < 1 || s.Delay <= 0 {
		return 0
	}
	limit := Forever
	if s.Max > 0 {
		limit = s.Max
	}
	if s.Policy == Linear {
		if int64(k-1) > int64(limit/s.Delay) {
			return limit
		}
		return s.Delay * time.Duration(k-1)
	}
	if s.Delay > limit>>(k-1) {
		return limit
	}
	return s.Delay << (k - 1)
}

// Next returns the wait before retry k: [Schedule.Wait], shortened at random by
// up to Jitter percent, then raised to the subscriber's Retry-After (zero for
// none). Only RetryAfterMax limits a Retry-After; neither Max nor Jitter does.
func (s Schedule) Next(k int, retryAfter time.Duration) time.Duration {
	wait := s.Wait(k)
	if jitterRange := wait - s.Shortest(k); jitterRange > 0 {
		wait -= time.Duration(rand.Uint64N(uint64(jitterRange) + 1))
	}
	return max(wait, min(retryAfter, s.RetryAfterMax))
}

// Shortest returns the wait before retry k with the maximum jitter subtracted.
func (s Schedule) Shortest(k int) time.Duration {
	wait, percent := s.Wait(k), time.Duration(min(max(s.Jitter, 0), 100))
	// Split so that the product cannot overflow.
	return wait - wait/100*percent - wait%100*percent/100
}
