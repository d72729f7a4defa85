package backend

import (
	"context"
	"sync"
	"sync/atomic"

	"backstop.dev/shared/queue"
	"backstop.dev/shared/wake"
)

const (
	// The buffers that hold anything share totalReadAhead bytes, and each gets from
	// minReadAhead to maxReadAhead.
	totalReadAhead = 48 << 20
	minReadAhead   = 128 << 10
	maxReadAhead   = 4 << 20
	// deliveryOverhead is what a buffered delivery costs beside its event's bytes.
	deliveryOverhead = 384
)

// ReadAheadBudget divides memory among the Buffers of a process. Its zero value is ready.
type ReadAheadBudget struct {
	nonEmptyBuffers atomic.Int64
}

// GetLimit returns how many bytes each Buffer may hold now.
func (b *ReadAheadBudget) GetLimit() int {
	return min(max(totalReadAhead/max(int(b.nonEmptyBuffers.Load()), 1), minReadAhead), maxReadAhead)
}

// Buffer implements Reader.Fetch for a backend that receives events in the
// background. It is first in, first out.
type Buffer struct {
	budget  *ReadAheadBudget
	changed chan struct{}

	mu         sync.Mutex
	deliveries queue.Queue[*Delivery]
	bytes      int
	err        error
}

// NewBuffer returns an empty Buffer. Empty it with RemoveFunc before it is discarded.
func NewBuffer(budget *ReadAheadBudget) *Buffer {
	return &Buffer{budget: budget, changed: make(chan struct{}, 1)}
}

// GetUsage returns the number of buffered deliveries and their cost in bytes. The
// caller stops reading ahead once that reaches ReadAheadBudget.GetLimit.
func (b *Buffer) GetUsage() (count, bytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.deliveries.Len(), b.bytes
}

// Push appends a delivery, whatever the limit.
func (b *Buffer) Push(d *Delivery) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.deliveries.Push(d)
	b.addBytes(d.Event.Size() + deliveryOverhead)
	if b.deliveries.Len() == 1 {
		wake.Signal(b.changed)
	}
}

// Fail makes Fetch return err whenever the buffer is empty. The first error stays.
func (b *Buffer) Fail(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err == nil {
		b.err = err
		wake.Signal(b.changed)
	}
}

// RemoveFunc removes and returns the deliveries for which selects returns true.
func (b *Buffer) RemoveFunc(selects func(*Delivery) bool) (removed []*Delivery) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.deliveries.DeleteFunc(func(d *Delivery) bool {
		selected := selects(d)
		if selected {
			removed = append(removed, d)
			b.addBytes(-d.Event.Size() - deliveryOverhead)
		}
		return selected
	})
	return removed
}

// Fetch implements Reader.Fetch.
func (b *Buffer) Fetch(ctx context.Context, into []*Delivery, maxCount, maxBytes int) ([]*Delivery, error) {
	for {
		result, err := b.take(into, maxCount, maxBytes)
		if len(result) > len(into) || err != nil {
			return result, err
		}
		select {
		case <-b.changed:
		case <-ctx.Done():
			return into, ctx.Err()
		}
	}
}

func (b *Buffer) take(into []*Delivery, maxCount, maxBytes int) ([]*Delivery, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.deliveries.Len() == 0 {
		return into, b.err
	}
	count, bytes := 0, 0
	for ; count < maxCount && bytes < maxBytes && b.deliveries.Len() > 0; count++ {
		d := b.deliveries.Pop()
		into, bytes = append(into, d), bytes+d.Event.Size()
	}
	b.addBytes(-bytes - count*deliveryOverhead)
	return into, nil
}

func (b *Buffer) addBytes(delta int) {
	if b.bytes == 0 {
		b.budget.nonEmptyBuffers.Add(1)
	}
	b.bytes += delta
	if b.bytes == 0 {
		b.budget.nonEmptyBuffers.Add(-1)
	}
}
