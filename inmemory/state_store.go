package inmemory

import (
	"context"
	"sync"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/wake"
)

// stateStore implements backend.StateStore, with one revision for all keys.
type stateStore struct {
	changed chan struct{}

	mu       sync.Mutex
	values   map[string][]byte
	revision backend.Revision
}

func newStateStore() *stateStore {
	return &stateStore{changed: make(chan struct{}, 1), values: map[string][]byte{}}
}

func (s *stateStore) Get(_ context.Context, key string) ([]byte, backend.Revision, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.values[key], s.revision, nil
}

func (s *stateStore) Put(_ context.Context, key string, value []byte, expectedRevision backend.Revision) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if expectedRevision != s.revision {
		return backend.ErrConflict
	}
	s.values[key] = value
	s.revision++
	wake.Signal(s.changed)
	return nil
}

func (s *stateStore) Watch() <-chan struct{} { return s.changed }
