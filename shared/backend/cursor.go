package backend

import (
	"context"

	"backstop.dev/shared/filter"
	"backstop.dev/shared/model"
)

// Cursor is what a log stores for one Subscription or Trigger. All replicas share it.
type Cursor interface {
	// Configure precedes the first reader, and follows each change of the
	// subscription or of its filters. Open readers carry on, and no running wait
	// changes. The engine reopens the readers when Delivery.Order changes.
	Configure(ctx context.Context, c CursorConfig) error
	// OpenLogReader applies o.Seek, and opens the cursor's one LogReader in this process.
	OpenLogReader(ctx context.Context, o ReadOptions) (LogReader, error)
	// RetryQueue returns the queue Retries or DeadLetters. It does no I/O.
	RetryQueue(q Queue) RetryQueue
	ParkedStore() ParkedStore
	StateStore() StateStore
	// GetStats counts the cursor's events, given the end position or nil. The
	// engine caches the result, and makes one call at a time.
	GetStats(ctx context.Context, end Offsets) (Stats, error)
	// Close is called after the readers have been closed. It deletes nothing.
	Close(ctx context.Context) error
}

// CursorOptions apply only to a cursor that OpenCursor creates.
type CursorOptions struct {
	// Start is the first pending position, which may lie before the end of the
	// log. A start that the user configured in the backend's own settings, or a
	// position that another implementation left, takes precedence.
	Start Offsets
	// ControlState is the initial value of ControlKey in the cursor's StateStore.
	// It is stored no later than the cursor.
	ControlState []byte
}

// CursorConfig is what a backend may use to save work.
type CursorConfig struct {
	// Subscription is this replica's version. Use its Settings and its
	// Delivery.Backoff, but not its Filter.
	Subscription *model.Subscription
	// Edited is true if this replica has just opened the cursor or has a new
	// Subscription, and false if only Filters changed. Settings that replicas share
	// follow Subscription only if it is true, or replicas would undo each other's edits.
	Edited bool
	// Filters is the same on every replica. A LogReader should skip the events
	// that it rejects, so that an event is not fetched and decoded once for every
	// cursor: see filter.Index and Filter.Requires. The engine makes the final check.
	Filters filter.History
}

// Stats counts a cursor's events over all replicas. Each event counts once, and
// each count is exact within a second of the last change.
type Stats struct {
	// Backlog counts the log's events that await their first attempt or are in it.
	// It may include events that the filters reject.
	Backlog int64
	// PastEnd is the part of Backlog that lies at or past the end position.
	PastEnd int64
	// Waiting counts the events in both retry queues and those with saved progress,
	// also while a reader has them. It excludes those that the last Seek superseded.
	Waiting int64
	Parked  int64
	// Lost counts the pending events that the user's retention limits removed.
	Lost int64
	// Floor has the epoch of the last Seek that was applied, and a position before
	// which no LogReader will fetch an event in that epoch.
	Floor Seek
}
