// Package lease elects one replica through a backend.StateStore. It compares no
// clocks: the holder rewrites a value every second, and another replica takes over
// once it has seen the same revision for a whole term.
package lease

import (
	"context"
	"errors"
	"fmt"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/wake"
)

const (
	// Key is where the store has the ID of the holder.
	Key = "owner"
	// releasedValue, like an empty value, means that there is no holder.
	releasedValue = "-"

	term          = 6 * time.Second
	renewInterval = time.Second
)

// ErrLost means that another replica has, or may soon have, the lease.
var ErrLost = errors.New("this replica could not renew its ownership lease")

var errTaken = errors.New("another replica holds the lease")

// Hold waits for the lease, calls onAcquired, and renews the lease until ctx ends,
// when it returns nil. It returns ErrLost at least a second before another replica
// can take over. A holderID that is already stored acquires the lease at once.
func Hold(ctx context.Context, store backend.StateStore, holderID string, onAcquired func()) error {
	renewedAt, acquired := acquire(ctx, store, holderID)
	if !acquired {
		return nil
	}
	onAcquired()
	for wake.Sleep(ctx, renewInterval) {
		startedAt := time.Now()
		err := renew(ctx, store, holderID, renewedAt.Add(term-renewInterval))
		switch {
		case err == nil:
			renewedAt = startedAt
		case ctx.Err() != nil:
		case errors.Is(err, errTaken) || time.Since(renewedAt) > term-2*renewInterval:
			return fmt.Errorf("%w: %w", ErrLost, err)
		}
	}
	return nil
}

// acquire returns a time from before the write that acquired the lease.
func acquire(ctx context.Context, store backend.StateStore, holderID string) (time.Time, bool) {
	var lastRevision backend.Revision
	changedAt := time.Now()
	for {
		startedAt := time.Now()
		value, revision, err := store.Get(ctx, Key)
		if err != nil || revision != lastRevision {
			lastRevision, changedAt = revision, time.Now()
		}
		holder := string(value)
		isAvailable := holder == "" || holder == releasedValue || holder == holderID || startedAt.Sub(changedAt) > term
		if err == nil && isAvailable && store.Put(ctx, Key, []byte(holderID), revision) == nil {
			return startedAt, true
		}
		if !wake.Sleep(ctx, renewInterval/2) {
			return time.Time{}, false
		}
	}
}

func renew(ctx context.Context, store backend.StateStore, holderID string, deadline time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	value, revision, err := store.Get(ctx, Key)
	if err != nil {
		return err
	}
	if string(value) != holderID {
		return errTaken
	}
	return store.Put(ctx, Key, value, revision)
}

// Release lets another replica acquire the lease without waiting for a term. Call
// it after Hold has returned. It does nothing unless holderID is the holder.
func Release(ctx context.Context, store backend.StateStore, holderID string) error {
	return backend.UpdateState(ctx, store, Key, func(holder []byte) ([]byte, error) {
		if string(holder) != holderID {
			return nil, nil
		}
		return []byte(releasedValue), nil
	})
}
