package consumer

import (
	"context"
	"time"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/kafka/internal/progress"
	"backstop.dev/kafka/internal/state"
	"backstop.dev/shared/wake"
)

const (
	// A crash repeats the events that were settled in the last interval. It grows by a
	// millisecond for each record, which bounds the rate of checkpoint records.
	minCheckpointInterval = 100 * time.Millisecond
	maxCheckpointInterval = 2 * time.Second
	// A takeover reads the copies from Handover.Since on, so it is refreshed at these intervals.
	busyHandoverInterval = 2 * time.Second
	idleHandoverInterval = time.Minute
)

// Checkpointer stores the progress of the owned partitions.
type Checkpointer struct {
	*environment
	writer *Writer
	// flushSlot serializes flushes, so that an older checkpoint cannot overtake a newer one.
	flushSlot chan struct{}
	// needsSweep is true after a failed flush, which has cleared the dirty marks. flushSlot guards it.
	needsSweep bool
}

func (c *Checkpointer) run(ctx context.Context) {
	nextSweep := time.Now()
	for interval := minCheckpointInterval; wake.Sleep(ctx, interval); {
		isSweep := time.Now().After(nextSweep)
		if isSweep {
			queueCount := len(c.Table.List()) * len(c.Store.ListCursors())
			nextSweep = time.Now().Add(max(time.Second, time.Duration(queueCount)*time.Millisecond))
		}
		recordCount, err := c.flush(ctx, isSweep)
		c.OnError(err)
		interval = min(max(minCheckpointInterval, time.Duration(recordCount)*time.Millisecond), maxCheckpointInterval)
	}
}

// Flush stores the queues with settled records now, or with isSweep all that have changed.
func (c *Checkpointer) Flush(ctx context.Context, isSweep bool) error {
	_, err := c.flush(ctx, isSweep)
	return err
}

func (c *Checkpointer) flush(ctx context.Context, isSweep bool) (recordCount int, err error) {
	if err := c.Store.Check(); err != nil {
		return 0, err
	}
	select {
	case c.flushSlot <- struct{}{}:
		defer func() { <-c.flushSlot }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	ctx, cancel := c.Group.WithLease(ctx)
	defer cancel()
	// since is read first, so the checkpoints reflect every write that it has passed.
	since, changes := c.writer.getSince(), map[*progress.Partition]progress.Changes{}
	var records []client.Record
	for _, p := range c.Table.List() {
		if collected := p.CollectChanges(since, isSweep || c.needsSweep); collected.Handover != nil {
			changes[p], records = collected, append(records, collected.Records...)
		}
	}
	maxAge := idleHandoverInterval
	if len(records) > 0 {
		maxAge = busyHandoverInterval
	}
	for p, collected := range changes {
		stored := c.Store.Checkpoints.GetHandover(p.ID)
		// Since moves back for a clean handover, and after an owner whose clock was ahead.
		if age := collected.Handover.Since - stored.Since; age < 0 || age >= maxAge.Milliseconds() {
			records = append(records, collected.Handover.Encode(p.ID))
		}
	}
	// The next flush compares with the Store, so it must have read these records.
	err = c.Store.WriteAndRead(ctx, state.CheckpointPartition, records)
	c.needsSweep = err != nil
	if err == nil {
		for p, collected := range changes {
			p.ConfirmChanges(collected)
		}
	}
	return len(records), err
}
