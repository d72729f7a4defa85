package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/kafka/internal/consumer"
	"backstop.dev/kafka/internal/duplicates"
	"backstop.dev/kafka/internal/record"
	"backstop.dev/kafka/internal/state"
	"backstop.dev/kafka/internal/topics"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/event"
	"backstop.dev/shared/model"
	"backstop.dev/shared/wake"
)

// appendTimeout is shorter than the engine's, so that the producer is told the cause.
const appendTimeout = 4 * time.Second

// log implements backend.Log.
type log struct {
	client        *client.Client
	topics        *topics.Topics
	store         *state.Store
	consumer      *consumer.Consumer
	stateStore    *stateStore
	deduplication time.Duration
	// router is set once duplicates could go to different partitions.
	router      atomic.Pointer[duplicates.Router]
	errors      errorReporter
	statsBounds boundsCache

	stopTasks func()
	tasks     sync.WaitGroup
	onClose   func()
}

func newLog(c *client.Client, t *model.Topic, settings Settings, o Options, onClose func()) *log {
	l := &log{client: c, topics: &topics.Topics{Names: topics.GetNames(t.Ref), Log: settings.Topic}, deduplication: t.Deduplication, stopTasks: func() {}, onClose: onClose}
	l.errors.logger = o.Logger.With("resource", t.String())
	l.store = state.NewStore(c, l.topics.State, true)
	l.stateStore = newStateStore(l.store, state.LogName, "")
	l.consumer = consumer.New(consumer.Options{
		Client: c, Topics: l.topics, Store: l.store, SessionTimeout: o.SessionTimeout, Deduplication: t.Deduplication,
		OnError: l.errors.recordError, OnWarning: l.errors.logWarning,
	})
	return l
}

func (l *log) open(ctx context.Context, ref model.Ref, settings Settings) error {
	if err := l.topics.Ensure(ctx, l.client, settings); err != nil {
		return err
	}
	ends, err := l.client.GetEnds(ctx, l.topics.ListLogPartitions()...)
	if err != nil {
		return err
	}
	taskContext, cancel := context.WithCancel(context.Background())
	l.stopTasks = cancel
	l.tasks.Go(func() { l.store.Follow(taskContext, l.consumer.Table.SyncCursor, l.errors.recordError) })
	err = l.store.Update(ctx, state.LogName, func(entry *state.Entry) (bool, error) {
		isNew := entry.Topic == ""
		if !isNew && entry.Topic != settings.Topic {
			return false, fmt.Errorf("its events are stored in topic %s, not %s: name the former again, or purge the resource", entry.Topic, settings.Topic)
		}
		if isNew && slices.Max(ends) == 0 {
			entry.EmptyAt = time.Now().UnixMilli()
		}
		isToggled := (l.deduplication > 0) != (entry.DeduplicatedFrom != nil)
		if l.deduplication == 0 {
			entry.DeduplicatedFrom = nil
		} else if isToggled {
			entry.DeduplicatedFrom = ends
		}
		isModified := isNew || isToggled || entry.External != settings.External
		entry.Ref, entry.Topic, entry.External = ref, settings.Topic, settings.External
		return isModified, nil
	})
	if err == nil {
		l.startRouter(taskContext)
		l.tasks.Go(func() { l.watchLimits(taskContext) })
	}
	return err
}

// watchLimits follows an operator's changes to the topics.
func (l *log) watchLimits(ctx context.Context) {
	for wake.Sleep(ctx, 3*l.consumer.SessionTimeout) {
		partitionCount := l.topics.GetLimits().PartitionCount
		l.errors.logWarning("reading the settings of the topics failed", l.topics.RefreshLimits(ctx, l.client))
		if l.topics.GetLimits().PartitionCount != partitionCount {
			l.consumer.Group.Rejoin()
			l.startRouter(ctx)
		}
	}
}

func (l *log) startRouter(ctx context.Context) {
	entry := l.store.GetEntry(state.LogName)
	if router := l.router.Load(); router != nil {
		router.RefreshPartitions()
	} else if l.deduplication > 0 && l.topics.GetLimits().PartitionCount > 1 && entry != nil {
		router = duplicates.NewRouter(l.client, l.topics, l.deduplication)
		l.router.Store(router)
		l.tasks.Go(func() { router.Run(ctx, entry.DeduplicatedFrom, l.errors.recordError) })
	}
}

// Append implements backend.Log.
func (l *log) Append(ctx context.Context, events []*event.Event) error {
	limits, router, now := l.topics.GetLimits(), l.router.Load(), time.Now()
	if router != nil {
		router.Sync(ctx)
	}
	writes := client.Writes{MaxBytes: limits.LogBytes}
	for _, e := range events {
		if e.Accepted.IsZero() {
			e.Accepted = now
		}
		r := record.EncodeEvent(e)
		if key := e.Key(); key != "" {
			r.Key = []byte(key)
		}
		if size := r.GetSize(); size > limits.EventBytes {
			return fmt.Errorf("%w: its record has %d bytes, and max.message.bytes leaves room for %d", backend.ErrTooLarge, size, limits.EventBytes)
		}
		index := l.selectPartition(e, r.Key, now, int32(limits.PartitionCount))
		if router != nil {
			index = router.Route(e, index, false)
		}
		writes.Add(client.Partition{Topic: l.topics.Log, Index: index}, r)
	}
	return l.client.Produce(ctx, now.Add(appendTimeout), &writes)
}

