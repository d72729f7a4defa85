package dedup

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"backstop.dev/shared/event"
)

func accepted(t *testing.T, source, id string, at time.Time) *event.Event {
	t.Helper()
	e, err := event.ParseJSON(fmt.Appendf(nil, `{"specversion":"1.0","type":"t","source":%q,"id":%q}`, source, id))
	if err != nil {
		t.Fatal(err)
	}
	e.Accepted = at
	return e
}

func TestAgreesWithRememberingEverything(t *testing.T) {
	const span = time.Minute
	random := rand.New(rand.NewPCG(3, 4))
	w, first, now := NewWindow(span), map[[2]string]time.Time{}, time.Unix(1_800_000_000, 0)
	for step := range 20_000 {
		now = now.Add(time.Duration(random.IntN(4000)) * time.Millisecond)
		// The pairs (ab, c) and (a, bc) must not be confused.
		key := [2]string{[]string{"a", "ab", "b"}[random.IntN(3)], []string{"c", "bc", "1", "2", "3", "4"}[random.IntN(6)]}
		want := now.Sub(first[key]) < span
		if got := w.IsDuplicate(accepted(t, key[0], key[1], now)); got != want {
			t.Fatalf("step %d: Repeat(%v) = %v, %s after its first", step, key, got, now.Sub(first[key]))
		}
		if !want {
			first[key] = now
		}
	}
}

func TestDerivedEventsNeverRepeat(t *testing.T) {
	w, now := NewWindow(time.Hour), time.Now()
	w.IsDuplicate(accepted(t, "a", "1", now))
	reply := accepted(t, "a", "1", now)
	reply.Derived = true
	if w.IsDuplicate(reply) {
		t.Error("a reply with the id of its cause was dropped")
	}
}
