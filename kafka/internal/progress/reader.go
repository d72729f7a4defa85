package progress

import (
	"context"
	"sync/atomic"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/wake"
)

// Reader buffers one queue's deliveries from all owned partitions.
type Reader struct {
	table    *Table
	cursorID string
	queue    backend.Queue
	options  backend.ReadOptions
	buffer   *backend.Buffer
	// isSuspended is true until the first Fetch, and from Suspend to the next Fetch.
	isSuspended atomic.Bool
	// isStarved is true while a lagging queue waits for the buffer to drain.
	isStarved atomic.Bool
}

// getCapacity returns how many more bytes the buffer accepts. A nil Reader accepts none.
func (r *Reader) getCapacity() int {
	if r == nil || r.isSuspended.Load() {
		return 0
	}
	_, bytes := r.buffer.GetUsage()
	return r.options.ReadAhead.GetLimit() - bytes
}

// isHalfEmpty is true for an empty buffer even while the limit changes, because no
// later Fetch would signal CatchUpNeeded.
func (r *Reader) isHalfEmpty() bool {
	_, bytes := r.buffer.GetUsage()
	return !r.isSuspended.Load() && bytes <= r.options.ReadAhead.GetLimit()/2
}

// requestCapacity reports whether a fetch is worthwhile. If not, Fetch signals when it is.
func (r *Reader) requestCapacity() bool {
	// isStarved is set first, or a Fetch between the two steps could drain the buffer unnoticed.
	r.isStarved.Store(true)
	return r.isHalfEmpty()
}

// Fetch implements backend.Reader.
func (r *Reader) Fetch(ctx context.Context, into []*backend.Delivery, maxCount, maxBytes int) ([]*backend.Delivery, error) {
	if r.isSuspended.CompareAndSwap(true, false) {
		wake.Signal(r.table.CatchUpNeeded)
	}
	into, err := r.buffer.Fetch(ctx, into, maxCount, maxBytes)
	if r.isStarved.Load() && r.isHalfEmpty() {
		r.isStarved.Store(false)
		wake.Signal(r.table.CatchUpNeeded)
	}
	return into, err
}

// Suspend implements backend.Reader.
func (r *Reader) Suspend(context.Context) error {
	r.isSuspended.Store(true)
	for _, p := range r.table.List() {
		// Under p.mu, no dispatch can buffer an event after earlier ones were released.
		p.mu.Lock()
		if q := p.getQueue(r.cursorID, r.queue); q != nil {
			q.releaseBuffered()
		}
		p.mu.Unlock()
	}
	return nil
}

// Ack implements backend.Reader.
func (r *Reader) Ack(_ context.Context, deliveries []*backend.Delivery) error {
	for _, d := range deliveries {
		GetHandle(d).Ack()
	}
	return nil
}

// Release implements backend.Reader.
func (r *Reader) Release(_ context.Context, deliveries []*backend.Delivery) error {
	for _, d := range deliveries {
		GetHandle(d).Release()
	}
	return nil
}

// Detach releases every unsettled delivery, and lets the queue have another Reader.
func (r *Reader) Detach() {
	r.table.replaceReader(r.cursorID, r.queue, r, nil)
	r.buffer.RemoveFunc(func(*backend.Delivery) bool { return true })
}
