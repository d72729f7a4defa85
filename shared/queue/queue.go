// Package queue has a double-ended queue that releases memory as it drains.
package queue

import "iter"

const minCapacity = 4

// Queue is a ring buffer. Its zero value is an empty queue.
type Queue[T any] struct {
	ring       []T // its length is a power of two
	head, size int
}

// Len returns the number of items.
func (q *Queue[T]) Len() int { return q.size }

// At returns the item at index i, where 0 is the front.
func (q *Queue[T]) At(i int) T { return q.ring[(q.head+i)&(len(q.ring)-1)] }

// Push adds an item at the back.
func (q *Queue[T]) Push(item T) {
	q.growIfFull()
	q.ring[(q.head+q.size)&(len(q.ring)-1)] = item
	q.size++
}

// PushFront adds an item at the front.
func (q *Queue[T]) PushFront(item T) {
	q.growIfFull()
	q.head = (q.head - 1) & (len(q.ring) - 1)
	q.ring[q.head] = item
	q.size++
}

// Pop removes the front item. The queue must not be empty.
func (q *Queue[T]) Pop() T {
	var zero T
	item := q.ring[q.head]
	q.ring[q.head] = zero
	q.head = (q.head + 1) & (len(q.ring) - 1)
	// Small rings are not shrunk, so that a queue that often empties does not allocate.
	if q.size--; len(q.ring) > 256 && q.size < len(q.ring)/4 {
		q.resize(len(q.ring) / 2)
	}
	return item
}

// All yields the items from front to back.
func (q *Queue[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for i := 0; i < q.size && yield(q.At(i)); i++ {
		}
	}
}

// DeleteFunc removes the items for which del returns true.
func (q *Queue[T]) DeleteFunc(del func(T) bool) {
	for range q.size {
		if item := q.Pop(); !del(item) {
			q.Push(item)
		}
	}
}

func (q *Queue[T]) growIfFull() {
	if q.size == len(q.ring) {
		q.resize(max(minCapacity, 2*len(q.ring)))
	}
}

func (q *Queue[T]) resize(capacity int) {
	ring := make([]T, capacity)
	for i := range q.size {
		ring[i] = q.At(i)
	}
	q.ring, q.head = ring, 0
}
