package backend

import (
	"context"
	"time"
)

// MaxLead bounds how long before its Due a RetryQueue's Reader may return a
// delivery. The engine times the rest of the wait.
const MaxLead = 3 * time.Second

// Reader fetches one cursor's events from its log or from one of its retry
// queues. Replicas share the events like a work queue.
//
// A fetched delivery belongs to the engine until it is settled by Ack, Release,
// RetryQueue.Enqueue or ParkedStore.Put. The engine may keep it for any length of
// time, and may stop calling Fetch. Neither causes a redelivery, costs an attempt,
// delays another reader or makes memory grow.
//
// If a call that settles deliveries fails, the engine repeats it with the same
// deliveries, and the backend skips those that it has finished. After success the
// engine does not touch them again.
type Reader interface {
	// Fetch waits for events, and appends from 1 to maxCount of them to into. It
	// adds no more once their Event.Size totals maxBytes. It waits through an outage
	// of the server. After an error the engine reopens the cursor's readers, except
	// after ErrNewerFormat, which comes once the events before that record have been
	// returned. One goroutine calls Fetch and Suspend.
	Fetch(ctx context.Context, into []*Delivery, maxCount, maxBytes int) ([]*Delivery, error)
	// Suspend stops reading ahead until the next Fetch, and releases what was read
	// ahead, as far as order allows. The engine calls it when the subscription is
	// paused, and when it has not called Fetch for a while.
	Suspend(ctx context.Context) error
	// Ack deletes the deliveries from this cursor. That may be stored a moment later.
	Ack(ctx context.Context, deliveries []*Delivery) error
	// Release makes the deliveries available again from this Reader's queue, as
	// they were last stored, at no cost in attempts. An Ordered LogReader gets only
	// deliveries whose Claim has ended or that are not InOrder.
	Release(ctx context.Context, deliveries []*Delivery) error
	// Close stores every Ack, and releases every delivery that was not settled. No
	// other call for this Reader or its deliveries is running.
	Close(ctx context.Context) error
}

// LogReader fetches the events that no RetryQueue has taken over. It also returns
// those that RetryQueue.Enqueue left to the server's own redelivery.
type LogReader interface {
	Reader
	// SaveProgress stores the Progress and Due of deliveries that are InOrder, and
	// leaves them with the engine, which retries them in place. If one is fetched
	// again, by any LogReader, it has both values and its position in the order.
	SaveProgress(ctx context.Context, deliveries []*Delivery) error
}

// ReadOptions are fixed for the life of a Reader. The readers of a cursor get the
// same ones. The LogReader is opened first and closed last.
type ReadOptions struct {
	// Seek is the latest move of the cursor, or zero.
	Seek Seek
	// End, unless nil, is where first attempts stop. Later events stay pending.
	End Offsets
	// Ordered makes a LogReader give each partition to one replica at a time, and
	// return its unsettled events in log order: after a crash too, and including
	// those that an unordered reader released.
	Ordered bool
	// OnRevoke is for the backend to call after it has ended a Claim. The engine
	// then releases every revoked delivery, apart from those in a request, which it
	// settles as usual. It does not block.
	OnRevoke func()
	// ReadAhead limits the bytes that a Reader holds before they are fetched.
	ReadAhead *ReadAheadBudget
}

// Seek moves a cursor once, however many replicas ask and however often. The
// backend stores Epoch with the cursor, and ignores a Seek that is not newer. A
// LogReader returns no event of an epoch newer than its own.
//
// First attempts continue from To, whether those events were delivered before or
// not. Events before To that have had an attempt stay pending. The backend stops
// counting the events for which Delivery.IsSuperseded is true. It need not delete
// them: the engine acknowledges those that it fetches.
type Seek struct {
	Epoch int64   `json:"epoch,omitempty"`
	To    Offsets `json:"to,omitempty"`
}
