package control

import (
	"context"
	"errors"
	"strings"
	"testing"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/filter"
	"backstop.dev/shared/model"
)

// testStore holds one value, and fails the first conflictCount writes.
type testStore struct {
	backend.StateStore
	value                     string
	conflictCount, writeCount int
}

func (s *testStore) Get(context.Context, string) ([]byte, backend.Revision, error) {
	return []byte(s.value), 0, nil
}

func (s *testStore) Put(_ context.Context, _ string, value []byte, _ backend.Revision) error {
	if s.conflictCount > 0 {
		s.conflictCount--
		return backend.ErrConflict
	}
	s.value = string(value)
	s.writeCount++
	return nil
}

// testLog has two partitions, which have been trimmed to the offsets 5 to 9.
type testLog struct{ backend.Log }

func (testLog) GetBounds(context.Context) (backend.Bounds, error) {
	return backend.Bounds{First: backend.Offsets{5, 5}, Next: backend.Offsets{10, 10}, Trimmed: true}, nil
}

// This is format 1 without filters, which every later release must read.
const storedFormat1 = `{"version":1,"seen":{"paused":true,"start":"earliest"},"paused":true,"seek":{"epoch":2,"to":[5,6]},"applied":"earliest","end":"0:7,1:7","endAt":[8,8]}`

func TestStoredStateGainsTheCurrentFilterAndKeepsTheRest(t *testing.T) {
	store := &testStore{value: storedFormat1}
	current, _ := filter.Compile(map[string]string{"type": "a"}, nil)
	for range 2 {
		changes := []Change{SetFilter(testLog{}, current, true), ApplyDeclared(testLog{}, model.Control{Paused: true, Start: "earliest"})}
		if _, err := Update(t.Context(), store, changes...); err != nil {
			t.Fatal(err)
		}
	}
	expected := strings.TrimSuffix(storedFormat1, "}") + `,"filters":[{"filter":{"type":"a"}}]}`
	if store.value != expected || store.writeCount != 1 {
		t.Errorf("%d writes left %s, expected one to leave %s", store.writeCount, store.value, expected)
	}
}

func TestConflictAppliesAChangeOnce(t *testing.T) {
	state, err := Update(t.Context(), &testStore{conflictCount: 3}, SetPositions(testLog{}, "0:6,1:9", ""))
	if err != nil || state.Seek.Epoch != 1 || len(state.History) != 1 || state.Replay.Events != 5 {
		t.Errorf("Update returned %+v and %v", state, err)
	}
}

func TestUnreadableStateIsLeftInPlace(t *testing.T) {
	for stored, isNewer := range map[string]bool{`{"version":2,"paused":"later"}`: true, `{"version":1,"paused":"yes"}`: false, `{}`: false, `{`: false} {
		store := &testStore{value: stored}
		if _, err := Update(t.Context(), store, Pause); err == nil || errors.Is(err, backend.ErrNewerFormat) != isNewer || store.writeCount > 0 {
			t.Errorf("%s: Update returned %v after %d writes", stored, err, store.writeCount)
		}
	}
}

func TestUnusableStartIsRefusedWithItsCause(t *testing.T) {
	for start, cause := range map[string]string{"0:4,1:5": "older than", "0:11,1:5": "past the end", "7": "partitions", "0:9,1:9": "after the end"} {
		store := &testStore{}
		_, err := Update(t.Context(), store, SetPositions(testLog{}, start, "0:7,1:7"))
		if !errors.Is(err, ErrPosition) || !strings.Contains(err.Error(), cause) || store.writeCount > 0 {
			t.Errorf("%s: Update returned %v after %d writes, expected %q", start, err, store.writeCount, cause)
		}
	}
}

func TestFloorOfAnEarlierEpochTrimsNoFilter(t *testing.T) {
	for epoch, expected := range map[int64]int{0: 2, 1: 1} {
		state := State{Seek: backend.Seek{Epoch: 1}, Filters: filter.History{{}, {From: []int64{8}}}}
		err := TrimFilters(backend.Seek{Epoch: epoch, To: backend.Offsets{9}})(t.Context(), &state)
		if err != nil || len(state.Filters) != expected {
			t.Errorf("a floor of epoch %d left %d filters, expected %d", epoch, len(state.Filters), expected)
		}
	}
}
