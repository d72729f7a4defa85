package scheduler

import (
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/queue"
)

// readyEntry stands for one unordered delivery, or for a key queue.
type readyEntry struct {
	delivery *backend.Delivery
	keyQueue *keyQueue
	readyAt  time.Time
}

func (e readyEntry) getHead() *backend.Delivery {
	if e.keyQueue != nil {
		return e.keyQueue.deliveries.At(0)
	}
	return e.delivery
}

// readyQueue holds the due entries of one backend queue, first in, first out.
type readyQueue struct {
	entries queue.Queue[readyEntry]
	// eventCount and byteCount include every delivery of the entries' key queues.
	eventCount, byteCount int
}

func (q *readyQueue) push(e readyEntry) {
	q.entries.Push(e)
	q.addTotals(e, 1)
}

func (q *readyQueue) pop() readyEntry {
	e := q.entries.Pop()
	q.addTotals(e, -1)
	return e
}

func (q *readyQueue) addTotals(e readyEntry, sign int) {
	if e.keyQueue != nil {
		q.eventCount += sign * e.keyQueue.deliveries.Len()
		q.byteCount += sign * e.keyQueue.byteCount
	} else {
		q.eventCount += sign
		q.byteCount += sign * e.delivery.Event.Size()
	}
}

// deleteFunc recomputes the totals, since the caller may have shortened key queues.
func (q *readyQueue) deleteFunc(selects func(readyEntry) bool) {
	q.entries.DeleteFunc(selects)
	q.eventCount, q.byteCount = 0, 0
	for e := range q.entries.All() {
		q.addTotals(e, 1)
	}
}

// schedule appends e to its ready queue if its head is due, and otherwise adds it to the delay heap.
func (s *Scheduler) schedule(e readyEntry, now time.Time) {
	head, state := e.getHead(), inReadyQueue
	if head.Due.After(now) {
		state = inDelayHeap
		s.delayed.push(e, head.Due)
		s.delayTimer.set(s.delayed.getFirstDue())
	} else {
		e.readyAt = now
		s.ready[head.Queue].push(e)
	}
	if e.keyQueue != nil {
		e.keyQueue.state = state
	}
}

// promoteDue moves the entries that have become due from the delay heap to the ready queues.
func (s *Scheduler) promoteDue() {
	now := time.Now()
	for s.delayed.Len() > 0 && !s.delayed.getFirstDue().After(now) {
		s.schedule(s.delayed.pop(), now)
	}
	if s.delayed.Len() > 0 {
		s.delayTimer.set(s.delayed.getFirstDue())
	}
	s.dispatch()
}
