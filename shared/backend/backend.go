// Package backend is the contract between the engine and an event store. A
// backend stores events and redelivers them. Every decision about an event is
// the engine's. Package backendtest checks an implementation.
//
//	Backend
//	  Log                  one for each Channel or Broker
//	    StateStore
//	    Cursor             one for each Subscription or Trigger
//	      LogReader        events in log order
//	      RetryQueue       events by due time: one queue of retries, one of dead letters
//	      ParkedStore      events that failed permanently
//	      StateStore
//
// Methods are safe for concurrent use unless they say otherwise, and return
// promptly once their context ends. A context bounds its call, not the lifetime
// of what the call returns. The engine repeats a failed call, so a backend need
// not. Error texts reach users, so they name the cause and hold no credentials.
package backend

import (
	"context"
	"errors"

	"backstop.dev/shared/event"
	"backstop.dev/shared/model"
)

// Errors that callers test for with errors.Is. Any other error means that the
// backend is unavailable.
var (
	// ErrFull means that Append has no capacity until subscribers catch up.
	ErrFull = errors.New("the backlog is full")
	// ErrTooLarge means that an event could not be stored, retried and parked.
	ErrTooLarge = errors.New("the event is too large for the backend")
	// ErrNotFound means that the named item is not stored.
	ErrNotFound = errors.New("not found")
	// ErrConflict means that StateStore.Put was given an outdated revision.
	ErrConflict = errors.New("the value was changed concurrently")
	// ErrNewerFormat means that a later release wrote a record. The record stays in place.
	ErrNewerFormat = event.ErrNewerFormat
)

// Backend holds logs. Its constructor does no I/O: it connects on first use.
type Backend interface {
	// Open opens the topic's log, and creates it if necessary. It ignores t.Subscriptions.
	Open(ctx context.Context, t *model.Topic) (Log, error)
	// List returns every stored log and cursor, open or not.
	List(ctx context.Context) ([]Stored, error)
	// Remove deletes a closed log with its cursors, or one closed cursor with its
	// state and its waiting and parked events. It never deletes a stream or topic
	// that the user owns. Removing an absent item succeeds.
	Remove(ctx context.Context, s Stored) error
	// Close is called after every log has been closed.
	Close(ctx context.Context) error
}

// Stored names a log or, with Subscription set, a cursor.
type Stored struct {
	Topic        model.Ref  `json:"topic"`
	Subscription *model.Ref `json:"subscription,omitempty"`
}

// Volatile is a Backend whose events do not survive the process. The engine
// delivers its backlog before it stops.
type Volatile interface {
	Backend
	Volatile()
}

// Private is a Backend whose storage can belong to this process alone.
type Private interface {
	Backend
	// IsPrivate reports whether no other process can use anything that List returns.
	IsPrivate() bool
}

// IsPrivate reports whether no other process can use b's storage.
func IsPrivate(b Backend) bool {
	_, volatile := b.(Volatile)
	private, ok := b.(Private)
	return volatile || ok && private.IsPrivate()
}

// Remover is a Backend that can remove storage that this process has never
// opened, from the server that the topic's Settings name.
type Remover interface {
	Backend
	// RemoveFrom is like Remove. A nil subscription removes the whole log.
	RemoveFrom(ctx context.Context, t *model.Topic, subscription *model.Ref) error
}

// Pinner is a backend's Settings with names that must outlive a change to the
// template that generated them. Kubernetes keeps them in status.annotations.
type Pinner interface {
	GetPinnedNames() map[string]string
}
