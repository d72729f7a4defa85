package progress

import (
	"context"
	"sync"
	"time"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/kafka/internal/duplicates"
	"backstop.dev/kafka/internal/record"
	"backstop.dev/kafka/internal/state"
	"backstop.dev/kafka/internal/topics"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/wake"
)

// stage is a step in the ownership of a partition.
type stage uint8

const (
	loading  stage = iota // reading the previous owner's state
	claiming              // storing a Handover, before any record is dispatched
	active
	revoked // waiting for the engine to settle its deliveries
	dropped
)

// Partition is a partition of the log or of the retry topic that this replica owns.
type Partition struct {
	client.Partition
	ID       int32
	table    *Table
	claim    context.Context
	endClaim context.CancelFunc

	mu      sync.Mutex
	stage   stage
	queues  map[string]*queueProgress // by queue ID
	lagging map[*queueProgress]bool
	// dirty holds the IDs of the queues whose checkpoints may have changed.
	dirty map[string]bool
	// head is the next offset of the fetch that the live queues share.
	head int64
	// round counts the catch-up fetches. The next one is not before retryAt.
	round   int64
	retryAt time.Time

	detector              duplicates.Detector
	needsRecount          bool
	hasMover              bool
	hasIndeterminateWrite bool
}

// IsLog reports whether p is a partition of the log.
func (p *Partition) IsLog() bool { return p.ID >= topics.FirstLogID }

// IsTier reports whether p is a tier of the retry topic.
func (p *Partition) IsTier() bool { return p.ID < topics.FirstReadyID }

// IsReady reports whether p is a ready partition of the retry topic.
func (p *Partition) IsReady() bool { return !p.IsLog() && !p.IsTier() }

// IsLoaded reports whether Load has restored p's progress, and p is not dropped.
func (p *Partition) IsLoaded() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stage != loading && p.stage != dropped
}

// GetClaim returns a context that ends when p is revoked.
func (p *Partition) GetClaim() context.Context { return p.claim }

// getQueue returns the progress of one of a cursor's queues, or nil if it is not in p.
func (p *Partition) getQueue(cursorID string, queue backend.Queue) *queueProgress {
	if p.IsLog() != (queue == backend.LogQueue) {
		return nil
	}
	return p.queues[record.GetQueueID(cursorID, queue)]
}

func (p *Partition) addQueue(cursor *state.Entry, queueID string) *queueProgress {
	q := &queueProgress{key: state.Key{QueueID: queueID, PartitionID: p.ID}, partition: p, cursor: cursor}
	q.restore(p.table.store.Checkpoints.Get(cursor, q.key))
	p.queues[queueID] = q
	p.requestRecount()
	wake.Signal(p.table.ReadyHeadsChanged)
	return q
}

// syncCursor adds, updates or, for a nil cursor, removes the cursor's queues.
func (p *Partition) syncCursor(cursorID string, cursor *state.Entry, readers cursorReaders) {
	for queue := range backend.QueueCount {
		q := p.getQueue(cursorID, queue)
		if q == nil && cursor != nil && (queue == backend.LogQueue && p.IsLog() || queue != backend.LogQueue && p.ID == topics.GetReadyID(cursorID)) {
			q = p.addQueue(cursor, record.GetQueueID(cursorID, queue))
		}
		switch {
		case q == nil:
		case cursor == nil:
			q.setReader(nil)
			delete(p.queues, q.key.QueueID)
			delete(p.lagging, q)
		case q.reader != readers[queue]:
			q.cursor = cursor
			q.setReader(readers[queue])
		}
	}
	if q := p.getCounting(cursorID); q != nil && cursor != nil && cursor.Seek.Epoch > 0 {
		q.counter.SetSeek(cursorID, cursor.Seek)
		q.markDirty()
		p.requestRecount()
	}
}

// getCounting returns the progress that counts a queue's records in the retry topic, or nil.
func (p *Partition) getCounting(queueID string) *queueProgress {
	switch {
	case p.IsLog():
		return nil
	case p.IsTier():
		return p.queues[state.MoverID]
	}
	return p.queues[queueID]
}

// Takeover is what a new owner has read, besides the checkpoints.
type Takeover struct {
	// Head is the end of a retry partition. In the log, it is where the
	// de-duplication window of the length Deduplication is refilled from.
	Head          int64
	Deduplication time.Duration
	// Copies lists what a crashed owner wrote after its last checkpoint.
	Copies []Copy
}

// Copy is a waiting or parked record that replaces the record at OriginOffset.
type Copy struct {
	OriginOffset int64
	Envelope     record.Envelope
}

