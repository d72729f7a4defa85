package duplicates

import (
	"testing"
	"testing/synctest"
	"time"

	"backstop.dev/shared/event"
)

func newEvent(t *testing.T, id string) *event.Event {
	var b event.Builder
	for name, text := range map[string]string{"specversion": "1.0", "id": id, "source": "test", "type": "test"} {
		b.Set(name, text)
	}
	e, err := b.Build(nil)
	if err != nil {
		t.Fatal(err)
	}
	e.Accepted = time.Now()
	return e
}

func TestDuplicateFollowsItsOriginalWithinTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		router := NewRouter(nil, nil, time.Minute)
		for i, step := range []struct {
			after               time.Duration
			id                  string
			partition, expected int32
			isStored            bool
		}{
			{0, "a", 1, 1, false},
			{0, "a", 2, 1, false},
			{0, "b", 2, 2, false},
			{30 * time.Second, "a", 3, 3, true}, // the first write had failed
			{0, "a", 4, 3, true},
			{59 * time.Second, "a", 5, 3, false},
			{time.Second, "a", 5, 5, false},
			{time.Minute, "c", 0, 0, false},
			{time.Minute, "d", 0, 0, false},
		} {
			time.Sleep(step.after)
			if got := router.Route(newEvent(t, step.id), step.partition, step.isStored); got != step.expected {
				t.Errorf("step %d: got partition %d, expected %d", i, got, step.expected)
			}
		}
		if n := len(router.current) + len(router.previous); n != 2 {
			t.Errorf("%d identities are indexed", n)
		}
	})
}
