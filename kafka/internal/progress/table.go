// Package progress tracks which records are pending for each queue in the partitions
// that this replica owns, and dispatches fetched records to readers. It does no I/O.
//
// The queues that keep up with a partition are live, and share one fetch at its head.
// Any other is lagging, and gets catch-up fetches until it reaches the head.
//
// Locks nest in the order Table.mu, Partition.mu, and then those of other packages.
package progress

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"backstop.dev/kafka/internal/offsetset"
	"backstop.dev/kafka/internal/state"
	"backstop.dev/kafka/internal/topics"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/filter"
)

// Table holds the owned partitions and the open readers, and connects them.
type Table struct {
	Filters   Filters
	Transfers Transfers
	// These receive when the result of PlanCatchUp or GetHeadRequest may have changed.
	CatchUpNeeded, LogHeadsChanged, ReadyHeadsChanged, TierHeadsChanged chan struct{}

	store  *state.Store
	topics *topics.Topics

	mu         sync.Mutex
	partitions map[int32]*Partition
	readers    map[string]cursorReaders // by cursor ID
}

type cursorReaders [backend.QueueCount]*Reader

// NewTable returns an empty Table.
func NewTable(store *state.Store, t *topics.Topics) *Table {
	return &Table{
		Filters: Filters{byCursorID: map[string]*filter.Filter{}}, Transfers: Transfers{transfers: map[TransferKey]transfer{}}, store: store, topics: t,
		CatchUpNeeded: make(chan struct{}, 1), LogHeadsChanged: make(chan struct{}, 1),
		ReadyHeadsChanged: make(chan struct{}, 1), TierHeadsChanged: make(chan struct{}, 1),
		partitions: map[int32]*Partition{}, readers: map[string]cursorReaders{},
	}
}

// Get returns the owned partition with the ID, or nil.
func (t *Table) Get(id int32) *Partition {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.partitions[id]
}

// List returns the owned partitions.
func (t *Table) List() []*Partition {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.AppendSeq(make([]*Partition, 0, len(t.partitions)), maps.Values(t.partitions))
}

// Add adds a partition, which awaits Load. Its claim ends no later than term.
func (t *Table) Add(term context.Context, id int32) *Partition {
	p := &Partition{Partition: t.topics.GetPartition(id), ID: id, table: t, queues: map[string]*queueProgress{}, lagging: map[*queueProgress]bool{}, dirty: map[string]bool{}}
	p.claim, p.endClaim = context.WithCancel(term)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.partitions[id] = p
	return p
}

// Drop removes a revoked partition. Its handles then do nothing.
func (t *Table) Drop(p *Partition) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.partitions[p.ID] == p {
		delete(t.partitions, p.ID)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stage = dropped
}

// SyncCursor applies a cursor's current registry entry to every partition.
func (t *Table) SyncCursor(cursorID string) { t.replaceReader(cursorID, backend.LogQueue, nil, nil) }

// OpenReader returns a queue's Reader.
func (t *Table) OpenReader(cursorID string, queue backend.Queue, o backend.ReadOptions) (*Reader, error) {
	r := &Reader{table: t, cursorID: cursorID, queue: queue, options: o, buffer: backend.NewBuffer(o.ReadAhead)}
	r.isSuspended.Store(true)
	if !t.replaceReader(cursorID, queue, nil, r) {
		return nil, errors.New("the queue already has an open reader")
	}
	return r, nil
}

// replaceReader sets a queue's reader if it is still old, and updates every partition in either case.
func (t *Table) replaceReader(cursorID string, queue backend.Queue, old, replacement *Reader) (isReplaced bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	readers := t.readers[cursorID]
	isReplaced = readers[queue] == old
	if isReplaced {
		readers[queue] = replacement
	}
	t.readers[cursorID] = readers
	if readers == (cursorReaders{}) {
		delete(t.readers, cursorID)
	}
	cursor := t.store.GetCursor(cursorID)
	for _, p := range t.partitions {
		p.mu.Lock()
		if p.stage != loading {
			p.syncCursor(cursorID, cursor, readers)
		}
		p.mu.Unlock()
	}
	return isReplaced
}

// GetCheckpoint returns a queue's current state, from memory if this replica owns the
// partition. The offsets before start that are not in flight move from Pending to Lost.
// Waiting is omitted: see CountWaiting.
func (t *Table) GetCheckpoint(cursor *state.Entry, key state.Key, start int64) state.Checkpoint {
	var c state.Checkpoint
	var inFlight offsetset.Set
	if !t.readQueue(key, func(q *queueProgress) {
		c, inFlight = q.getCheckpoint(), slices.Clone(q.inFlight)
		c.Saved = maps.Clone(c.Saved)
	}) {
		c = t.store.Checkpoints.Get(cursor, key)
		c.Pending = slices.Clone(c.Pending)
	}
	if c.ApplySeek(cursor, key.PartitionID) {
		inFlight = nil
	}
	lost := c.Lost + c.Pending.CountBefore(start) - inFlight.CountBefore(start)
	c.Pending.RemoveBefore(start)
	return state.Checkpoint{Epoch: c.Epoch, Pending: offsetset.Union(c.Pending, inFlight), Lost: lost, Saved: c.Saved}
}

// CountWaiting returns the pending records of queueID in the retry partition of key.
func (t *Table) CountWaiting(cursor *state.Entry, key state.Key, queueID string, epoch int64) (count int64) {
	if t.readQueue(key, func(q *queueProgress) { count = q.counter.Get(queueID, epoch) }) {
		return count
	}
	return t.store.Checkpoints.Get(cursor, key).Waiting.Get(queueID, epoch)
}

// readQueue runs read under the partition's lock, if this replica has the queue.
func (t *Table) readQueue(key state.Key, read func(*queueProgress)) (found bool) {
	p := t.Get(key.PartitionID)
	if p == nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	q := p.queues[key.QueueID]
	if q != nil {
		read(q)
	}
	return q != nil
}
