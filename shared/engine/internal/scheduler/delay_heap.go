package scheduler

import (
	"cmp"
	"container/heap"
	"slices"
	"sync"
	"time"
)

// delayHeap holds the entries that are not due yet, earliest first. Entries with
// equal due times keep the order in which they were added.
type delayHeap struct {
	entries      []delayedEntry
	lastSequence uint64
}

type delayedEntry struct {
	readyEntry
	due      time.Time
	sequence uint64
}

func (h *delayHeap) Len() int      { return len(h.entries) }
func (h *delayHeap) Swap(i, j int) { h.entries[i], h.entries[j] = h.entries[j], h.entries[i] }
func (h *delayHeap) Push(e any)    { h.entries = append(h.entries, e.(delayedEntry)) }

func (h *delayHeap) Less(i, j int) bool {
	a, b := &h.entries[i], &h.entries[j]
	return cmp.Or(a.due.Compare(b.due), cmp.Compare(a.sequence, b.sequence)) < 0
}

func (h *delayHeap) Pop() any {
	last := len(h.entries) - 1
	e := h.entries[last]
	h.entries = slices.Delete(h.entries, last, last+1)
	return e
}

func (h *delayHeap) push(e readyEntry, due time.Time) {
	h.lastSequence++
	heap.Push(h, delayedEntry{e, due, h.lastSequence})
}

func (h *delayHeap) pop() readyEntry        { return heap.Pop(h).(delayedEntry).readyEntry }
func (h *delayHeap) getFirstDue() time.Time { return h.entries[0].due }

func (h *delayHeap) deleteFunc(selects func(readyEntry) bool) {
	h.entries = slices.DeleteFunc(h.entries, func(e delayedEntry) bool { return selects(e.readyEntry) })
	heap.Init(h)
}

// timer calls onFire with lock held, at the time that was last set. Its methods need lock held too.
type timer struct {
	lock   *sync.Mutex
	onFire func()

	timer  *time.Timer
	fireAt time.Time
}

func (t *timer) set(fireAt time.Time) {
	if t.fireAt.Equal(fireAt) {
		return
	}
	t.fireAt = fireAt
	if t.timer != nil {
		t.timer.Reset(time.Until(fireAt))
		return
	}
	t.timer = time.AfterFunc(time.Until(fireAt), func() {
		t.lock.Lock()
		defer t.lock.Unlock()
		t.fireAt = time.Time{}
		t.onFire()
	})
}

func (t *timer) isSet() bool { return !t.fireAt.IsZero() }

func (t *timer) stop() {
	if t.timer != nil {
		t.timer.Stop()
	}
	t.fireAt = time.Time{}
}
