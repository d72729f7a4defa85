package progress

import (
	"maps"
	"slices"

	"backstop.dev/kafka/internal/offsetset"
	"backstop.dev/kafka/internal/state"
	"backstop.dev/kafka/internal/waiting"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/wake"
)

// fetchMode says which fetches a queueProgress receives.
type fetchMode uint8

const (
	lagging    fetchMode = iota // none: it waits for a catch-up fetch
	catchingUp                  // the catch-up fetch that is being dispatched
	live                        // those at the partition's head
)

// queueProgress is one queue's progress in one partition. Partition.mu guards it.
type queueProgress struct {
	key       state.Key
	partition *Partition
	cursor    *state.Entry // nil in a tier
	reader    *Reader      // nil in a tier, and while the queue has no open reader

	epoch int64
	// A pending offset is in unread, whose last range is unbounded, or has a Handle and is
	// in inFlight. While mode is live, unread also holds passed offsets: see getPosition.
	unread, inFlight offsetset.Set
	saved            map[int64]state.SavedProgress
	lost             int64
	counter          waiting.Counter

	mode fetchMode
	// isBlocked is true if the next record is for this queue, and was not accepted.
	isBlocked bool
	// stopAt is the offset from which the reader accepts no record.
	stopAt int64
	// lastRound is the last catch-up round that served this queue.
	lastRound int64
}

// getPosition returns the next offset to read. A live queue is not updated when the
// head passes records that it does not match, so that idle queues cost nothing.
func (q *queueProgress) getPosition() int64 {
	if q.mode == live {
		q.unread.RemoveBefore(q.partition.head)
	}
	return q.unread[0].From
}

func (q *queueProgress) getFirstPending() int64 {
	if len(q.inFlight) > 0 {
		return min(q.inFlight[0].From, q.getPosition())
	}
	return q.getPosition()
}

// getCheckpoint returns the current state. It shares Waiting and Saved with q.
func (q *queueProgress) getCheckpoint() state.Checkpoint {
	q.getPosition()
	return state.Checkpoint{Epoch: q.epoch, Pending: offsetset.Union(q.inFlight, q.unread), Lost: q.lost, Waiting: q.counter.Counts, Saved: q.saved}
}

// restore replaces the state with a checkpoint, which makes every pending offset unread.
func (q *queueProgress) restore(c state.Checkpoint) {
	q.markLagging()
	c.ApplySeek(q.cursor, q.key.PartitionID)
	q.epoch, q.unread, q.inFlight, q.lost, q.saved = c.Epoch, slices.Clone(c.Pending), nil, c.Lost, c.Saved
	q.counter.Counts = c.Waiting.Clone()
	q.dropStaleSaved()
}

func (q *queueProgress) isPending(offset int64) bool {
	return q.unread.Contains(offset) || q.inFlight.Contains(offset)
}

func (q *queueProgress) dropStaleSaved() {
	maps.DeleteFunc(q.saved, func(offset int64, _ state.SavedProgress) bool { return !q.isPending(offset) })
}

func (q *queueProgress) markDirty() { q.partition.dirty[q.key.QueueID] = true }

func (q *queueProgress) markLagging() {
	if q.mode == live {
		q.getPosition()
	}
	q.mode = lagging
	if p := q.partition; !p.IsTier() {
		p.lagging[q] = true
		wake.Signal(p.table.CatchUpNeeded)
	}
}

// setReader releases the old reader's handles, and applies the cursor's latest Seek.
func (q *queueProgress) setReader(r *Reader) {
	q.restore(q.getCheckpoint())
	q.reader, q.isBlocked, q.stopAt = r, false, offsetset.Unbounded
	q.markDirty()
	switch {
	case r == nil || !q.partition.IsLog():
	case r.options.Seek.Epoch < q.epoch:
		q.stopAt = 0
	case r.options.End != nil:
		q.stopAt = r.options.End.Get(q.partition.Index)
	}
}

// needsFetch reports whether a lagging queue should be served by a catch-up fetch.
func (q *queueProgress) needsFetch() bool {
	if q.reader == nil || q.reader.isSuspended.Load() {
		// Advancing past other queues' records lets a ready partition be trimmed.
		return !q.partition.IsLog() && !q.isBlocked
	}
	return q.getPosition() < q.stopAt && q.reader.requestCapacity()
}

// accept reports whether q takes the record at offset, which matches it. It skips
// the earlier offsets. If the record is pending but cannot be taken now, q lags there.
func (q *queueProgress) accept(offset int64) bool {
	q.unread.RemoveBefore(offset)
	if q.unread[0].From != offset {
		return false
	}
	if offset < q.stopAt && q.reader.getCapacity() > 0 {
		return true
	}
	q.isBlocked = true
	q.markLagging()
	return false
}

// refuse stops q at a record that only a later release can read, if it is pending.
func (q *queueProgress) refuse(offset int64, err error) {
	if q.accept(offset) {
		q.stopAt, q.isBlocked = offset, true
		q.markLagging()
		q.reader.buffer.Fail(err)
	}
}

// newHandle moves offset, the first unread one, to inFlight.
func (q *queueProgress) newHandle(offset int64, d backend.Delivery) *Handle {
	q.unread.RemoveBefore(offset + 1)
	q.inFlight.Add(offset, offset+1)
	h := &Handle{Delivery: d, queue: q, reader: q.reader, offset: offset}
	h.Claim, h.Handle = q.partition.claim, h
	return h
}

// releaseBuffered makes the deliveries in the reader's buffer unread. They follow
// every delivery that was fetched from the buffer, so order is kept.
func (q *queueProgress) releaseBuffered() {
	if q.reader != nil && len(q.inFlight) > 0 {
		for _, d := range q.reader.buffer.RemoveFunc(func(d *backend.Delivery) bool { return GetHandle(d).queue == q }) {
			GetHandle(d).release()
		}
	}
}

// discardBefore drops the unread offsets before start, which Kafka has deleted.
func (q *queueProgress) discardBefore(start int64) {
	if q.getPosition() < start {
		if q.partition.IsLog() {
			q.lost += q.unread.CountBefore(start)
		}
		q.unread.RemoveBefore(start)
		q.handleLoss()
	}
}

// restartAt reads from start again after the partition was truncated or created
// again, because the records that it holds now were never read.
func (q *queueProgress) restartAt(start int64) {
	q.markLagging()
	if count := len(q.inFlight); count > 0 {
		start = max(start, q.inFlight[count-1].To)
	}
	q.unread = offsetset.NewFrom(start)
	q.handleLoss()
}

func (q *queueProgress) handleLoss() {
	q.isBlocked = false
	q.dropStaleSaved()
	q.counter.Reset(0)
	q.partition.requestRecount()
	q.markDirty()
}
