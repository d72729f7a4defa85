package consumer

import (
	"cmp"
	"context"
	"slices"
	"time"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/kafka/internal/progress"
	"backstop.dev/kafka/internal/record"
	"backstop.dev/kafka/internal/state"
	"backstop.dev/kafka/internal/tier"
	"backstop.dev/shared/wake"
)

// mover forwards records from the tiers. It holds one fetch of each tier in memory.
type mover struct {
	*environment
	writer *Writer
}

// start runs a goroutine until p is empty, if p is a tier that has records and no such goroutine.
func (m *mover) start(p *progress.Partition) {
	request, found := p.GetTierRequest(false)
	if !found {
		return
	}
	m.goroutines.Go(func() {
		for ; found && p.GetClaim().Err() == nil; request, found = p.GetTierRequest(true) {
			hasAdvanced, err := m.moveFetch(p, request)
			m.OnError(err)
			if err != nil || !hasAdvanced {
				wake.Sleep(p.GetClaim(), client.RetryDelay)
			}
		}
	})
}

func (m *mover) moveFetch(p *progress.Partition, request client.FetchRequest) (hasAdvanced bool, err error) {
	result, err := m.Client.FetchOne(p.GetClaim(), request)
	if err != nil {
		return false, err
	}
	records, formatError := p.TakeTierRecords(&result)
	err = tier.Drain(p.GetClaim(), p.ID, records, func(r progress.TierRecord) time.Time { return r.Record.Time }, m.forward)
	if err != nil {
		for _, r := range records {
			r.Handle.Release() // unless it is settled
		}
	}
	return result.Next != result.From, cmp.Or(err, formatError)
}

// forward copies records to their next partitions, and drops those of removed cursors.
func (m *mover) forward(records []progress.TierRecord) error {
	// A revocation waits for this write, so only the end of the lease cancels it.
	ctx, cancel := m.Group.WithLease(context.Background())
	defer cancel()
	isUnregistered := func(r progress.TierRecord) bool { return m.Store.GetCursor(record.GetCursorID(r.QueueID)) == nil }
	if slices.ContainsFunc(records, isUnregistered) { // the cursor may be new
		if err := m.Store.Sync(ctx, state.RegistryPartition); err != nil {
			return err
		}
	}
	var copies []Copy
	for _, r := range records {
		if isUnregistered(r) {
			r.Handle.Ack()
		} else {
			cursorID := record.GetCursorID(r.QueueID)
			copies = append(copies, Copy{r.Handle, cursorID, m.Topics.RouteRetry(cursorID, r.Handle.Due), *r.Record})
		}
	}
	return m.writer.Write(ctx, copies)
}
