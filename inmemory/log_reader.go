package inmemory

import (
	"container/heap"
	"context"
	"math"
	"slices"

	"backstop.dev/shared/backend"
)

// logReader implements backend.LogReader.
type logReader struct {
	reader
	end       int64
	isOrdered bool
}

func (c *cursor) OpenLogReader(_ context.Context, o backend.ReadOptions) (backend.LogReader, error) {
	c.seek(o.Seek)
	r := &logReader{reader: reader{c, backend.LogQueue}, end: math.MaxInt64, isOrdered: o.Ordered}
	if o.End != nil {
		r.end = o.End[0]
	}
	return r, nil
}

func (r *logReader) Fetch(ctx context.Context, into []*backend.Delivery, maxCount, maxBytes int) ([]*backend.Delivery, error) {
	c := r.cursor
	for {
		count := 0
		c.mu.Lock()
		for bytes := 0; count < maxCount && bytes < maxBytes && c.backlog.Len() > 0 && c.backlog.At(0).Offset < r.end; count++ {
			it := c.backlog.Pop()
			it.Epoch, it.InOrder = c.epoch, r.isOrdered
			c.addFetched(it)
			into, bytes = append(into, &it.Delivery), bytes+it.Event.Size()
		}
		c.backlogChanged.hasWaiter = count == 0
		c.mu.Unlock()
		if count > 0 {
			return into, nil
		}
		select {
		case <-c.backlogChanged.wakeup:
		case <-ctx.Done():
			return into, ctx.Err()
		}
	}
}

func (r *logReader) SaveProgress(_ context.Context, deliveries []*backend.Delivery) error {
	r.cursor.mu.Lock()
	defer r.cursor.mu.Unlock()
	for _, d := range deliveries {
		r.cursor.saveProgress(d.Handle.(*item))
	}
	return nil
}

// seek replaces the pending items from s.To on with the history. Those that the
// history no longer has stay pending, since it could not bring them back.
func (c *cursor) seek(s backend.Seek) {
	l := c.log
	l.mu.Lock()
	defer l.mu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.Epoch <= c.epoch {
		return
	}
	c.epoch = s.Epoch
	to := s.To[0]
	entries := l.backend.history.listFrom(l, to)
	firstReplayed := l.lastOffset + 1 - int64(len(entries))
	// A replay from the start of the history must not skip a backlog that is older.
	isFromEarliest := to <= l.backend.history.getTrimmed(l).lastOffset+1 && to <= l.lastOffset
	c.backlog.DeleteFunc(func(it *item) bool {
		isKept := it.Offset < firstReplayed && (isFromEarliest || it.Offset >= to || it.isWaiting)
		if !isKept {
			c.deletePending(it)
		}
		return !isKept
	})
	c.retries.items = slices.DeleteFunc(c.retries.items, func(it *item) bool {
		if it.Offset < firstReplayed {
			it.Epoch = c.epoch
		}
		isSuperseded := it.IsSuperseded(s)
		if isSuperseded {
			c.deletePending(it)
		}
		return isSuperseded
	})
	heap.Init(&c.retries.items)
	c.appendFromHistory(entries)
}
