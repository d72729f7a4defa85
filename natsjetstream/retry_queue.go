package natsjetstream

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"backstop.dev/natsjetstream/internal/client"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/event"
)

// queueLayout has the stored names of a retry queue. The subjects are suffixes.
type queueLayout struct {
	// bucketPrefix is followed by the start of a delay bucket.
	bucketPrefix string
	// The queue's consumer reads dueFilter, which includes dueSubject.
	dueSubject, dueFilter string
	consumerSuffix        string
}

var queueLayouts = map[backend.Queue]queueLayout{
	// Before format 3, the server also moved scheduled messages from wait.* to due.retry.
	backend.Retries:     {bucketPrefix: "shelf.", dueSubject: "due.retry", dueFilter: "due.*"},
	backend.DeadLetters: {bucketPrefix: "dead.", dueSubject: "dead.due", dueFilter: "dead.due", consumerSuffix: "_dead"},
}

// retryQueue implements backend.RetryQueue. A copy of an event waits in a delay bucket,
// and then on the due subject, which the replicas read through one consumer.
type retryQueue struct {
	queueLayout
	cursor  *cursor
	queue   backend.Queue
	buckets *delayBuckets
	reader  atomic.Pointer[queueReader]
}

func newRetryQueue(c *cursor, queue backend.Queue) *retryQueue {
	layout := queueLayouts[queue]
	return &retryQueue{queueLayout: layout, cursor: c, queue: queue, buckets: newDelayBuckets(c, layout)}
}

// Enqueue implements backend.RetryQueue.
func (q *retryQueue) Enqueue(ctx context.Context, deliveries []*backend.Delivery) error {
	var bucketStarts []int64
	err := q.cursor.storeDeliveries(ctx, deliveries, func(d *backend.Delivery) storeOperation {
		if q.queue == backend.Retries {
			if op, ok := q.cursor.prepareNativeRetry(d); ok {
				return op
			}
		}
		if time.Until(d.Due) <= maxQueueLead {
			return q.cursor.prepareCopy(q.dueSubject, d)
		}
		start := getBucketStart(d)
		if !slices.Contains(bucketStarts, start) {
			bucketStarts = append(bucketStarts, start)
			q.buckets.announceBucket(start) // in case this replica crashes just after the write
		}
		return q.cursor.prepareCopy(q.buckets.getSuffix(start), d)
	})
	// A replica can have emptied a bucket, and forgotten it, before the write was stored.
	for _, start := range bucketStarts {
		q.buckets.announceBucket(start)
	}
	return err
}

// Scan implements backend.RetryQueue.
func (q *retryQueue) Scan(ctx context.Context, yield func(*backend.Delivery) bool) error {
	c := q.cursor
	deadLetterPrefix := c.getSubject(queueLayouts[backend.DeadLetters].bucketPrefix)
	var builder event.Builder
	for m, err := range c.state.scanRecords(ctx, c.getSubject(pendingSuffix), 0) {
		var d backend.Delivery
		switch {
		case err != nil || strings.HasPrefix(m.Subject, deadLetterPrefix) != (q.queue == backend.DeadLetters):
		case strings.HasPrefix(m.Subject, c.getSubject(progressSuffix)):
			d, err = c.readNativeRetry(ctx, &builder, m)
		default:
			d, err = decodeCopy(&builder, m.Header, m.Data)
		}
		if err != nil {
			return c.log.explainError(err)
		}
		if d.Event != nil && !yield(&d) {
			break
		}
	}
	return nil
}

// readNativeRetry returns a Delivery without an Event unless record is that of a native retry.
func (c *cursor) readNativeRetry(ctx context.Context, b *event.Builder, record jetstream.RawStreamMsg) (backend.Delivery, error) {
	state, err := c.decodeRetryState(record)
	d := state.toDelivery()
	if err != nil || state.AckSubject == "" {
		return d, err
	}
	m, err := c.log.stream.Load().GetMsg(ctx, uint64(state.Offset))
	if err == nil {
		d.Event, _, err = decodeEvent(b, m.Header, m.Data, m.Time)
	}
	return d, ignoreError(err, jetstream.ErrMsgNotFound)
}

// ensureConsumer returns the consumer of the due subject.
func (q *retryQueue) ensureConsumer(ctx context.Context) (*consumer, error) {
	c := q.cursor
	name, lease := getStoredName(c.ref)+q.consumerSuffix, c.log.getLease(false)
	info, err := getConsumerInfo(ctx, c.state.handle.Load(), name)
	if err == nil && (info == nil || info.Config.AckWait != lease) {
		info, err = writeConsumer(ctx, c.state.handle.Load(), jetstream.ConsumerConfig{
			Durable: name, Description: c.ref.String(), FilterSubject: c.getSubject(q.dueFilter), AckWait: lease, MaxDeliver: -1, MaxAckPending: -1,
		})
	}
	return &consumer{info: info, lease: lease}, c.log.explainError(err)
}

// queueReader implements backend.Reader for a retryQueue.
type queueReader struct {
	*reader
	queue *retryQueue
}

// OpenReader implements backend.RetryQueue.
func (q *retryQueue) OpenReader(ctx context.Context, o backend.ReadOptions) (backend.Reader, error) {
	c, err := q.ensureConsumer(ctx)
	if err != nil {
		return nil, err
	}
	r := &queueReader{queue: q}
	r.reader = newReader(q.cursor, r, o)
	r.pullers = []*puller{newPuller(r.reader, c, q.cursor.getSubject(q.dueFilter))}
	r.tasks.Go(func() { q.buckets.runMover(r.ctx) })
	q.reader.Store(r)
	return r, nil
}

// preparePull applies backpressure. An ack deletes its record, which can be slower than delivering it.
func (r *queueReader) preparePull(ctx context.Context, p *puller, _ *client.Session) error {
	if _, unconfirmedCount := p.acks.getSize(); unconfirmedCount >= maxPullCount {
		return p.acks.confirmReplies(ctx)
	}
	return nil
}

func (r *queueReader) handlePullError(ctx context.Context, _ *puller, _ error) {
	_, _ = r.queue.ensureConsumer(ctx) // it may be gone; if this fails, so does the next pull
}

func (r *queueReader) admit(_ context.Context, m *inFlightMessage, _ int, raw *nats.Msg) {
	m.Delivery, m.formatError = decodeCopy(&m.puller.builder, raw.Header, raw.Data)
	m.MatchedBy = r.cursor.consumers.config.Load().Filters.GetLatest()
	if m.formatError == nil && r.cursor.isSkippedLegacyCopy(raw.Subject, &m.Delivery, r.options.Seek) {
		r.acknowledge(m)
	} else {
		r.push(m)
	}
}

// acknowledge defers the ack if a purge is likely to delete many records with one sync.
func (r *queueReader) acknowledge(m *inFlightMessage) {
	acks := m.puller.acks
	messageCount, _ := acks.getSize()
	isDeferred := r.cursor.client.SyncsEachWrite() && messageCount >= 2*minPurgeCount
	acks.acknowledge(m, isDeferred)
	if isDeferred {
		m.puller.deleter.add(deletion{sequence: m.sequence, addedAt: time.Now(), finish: func(context.Context, bool) error {
			acks.acknowledge(m, false)
			return nil
		}})
	}
}

// Close implements backend.Reader.
func (r *queueReader) Close(ctx context.Context) error {
	r.queue.reader.CompareAndSwap(r, nil)
	return r.reader.Close(ctx)
}
