package inmemory

import (
	"cmp"
	"container/heap"
	"context"
	"time"

	"backstop.dev/shared/backend"
)

// retryQueue implements backend.RetryQueue. cursor.mu guards it.
type retryQueue struct {
	cursor  *cursor
	queue   backend.Queue
	items   dueHeap
	changed notifier
}

func (q *retryQueue) Enqueue(_ context.Context, deliveries []*backend.Delivery) error {
	q.cursor.mu.Lock()
	defer q.cursor.mu.Unlock()
	for _, d := range deliveries {
		q.push(q.cursor.takeItem(d))
	}
	return nil
}

func (q *retryQueue) push(it *item) {
	it.queue, it.InOrder = q.queue, false
	heap.Push(&q.items, it)
	if q.items[0] == it {
		q.changed.notify()
	}
}

// Scan leaves out the items that a reader has, since the engine may be changing them.
func (q *retryQueue) Scan(ctx context.Context, yield func(*backend.Delivery) bool) error {
	for i := 0; ctx.Err() == nil; i++ {
		d, exists := q.copyItem(i)
		if !exists || !yield(&d) {
			return nil
		}
	}
	return ctx.Err()
}

func (q *retryQueue) copyItem(index int) (d backend.Delivery, exists bool) {
	q.cursor.mu.Lock()
	defer q.cursor.mu.Unlock()
	if index >= len(q.items) {
		return d, false
	}
	d = q.items[index].Delivery
	d.Handle = nil
	return d, true
}

func (q *retryQueue) OpenReader(context.Context, backend.ReadOptions) (backend.Reader, error) {
	return &retryReader{reader: reader{q.cursor, q.queue}, source: q}, nil
}

// retryReader waits for all of a queue's items on one timer.
type retryReader struct {
	reader
	source *retryQueue
}

func (r *retryReader) Fetch(ctx context.Context, into []*backend.Delivery, maxCount, maxBytes int) ([]*backend.Delivery, error) {
	c, q := r.cursor, r.source
	for {
		count, now := 0, time.Now()
		c.mu.Lock()
		for bytes := 0; count < maxCount && bytes < maxBytes && len(q.items) > 0 && !q.items[0].Due.After(now); count++ {
			it := heap.Pop(&q.items).(*item)
			c.addFetched(it)
			into, bytes = append(into, &it.Delivery), bytes+it.Event.Size()
		}
		var firstDue <-chan time.Time
		if count == 0 && len(q.items) > 0 {
			firstDue = time.After(q.items[0].Due.Sub(now))
		}
		q.changed.hasWaiter = count == 0
		c.mu.Unlock()
		if count > 0 {
			return into, nil
		}
		select {
		case <-q.changed.wakeup:
		case <-firstDue:
		case <-ctx.Done():
			return into, ctx.Err()
		}
	}
}

// dueHeap orders items by Due, and then by Offset.
type dueHeap []*item

func (h dueHeap) Len() int      { return len(h) }
func (h dueHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *dueHeap) Push(it any)  { *h = append(*h, it.(*item)) }

func (h dueHeap) Less(i, j int) bool {
	return cmp.Or(h[i].Due.Compare(h[j].Due), cmp.Compare(h[i].Offset, h[j].Offset)) < 0
}

func (h *dueHeap) Pop() any {
	last := len(*h) - 1
	it := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return it
}
