package backend

import (
	"context"
	"time"

	"backstop.dev/shared/event"
	"backstop.dev/shared/model"
)

// Log is the event sequence of one Channel or Broker. When a topic's Settings
// or Deduplication change, the engine closes its log and opens it again.
type Log interface {
	// Append returns nil once all the events are stored, in order, each with its
	// Accepted time. It takes ownership of the events, but not of the slice. An
	// event whose DeduplicationKey was seen within the topic's window is accepted
	// and never fetched.
	Append(ctx context.Context, events []*event.Event) error
	// GetBounds returns the log's extent. Next is past every event whose Append has returned.
	GetBounds(ctx context.Context) (Bounds, error)
	// Locate returns the offsets of the first events stored at or after t, or the
	// next offset of a partition that has none.
	Locate(ctx context.Context, t time.Time) (Offsets, error)
	// Scan calls yield for each stored event from the offsets from up to, but not
	// including, the offsets to, in order within a partition, until yield returns
	// false. It streams, and affects no cursor. The deliveries have no Handle.
	Scan(ctx context.Context, from, to Offsets, yield func(*Delivery) bool) error
	// OpenCursor opens the subscription's cursor, and creates it if necessary.
	OpenCursor(ctx context.Context, s *model.Subscription, o CursorOptions) (Cursor, error)
	// StateStore holds the engine's state for the whole topic.
	StateStore() StateStore
	// Check returns the reason that events cannot be stored or fetched now. It does no I/O.
	Check() error
	// Close is called after every cursor has been closed. It deletes nothing.
	Close(ctx context.Context) error
}

// Offsets is a position in a log: one offset for each partition, by index. A log
// without partitions has one. The position lies just before those offsets.
type Offsets []int64

// Get returns a partition's offset, or 0 for a partition that was added later.
func (o Offsets) Get(partition int32) int64 {
	if int(partition) < len(o) {
		return o[partition]
	}
	return 0
}

// Bounds is the extent of a log.
type Bounds struct {
	// First holds the oldest stored offsets, and Next those of the next events.
	First, Next Offsets
	// Trimmed is true once retention has removed any event. Oldest is then the
	// time from which the log is complete.
	Trimmed bool
	Oldest  time.Time

	Retention Retention
}

// Retention describes the user's limits that remove events whether they are
// pending or not. The engine warns before they do. Its zero value is no limit.
type Retention struct {
	MaxAge time.Duration
	// Capacity estimates how many events each partition holds at its size limit.
	// An element is 0 where that is not known.
	Capacity []int64
	// MaxAgeSetting and CapacitySetting name the limits for users, such as "the
	// stream's maxAge of 1h0m0s".
	MaxAgeSetting, CapacitySetting string
}
