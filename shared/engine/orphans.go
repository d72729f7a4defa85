package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"backstop.dev/shared/backend"
)

// ErrInUse means that what was to be removed is still in the model.
var ErrInUse = errors.New("it is still in use")

// Orphan is the storage of a resource that has left the model.
type Orphan struct {
	Backend string `json:"backend"`
	backend.Stored
}

// ListOrphans lists what the backends store for resources that are not in the
// model. A backend that fails adds to the error, and the others are still listed.
func (e *Engine) ListOrphans(ctx context.Context) ([]Orphan, error) {
	var orphans []Orphan
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(e.options.Backends)) {
		stored, err := e.options.Backends[name].List(ctx)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
		for _, s := range stored {
			if o := (Orphan{name, s}); !e.isInUse(o) {
				orphans = append(orphans, o)
			}
		}
	}
	return orphans, errors.Join(errs...)
}

func (e *Engine) isInUse(o Orphan) bool {
	t := e.Topic(o.Topic)
	if t == nil || t.Spec().Backend != o.Backend {
		return e.index.Load() == nil // until there is a model, anything may be in it
	}
	if o.Subscription == nil {
		return true
	}
	s := e.Subscription(*o.Subscription)
	return s != nil && s.topic == t
}

// RemoveOrphan deletes an orphan's events permanently. Removing an absent one succeeds.
func (e *Engine) RemoveOrphan(ctx context.Context, o Orphan) error {
	b := e.options.Backends[o.Backend]
	if b == nil {
		return backend.ErrNotFound
	}
	if err := e.WaitReleased(ctx, o); err != nil {
		return err
	}
	return b.Remove(ctx, o.Stored)
}

// WaitReleased waits until this process has closed an orphan's storage.
func (e *Engine) WaitReleased(ctx context.Context, o Orphan) error {
	isClosed := waitClosed(ctx, e.pendingShutdowns.getDone(o.Topic))
	if t := e.Topic(o.Topic); isClosed && t != nil && o.Subscription != nil {
		isClosed = waitClosed(ctx, t.pendingShutdowns.getDone(*o.Subscription))
	}
	switch {
	case !isClosed:
		return ctx.Err()
	case e.isInUse(o):
		return ErrInUse
	}
	return nil
}
