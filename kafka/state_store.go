package kafka

import (
	"context"
	"errors"
	"maps"

	"backstop.dev/kafka/internal/state"
	"backstop.dev/shared/backend"
)

var errRemoved = errors.New("the stored state has been removed")

// stateStore implements backend.StateStore in the registry entry of a log or cursor.
// A revision is the entry's version.
type stateStore struct {
	store *state.Store
	// name is the entry's name. cursorID is its ID, which is empty for the log.
	name, cursorID string
	changed        <-chan struct{}
}

func newStateStore(store *state.Store, name, cursorID string) *stateStore {
	return &stateStore{store, name, cursorID, store.Watch(name)}
}

// update is Store.Update for an entry that must still exist.
func (s *stateStore) update(ctx context.Context, change func(*state.Entry) (bool, error)) error {
	return s.store.Update(ctx, s.name, func(entry *state.Entry) (bool, error) {
		if entry.Version == 0 || entry.ID != s.cursorID {
			return false, errRemoved
		}
		return change(entry)
	})
}

// Get implements backend.StateStore.
func (s *stateStore) Get(ctx context.Context, key string) (value []byte, revision backend.Revision, err error) {
	err = s.update(ctx, func(entry *state.Entry) (bool, error) {
		value, revision = entry.Values[key], backend.Revision(entry.Version)
		if key == backend.ControlKey {
			value = entry.Control
		}
		return false, nil
	})
	return value, revision, err
}

// Put implements backend.StateStore.
func (s *stateStore) Put(ctx context.Context, key string, value []byte, expectedRevision backend.Revision) error {
	return s.update(ctx, func(entry *state.Entry) (bool, error) {
		switch {
		case backend.Revision(entry.Version) != expectedRevision:
			return false, backend.ErrConflict
		case key == backend.ControlKey:
			entry.Control = value
		default:
			values := map[string][]byte{}
			maps.Copy(values, entry.Values)
			values[key], entry.Values = value, values
		}
		return true, nil
	})
}

// Watch implements backend.StateStore.
func (s *stateStore) Watch() <-chan struct{} { return s.changed }
