package natsjetstream

import (
	"context"
	"math"

	"github.com/nats-io/nats.go/jetstream"

	"backstop.dev/shared/backend"
)

// GetStats implements backend.Cursor.
func (c *cursor) GetStats(ctx context.Context, end backend.Offsets) (stats backend.Stats, err error) {
	view := c.consumers.view.Load()
	if view == nil {
		if view, err = c.consumers.reconcile(ctx, nil, nil); err != nil {
			return stats, err
		}
	}
	counter := recordCounter{cursor: c}
	// Most cursors have no records, and need neither the lock nor further counts.
	counter.isEmpty = counter.count(ctx, c.getSubject(">")) == 0
	if !counter.isEmpty {
		if err := c.moveLock.Acquire(ctx, exclusiveWeight); err != nil {
			return stats, err
		}
		defer c.moveLock.Release(exclusiveWeight)
		c.flushReaders(ctx)
	}
	stats.Parked = counter.count(ctx, c.getSubject(parkedSuffix))
	stats.Backlog = counter.count(ctx, c.getSubject(legacyFreshSuffix))
	stats.Waiting = max(counter.count(ctx, c.getSubject(pendingSuffix))-stats.Backlog, 0)
	stats.Floor = backend.Seek{Epoch: view.getCurrent().Epoch, To: backend.Offsets{math.MaxInt64}}
	for _, cached := range view.consumers {
		recordCount := counter.count(ctx, c.getProgressSubject(cached.Generation, "*"))
		info, err := getConsumerInfo(ctx, c.log.stream.Load(), cached.info.Name)
		if err == nil && info != nil && !cached.isRetired() {
			err = c.lossEstimator.update(ctx, c.log, cached, info)
		}
		if err != nil {
			return stats, c.log.explainError(err)
		}
		if info == nil { // it was deleted, so nothing is pending
			info = &jetstream.ConsumerInfo{}
		}
		addConsumerStats(&stats, &consumer{segment: cached.segment, info: info}, recordCount, end)
	}
	if r := c.consumers.reader.Load(); r != nil && end != nil {
		stats.PastEnd += r.pastEndCount.Load()
	}
	stats.Waiting, stats.Lost = max(stats.Waiting, 0), c.lossEstimator.lostCount
	return stats, c.log.explainError(counter.err)
}

// addConsumerStats adds c's messages to stats, whose Waiting already includes c's recordCount progress records.
func addConsumerStats(stats *backend.Stats, c *consumer, recordCount int64, end backend.Offsets) {
	withoutRecord := int64(c.info.NumAckPending) - recordCount
	// A negative number counts orphan records.
	if withoutRecord < 0 || c.isLegacy() {
		stats.Waiting += withoutRecord
	} else if c.Epoch == stats.Floor.Epoch { // a Seek skips the first attempts of earlier epochs
		stats.Backlog += withoutRecord
	}
	if c.Epoch == stats.Floor.Epoch && c.info.NumAckPending > 0 {
		stats.Floor.To[0] = min(stats.Floor.To[0], int64(max(c.info.AckFloor.Stream+1, c.From)))
	}
	if c.isRetired() {
		return
	}
	next, unreadCount := int64(c.getNextSequence()), int64(c.info.NumPending)
	stats.Backlog, stats.Floor.To[0] = stats.Backlog+unreadCount, min(stats.Floor.To[0], next)
	if end != nil { // exact unless the consumer skips some subjects
		stats.PastEnd += max(unreadCount-max(end.Get(0)-next, 0), 0)
	}
}

// flushReaders completes this replica's acks and deletions, so that no event is counted twice.
func (c *cursor) flushReaders(ctx context.Context) {
	var pullers []*puller
	if r := c.consumers.reader.Load(); r != nil {
		pullers = r.getPullers()
	}
	for _, queue := range c.queues {
		if r := queue.reader.Load(); r != nil {
			pullers = append(pullers, r.getPullers()...)
		}
	}
	for _, p := range pullers {
		_ = p.flush(ctx) // if the server is unavailable, the counts fail too
	}
}

// recordCounter counts records in the state stream, and keeps the first error.
type recordCounter struct {
	cursor  *cursor
	isEmpty bool
	err     error
}

func (c *recordCounter) count(ctx context.Context, subject string) int64 {
	if c.isEmpty || c.err != nil {
		return 0
	}
	page, remaining, err := c.cursor.state.readPage(ctx, subject, 0, 1)
	c.err = err
	return int64(len(page)) + remaining
}

// lossEstimator estimates how many pending events the user's limits have removed. The
// server moves a consumer past such events without reporting them.
type lossEstimator struct {
	// previous is the current consumer's state at the last update.
	previous  *jetstream.ConsumerInfo
	lostCount int64
}

func (e *lossEstimator) update(ctx context.Context, l *topicLog, cached *consumer, info *jetstream.ConsumerInfo) error {
	if !canEvict(l.getStreamConfig()) {
		return nil
	}
	stream, err := l.getStreamInfo(ctx)
	if err != nil {
		return err
	}
	if e.previous == nil || e.previous.Name != info.Name {
		e.previous = cached.info
	}
	lastRemoved, lastDelivered := max(stream.State.FirstSeq, 1)-1, max(e.previous.Delivered.Stream, cached.From-1)
	if lastRemoved > lastDelivered {
		removedCount := lastRemoved - lastDelivered
		if len(info.Config.FilterSubjects) > 0 {
			removedCount = min(removedCount, e.previous.NumPending)
		}
		e.lostCount += max(0, int64(removedCount)-int64(info.Delivered.Consumer-e.previous.Delivered.Consumer))
	}
	e.previous = new(*info)
	e.previous.Delivered.Stream = max(info.Delivered.Stream, lastRemoved)
	return nil
}
