package progress

import (
	"backstop.dev/kafka/internal/client"
	"backstop.dev/kafka/internal/record"
	"backstop.dev/kafka/internal/state"
	"backstop.dev/shared/backend"
)

// Handle is a record that was read and is not settled. It is the Delivery's Handle.
type Handle struct {
	backend.Delivery
	queue  *queueProgress
	reader *Reader
	// offset is in the queue's partition, whereas Delivery.Offset is always in the log.
	offset int64
	// envelope is nil in the log. It stays as stored while the engine modifies Delivery.
	envelope  *record.Envelope
	isSettled bool
}

// GetHandle returns a delivery's Handle, or nil if it comes from no Reader.
func GetHandle(d *backend.Delivery) *Handle {
	h, _ := d.Handle.(*Handle)
	return h
}

// update runs change under the partition's lock, unless h is settled, its reader is
// closed or the partition has another owner. It reports whether change ran.
func (h *Handle) update(change func()) bool {
	p := h.queue.partition
	p.mu.Lock()
	defer p.mu.Unlock()
	if h.isSettled || h.reader != h.queue.reader || p.stage == dropped {
		return false
	}
	change()
	return true
}

// GetOrigin returns the record's position, or false if this replica must not settle it.
func (h *Handle) GetOrigin() (record.Origin, bool) {
	return record.Origin{PartitionID: int64(h.queue.key.PartitionID), Offset: h.offset}, h.update(func() {})
}

// Ack settles the record permanently.
func (h *Handle) Ack() {
	h.update(func() {
		q := h.queue
		h.isSettled = true
		q.inFlight.Remove(h.offset)
		delete(q.saved, h.offset)
		if h.envelope != nil {
			q.counter.Remove(h.offset, *h.envelope)
		}
		q.markDirty()
	})
}

// Release settles the record and makes it unread, so that it is fetched again.
func (h *Handle) Release() { h.update(h.release) }

func (h *Handle) release() {
	q := h.queue
	h.isSettled = true
	q.markLagging()
	q.inFlight.Remove(h.offset)
	q.unread.Add(h.offset, h.offset+1)
}

// MarkIndeterminate records that a copy's write failed but may still be stored.
func (h *Handle) MarkIndeterminate() {
	h.update(func() { h.queue.partition.hasIndeterminateWrite = true })
}

// SaveProgress keeps the delivery's Progress and Due, and returns the record that stores
// them. It precedes the write, because a checkpoint deletes every such record that it lacks.
func (h *Handle) SaveProgress(d *backend.Delivery) (_ client.Record, isOwned bool) {
	saved := state.SavedProgress{Due: record.RoundUpToMilli(d.Due), Progress: d.Progress}
	return saved.Encode(h.queue.key, h.offset), h.update(func() {
		if h.queue.saved == nil {
			h.queue.saved = map[int64]state.SavedProgress{}
		}
		h.queue.saved[h.offset] = saved
	})
}
