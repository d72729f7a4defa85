package inmemory

import (
	"fmt"
	"sync/atomic"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/event"
)

// The bytes of bookkeeping, so that tiny events cannot outgrow the limits.
const (
	entryOverhead   = 176 // an entry and its Event
	itemOverhead    = 200 // an item and its slot in a queue
	failureOverhead = 128
)

func getSize(e *event.Event) int64 { return int64(len(e.Head()) + cap(e.Data) + entryOverhead) }

// getCost returns what e adds to the budget if it is pending for matchCount cursors.
func getCost(e *event.Event, matchCount int) int64 {
	if matchCount == 0 {
		return 0
	}
	return getSize(e) + int64(matchCount)*itemOverhead
}

// budget counts the bytes of pending and parked events. An event counts once,
// however many cursors have it.
type budget struct {
	maxBytes  int64
	usedBytes atomic.Int64
}

// reserve takes size bytes for a log that already uses logBytes. The last
// sixteenth is for logs that hold little, so that one dead subscriber does not
// make every topic refuse events.
func (b *budget) reserve(size, logBytes int64) error {
	if size > b.maxBytes {
		return fmt.Errorf("%w: it takes %d bytes, and the in-memory backlog holds %d", backend.ErrTooLarge, size, b.maxBytes)
	}
	limit := b.maxBytes
	if logBytes > b.maxBytes/64 {
		limit -= b.maxBytes / 16
	}
	if b.usedBytes.Add(size) > limit {
		b.usedBytes.Add(-size)
		return fmt.Errorf("%w: pending and parked events fill the in-memory limit of %d bytes", backend.ErrFull, b.maxBytes)
	}
	return nil
}

// charge adds size, which may be negative, whatever the limit: an accepted event
// is never dropped for lack of memory.
func (l *log) charge(size int64) {
	l.usedBytes.Add(size)
	l.backend.budget.usedBytes.Add(size)
}
