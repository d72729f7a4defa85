package natsjetstream

import (
	"context"
	"strconv"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"

	"backstop.dev/natsjetstream/internal/client"
	"backstop.dev/natsjetstream/internal/config"
	"backstop.dev/natsjetstream/internal/routing"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/filter"
	"backstop.dev/shared/model"
	"backstop.dev/shared/wake"
)

// cursor implements backend.Cursor.
type cursor struct {
	log       *topicLog
	client    *client.Client
	state     *stateStream
	ref       model.Ref
	id        string
	store     *stateStore
	consumers *consumerSet
	queues    map[backend.Queue]*retryQueue
	// lossEstimator needs no lock, because the engine makes one call of GetStats at a time.
	lossEstimator lossEstimator
	// cleanedEpoch is that of the last Seek for which this replica need not run deleteSuperseded.
	cleanedEpoch atomic.Int64
	// moveLock is held shared while an event moves between records, and is thus
	// stored twice. GetStats holds it exclusively, with weight exclusiveWeight.
	moveLock *semaphore.Weighted
}

const exclusiveWeight = 1 << 30

// OpenCursor implements backend.Log. It stores the position, and Configure creates the consumer.
func (l *topicLog) OpenCursor(ctx context.Context, s *model.Subscription, o backend.CursorOptions) (backend.Cursor, error) {
	id := getResourceID(s.Ref)
	c := &cursor{log: l, client: l.client, state: l.state, ref: s.Ref, id: id, store: newStateStore(l, id), moveLock: semaphore.NewWeighted(exclusiveWeight)}
	c.consumers = newConsumerSet(c, backend.CursorConfig{Subscription: s, Filters: filter.History{{}}})
	c.queues = map[backend.Queue]*retryQueue{backend.Retries: newRetryQueue(c, backend.Retries), backend.DeadLetters: newRetryQueue(c, backend.DeadLetters)}
	l.cursors.Store(id, c)
	err := backend.UpdateState(ctx, c.store, positionKey, func(stored []byte) ([]byte, error) {
		if stored != nil {
			var p position
			err := decodeVersioned(stored, &p, positionFormat)
			c.cleanedEpoch.Store(p.CleanedEpoch)
			return nil, err
		}
		start, err := c.findStart(ctx, s, o.Start)
		if err == nil && o.ControlState != nil {
			err = ignoreError(c.store.Put(ctx, backend.ControlKey, o.ControlState, 0), backend.ErrConflict)
		}
		first := segment{Generation: 1, From: max(uint64(start.Get(0)), 1), Ordered: s.Delivery.Order != model.Unordered, HasRecords: true}
		return encodePosition(&position{Subscription: s.Ref, Incarnation: l.getStreamConfig().Metadata[metaIncarnation], Segments: []segment{first}}), err
	})
	if err != nil {
		l.cursors.CompareAndDelete(id, c)
		return nil, l.explainError(err)
	}
	return c, nil
}

// findStart returns where a new cursor begins.
func (c *cursor) findStart(ctx context.Context, s *model.Subscription, defaultStart backend.Offsets) (backend.Offsets, error) {
	if s.UID != "" {
		natss, err := getConsumerInfo(ctx, c.log.stream.Load(), getNatssConsumerName(s))
		switch {
		case err != nil:
			return nil, err
		case natss == nil:
		case natss.NumAckPending == 0:
			return backend.Offsets{int64(natss.Delivered.Stream + 1)}, nil
		case natss.AckFloor.Stream == 0 && natss.Config.DeliverPolicy == jetstream.DeliverNewPolicy:
			return c.log.Locate(ctx, natss.Created)
		default:
			return backend.Offsets{int64(natss.AckFloor.Stream + 1)}, nil
		}
	}
	template := c.log.settings.Consumer
	switch {
	case template.DeliverPolicy == config.DeliverAll:
		return backend.Offsets{1}, nil
	case template.DeliverPolicy == config.DeliverBySequence:
		return backend.Offsets{int64(template.OptStartSeq)}, nil
	case template.DeliverPolicy == config.DeliverByTime:
		return c.log.Locate(ctx, template.OptStartTime.Time)
	case template.DeliverPolicy != config.DeliverLast && defaultStart != nil:
		return defaultStart, nil
	}
	bounds, err := c.log.GetBounds(ctx)
	if err == nil && template.DeliverPolicy == config.DeliverLast {
		bounds.Next[0]--
	}
	return bounds.Next, err
}

// getSubject returns the subject of some of the cursor's records in the state stream.
func (c *cursor) getSubject(suffix string) string { return c.state.prefix + c.id + "." + suffix }

func (c *cursor) getProgressSubject(generation int, sequence string) string {
	return c.getSubject(progressSuffix + strconv.Itoa(generation) + "." + sequence)
}

// notifyReplicas announces a new delay bucket or, if bucketSuffix is empty, a change
// to the consumers. A replica that misses it finds out at its next resync.
func (c *cursor) notifyReplicas(bucketSuffix string) {
	_ = c.client.Conn.Publish(c.state.getNotificationSubject(c.id), []byte(bucketSuffix))
}

func (c *cursor) handleNotification(bucketSuffix string) {
	if bucketSuffix == "" {
		wake.Signal(c.store.changed)
		wake.Signal(c.consumers.outdated)
	}
	for _, queue := range c.queues {
		queue.buckets.addBySuffix(bucketSuffix)
	}
}

func (c *cursor) resync() {
	c.handleNotification("")
	for _, queue := range c.queues {
		wake.Signal(queue.buckets.outdated)
	}
}

// Configure implements backend.Cursor.
func (c *cursor) Configure(ctx context.Context, cursorConfig backend.CursorConfig) error {
	routes, required := c.log.router.GetRoutes(), cursorConfig.Filters.GetLatest().Requires()
	if len(routing.AppendRoutes(routes, required)) > len(routes) {
		if err := c.log.updateRoutes(ctx, required); err != nil {
			return err
		}
	}
	_, err := c.consumers.reconcile(ctx, &cursorConfig, nil)
	return err
}

// RetryQueue implements backend.Cursor.
func (c *cursor) RetryQueue(q backend.Queue) backend.RetryQueue { return c.queues[q] }

// ParkedStore implements backend.Cursor.
func (c *cursor) ParkedStore() backend.ParkedStore { return parkedStore{c, c.getSubject(parkedSuffix)} }

// StateStore implements backend.Cursor.
func (c *cursor) StateStore() backend.StateStore { return c.store }

// Close implements backend.Cursor.
func (c *cursor) Close(context.Context) error {
	c.log.cursors.CompareAndDelete(c.id, c)
	return nil
}