// Load restores the progress of every cursor, unless p is loaded or revoked already.
func (p *Partition) Load(takeover *Takeover) {
	t := p.table
	t.mu.Lock()
	defer t.mu.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stage != loading || p.claim.Err() != nil {
		return
	}
	handover := t.store.Checkpoints.GetHandover(p.ID)
	p.stage, p.head = claiming, takeover.Head
	p.detector = duplicates.Detector{Offsets: t.store.Checkpoints.GetDuplicates(p.ID), Watermark: handover.DedupWatermark, WatermarkTime: handover.DedupTime}
	if p.IsLog() && takeover.Deduplication > 0 {
		p.detector.Enable(takeover.Deduplication)
	}
	if p.IsTier() {
		p.addQueue(nil, state.MoverID)
	}
	for _, cursor := range t.store.ListCursors() {
		p.syncCursor(cursor.ID, cursor, t.readers[cursor.ID])
	}
	for _, c := range takeover.Copies {
		// A copy can be in another queue than its origin, as when a retry becomes a dead letter.
		cursorID := record.GetCursorID(c.Envelope.QueueID)
		for _, queueID := range []string{state.MoverID, cursorID, record.GetQueueID(cursorID, backend.DeadLetters)} {
			q := p.queues[queueID]
			if q == nil || p.IsLog() && c.Envelope.Epoch != q.epoch || !q.unread.Remove(c.OriginOffset) {
				continue
			}
			delete(q.saved, c.OriginOffset)
			q.markDirty()
			if p.IsTier() { // a tier's copy has the envelope of its origin
				q.counter.Remove(c.OriginOffset, c.Envelope)
			} else if !p.IsLog() {
				q.counter.Recount(queueID)
			}
		}
	}
}

// Activate starts dispatching, once a Handover has been stored after Load.
func (p *Partition) Activate() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stage == claiming {
		p.stage = active
	}
	wake.Signal(p.table.CatchUpNeeded)
	wake.Signal(p.table.LogHeadsChanged)
	wake.Signal(p.table.ReadyHeadsChanged)
	wake.Signal(p.table.TierHeadsChanged)
}

// Revoke stops dispatching, and asks the engine to settle p's deliveries.
func (p *Partition) Revoke() {
	p.endClaim()
	var callbacks []func()
	p.mu.Lock()
	if p.stage == claiming || p.stage == active {
		p.stage = revoked
	}
	for _, q := range p.queues {
		q.releaseBuffered()
		if len(q.inFlight) > 0 && q.reader != nil && q.reader.options.OnRevoke != nil {
			callbacks = append(callbacks, q.reader.options.OnRevoke)
		}
	}
	p.mu.Unlock()
	for _, onRevoke := range callbacks {
		onRevoke()
	}
}

// HasInFlight reports whether any record was read and is not settled.
func (p *Partition) HasInFlight() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.hasInFlight()
}

func (p *Partition) hasInFlight() bool {
	for _, q := range p.queues {
		if len(q.inFlight) > 0 {
			return true
		}
	}
	return false
}

// DiscardBefore accounts for the records before start, which Kafka has deleted.
func (p *Partition) DiscardBefore(start int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.detector.Offsets.RemoveBefore(start)
	for _, q := range p.queues {
		q.discardBefore(start)
	}
}

// Changes is what a checkpoint write stores for one partition.
type Changes struct {
	// Records has an order of which every prefix is safe to store.
	Records []client.Record
	// Handover has a Since of 0 if Records completes a clean handover. It is nil for a partition that is not loaded.
	Handover *state.Handover
}

// CollectChanges compares the dirty queues, or with isSweep all queues, with the state
// topic. A sweep finds the queues that only skipped records, and the writes that failed.
// It also corrects what a former owner wrote too late, which Kafka does not fence.
func (p *Partition) CollectChanges(since int64, isSweep bool) (changes Changes) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stage == loading || p.stage == dropped {
		return changes
	}
	if len(p.detector.Unsaved) > 0 {
		changes.Records = append(changes.Records, state.EncodeDuplicates(p.ID, p.detector.Unsaved))
	}
	if isSweep {
		for queueID := range p.queues {
			p.dirty[queueID] = true
		}
	}
	for queueID := range p.dirty {
		if q := p.queues[queueID]; q != nil {
			checkpoint := q.getCheckpoint()
			changes.Records = append(changes.Records, checkpoint.EncodeChanges(q.key, p.table.store.Checkpoints.Get(q.cursor, q.key))...)
		}
	}
	clear(p.dirty)
	if p.stage == revoked && !p.hasIndeterminateWrite && !p.hasInFlight() {
		since = 0
	}
	changes.Handover = &state.Handover{Since: since, DedupWatermark: p.detector.Watermark, DedupTime: p.detector.WatermarkTime}
	return changes
}

// ConfirmChanges records that the result of CollectChanges was stored.
func (p *Partition) ConfirmChanges(changes Changes) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.detector.Unsaved.RemoveBefore(changes.Handover.DedupWatermark)
}
