package tier

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"backstop.dev/shared/backoff"
)

func TestEveryWaitLeavesTheTiersJustBeforeItIsDue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		wait := time.Duration(rapid.Int64Range(0, int64(time.Hour)).Draw(t, "wait"))
		remaining, hopCount := wait, 0
		for index, found := Select(remaining); found; index, found = Select(remaining) {
			remaining, hopCount = remaining-delays[index], hopCount+1
		}
		if remaining > time.Second || hopCount > 0 && remaining < transferTime || hopCount > 20 {
			t.Fatalf("%v took %d hops and left %v", wait, hopCount, remaining)
		}
	})
}

func TestDrainDelaysEachRecordAndIgnoresFutureTimestamps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		timestamps := []time.Time{start.Add(-time.Hour), start.Add(-time.Second), start.Add(-time.Second), start.Add(time.Hour)}
		var got []time.Duration
		err := Drain(t.Context(), 1, timestamps, func(timestamp time.Time) time.Time { return timestamp }, func(batch []time.Time) error {
			got = append(got, slices.Repeat([]time.Duration{time.Since(start)}, len(batch))...)
			return nil
		})
		expected := []time.Duration{0, delays[1] - time.Second, delays[1] - time.Second, delays[1]}
		if err != nil || !slices.Equal(got, expected) {
			t.Errorf("got %v, %v, expected %v", got, err, expected)
		}
	})
}

func TestDescribeRoute(t *testing.T) {
	for wait, expected := range map[time.Duration]string{
		0:                "no tier",
		time.Second:      "no tier",
		2 * time.Second:  "the tier of PT1S (2 times)",
		90 * time.Second: "the tier of PT1M, then of PT30S",
		10 * time.Minute: "the tier of PT10M",
		4 * time.Second:  "the tier of PT3S, then of PT1S",
	} {
		if got := DescribeRoute(wait); !strings.HasSuffix(got, expected) {
			t.Errorf("%v: got %q, expected %q", wait, got, expected)
		}
	}
	if got := DescribeRoute(backoff.Forever); !strings.Contains(got, "PT1H (") {
		t.Errorf("got %q", got)
	}
}
