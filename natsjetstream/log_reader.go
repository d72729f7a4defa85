package natsjetstream

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"backstop.dev/natsjetstream/internal/client"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/backend/lease"
	"backstop.dev/shared/wake"
)

// logReader implements backend.LogReader. It has a puller for each consumer that its options allow.
type logReader struct {
	*reader
	consumers *consumerSet
	// end is the first sequence that gets no first attempt.
	end uint64
	// pastEndCount counts the messages that are withheld because of end.
	pastEndCount atomic.Int64
	// owned is closed once this replica alone may read in order.
	owned chan struct{}
}

var errOrderChanged = errors.New("another replica reads the subscription with a different order")

// OpenLogReader implements backend.Cursor.
func (c *cursor) OpenLogReader(ctx context.Context, o backend.ReadOptions) (backend.LogReader, error) {
	r := &logReader{consumers: c.consumers, end: math.MaxUint64, owned: make(chan struct{})}
	r.reader = newReader(c, r, o)
	if len(o.End) > 0 {
		r.end = uint64(max(o.End[0], 1))
	}
	if err := r.applyOptions(ctx); err != nil {
		return nil, err
	}
	c.consumers.reader.Store(r)
	r.followView()
	r.tasks.Go(r.watchPosition)
	if o.Seek.Epoch > c.cleanedEpoch.Load() {
		r.tasks.Go(r.deleteSuperseded)
	}
	if r.needsLease() {
		r.tasks.Go(func() {
			if err := lease.Hold(r.ctx, c.store, c.client.ID, func() { close(r.owned) }); err != nil {
				r.revoke(err)
			}
		})
	} else {
		close(r.owned)
	}
	return r, nil
}

// needsLease is false on the embedded server, whose directory lock excludes other replicas.
func (r *logReader) needsLease() bool { return r.options.Ordered && r.cursor.client.Embedded == nil }

// applyOptions starts a new segment if the Seek, the order or the end requires one.
func (r *logReader) applyOptions(ctx context.Context) error {
	view, err := r.consumers.reconcile(ctx, nil, nil)
	if err != nil {
		return err
	}
	seek, current := r.options.Seek, view.getCurrentConsumer()
	switch {
	case seek.Epoch > current.Epoch && len(seek.To) > 0:
		_, err = r.consumers.reconcile(ctx, nil, func(p *position) {
			if seek.Epoch > p.getCurrent().Epoch {
				p.split(uint64(max(seek.To[0], 1)), seek.Epoch, r.options.Ordered)
			}
		})
	case seek.Epoch < current.Epoch:
	case r.options.Ordered != current.Ordered || current.From < r.end && current.getNextSequence() > r.end:
		err = r.splitSegment(ctx, current.Generation, current.getNextSequence())
	}
	return err
}

// splitSegment retires a segment whose consumer has delivered every message before
// sequence, unless another replica has retired it.
func (r *logReader) splitSegment(ctx context.Context, generation int, sequence uint64) error {
	_, err := r.consumers.reconcile(ctx, nil, func(p *position) {
		if current := p.getCurrent(); current.Generation == generation {
			p.split(sequence, current.Epoch, r.options.Ordered)
		}
	})
	return err
}

// followView gives the reader a puller for each consumer of the latest view that it may read.
func (r *logReader) followView() {
	r.mu.Lock()
	defer r.mu.Unlock()
	view := r.consumers.view.Load()
	r.pullers = slices.DeleteFunc(r.pullers, func(p *puller) bool {
		isDeleted := !slices.ContainsFunc(view.consumers, func(c *consumer) bool { return c.info.Name == p.name })
		if isDeleted {
			p.discard()
		}
		return isDeleted
	})
	prerequisites := []<-chan struct{}{r.owned}
	for _, c := range view.consumers {
		i := slices.IndexFunc(r.pullers, func(p *puller) bool { return p.name == c.info.Name })
		mayRead := view.getCurrent().Ordered == r.options.Ordered && c.Epoch <= r.options.Seek.Epoch && (c.isRetired() || c.From < r.end)
		if i < 0 && !mayRead {
			continue
		}
		if i < 0 {
			p := newPuller(r.reader, c, r.cursor.getProgressSubject(c.Generation, "*"))
			if r.options.Ordered && !c.isLegacy() {
				p.recovery = &recovery{reader: r, puller: p, prerequisites: slices.Clone(prerequisites), done: make(chan struct{})}
			}
			i, r.pullers = len(r.pullers), append(r.pullers, p)
		}
		r.pullers[i].acks.setConsumer(c)
		if recovery := r.pullers[i].recovery; recovery != nil {
			prerequisites = append(prerequisites, recovery.done)
		}
	}
	r.wakePullers()
}

// watchPosition follows the changes of other replicas, and deletes retired consumers once they are empty.
func (r *logReader) watchPosition() {
	var err error
	for mismatchCount := 0; ; {
		view := r.consumers.view.Load()
		mismatchCount++
		if view.getCurrent().Ordered == r.options.Ordered {
			mismatchCount = 0
		} else if mismatchCount > 5 { // longer than an edit takes to reach every replica
			r.revoke(errOrderChanged)
		}
		var poll <-chan time.Time
		if err != nil || len(view.consumers) > 1 || mismatchCount > 0 {
			poll = time.After(2 * time.Second)
		}
		select {
		case <-r.ctx.Done():
			return
		case <-r.consumers.outdated:
		case <-poll:
		}
		_, err = r.consumers.reconcile(r.ctx, nil, nil)
	}
}

