package backoff

import (
	"math/bits"
	"time"
)

// Plateau returns the first retry whose wait equals that of the last one: from
// there on, waits no longer grow. It is zero when there are no retries.
func (s Schedule) Plateau() int {
	if s.Retries < 1 {
		return 0
	}
	last := s.Wait(s.Retries)
	if last == s.Wait(1) {
		return 1
	}
	// The wait of retry k is a multiple of Delay; this is the least that reaches last.
	multiple := (last-1)/s.Delay + 1
	if s.Policy == Linear {
		return int(multiple) + 1
	}
	return bits.Len64(uint64(multiple-1)) + 1
}

// Waits returns the wait before each retry up to the plateau, for a broker that takes a
// table of redelivery delays. The last entry applies to every later retry. If that needs
// more than limit entries, as an uncapped linear schedule can, it returns the first limit
// entries and false.
func (s Schedule) Waits(limit int) (waits []time.Duration, complete bool) {
	plateau := s.Plateau()
	waits = make([]time.Duration, max(min(plateau, limit), 0))
	for i := range waits {
		waits[i] = s.Wait(i + 1)
	}
	return waits, len(waits) == plateau
}

// Total returns the sum of the waits before retries 1 to k, without jitter.
func (s Schedule) Total(k int) time.Duration {
	if k < 1 || s.Delay <= 0 {
		return 0
	}
	s.Retries = k
	growingCount := uint64(s.Plateau() - 1)
	plateauSum := multiplySaturating(s.Wait(k), uint64(k)-growingCount)
	var growingSum time.Duration
	switch {
	case s.Policy != Linear:
		growingSum = multiplySaturating(s.Delay, 1<<growingCount-1)
	case growingCount%2 == 0:
		growingSum = multiplySaturating(multiplySaturating(s.Delay, growingCount/2), growingCount-1)
	default:
		growingSum = multiplySaturating(multiplySaturating(s.Delay, (growingCount-1)/2), growingCount)
	}
	return addSaturating(growingSum, plateauSum)
}

// addSaturating adds durations that are not negative, and saturates.
func addSaturating(a, b time.Duration) time.Duration { return min(a, Forever-b) + b }

// multiplySaturating multiplies a duration that is not negative, and saturates.
func multiplySaturating(d time.Duration, n uint64) time.Duration {
	high, low := bits.Mul64(uint64(d), n)
	if high != 0 || low > uint64(Forever) {
		return Forever
	}
	return time.Duration(low)
}
