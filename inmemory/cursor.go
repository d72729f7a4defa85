package inmemory

import (
	"context"
	"sort"
	"sync"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/filter"
	"backstop.dev/shared/queue"
	"backstop.dev/shared/wake"
)

// item is an event that is pending for one cursor. It is always in exactly one of
// the cursor's backlog, retry queues, fetched list and parked store.
type item struct {
	backend.Delivery
	entry *entry
	// progressBytes is what the stored Progress adds to the budget.
	progressBytes int32
	// fetchedIndex is the item's index in cursor.fetched.
	fetchedIndex int32
	// queue is where the item is stored, and where it returns to if it is released.
	queue backend.Queue
	// isWaiting is true if Stats counts the item as waiting, and not as backlog.
	isWaiting bool
}

func newItem(e *entry, matchedBy *filter.Filter) *item {
	it := &item{entry: e, Delivery: backend.Delivery{Event: e.event, Offset: e.offset, MatchedBy: matchedBy}}
	it.Handle = it
	return it
}

// cursor implements backend.Cursor.
type cursor struct {
	log   *log
	state *stateStore

	// log.mu guards these.
	filters filter.History
	// Append adds events only to an attached cursor, or a removed subscription would
	// fill the backlog. detachedAt is the first offset that a detached one lacks.
	isAttached bool
	detachedAt int64

	// mu guards the fields below, the retry queues and the parked store.
	mu sync.Mutex
	// backlog is in log order.
	backlog     queue.Queue[*item]
	retries     retryQueue
	deadLetters retryQueue
	fetched     []*item
	parked      parkedStore
	// pendingCount counts the items that are not parked, and waitingCount those of them with isWaiting.
	pendingCount, waitingCount, lostCount int64
	epoch                                 int64
	backlogChanged                        notifier
}

// notifier wakes a Fetch that waits. It saves a channel operation while none does.
type notifier struct {
	hasWaiter bool
	wakeup    chan struct{}
}

func (n *notifier) notify() {
	if n.hasWaiter {
		n.hasWaiter = false
		wake.Signal(n.wakeup)
	}
}

func newCursor(l *log, start int64) *cursor {
	c := &cursor{log: l, state: newStateStore(), detachedAt: start}
	c.retries = retryQueue{cursor: c, queue: backend.Retries}
	c.deadLetters = retryQueue{cursor: c, queue: backend.DeadLetters}
	c.parked = parkedStore{cursor: c}
	for _, n := range []*notifier{&c.backlogChanged, &c.retries.changed, &c.deadLetters.changed} {
		n.wakeup = make(chan struct{}, 1)
	}
	return c
}

func (c *cursor) StateStore() backend.StateStore                { return c.state }
func (c *cursor) ParkedStore() backend.ParkedStore              { return &c.parked }
func (c *cursor) RetryQueue(q backend.Queue) backend.RetryQueue { return c.getRetryQueue(q) }

func (c *cursor) getRetryQueue(q backend.Queue) *retryQueue {
	if q == backend.DeadLetters {
		return &c.deadLetters
	}
	return &c.retries
}

// Configure also attaches the cursor, which first catches up from the history.
func (c *cursor) Configure(_ context.Context, config backend.CursorConfig) error {
	l := c.log
	l.mu.Lock()
	defer l.mu.Unlock()
	c.filters, l.index = config.Filters, nil
	if c.isAttached {
		return nil
	}
	c.isAttached = true
	if missedCount := l.lastOffset + 1 - c.detachedAt; missedCount > 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		entries := l.backend.history.listFrom(l, c.detachedAt)
		c.lostCount += missedCount - int64(len(entries))
		c.appendFromHistory(entries)
	}
	return nil
}

func (c *cursor) Close(context.Context) error {
	l := c.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.isAttached {
		c.isAttached, c.detachedAt, l.index = false, l.lastOffset+1, nil
	}
	return nil
}

