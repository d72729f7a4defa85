package consumer

import (
	"bytes"
	"context"
	"math"
	"slices"
	"time"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/kafka/internal/progress"
	"backstop.dev/kafka/internal/record"
	"backstop.dev/kafka/internal/state"
	"backstop.dev/shared/wake"
)

// handoverTimeout bounds how long a revoked partition waits for requests in flight.
// It is short because none of the partition's queues advances meanwhile.
const handoverTimeout = 5 * time.Second

// rebalancer implements ownership.Owner.
type rebalancer struct {
	*environment
	checkpointer *Checkpointer
	committer    *Committer
	mover        *mover
}

func (r *rebalancer) ListOwned() (ids []int32) {
	for _, p := range r.Table.List() {
		ids = append(ids, p.ID)
	}
	return ids
}

func (r *rebalancer) DropAll() {
	for _, p := range r.Table.List() {
		p.Revoke()
		r.Table.Drop(p)
	}
}

func (r *rebalancer) Assign(term context.Context, ids []int32) {
	var added, revoked []*progress.Partition
	for _, p := range r.Table.List() {
		if p.GetClaim().Err() == nil && !slices.Contains(ids, p.ID) {
			p.Revoke()
			revoked = append(revoked, p)
		}
	}
	for _, id := range ids {
		if r.Table.Get(id) == nil {
			added = append(added, r.Table.Add(term, id))
		}
	}
	if len(revoked) > 0 {
		r.goroutines.Go(func() {
			r.OnError(r.handOver(term, revoked))
			r.Group.Rejoin()
		})
	}
	if len(added) > 0 {
		r.goroutines.Go(func() {
			for err := r.takeOver(term, added); err != nil && wake.Sleep(term, client.RetryDelay); err = r.takeOver(term, added) {
				r.OnError(err)
			}
		})
	}
}

// handOver stores the final state of revoked partitions, and drops them.
func (r *rebalancer) handOver(ctx context.Context, partitions []*progress.Partition) error {
	deadline := time.Now().Add(handoverTimeout)
	for slices.ContainsFunc(partitions, (*progress.Partition).HasInFlight) && time.Now().Before(deadline) && wake.Sleep(ctx, 5*time.Millisecond) {
	}
	err := r.checkpointer.Flush(ctx, true)
	if err == nil {
		r.committer.commit(ctx, partitions)
	}
	for _, p := range partitions {
		r.Table.Drop(p)
	}
	return err
}

// takeOver loads and activates partitions. It can be repeated after an error.
func (r *rebalancer) takeOver(ctx context.Context, partitions []*progress.Partition) error {
	if err := r.Store.Sync(ctx, state.RegistryPartition, state.CheckpointPartition); err != nil {
		return err
	}
	copyPartitions := append(r.Topics.ListRetryPartitions(), r.Store.GetPartition(state.ParkedPartition))
	ends, err := r.Client.GetEnds(ctx, copyPartitions...)
	takeovers, since := map[int64]*progress.Takeover{}, int64(math.MaxInt64)
	for i := 0; i < len(partitions) && err == nil; i++ {
		p := partitions[i]
		takeover, handover := &progress.Takeover{Deduplication: r.Deduplication}, r.Store.Checkpoints.GetHandover(p.ID)
		takeovers[int64(p.ID)] = takeover
		if handover.Since != 0 {
			since = min(since, handover.Since)
		}
		if p.IsLog() {
			takeover.Head, err = r.findWindowStart(ctx, p.Partition, handover)
		} else {
			takeover.Head = ends[p.ID]
		}
	}
	if err == nil && since != math.MaxInt64 {
		err = r.findCopies(ctx, copyPartitions, since, ends, takeovers)
	}
	if err != nil {
		return err
	}
	for _, p := range partitions {
		p.Load(takeovers[int64(p.ID)])
	}
	// Handover.Since must be stored before the first copy that a crash could leave unrecorded.
	if err := r.checkpointer.Flush(ctx, false); err != nil {
		return err
	}
	for _, p := range partitions {
		p.Activate()
		r.mover.start(p)
	}
	return nil
}

// findWindowStart returns the offset from which to refill the de-duplication window.
func (r *rebalancer) findWindowStart(ctx context.Context, p client.Partition, handover state.Handover) (int64, error) {
	entry := r.Store.GetEntry(state.LogName)
	if r.Deduplication == 0 || entry == nil {
		return 0, nil
	}
	floor := entry.DeduplicatedFrom.Get(p.Index)
	if handover.DedupWatermark <= floor {
		return floor, nil
	}
	offsets, err := r.Client.Locate(ctx, handover.DedupTime-r.Deduplication.Milliseconds()-1, p)
	if err != nil {
		return 0, err
	}
	return min(max(offsets[0], floor), handover.DedupWatermark), nil
}

// findCopies reads what a crashed owner wrote after its last checkpoint. Otherwise
// both such a copy and its origin would be retried.
func (r *rebalancer) findCopies(ctx context.Context, partitions []client.Partition, since int64, ends []int64, takeovers map[int64]*progress.Takeover) error {
	starts, err := r.Client.Locate(ctx, since, partitions...)
	for i := 0; i < len(partitions) && err == nil; i++ {
		err = r.Client.Scan(ctx, partitions[i], starts[i], ends[i], func(copied *client.Record) bool {
			origin, hasOrigin := record.ParseOrigin(copied)
			envelope, _ := record.ParseEnvelope(copied) // a newer format has no QueueID
			if takeover := takeovers[origin.PartitionID]; takeover != nil && hasOrigin && envelope.QueueID != "" {
				envelope.Progress = bytes.Clone(envelope.Progress)
				takeover.Copies = append(takeover.Copies, progress.Copy{OriginOffset: origin.Offset, Envelope: envelope})
			}
			return true
		})
	}
	return err
}
