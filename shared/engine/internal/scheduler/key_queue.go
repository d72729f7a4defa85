package scheduler

import (
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/engine/internal/policy"
	"backstop.dev/shared/queue"
)

// keyQueueState says where a key queue is. It is in exactly one of these, which is
// what keeps two of its events from being in different requests at once.
type keyQueueState uint8

const (
	inReadyQueue keyQueueState = iota
	inDelayHeap
	inJob
)

// keyQueue holds the deliveries of one order key, in log order.
type keyQueue struct {
	key        policy.OrderKey
	deliveries queue.Queue[*backend.Delivery]
	byteCount  int
	state      keyQueueState
}

func (q *keyQueue) pushFront(d *backend.Delivery) {
	q.deliveries.PushFront(d)
	q.byteCount += d.Event.Size()
}

func (q *keyQueue) pop() *backend.Delivery {
	d := q.deliveries.Pop()
	q.byteCount -= d.Event.Size()
	return d
}

// deleteFunc reports whether it deleted anything.
func (q *keyQueue) deleteFunc(selects func(*backend.Delivery) bool) bool {
	before := q.deliveries.Len()
	q.deliveries.DeleteFunc(func(d *backend.Delivery) bool {
		selected := selects(d)
		if selected {
			q.byteCount -= d.Event.Size()
		}
		return selected
	})
	return q.deliveries.Len() < before
}

func (s *Scheduler) appendToKeyQueue(key policy.OrderKey, d *backend.Delivery, now time.Time) {
	q, exists := s.keyQueues[key]
	if !exists {
		q = &keyQueue{key: key}
		s.keyQueues[key] = q
	}
	q.deliveries.Push(d)
	q.byteCount += d.Event.Size()
	if !exists {
		s.scheduleKeyQueue(q, now)
	} else if q.state == inReadyQueue {
		s.ready[d.Queue].addTotals(readyEntry{delivery: d}, 1)
	}
}

// scheduleKeyQueue deletes q if it is empty, and otherwise schedules it by its head.
func (s *Scheduler) scheduleKeyQueue(q *keyQueue, now time.Time) {
	if q.deliveries.Len() == 0 {
		delete(s.keyQueues, q.key)
		return
	}
	s.schedule(readyEntry{keyQueue: q}, now)
}
