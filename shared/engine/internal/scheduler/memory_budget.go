package scheduler

import "sync/atomic"

// reservedBytes is what each prefetcher may hold whatever the others do.
const reservedBytes = 1 << 20

// MemoryBudget bounds the bytes of fetched events beyond reservedBytes, so that
// many hung destinations can neither exhaust memory nor starve a healthy one.
type MemoryBudget struct {
	// MaxPerQueue limits one prefetcher, and MaxShared the sum over all prefetchers
	// of what they hold beyond reservedBytes.
	MaxPerQueue, MaxShared int

	sharedBytes atomic.Int64
}

// getAvailable returns how many more bytes a prefetcher that holds heldBytes may fetch.
func (b *MemoryBudget) getAvailable(heldBytes int) int {
	available := max(reservedBytes-heldBytes, min(b.MaxPerQueue-heldBytes, b.MaxShared-int(b.sharedBytes.Load())))
	// Every prefetcher that waits in Fetch has been offered the same shared bytes,
	// so each offer is small.
	return min(available, reservedBytes)
}

// update records that a prefetcher's held bytes went from before to after.
func (b *MemoryBudget) update(before, after int) {
	if delta := max(0, after-reservedBytes) - max(0, before-reservedBytes); delta != 0 {
		b.sharedBytes.Add(int64(delta))
	}
}
