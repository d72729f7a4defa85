package kafka

import (
	"context"
	"sync"
	"time"

	"backstop.dev/kafka/internal/state"
	"backstop.dev/kafka/internal/topics"
	"backstop.dev/shared/backend"
)

// boundsLifetime is how long the cursors of a log share one reading of its bounds.
const boundsLifetime = 250 * time.Millisecond

type boundsReading struct {
	starts, ends []int64
	time         time.Time
	err          error
}

type boundsCache struct {
	mu     sync.Mutex
	latest boundsReading
}

// getBounds also syncs the store whenever it reads the bounds again.
func (c *boundsCache) getBounds(ctx context.Context, l *log) boundsReading {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.latest.time) <= boundsLifetime {
		return c.latest
	}
	var b boundsReading
	b.starts, b.ends, b.err = l.client.GetBounds(ctx, l.topics.ListLogPartitions()...)
	if b.err == nil {
		b.err = l.store.Sync(ctx, state.RegistryPartition, state.CheckpointPartition, state.ParkedPartition)
	}
	b.time = time.Now()
	if ctx.Err() == nil { // one caller's cancellation must not fail the others
		c.latest = b
	}
	return b
}

// GetStats implements backend.Cursor.
func (c *cursor) GetStats(ctx context.Context, end backend.Offsets) (stats backend.Stats, err error) {
	bounds := c.log.statsBounds.getBounds(ctx, c.log)
	if bounds.err != nil {
		return stats, bounds.err
	}
	entry, err := c.getEntry()
	if err != nil {
		return stats, err
	}
	transfers := &c.log.consumer.Table.Transfers
	transfers.SampleLock.Lock()
	defer transfers.SampleLock.Unlock()
	stats = c.countEvents(entry, bounds, end)
	stats.Waiting = max(0, stats.Waiting+transfers.GetCorrection(c.id))
	return stats, nil
}

func (c *cursor) countEvents(entry *state.Entry, bounds boundsReading, end backend.Offsets) backend.Stats {
	stats := backend.Stats{
		Waiting: retryQueue{c, backend.Retries}.countWaiting(entry) + retryQueue{c, backend.DeadLetters}.countWaiting(entry),
		Parked:  c.log.store.Parked.Count(c.id),
		Floor:   backend.Seek{Epoch: entry.Seek.Epoch},
	}
	for i, logEnd := range bounds.ends {
		key := state.Key{QueueID: c.id, PartitionID: topics.FirstLogID + int32(i)}
		// The floor comes from the stored checkpoint, at which a new owner would resume.
		stored := c.log.store.Checkpoints.Get(entry, key)
		stored.ApplySeek(entry, key.PartitionID)
		stats.Floor.To = append(stats.Floor.To, stored.Pending[0].From)

		current := c.log.consumer.Table.GetCheckpoint(entry, key, bounds.starts[i])
		countBacklog := func(before int64) int64 {
			count := current.Pending.CountBefore(before)
			for offset := range current.Saved {
				if offset < before && current.Pending.Contains(offset) {
					count--
				}
			}
			return count
		}
		stats.Backlog += countBacklog(logEnd)
		if end != nil {
			stats.PastEnd += max(0, countBacklog(logEnd)-countBacklog(end.Get(int32(i))))
		}
		for offset := range current.Saved {
			if current.Pending.Contains(offset) {
				stats.Waiting++
			}
		}
		stats.Lost += current.Lost
	}
	return stats
}
