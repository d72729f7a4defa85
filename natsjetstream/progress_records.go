package natsjetstream

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"backstop.dev/natsjetstream/internal/client"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/wake"
)

// A progress record holds the retryState of a message that stays pending in its
// consumer: a native retry, or an ordered event that the engine retries in place.

func (m *inFlightMessage) getRecordSubject() string {
	return m.puller.reader.cursor.getProgressSubject(m.puller.acks.consumer.Load().Generation, strconv.FormatUint(m.sequence, 10))
}

func (c *cursor) prepareProgressRecord(m *inFlightMessage, state retryState) storeOperation {
	// A write that times out can still be stored.
	m.hasRecord, m.recordSequence = true, 0
	return storeOperation{message: newRollupMessage(m.getRecordSubject(), encodeValue(state)), onStored: func(sequence uint64) { m.recordSequence = sequence }}
}

func (m *inFlightMessage) applyRecord(record progressRecord) {
	m.hasRecord, m.recordSequence, m.Progress, m.Due = true, record.sequence, record.Progress, record.Due
	if record.AckSubject != "" { // it left the order when it was enqueued
		m.InOrder, m.wasLate = false, time.Since(record.Due) > maxNativeLateness
	}
}

// applyStoredRecord restarts the attempts if the record is malformed.
func (m *inFlightMessage) applyStoredRecord(stored jetstream.RawStreamMsg) {
	record := progressRecord{sequence: stored.Sequence}
	if err := decodeValue(stored.Data, &record.retryState); errors.Is(err, backend.ErrNewerFormat) {
		m.formatError = err
	} else {
		m.applyRecord(record)
	}
}

// restoreProgress applies m's progress record, if it has one. It returns false if ctx ends first.
func (r *logReader) restoreProgress(ctx context.Context, m *inFlightMessage, deliveryCount int) bool {
	if cached, ok := m.puller.nativeRetries.take(m.messageID); ok {
		m.applyRecord(cached)
		// The record has not changed if the message waited its time and went to no other replica.
		if previous, _ := parseAckSubject(cached.AckSubject); previous.deliveryCount == deliveryCount-1 && time.Until(cached.Due) <= 0 {
			return true
		}
	}
	return r.retryUntilStopped(ctx, func(ctx context.Context) error {
		stored, err := r.cursor.state.handle.Load().GetLastMsgForSubject(ctx, m.getRecordSubject())
		if err == nil {
			m.applyStoredRecord(*stored)
		}
		return ignoreError(err, jetstream.ErrMsgNotFound)
	})
}

// migrateLegacyRetry moves a native retry from before format 3, which has no record, to the retry queue.
func (r *logReader) migrateLegacyRetry(ctx context.Context, m *inFlightMessage, deliveryCount int) {
	m.Handle = m
	m.Progress.Attempts = min(deliveryCount-1, r.consumers.config.Load().Subscription.Delivery.Backoff.Retries)
	// The server stores times in whole seconds, so after its restart a redelivery can be a second early.
	m.Due = time.Now().Add(time.Second)
	enqueue := func(ctx context.Context) error {
		return r.cursor.queues[backend.Retries].Enqueue(ctx, []*backend.Delivery{&m.Delivery})
	}
	if !r.retryUntilStopped(ctx, enqueue) {
		m.puller.acks.release(m)
	}
}

func (p *puller) deleteProgressRecord(m *inFlightMessage) {
	subject := m.getRecordSubject()
	p.deleter.add(deletion{sequence: m.recordSequence, addedAt: time.Now(), finish: func(ctx context.Context, isPurged bool) error {
		if isPurged {
			return nil
		}
		return p.deleter.state.purgeSubject(ctx, subject, 0)
	}})
}

// deleteOrphanRecords deletes the progress records below the consumer's ack floor, which a
// crash or an outage left after an ack. It returns the highest sequence that has a record.
func (p *puller) deleteOrphanRecords(ctx context.Context) (highest uint64, err error) {
	orphans, ackFloor := map[uint64]bool{}, p.acks.consumer.Load().info.AckFloor.Stream
	for m, err := range p.deleter.state.scanRecords(ctx, p.deleter.subject, 0) {
		if err != nil {
			return 0, err
		}
		sequence, _ := strconv.ParseUint(m.Subject[strings.LastIndexByte(m.Subject, '.')+1:], 10, 64)
		highest = max(highest, sequence)
		if sequence <= ackFloor {
			orphans[m.Sequence] = true
		}
	}
	_ = p.deleter.state.deleteRecords(ctx, p.deleter.subject, orphans) // a failure must not block pulls; the next call repeats it
	return highest, nil
}

// deleteSuperseded deletes the copies and progress records that the reader's Seek has
// made redundant, so that they are not counted. Each replica does it, because one
// that had not seen the Seek can have stored more.
func (r *logReader) deleteSuperseded() {
	c, epoch := r.cursor, r.options.Seek.Epoch
	for after, remaining := uint64(0), int64(1); remaining > 0; {
		last, count, err := c.deleteSupersededPage(r.ctx, r.options.Seek, after)
		if err == nil {
			after, remaining = last, count
		} else if !wake.Sleep(r.ctx, errorRetryDelay) {
			return
		}
	}
	c.cleanedEpoch.Store(epoch)
	// If this fails, the next start scans again.
	_, _ = r.consumers.reconcile(r.ctx, nil, func(p *position) { p.CleanedEpoch = max(p.CleanedEpoch, epoch) })
}

func (c *cursor) deleteSupersededPage(ctx context.Context, seek backend.Seek, after uint64) (last uint64, remaining int64, err error) {
	page, remaining, err := c.state.readPage(ctx, c.getSubject(pendingSuffix), after, client.MaxBatchSize)
	superseded := map[uint64]bool{}
	for _, m := range page {
		last = m.Sequence
		state, stateErr := c.decodeRetryState(m)
		d := state.toDelivery()
		if stateErr != nil || !d.IsSuperseded(seek) && !c.isSkippedLegacyCopy(m.Subject, &d, seek) {
			continue
		}
		superseded[m.Sequence] = true
		if state.AckSubject != "" {
			_ = c.client.Conn.Publish(state.AckSubject, ackReply) // otherwise it is dropped when it is redelivered
		}
	}
	return last, remaining, errors.Join(err, c.state.deleteRecords(ctx, c.getSubject(pendingSuffix), superseded))
}

// decodeRetryState reads a progress record or the header of a copy.
func (c *cursor) decodeRetryState(m jetstream.RawStreamMsg) (state retryState, err error) {
	encoded := []byte(m.Header.Get(retryStateHeader))
	if strings.HasPrefix(m.Subject, c.getSubject(progressSuffix)) {
		encoded = m.Data
	}
	err = decodeValue(encoded, &state)
	return state, err
}

// isSkippedLegacyCopy reports whether seek has skipped a copy that awaits its first attempt.
func (c *cursor) isSkippedLegacyCopy(subject string, d *backend.Delivery, seek backend.Seek) bool {
	return d.Epoch < seek.Epoch && d.Progress == backend.Progress{} && subject == c.getSubject(legacyFreshSuffix)
}
