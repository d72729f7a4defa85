package queue

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestBehavesLikeASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var q Queue[int]
	var expected []int
	for step := range 20_000 {
		isGrowing := step < 10_000
		switch choice := random.IntN(1000); {
		case choice == 0:
			shouldDelete := func(n int) bool { return n%7 == 1 }
			q.DeleteFunc(shouldDelete)
			expected = slices.DeleteFunc(expected, shouldDelete)
		case choice < 100:
			q.PushFront(step)
			expected = slices.Insert(expected, 0, step)
		case len(expected) == 0 || isGrowing && choice < 700:
			q.Push(step)
			expected = append(expected, step)
		default:
			if got := q.Pop(); got != expected[0] {
				t.Fatalf("step %d: popped %d, expected %d", step, got, expected[0])
			}
			expected = expected[1:]
		}
		if step%500 == 0 && !slices.Equal(slices.Collect(q.All()), expected) {
			t.Fatalf("step %d: the contents differ", step)
		}
	}
	if len(q.ring) > 256 {
		t.Errorf("a drained queue of %d keeps %d slots", q.Len(), len(q.ring))
	}
}
