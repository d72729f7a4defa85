package kafka

import (
	"context"
	"errors"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/kafka/internal/consumer"
	"backstop.dev/kafka/internal/progress"
	"backstop.dev/kafka/internal/record"
	"backstop.dev/kafka/internal/state"
	"backstop.dev/kafka/internal/tier"
	"backstop.dev/kafka/internal/topics"
	"backstop.dev/shared/backend"
)

// retryQueue implements backend.RetryQueue. All queues share the tiers and ready
// partitions. Each has its own ID in the records, and its own progress and read-ahead.
type retryQueue struct {
	cursor *cursor
	queue  backend.Queue
}

func (q retryQueue) getID() string { return record.GetQueueID(q.cursor.id, q.queue) }

// listKeys returns the keys of the checkpoints that cover the queue's records.
func (q retryQueue) listKeys() (keys []state.Key) {
	// Longer tiers come first, so that Scan reads in the direction in which records move.
	for id := tier.Count - 1; id >= 0; id-- {
		keys = append(keys, state.Key{QueueID: state.MoverID, PartitionID: id})
	}
	return append(keys, state.Key{QueueID: q.getID(), PartitionID: topics.GetReadyID(q.cursor.id)})
}

// getSeek returns the Seek that supersedes the queue's records. None supersedes a dead letter.
func (q retryQueue) getSeek(entry *state.Entry) backend.Seek {
	if q.queue == backend.DeadLetters {
		return backend.Seek{}
	}
	return entry.Seek
}

// Enqueue implements backend.RetryQueue.
func (q retryQueue) Enqueue(ctx context.Context, deliveries []*backend.Delivery) error {
	l := q.cursor.log
	copies := make([]consumer.Copy, len(deliveries))
	for i, d := range deliveries {
		copies[i] = consumer.Copy{Origin: progress.GetHandle(d), CursorID: q.cursor.id, Partition: l.topics.RouteRetry(q.cursor.id, d.Due), Record: record.EncodeCopy(q.getID(), d)}
	}
	return l.consumer.Writer.Write(ctx, copies)
}

// OpenReader implements backend.RetryQueue.
func (q retryQueue) OpenReader(_ context.Context, o backend.ReadOptions) (backend.Reader, error) {
	return q.cursor.openReader(q.queue, o)
}

// Scan implements backend.RetryQueue.
func (q retryQueue) Scan(ctx context.Context, yield func(*backend.Delivery) bool) error {
	l := q.cursor.log
	if err := l.store.Sync(ctx, state.RegistryPartition, state.CheckpointPartition); err != nil {
		return err
	}
	entry, err := q.cursor.getEntry()
	if err != nil {
		return err
	}
	var decoder record.Decoder
	var decodeError error
	isActive := true
	for _, key := range q.listKeys() {
		pending, partition := l.consumer.Table.GetCheckpoint(entry, key, 0).Pending, l.topics.GetPartition(key.PartitionID)
		ends, err := l.client.GetEnds(ctx, partition)
		if err != nil {
			return err
		}
		err = l.client.Scan(ctx, partition, pending[0].From, ends[0], func(r *client.Record) bool {
			envelope, _ := record.ParseEnvelope(r) // a newer format has no QueueID
			if envelope.QueueID == q.getID() && pending.Contains(r.Offset) && !envelope.IsSuperseded(q.getSeek(entry)) {
				var d backend.Delivery
				d, decodeError = decoder.DecodeCopy(r, envelope)
				isActive = decodeError == nil && yield(&d)
			}
			return isActive
		})
		if err != nil || !isActive {
			return errors.Join(err, decodeError)
		}
	}
	return nil
}

// countWaiting returns the number of records that Scan would yield.
func (q retryQueue) countWaiting(entry *state.Entry) (count int64) {
	for _, key := range q.listKeys() {
		count += q.cursor.log.consumer.Table.CountWaiting(entry, key, q.getID(), q.getSeek(entry).Epoch)
	}
	return count
}
