package natsjetstream

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// deleteDelay lets finished records accumulate. One that no purge covers is
	// deleted alone after maxDeleteDelay.
	deleteDelay    = 40 * time.Millisecond
	maxDeleteDelay = 250 * time.Millisecond
)

// recordDeleter deletes finished records of the state stream in the background. A server
// that syncs each write also syncs each deletion, so it uses one purge where it can.
type recordDeleter struct {
	state *stateStream
	// subject matches all of the records.
	subject string

	// flushMu makes a flush wait for the deletions that an earlier one has begun.
	flushMu     sync.Mutex
	mu          sync.Mutex
	deletions   []deletion
	isScheduled bool
}

type deletion struct {
	sequence uint64
	addedAt  time.Time
	// finish deletes the record alone, unless isPurged is true.
	finish func(ctx context.Context, isPurged bool) error
}

func (d *recordDeleter) add(deletions ...deletion) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.deletions = append(d.deletions, deletions...)
	if !d.isScheduled && len(d.deletions) > 0 {
		d.isScheduled = true
		time.AfterFunc(deleteDelay, func() { _ = d.flush(context.Background(), maxDeleteDelay) })
	}
}

// flush deletes the records that one purge covers, and any others that were added at
// least minAge ago. It does not repeat a failed deletion: see puller.deleteOrphanRecords.
func (d *recordDeleter) flush(ctx context.Context, minAge time.Duration) error {
	d.flushMu.Lock()
	defer d.flushMu.Unlock()
	d.mu.Lock()
	deletions := d.deletions
	d.deletions, d.isScheduled = nil, false
	d.mu.Unlock()
	sequences := make(map[uint64]bool, len(deletions))
	for _, one := range deletions {
		sequences[one.sequence] = true
	}
	end, err := d.state.purgeOldest(ctx, d.subject, sequences)
	var group errgroup.Group
	group.SetLimit(maxConcurrentDeletes)
	for _, one := range deletions {
		switch {
		case err == nil && one.sequence != 0 && one.sequence < end:
			_ = one.finish(ctx, true) // it makes no request
		case time.Since(one.addedAt) >= minAge:
			group.Go(func() error { return one.finish(ctx, false) })
		default:
			d.add(one)
		}
	}
	return group.Wait()
}
