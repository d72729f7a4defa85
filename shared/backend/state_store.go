package backend

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"backstop.dev/shared/wake"
)

// ControlKey is where the engine stores a cursor's pause, replay and filter state.
const ControlKey = "control"

// Revision identifies one version of a stored value. It is opaque.
type Revision uint64

// StateStore holds small values for a log or a cursor, with compare-and-swap
// across replicas. A key is a word of lower-case letters. A value is not empty.
type StateStore interface {
	// Get returns the latest value of key, or nil, and the revision to give to Put.
	Get(ctx context.Context, key string) ([]byte, Revision, error)
	// Put replaces the value of key, or returns ErrConflict if it has changed since
	// Get returned expectedRevision. A change to another key may also cause a conflict.
	Put(ctx context.Context, key string, value []byte, expectedRevision Revision) error
	// Watch returns the store's one channel, which receives soon after any replica
	// changed the value of ControlKey. It has a buffer of one, and may also receive
	// when nothing changed.
	Watch() <-chan struct{}
}

// UpdateState replaces the value of key with the result of change, atomically. It
// calls change again after each conflict. A nil or equal result writes nothing.
func UpdateState(ctx context.Context, store StateStore, key string, change func(old []byte) ([]byte, error)) error {
	for {
		old, revision, err := store.Get(ctx, key)
		if err != nil {
			return err
		}
		value, err := change(old)
		if err != nil || value == nil || bytes.Equal(value, old) {
			return err
		}
		err = store.Put(ctx, key, value, revision)
		if !errors.Is(err, ErrConflict) {
			return err
		}
		// A random delay keeps two writers from conflicting in step.
		if !wake.Sleep(ctx, rand.N(10*time.Millisecond)) {
			return ctx.Err()
		}
	}
}
