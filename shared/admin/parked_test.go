package admin

import (
	"context"
	"math"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/backoff"
	"backstop.dev/shared/engine"
	"backstop.dev/shared/event"
	"backstop.dev/shared/model"
)

// reparkingStore is a slow parking store that parks each redriven event again at once,
// with a time from a replica whose clock is behind.
type reparkingStore struct {
	engine.ParkedEvents
	events        []*backend.Parked
	largestBatch  int
	redriveCounts map[*event.Event]int
}

func (l *reparkingStore) parkEvent(e *event.Event, redriven int64) {
	l.events = append(l.events, &backend.Parked{ID: strconv.Itoa(len(l.events) + 1), Event: e, Progress: backend.Progress{
		Redriven: redriven, Failure: &backend.Failure{At: time.Now().Add(-time.Hour)},
	}})
}

func (l *reparkingStore) Scan(_ context.Context, after string, yield func(*backend.Parked) bool) error {
	i, _ := strconv.Atoi(after) // "" is the start
	for ; i < len(l.events); i++ {
		time.Sleep(time.Millisecond)
		if !yield(l.events[i]) {
			break
		}
	}
	return nil
}

func (l *reparkingStore) redriveEvents(_ context.Context, events []*backend.Parked) error {
	l.largestBatch = max(l.largestBatch, len(events))
	for _, p := range events {
		l.redriveCounts[p.Event]++
		l.parkEvent(p.Event, time.Now().UnixMilli())
	}
	return nil
}

func TestRedriveAllTerminatesWhenEventsAreParkedAgain(t *testing.T) {
	for size, maxBatchSize := range map[int]int{0: maxBatchEvents, 1 << 20: maxBufferedBytes >> 20} {
		synctest.Test(t, func(t *testing.T) {
			const parkedCount = 5000
			store, data := &reparkingStore{redriveCounts: map[*event.Event]int{}}, make([]byte, size)
			for range parkedCount {
				store.parkEvent(&event.Event{Data: data}, 0)
			}
			total, steps := 0, 0
			for next := ""; steps == 0 || next != ""; steps++ {
				batcher := unparkBatcher{store: store, action: store.redriveEvents}
				if err := batcher.addMatching(t.Context(), Selection{All: true, Continue: next}); err != nil || batcher.flush(t.Context()) != nil || steps > 100 {
					t.Fatalf("step %d: %v", steps, err)
				}
				total, next = total+batcher.Count, batcher.Continue
			}
			if total != parkedCount || len(store.redriveCounts) != parkedCount || steps < 5 || store.largestBatch > maxBatchSize {
				t.Errorf("%d redrives of %d events, in %d steps, %d at a time", total, len(store.redriveCounts), steps, store.largestBatch)
			}
		})
	}
}

func TestSchedulesOfAnySizeAreSampled(t *testing.T) {
	for _, s := range []backoff.Schedule{
		{Retries: 1, Delay: time.Second},
		{Retries: math.MaxInt32, Delay: time.Second},
		{Retries: math.MaxInt32, Delay: time.Millisecond, Policy: backoff.Linear},
		{Retries: 5000, Delay: time.Second, Max: 10 * time.Minute, Policy: backoff.Linear},
	} {
		waits := describeDelivery(model.Delivery{Backoff: s}).Waits
		last := waits[len(waits)-1]
		if len(waits) > maxSampledWaits || waits[0].Retry != 1 || last.Capped.Duration() != s.Wait(s.Retries) || s.Max > 0 && last.Uncapped <= last.Capped ||
			!slices.IsSortedFunc(waits, func(a, b Wait) int { return a.Retry - b.Retry }) {
			t.Errorf("%+v: %v", s, waits)
		}
	}
}