// retryUntilStopped repeats step until it succeeds, and returns false if ctx ends
// first. It makes at least one attempt.
func (r *logReader) retryUntilStopped(ctx context.Context, step func(context.Context) error) bool {
	for {
		stepCtx, cancel := context.WithTimeout(context.Background(), client.RequestTimeout/2)
		err := step(stepCtx)
		cancel()
		if err == nil {
			return true
		}
		r.cursor.log.logger.Debug("a request of the log reader failed", "subscription", r.cursor.ref.String(), "error", err)
		if !wake.Sleep(ctx, errorRetryDelay) {
			return false
		}
	}
}

func (r *logReader) preparePull(ctx context.Context, p *puller, session *client.Session) error {
	if p.checkedSession == session && time.Since(p.checkedAt) < resyncInterval {
		return nil
	}
	if p.checkedSession != nil && p.checkedSession != session {
		wake.Signal(r.cursor.store.changed) // a pause or an edit may have been announced during the outage
	}
	highest, err := p.deleteOrphanRecords(ctx)
	if err != nil && p.checkedSession != session { // within a session, highestRecorded is still valid
		return err
	}
	p.checkedSession, p.checkedAt, p.highestRecorded = session, time.Now(), max(p.highestRecorded, highest)
	return nil
}

func (r *logReader) handlePullError(_ context.Context, p *puller, err error) {
	if p.recovery != nil && !p.acks.consumer.Load().isRetired() {
		r.revoke(fmt.Errorf("consumer %s: a pull failed; reopening the ordered reader: %w", p.name, err))
	}
	if r.cursor.client.Check() == nil {
		wake.Signal(r.consumers.outdated) // the consumer may be gone
	}
}

func (r *logReader) admit(ctx context.Context, m *inFlightMessage, deliveryCount int, raw *nats.Msg) {
	p, c := m.puller, m.puller.acks.consumer.Load()
	if !c.isRetired() && m.sequence >= r.end {
		r.retryUntilStopped(ctx, func(ctx context.Context) error { return r.splitSegment(ctx, c.Generation, r.end) })
		wake.Signal(r.consumers.outdated)
	}
	m.Epoch, m.Offset = c.Epoch, int64(m.sequence)
	m.Event, m.Progress, m.formatError = decodeEvent(&p.builder, raw.Header, raw.Data, time.Unix(0, m.storedAt))
	if p.recovery != nil {
		m.InOrder, m.Claim = true, r.claim
		if !p.recovery.isDone() {
			p.recovery.messages = append(p.recovery.messages, m)
			return
		}
	}
	// A server that crashed can have forgotten a delivery, and then counts from 1 again.
	mayHaveRecord := deliveryCount > 1 || m.sequence <= p.highestRecorded
	// A stopping puller reads no records, except for a legacy consumer, where a release costs an attempt.
	isStopping := ctx.Err() != nil && !c.isLegacy()
	if mayHaveRecord && (isStopping || !r.restoreProgress(ctx, m, deliveryCount)) {
		p.acks.release(m)
		return
	}
	if c.isLegacy() && deliveryCount > 1 && m.isFirstAttempt() && m.formatError == nil && !p.acks.consumer.Load().endsBefore(m.sequence) {
		r.migrateLegacyRetry(ctx, m, deliveryCount)
		return
	}
	r.offer(m)
}

// offer passes m to the engine, unless the position, the end or the filter excludes it.
func (r *logReader) offer(m *inFlightMessage) {
	c := m.puller.acks.consumer.Load()
	switch {
	case c.endsBefore(m.sequence):
		r.acknowledge(m)
	case m.formatError != nil || !m.isFirstAttempt():
		r.push(m)
	case m.Epoch < min(r.options.Seek.Epoch, r.consumers.view.Load().getCurrent().Epoch): // a Seek skipped it
		r.acknowledge(m)
	case m.sequence >= r.end: // it stays leased until Close
		r.pastEndCount.Add(1)
	case r.matchFilter(m, c):
		r.push(m)
	default:
		r.acknowledge(m)
	}
}

func (r *logReader) matchFilter(m *inFlightMessage, c *consumer) bool {
	filters := r.consumers.config.Load().Filters
	m.MatchedBy = filters.GetAt(0, m.Offset)
	if m.MatchedBy.Match(m.Event) {
		return true
	}
	if c.HasRecords {
		return false
	}
	selectedThrough, _ := c.getLegacyFilterEdit()
	return m.sequence <= selectedThrough
}

func (r *logReader) acknowledge(m *inFlightMessage) {
	m.puller.acks.acknowledge(m, false)
	if m.hasRecord {
		m.puller.deleteProgressRecord(m)
	}
}

// SaveProgress implements backend.LogReader.
func (r *logReader) SaveProgress(ctx context.Context, deliveries []*backend.Delivery) error {
	return r.cursor.storeDeliveries(ctx, deliveries, func(d *backend.Delivery) storeOperation {
		return r.cursor.prepareProgressRecord(getMessage(d), getRetryState(d))
	})
}

// Close implements backend.Reader.
func (r *logReader) Close(ctx context.Context) error {
	err := r.reader.Close(ctx)
	r.consumers.reader.CompareAndSwap(r, nil)
	if r.needsLease() && r.cursor.client.Check() == nil {
		_ = lease.Release(ctx, r.cursor.store, r.cursor.client.ID) // otherwise the lease expires
	}
	return err
}