// javaPartitioner hashes as the Java client does. It has no state for records with a key.
var javaPartitioner = sarama.NewMurmur2Partitioner("")

func (l *log) selectPartition(e *event.Event, key []byte, now time.Time, partitionCount int32) int32 {
	if partitionCount == 1 {
		return 0
	}
	if key != nil {
		index, _ := javaPartitioner.Partition(&sarama.ProducerMessage{Key: sarama.ByteEncoder(key)}, partitionCount) // bytes cannot fail
		return index
	}
	if l.deduplication > 0 {
		// Duplicates share a partition even if they race through two replicas.
		if id, hasID := e.DeduplicationKey(); hasID {
			return int32(binary.BigEndian.Uint32(id[:]) % uint32(partitionCount))
		}
	}
	// The events of each 4 ms share a partition, and so a batch.
	return int32(now.UnixMilli() / 4 % int64(partitionCount))
}

// GetBounds implements backend.Log.
func (l *log) GetBounds(ctx context.Context) (b backend.Bounds, err error) {
	limits, partitions := l.topics.GetLimits(), l.topics.ListLogPartitions()
	b.First, b.Next, err = l.client.GetBounds(ctx, partitions...)
	if err != nil {
		return b, err
	}
	b.Retention = backend.Retention{
		MaxAge: limits.MaxAge, MaxAgeSetting: fmt.Sprintf("topic %s's retention.ms of %d", l.topics.Log, limits.MaxAge.Milliseconds()),
		Capacity: make([]int64, len(partitions)), CapacitySetting: fmt.Sprintf("topic %s's retention.bytes of %d", l.topics.Log, limits.MaxBytes),
	}
	b.Trimmed = slices.Max(b.First) > 0
	if !b.Trimmed {
		return b, nil
	}
	// Kafka does not report why it deleted records. If age is the only limit, and the
	// log is older than that limit, the log is complete from the horizon on.
	now := time.Now().UnixMilli()
	horizon, oldest := now-limits.MaxAge.Milliseconds(), int64(0)
	if entry := l.store.GetEntry(state.LogName); limits.MaxBytes > 0 || entry == nil || entry.EmptyAt > horizon {
		horizon = now
	}
	_, timestamps, err := l.client.ListOffsets(ctx, 0, partitions...)
	for i, timestamp := range timestamps {
		if b.First[i] == 0 {
			continue
		}
		if timestamp < 0 { // the partition is empty
			timestamp = now
		}
		oldest = max(oldest, min(timestamp, horizon))
		if limits.MaxBytes > 0 {
			b.Retention.Capacity[i] = b.Next[i] - b.First[i]
		}
	}
	b.Oldest = time.UnixMilli(oldest)
	return b, err
}

// Locate implements backend.Log.
func (l *log) Locate(ctx context.Context, t time.Time) (backend.Offsets, error) {
	partitions := l.topics.ListLogPartitions()
	starts, err := l.client.Locate(ctx, t.UnixMilli(), partitions...)
	if err != nil {
		return nil, err
	}
	// Kafka's timestamps are whole milliseconds. Within t's millisecond, Event.Accepted decides.
	offsets, err := l.client.Locate(ctx, t.UnixMilli()+1, partitions...)
	var decoder record.Decoder
	for i := 0; i < len(partitions) && err == nil; i++ {
		offsets[i] = max(starts[i], offsets[i])
		err = l.client.Scan(ctx, partitions[i], starts[i], offsets[i], func(r *client.Record) bool {
			e, _, err := decoder.DecodeLogRecord(r, partitions[i].Index)
			if err == nil && e.Accepted.Before(t) {
				return true
			}
			offsets[i] = r.Offset
			return false
		})
	}
	return offsets, err
}

// Scan implements backend.Log.
func (l *log) Scan(ctx context.Context, from, to backend.Offsets, yield func(*backend.Delivery) bool) error {
	partitions := l.topics.ListLogPartitions()
	ends, err := l.client.GetEnds(ctx, partitions...)
	var decoder record.Decoder
	var decodeError error
	for i, isActive := 0, true; i < len(partitions) && err == nil && isActive; i++ {
		index := partitions[i].Index
		err = l.client.Scan(ctx, partitions[i], from.Get(index), min(to.Get(index), ends[i]), func(r *client.Record) bool {
			d := &backend.Delivery{Partition: index, Offset: r.Offset}
			d.Event, d.Progress, decodeError = decoder.DecodeLogRecord(r, index)
			isActive = decodeError == nil && yield(d)
			return isActive
		})
	}
	return errors.Join(err, decodeError)
}

// StateStore implements backend.Log.
func (l *log) StateStore() backend.StateStore { return l.stateStore }

// Check implements backend.Log.
func (l *log) Check() error {
	if err := errors.Join(l.store.Check(), l.errors.getRecentError()); err != nil {
		return err
	}
	if router := l.router.Load(); router != nil && router.IsLagging() {
		return errors.New("reading the events within the deduplicationWindow")
	}
	return l.consumer.Check()
}

// Close implements backend.Log.
func (l *log) Close(ctx context.Context) error {
	err := l.consumer.Close(ctx)
	l.stopTasks()
	l.tasks.Wait()
	l.client.Forget(l.topics.Log, l.topics.Retry, l.topics.State)
	l.onClose()
	return err
}
