package natsjetstream

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"backstop.dev/shared/wake"
)

// recovery restores the log order of one consumer's messages. The server redelivers what
// an earlier reader left pending in any order, mixed with new messages, so the engine
// gets none until all are here and sorted. Only the puller's goroutine uses the fields.
type recovery struct {
	reader *logReader
	puller *puller
	// prerequisites are closed once this replica owns the cursor and has recovered the earlier segments.
	prerequisites []<-chan struct{}
	done          chan struct{}
	messages      []*inFlightMessage

	// start is how far the consumer had delivered when collectPending began.
	start jetstream.SequenceInfo
	// redelivered has the sequences that were pending then and have arrived since. Counting
	// messages would be wrong: a stalled earlier reader may acknowledge some of those.
	redelivered  map[uint64]bool
	lastDelivery uint64
	// hasGap is true if a delivery went elsewhere, and sawNewMessage if redelivery has ended.
	hasGap, sawNewMessage bool
}

func (r *recovery) isDone() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

func (r *recovery) observeDelivery(m messageMetadata) {
	hasGap := m.consumerSequence > r.lastDelivery+1
	switch {
	case r.isDone() && hasGap:
		r.reader.revoke(fmt.Errorf("consumer %s: delivery sequence jumped from %d to %d; reopening the ordered reader", r.puller.name, r.lastDelivery, m.consumerSequence))
	case r.isDone():
	case m.consumerSequence <= r.start.Consumer:
		return
	case m.sequence > r.start.Stream:
		r.sawNewMessage = true
	default:
		r.redelivered[m.sequence] = true
	}
	r.hasGap, r.lastDelivery = r.hasGap || hasGap, m.consumerSequence
}

func (r *recovery) recoverPending(ctx context.Context) {
	defer close(r.done)
	for _, prerequisite := range r.prerequisites {
		select {
		case <-prerequisite:
		case <-ctx.Done():
			return
		}
	}
	for duration := 150 * time.Millisecond; !r.collectPending(ctx); duration = min(2*duration, 2*time.Second) {
		if err := r.expireLeases(ctx, duration); err != nil && !wake.Sleep(ctx, duration) {
			return
		}
	}
	if !r.reader.retryUntilStopped(ctx, r.restoreProgress) || ctx.Err() != nil {
		return
	}
	slices.SortFunc(r.messages, compareSequences)
	for _, m := range r.messages {
		r.reader.offer(m)
	}
	r.messages = nil
}

// collectPending pulls while the server redelivers, and reports whether this replica then has every pending message.
func (r *recovery) collectPending(ctx context.Context) bool {
	c := r.reader.cursor
	info, err := getConsumerInfo(ctx, c.log.stream.Load(), r.puller.name)
	if err != nil || info == nil || info.Config.AckWait != orderedLease || len(info.Config.BackOff) > 0 {
		return false
	}
	r.start, r.lastDelivery, r.redelivered = info.Delivered, info.Delivered.Consumer, map[uint64]bool{}
	r.hasGap, r.sawNewMessage = false, false
	for maxCount := 1; !r.hasGap; maxCount = min(4*maxCount, maxPullCount) {
		missingCount := info.NumAckPending - len(r.redelivered)
		if missingCount <= 0 {
			return true
		}
		if r.sawNewMessage { // the missing ones are still leased
			break
		}
		count, _, err := r.puller.pull(ctx, min(maxCount, missingCount), int(c.client.Conn.MaxPayload())+bulkPullBytes)
		if count == 0 || err != nil {
			break
		}
	}
	return false
}

// expireLeases makes every pending message due, by shortening the consumer's AckWait for
// duration. The server checks 100 ms after such a change. A consumer that was unordered
// loses its BackOff array, whose waits are in the progress records.
func (r *recovery) expireLeases(ctx context.Context, duration time.Duration) error {
	consumers, stream := r.reader.consumers, r.reader.cursor.log.stream.Load()
	if err := consumers.updateLock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer consumers.updateLock.Release(1)
	setAckWait := func(ctx context.Context, ackWait time.Duration) error {
		info, err := getConsumerInfo(ctx, stream, r.puller.name)
		if info == nil {
			wake.Signal(consumers.outdated)
			return cmp.Or(err, error(jetstream.ErrConsumerNotFound))
		}
		info.Config.AckWait, info.Config.BackOff = ackWait, nil
		if _, err = stream.UpdateConsumer(ctx, info.Config); err == nil {
			r.puller.acks.setConsumer(&consumer{r.puller.acks.consumer.Load().segment, info, orderedLease})
		}
		return err
	}
	if err := setAckWait(ctx, 50*time.Millisecond); err != nil {
		return err
	}
	wake.Sleep(ctx, duration)
	return setAckWait(context.WithoutCancel(ctx), orderedLease)
}

// restoreProgress applies the progress records of the recovered messages.
func (r *recovery) restoreProgress(ctx context.Context) error {
	if len(r.messages) == 0 {
		return nil
	}
	// A reader that saw a Seek before this one may have acknowledged some of the messages.
	if _, err := r.reader.consumers.reconcile(ctx, nil, nil); err != nil {
		return err
	}
	bySubject := make(map[string]*inFlightMessage, len(r.messages))
	for _, m := range r.messages {
		bySubject[m.getRecordSubject()] = m
	}
	for stored, err := range r.reader.cursor.state.scanRecords(ctx, r.puller.deleter.subject, 0) {
		if err != nil {
			return err
		}
		if m := bySubject[stored.Subject]; m != nil {
			m.applyStoredRecord(stored)
		}
	}
	return nil
}
