package consumer

import (
	"context"
	"sync"
	"time"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/kafka/internal/progress"
	"backstop.dev/kafka/internal/record"
	"backstop.dev/kafka/internal/state"
)

// Copy is a waiting or parked record to write.
type Copy struct {
	// Origin is the record that the copy replaces, or nil.
	Origin    *progress.Handle
	CursorID  string
	Partition client.Partition
	Record    client.Record
}

// Writer writes copies, and tracks the writes that checkpoints do not reflect yet.
type Writer struct {
	*environment

	mu sync.Mutex
	// startTimes holds the record timestamps of the running and the recently failed writes.
	startTimes map[*time.Time]bool
}

// Write stores the copies, and then acknowledges their origins. It skips a copy whose
// origin is settled or has another owner.
func (w *Writer) Write(ctx context.Context, copies []Copy) error {
	ctx, cancel := w.Group.WithLease(ctx)
	defer cancel()
	startTime := w.begin()
	writes := client.Writes{MaxBytes: w.Topics.GetLimits().CopyBytes}
	var origins []*progress.Handle
	var transfers []progress.TransferKey
	for _, c := range copies {
		if c.Origin != nil {
			origin, isOwned := c.Origin.GetOrigin()
			if !isOwned {
				continue
			}
			record.SetOrigin(&c.Record, origin)
			origins = append(origins, c.Origin)
			if c.Partition.Topic == w.Topics.Retry && w.Table.Get(c.Partition.Index) != nil {
				key := progress.TransferKey{CursorID: c.CursorID, Origin: origin}
				w.Table.Transfers.Begin(key)
				transfers = append(transfers, key)
			}
		}
		c.Record.Time = *startTime
		writes.Add(c.Partition, c.Record)
	}
	// A repeated write could duplicate a retry, so one with origins has no deadline but the lease.
	var deadline time.Time
	if len(origins) == 0 {
		deadline = startTime.Add(state.Timeout)
	}
	err := w.Client.Produce(ctx, deadline, &writes)
	defer w.finish(startTime, err)
	if err != nil {
		for _, h := range origins {
			h.MarkIndeterminate()
		}
		return err
	}
	w.Table.Transfers.SampleLock.RLock()
	defer w.Table.Transfers.SampleLock.RUnlock()
	for _, h := range origins {
		h.Ack()
	}
	for _, key := range transfers {
		w.Table.Transfers.MarkAcknowledged(key)
	}
	return nil
}

func (w *Writer) begin() *time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	startTime := new(time.Now())
	w.startTimes[startTime] = true
	return startTime
}

func (w *Writer) finish(startTime *time.Time, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil {
		delete(w.startTimes, startTime)
		return
	}
	// The records may be stored regardless. Within a minute, they are written again or their partitions are dropped.
	time.AfterFunc(time.Minute, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.startTimes, startTime)
	})
}

// getSince returns a time, in Unix milliseconds, before which every copy's origin is acknowledged.
func (w *Writer) getSince() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	since := time.Now().UnixMilli()
	for startTime := range w.startTimes {
		since = min(since, startTime.UnixMilli())
	}
	return since
}
