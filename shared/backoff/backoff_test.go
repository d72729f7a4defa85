package backoff_test

import (
	"math"
	"math/big"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"backstop.dev/shared/backoff"
)

func newDurationGenerator() *rapid.Generator[time.Duration] {
	return rapid.Map(rapid.Int64Range(0, math.MaxInt64), func(n int64) time.Duration { return time.Duration(n) })
}

func newScheduleGenerator() *rapid.Generator[backoff.Schedule] {
	return rapid.Custom(func(t *rapid.T) backoff.Schedule {
		return backoff.Schedule{
			Retries:       rapid.IntRange(0, math.MaxInt32).Draw(t, "retries"),
			Policy:        rapid.SampledFrom([]backoff.Policy{"", backoff.Exponential, backoff.Linear}).Draw(t, "policy"),
			Delay:         newDurationGenerator().Draw(t, "delay"),
			Max:           newDurationGenerator().Draw(t, "max"),
			Jitter:        rapid.IntRange(0, 100).Draw(t, "jitter"),
			RetryAfterMax: newDurationGenerator().Draw(t, "retryAfterMax"),
		}
	})
}

func clampToDuration(n *big.Int) time.Duration {
	if !n.IsInt64() {
		return backoff.Forever
	}
	return time.Duration(n.Int64())
}

// computeExactWait is the documented formula in integers that cannot overflow.
func computeExactWait(s backoff.Schedule, k int) time.Duration {
	factor := new(big.Int).Lsh(big.NewInt(1), uint(min(k-1, 100)))
	if s.Policy == backoff.Linear {
		factor.SetInt64(int64(k - 1))
	}
	wait := clampToDuration(factor.Mul(factor, big.NewInt(int64(s.Delay))))
	if s.Max > 0 {
		return min(wait, s.Max)
	}
	return wait
}

func TestWaitIsTheFormulaAndNeverExceedsTheCap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newScheduleGenerator().Draw(t, "schedule")
		for _, k := range []int{1, 2, 63, 64, 65, rapid.IntRange(1, math.MaxInt32).Draw(t, "k"), math.MaxInt32} {
			if actual, expected := s.Wait(k), computeExactWait(s, k); actual != expected {
				t.Fatalf("Wait(%d) = %v, expected %v", k, actual, expected)
			}
		}
	})
}

func TestWaitIsZeroBeforeTheFirstRetry(t *testing.T) {
	s := backoff.Schedule{Retries: 3, Delay: time.Second}
	if s.Wait(0) != 0 || s.Wait(-1) != 0 || s.Total(0) != 0 {
		t.Errorf("Wait(0), Wait(-1), Total(0) = %v, %v, %v", s.Wait(0), s.Wait(-1), s.Total(0))
	}
}

func TestJitterOnlyShortensAndRetryAfterObeysItsOwnLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, k := newScheduleGenerator().Draw(t, "schedule"), rapid.IntRange(1, 100).Draw(t, "k")
		retryAfter := newDurationGenerator().Draw(t, "retryAfter")
		reduction := new(big.Int).Mul(big.NewInt(int64(s.Wait(k))), big.NewInt(int64(s.Jitter)))
		shortest := s.Wait(k) - clampToDuration(reduction.Quo(reduction, big.NewInt(100)))
		requested := min(retryAfter, s.RetryAfterMax)
		if actual := s.Next(k, retryAfter); s.Shortest(k) != shortest || actual < max(shortest, requested) || actual > max(s.Wait(k), requested) {
			t.Fatalf("Next = %v and Shortest = %v, with a wait of %v to %v and %v requested", actual, s.Shortest(k), shortest, s.Wait(k), requested)
		}
	})
}

func TestJitterUsesItsWholeRange(t *testing.T) {
	s, seen := backoff.Schedule{Delay: 10, Jitter: 30}, map[time.Duration]bool{}
	for range 1000 {
		seen[s.Next(1, 0)] = true
	}
	if len(seen) != 4 || !seen[7] || !seen[10] {
		t.Errorf("waits = %v, expected 7 to 10", seen)
	}
}

func TestTotalIsTheSumOfTheWaits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, sum := newScheduleGenerator().Draw(t, "schedule"), new(big.Int)
		for k := 1; k <= 130; k++ {
			if actual, expected := s.Total(k), clampToDuration(sum.Add(sum, big.NewInt(int64(s.Wait(k))))); actual != expected {
				t.Fatalf("Total(%d) = %v, expected %v", k, actual, expected)
			}
		}
		if last := s.Total(math.MaxInt32); last < s.Total(math.MaxInt32-1) || last < s.Total(130) {
			t.Fatalf("the total shrank to %v", last)
		}
	})
}

func TestWaitsCoversEveryRetry(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newScheduleGenerator().Draw(t, "schedule")
		waits, complete := s.Waits(64)
		if s.Retries == 0 {
			if len(waits) > 0 || !complete {
				t.Fatalf("Waits = %v, %v with no retries", waits, complete)
			}
			return
		}
		plateau, last := s.Plateau(), s.Wait(s.Retries)
		if plateau > s.Retries || s.Wait(plateau) != last || (plateau > 1 && s.Wait(plateau-1) == last) {
			t.Fatalf("Plateau = %d is not the first retry to wait %v", plateau, last)
		}
		if complete != (plateau <= 64) || (!complete && s.Policy != backoff.Linear) || !slices.IsSorted(waits) {
			t.Fatalf("Waits = %v, %v with the plateau at %d", waits, complete, plateau)
		}
		if k := rapid.IntRange(1, s.Retries).Draw(t, "k"); (complete || k <= 64) && waits[min(k, len(waits))-1] != s.Wait(k) {
			t.Fatalf("Waits = %v, but Wait(%d) = %v", waits, k, s.Wait(k))
		}
	})
}

func BenchmarkNext(b *testing.B) {
	s := backoff.Schedule{Delay: time.Second, Max: time.Hour, Jitter: 20}
	for b.Loop() {
		s.Next(math.MaxInt32, 0)
	}
}
