// Package waiting counts the pending records of each queue in one partition of the
// retry topic. A count is derived from the records and stored with the checkpoint
// that says which are pending, so it can be recomputed at any time.
package waiting

import (
	"maps"

	"backstop.dev/kafka/internal/record"
	"backstop.dev/shared/backend"
)

// Counts is the stored state of a Counter.
type Counts struct {
	// Next is the first offset that has not been counted.
	Next   int64                 `json:"next,omitempty"`
	Queues map[string]QueueCount `json:"queues,omitempty"`
}

// QueueCount is the number of a queue's pending records that the Seek of Epoch has not superseded.
type QueueCount struct {
	Count int64 `json:"count,omitempty"`
	Epoch int64 `json:"epoch,omitempty"`
	// While IsRecounting is true, Next replaces Counts.Next for this queue.
	IsRecounting bool  `json:"recounting,omitempty"`
	Next         int64 `json:"next,omitempty"`
}

// Get returns a queue's count, or 0 if it was computed before the Seek of epoch.
func (c Counts) Get(queueID string, epoch int64) int64 {
	if q := c.Queues[queueID]; q.Epoch >= epoch {
		return q.Count
	}
	return 0
}

// Clone returns a copy that shares no memory with c.
func (c Counts) Clone() Counts { return Counts{c.Next, maps.Clone(c.Queues)} }

// Counter updates Counts. It is not safe for concurrent use.
type Counter struct {
	Counts
	seeks map[string]backend.Seek
}

func (c *Counter) set(queueID string, q QueueCount) {
	if q == (QueueCount{}) {
		delete(c.Queues, queueID)
		return
	}
	if c.Queues == nil {
		c.Queues = map[string]QueueCount{}
	}
	c.Queues[queueID] = q
}

func (c *Counter) getNext(q QueueCount) int64 {
	if q.IsRecounting {
		return q.Next
	}
	return c.Next
}

// SetSeek sets the Seek that supersedes a queue's records. A new one starts a recount.
func (c *Counter) SetSeek(queueID string, seek backend.Seek) {
	if seek.Epoch == 0 {
		return
	}
	if c.seeks == nil {
		c.seeks = map[string]backend.Seek{}
	}
	c.seeks[queueID] = seek
	if c.Queues[queueID].Epoch != seek.Epoch {
		c.Recount(queueID)
	}
}

// Recount resets one queue, so that its records are counted again.
func (c *Counter) Recount(queueID string) {
	c.set(queueID, QueueCount{Epoch: c.seeks[queueID].Epoch, IsRecounting: true})
}

// Reset sets every count to zero, and counts again from the offset next.
func (c *Counter) Reset(next int64) {
	c.Next = next
	for queueID := range c.Queues {
		c.set(queueID, QueueCount{Epoch: c.seeks[queueID].Epoch})
	}
}

// Add counts a pending record of a fetch that started at from, unless it is counted
// already or uncounted offsets precede from. Advance follows the fetch's last Add.
func (c *Counter) Add(from, offset int64, e record.Envelope) {
	q := c.Queues[e.QueueID]
	if next := c.getNext(q); from <= next && next <= offset && !e.IsSuperseded(c.seeks[e.QueueID]) {
		q.Count++
		c.set(e.QueueID, q)
	}
}

// Advance records that every pending record in [from, to) was passed to Add.
func (c *Counter) Advance(from, to int64) {
	if from <= c.Next {
		c.Next = max(c.Next, to)
	}
	for queueID, q := range c.Queues {
		if q.IsRecounting && from <= q.Next {
			q.Next = max(q.Next, to)
			if q.Next >= c.Next {
				q.IsRecounting, q.Next = false, 0
			}
			c.set(queueID, q)
		}
	}
}

// SkipTo records that no offset before firstPending is pending. If no counted offset
// is pending, every count is zero, which corrects any earlier error.
func (c *Counter) SkipTo(firstPending int64) {
	if firstPending >= c.Next {
		c.Reset(firstPending)
	}
	c.Advance(0, firstPending)
}

// Remove subtracts a record that is no longer pending, if it was counted.
func (c *Counter) Remove(offset int64, e record.Envelope) {
	q := c.Queues[e.QueueID]
	if offset < c.getNext(q) && q.Count > 0 && !e.IsSuperseded(c.seeks[e.QueueID]) {
		q.Count--
		c.set(e.QueueID, q)
	}
}

// GetFirstUncounted returns the offset from which records must be passed to Add.
func (c *Counter) GetFirstUncounted() int64 {
	first := c.Next
	for _, q := range c.Queues {
		first = min(first, c.getNext(q))
	}
	return first
}