func (c *cursor) GetStats(_ context.Context, end backend.Offsets) (backend.Stats, error) {
	c.log.mu.Lock()
	floor := c.log.lastOffset + 1
	c.log.mu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := backend.Stats{Backlog: c.pendingCount - c.waitingCount, Waiting: c.waitingCount, Parked: int64(len(c.parked.byID)), Lost: c.lostCount}
	if length := c.backlog.Len(); length > 0 {
		floor = min(floor, c.backlog.At(0).Offset)
		if end != nil {
			pastEnd := length - sort.Search(length, func(i int) bool { return c.backlog.At(i).Offset >= end[0] })
			stats.PastEnd = min(int64(pastEnd), stats.Backlog)
		}
	}
	for _, it := range c.fetched {
		if it.queue == backend.LogQueue {
			floor = min(floor, it.entry.offset)
		}
	}
	stats.Floor = backend.Seek{Epoch: c.epoch, To: backend.Offsets{floor}}
	return stats, nil
}

// appendReserved appends an entry for which the log has reserved memory.
func (c *cursor) appendReserved(e *entry, matchedBy *filter.Filter) {
	it := newItem(e, matchedBy)
	c.mu.Lock()
	c.backlog.Push(it)
	c.pendingCount++
	c.backlogChanged.notify()
	c.mu.Unlock()
}

// appendFromHistory appends the entries that match their filters. log.mu and mu are held.
func (c *cursor) appendFromHistory(entries []*entry) {
	for _, e := range entries {
		if f := c.filters.GetAt(0, e.offset); f.Match(e.event) {
			c.backlog.Push(c.addItem(e, f))
		}
	}
}

// The methods below need mu held.

// addItem counts a new pending item, and charges for it whatever the limit.
func (c *cursor) addItem(e *entry, matchedBy *filter.Filter) *item {
	if e.itemCount.Add(1) == 1 {
		c.log.charge(e.size)
	}
	c.log.charge(itemOverhead)
	c.pendingCount++
	return newItem(e, matchedBy)
}

// takeItem returns the item of a delivery that is being stored, with its Progress
// charged. The item is in no container.
func (c *cursor) takeItem(d *backend.Delivery) *item {
	it, isFetched := d.Handle.(*item)
	if isFetched {
		c.removeFetched(it)
	} else {
		it = c.addItem(&entry{event: d.Event, offset: d.Offset, size: getSize(d.Event)}, nil)
		it.Epoch, it.Progress, it.Due = d.Epoch, d.Progress, d.Due
	}
	c.saveProgress(it)
	return it
}

func (c *cursor) saveProgress(it *item) {
	var size int32
	if f := it.Progress.Failure; f != nil {
		size = int32(failureOverhead + cap(f.Response) + len(f.Sink))
	}
	c.log.charge(int64(size - it.progressBytes))
	it.progressBytes = size
	if !it.isWaiting {
		it.isWaiting = true
		c.waitingCount++
	}
}

// uncountPending takes an item out of the backlog and waiting counts.
func (c *cursor) uncountPending(it *item) {
	c.pendingCount--
	if it.isWaiting {
		c.waitingCount--
	}
}

func (c *cursor) deletePending(it *item) {
	c.uncountPending(it)
	c.free(it)
}

// free returns an item's memory to the budget.
func (c *cursor) free(it *item) {
	size := itemOverhead + int64(it.progressBytes)
	if it.entry.itemCount.Add(-1) == 0 {
		size += it.entry.size
	}
	c.log.charge(-size)
}

// freeAll frees every item of a cursor that is being removed.
func (c *cursor) freeAll() {
	for it := range c.backlog.All() {
		c.free(it)
	}
	for _, items := range [][]*item{c.retries.items, c.deadLetters.items, c.fetched} {
		for _, it := range items {
			c.free(it)
		}
	}
	for _, it := range c.parked.byID {
		c.free(it)
	}
}
