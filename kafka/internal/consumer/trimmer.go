package consumer

import (
	"context"
	"errors"
	"slices"

	"backstop.dev/kafka/internal/record"
	"backstop.dev/kafka/internal/state"
	"backstop.dev/kafka/internal/topics"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/wake"
)

// trimmer deletes settled records from the retry topic and obsolete ones from the
// state topic, and detects the records that something else has deleted.
type trimmer struct {
	*environment
	// floors holds the previous round's first pending offsets. Records are deleted one
	// round late, because the successor of a crashed replica may have to read them.
	floors map[int32]int64
}

func (t *trimmer) run(ctx context.Context) {
	for wake.Sleep(ctx, 3*t.SessionTimeout) {
		t.OnWarning("trimming the internal topics failed", t.trim(ctx))
	}
}

func (t *trimmer) trim(ctx context.Context) error {
	starts, ends, err := t.Client.GetBounds(ctx, slices.Concat(t.Topics.ListRetryPartitions(), t.Topics.ListLogPartitions())...)
	if err != nil {
		return err
	}
	// This syncs the registry, so every cursor with a record before ends is known below.
	if err := t.Store.DeleteObsolete(ctx, starts[topics.FirstLogID:]); err != nil {
		return err
	}
	floors := map[int32]int64{}
	for _, p := range t.Table.List() {
		p.DiscardBefore(backend.Offsets(starts).Get(p.ID))
		if p.IsLog() {
			continue
		}
		floors[p.ID] = t.findFirstPending(p.ID, ends[p.ID])
		if floor := min(t.floors[p.ID], floors[p.ID]); floor > starts[p.ID] {
			err = errors.Join(err, t.Client.DeleteRecords(ctx, t.Topics.Retry, map[int32]int64{p.Index: floor}))
		}
	}
	t.floors = floors
	return err
}

// findFirstPending returns the lowest offset that a stored checkpoint needs, or end.
func (t *trimmer) findFirstPending(partitionID int32, end int64) int64 {
	if partitionID < topics.FirstReadyID {
		return min(end, t.Store.Checkpoints.Get(nil, state.Key{QueueID: state.MoverID, PartitionID: partitionID}).Pending[0].From)
	}
	for _, cursor := range t.Store.ListCursors() {
		for _, queue := range []backend.Queue{backend.Retries, backend.DeadLetters} {
			if topics.GetReadyID(cursor.ID) == partitionID {
				key := state.Key{QueueID: record.GetQueueID(cursor.ID, queue), PartitionID: partitionID}
				end = min(end, t.Store.Checkpoints.Get(cursor, key).Pending[0].From)
			}
		}
	}
	return end
}
