package backend

import (
	"context"

	"backstop.dev/shared/event"
)

// ParkedStore holds a cursor's permanently failed events until an operator
// deletes or redrives them. Age never removes them.
type ParkedStore interface {
	// Put stores each delivery's Event and Progress, and then settles it as
	// RetryQueue.Enqueue does.
	Put(ctx context.Context, deliveries []*Delivery) error
	// Get returns ErrNotFound for an unknown or malformed ID.
	Get(ctx context.Context, id string) (*Parked, error)
	// Scan calls yield for each event after the ID afterID, or for all if that is
	// "", in a stable order, until yield returns false. It streams, and yield may call
	// the other methods. The event afterID may be gone, but a malformed ID gives ErrNotFound.
	Scan(ctx context.Context, afterID string, yield func(*Parked) bool) error
	// Delete deletes the events with the IDs, which Get or Scan returned. It ignores
	// those that are gone.
	Delete(ctx context.Context, ids []string) error
}

// Parked is an event in a ParkedStore.
type Parked struct {
	// ID is short, safe in a URL path and never used again by the cursor.
	ID       string
	Event    *event.Event
	Progress Progress
}
