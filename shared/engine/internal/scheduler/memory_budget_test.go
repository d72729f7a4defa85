package scheduler

import (
	"math/rand/v2"
	"testing"
)

func TestPrefetchersStayWithinTheBudgetAndKeepTheirReserve(t *testing.T) {
	budget := &MemoryBudget{MaxPerQueue: 32 << 20, MaxShared: 64 << 20}
	heldBytes, random := make([]int, 20), rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		i := random.IntN(1 + random.IntN(len(heldBytes))) // the first ones fetch most often
		next := heldBytes[i] + max(0, budget.getAvailable(heldBytes[i]))
		if random.IntN(200) == 0 {
			next = 0
		}
		budget.update(heldBytes[i], next)
		heldBytes[i] = next
		if shared := int(budget.sharedBytes.Load()); shared > budget.MaxShared || next > budget.MaxPerQueue || budget.getAvailable(0) != reservedBytes {
			t.Fatalf("one prefetcher holds %d bytes, all share %d, and a new one gets %d", next, shared, budget.getAvailable(0))
		}
	}
	for _, bytes := range heldBytes {
		budget.update(bytes, 0)
	}
	if left := budget.sharedBytes.Load(); left != 0 {
		t.Errorf("%d shared bytes belong to no prefetcher", left)
	}
}
