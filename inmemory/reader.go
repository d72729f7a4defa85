package inmemory

import (
	"cmp"
	"context"
	"slices"

	"backstop.dev/shared/backend"
)

// reader has the methods that the readers of all queues share.
type reader struct {
	cursor *cursor
	queue  backend.Queue
}

// Suspend has nothing to do, since a reader does not read ahead.
func (reader) Suspend(context.Context) error { return nil }

func (r reader) Ack(_ context.Context, deliveries []*backend.Delivery) error {
	c := r.cursor
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range deliveries {
		it := d.Handle.(*item)
		c.removeFetched(it)
		c.deletePending(it)
	}
	return nil
}

func (r reader) Release(_ context.Context, deliveries []*backend.Delivery) error {
	items := make([]*item, len(deliveries))
	for i, d := range deliveries {
		items[i] = d.Handle.(*item)
	}
	r.cursor.mu.Lock()
	defer r.cursor.mu.Unlock()
	r.release(items)
	return nil
}

func (r reader) Close(context.Context) error {
	r.cursor.mu.Lock()
	defer r.cursor.mu.Unlock()
	r.release(slices.DeleteFunc(slices.Clone(r.cursor.fetched), func(it *item) bool { return it.queue != r.queue }))
	return nil
}

// release returns fetched items to the reader's queue. cursor.mu is held.
func (r reader) release(items []*item) {
	c := r.cursor
	for _, it := range items {
		c.removeFetched(it)
	}
	if r.queue != backend.LogQueue {
		for _, it := range items {
			c.getRetryQueue(r.queue).push(it)
		}
		return
	}
	if len(items) == 0 {
		return
	}
	// Items that were released earlier may lie among these, so they are sorted together.
	byOffset := func(a, b *item) int { return cmp.Compare(a.Offset, b.Offset) }
	for last := slices.MaxFunc(items, byOffset); c.backlog.Len() > 0 && c.backlog.At(0).Offset < last.Offset; {
		items = append(items, c.backlog.Pop())
	}
	slices.SortFunc(items, byOffset)
	for _, it := range slices.Backward(items) {
		c.backlog.PushFront(it)
	}
	c.backlogChanged.notify()
}

func (c *cursor) addFetched(it *item) {
	it.fetchedIndex, c.fetched = int32(len(c.fetched)), append(c.fetched, it)
}

func (c *cursor) removeFetched(it *item) {
	last := len(c.fetched) - 1
	moved := c.fetched[last]
	c.fetched[it.fetchedIndex], moved.fetchedIndex = moved, it.fetchedIndex
	c.fetched[last], c.fetched = nil, c.fetched[:last]
}
