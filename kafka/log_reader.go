package kafka

import (
	"context"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/kafka/internal/consumer"
	"backstop.dev/kafka/internal/progress"
	"backstop.dev/kafka/internal/state"
	"backstop.dev/shared/backend"
)

// reader implements backend.LogReader, and backend.Reader for the retry queues.
type reader struct {
	*progress.Reader
	consumer *consumer.Consumer
}

// OpenLogReader implements backend.Cursor.
func (c *cursor) OpenLogReader(ctx context.Context, o backend.ReadOptions) (backend.LogReader, error) {
	entry, err := c.getEntry()
	if err == nil && o.Seek.Epoch > entry.Seek.Epoch {
		err = c.storeSeek(ctx, o.Seek)
	}
	if err != nil {
		return nil, err
	}
	return c.openReader(backend.LogQueue, o)
}

// storeSeek puts a Seek in the registry. Each partition's owner applies it when it
// loads the partition or opens a reader.
func (c *cursor) storeSeek(ctx context.Context, seek backend.Seek) error {
	starts, ends, err := c.log.client.GetBounds(ctx, c.log.topics.ListLogPartitions()...)
	if err != nil {
		return err
	}
	for i := range starts {
		starts[i] = min(max(seek.To.Get(int32(i)), starts[i]), ends[i])
	}
	return c.stateStore.update(ctx, func(entry *state.Entry) (bool, error) {
		isNewer := seek.Epoch > entry.Seek.Epoch
		entry.Seek, entry.Start = seek, starts
		return isNewer, nil
	})
}

func (c *cursor) openReader(queue backend.Queue, o backend.ReadOptions) (backend.LogReader, error) {
	r, err := c.log.consumer.Table.OpenReader(c.id, queue, o)
	if err != nil {
		return nil, err
	}
	return reader{r, c.log.consumer}, nil
}

// Fetch implements backend.Reader.
func (r reader) Fetch(ctx context.Context, into []*backend.Delivery, maxCount, maxBytes int) ([]*backend.Delivery, error) {
	into, err := r.Reader.Fetch(ctx, into, maxCount, maxBytes)
	r.consumer.Group.CheckLease() // an expired lease revokes these deliveries before the engine sends them
	return into, err
}

// SaveProgress implements backend.LogReader.
func (r reader) SaveProgress(ctx context.Context, deliveries []*backend.Delivery) error {
	ctx, cancel := r.consumer.Group.WithLease(ctx)
	defer cancel()
	var records []client.Record
	for _, d := range deliveries {
		if saved, isOwned := progress.GetHandle(d).SaveProgress(d); isOwned {
			records = append(records, saved)
		}
	}
	_, err := r.consumer.Store.Write(ctx, state.CheckpointPartition, records)
	return err
}

// Close implements backend.Reader.
func (r reader) Close(ctx context.Context) error {
	r.Detach()
	return r.consumer.Checkpointer.Flush(ctx, false)
}
