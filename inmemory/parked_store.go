package inmemory

import (
	"context"
	"slices"
	"strconv"

	"backstop.dev/shared/backend"
)

const scanPageSize = 256

// parkedStore implements backend.ParkedStore. IDs count from 1. cursor.mu guards it.
type parkedStore struct {
	cursor *cursor
	byID   map[int64]*item
	// ids is sorted, and may still list deleted items.
	ids    []int64
	lastID int64
}

// parseID returns 0, which no item has, for a malformed ID.
func parseID(text string) int64 {
	id, err := strconv.ParseUint(text, 10, 62)
	if err != nil {
		return 0
	}
	return int64(id)
}

func newParked(id int64, it *item) *backend.Parked {
	return &backend.Parked{ID: strconv.FormatInt(id, 10), Event: it.Event, Progress: it.Progress}
}

func (s *parkedStore) Put(_ context.Context, deliveries []*backend.Delivery) error {
	s.cursor.mu.Lock()
	defer s.cursor.mu.Unlock()
	if s.byID == nil {
		s.byID = map[int64]*item{}
	}
	for _, d := range deliveries {
		it := s.cursor.takeItem(d)
		s.cursor.uncountPending(it)
		s.lastID++
		s.byID[s.lastID], s.ids = it, append(s.ids, s.lastID)
	}
	return nil
}

func (s *parkedStore) Get(_ context.Context, text string) (*backend.Parked, error) {
	s.cursor.mu.Lock()
	defer s.cursor.mu.Unlock()
	id := parseID(text)
	if it := s.byID[id]; it != nil {
		return newParked(id, it), nil
	}
	return nil, backend.ErrNotFound
}

func (s *parkedStore) Scan(ctx context.Context, afterID string, yield func(*backend.Parked) bool) error {
	if afterID != "" && parseID(afterID) == 0 {
		return backend.ErrNotFound
	}
	for ctx.Err() == nil {
		page := s.getPage(parseID(afterID))
		if len(page) == 0 {
			return nil
		}
		for _, parked := range page {
			if !yield(parked) {
				return nil
			}
		}
		afterID = page[len(page)-1].ID
	}
	return ctx.Err()
}

func (s *parkedStore) getPage(afterID int64) (page []*backend.Parked) {
	s.cursor.mu.Lock()
	defer s.cursor.mu.Unlock()
	first, _ := slices.BinarySearch(s.ids, afterID+1)
	for i := first; i < len(s.ids) && len(page) < scanPageSize; i++ {
		if it := s.byID[s.ids[i]]; it != nil {
			page = append(page, newParked(s.ids[i], it))
		}
	}
	return page
}

func (s *parkedStore) Delete(_ context.Context, ids []string) error {
	s.cursor.mu.Lock()
	defer s.cursor.mu.Unlock()
	for _, text := range ids {
		id := parseID(text)
		if it := s.byID[id]; it != nil {
			s.cursor.free(it)
			delete(s.byID, id)
		}
	}
	if len(s.ids) > 2*len(s.byID) {
		s.ids = slices.DeleteFunc(s.ids, func(id int64) bool { return s.byID[id] == nil })
	}
	return nil
}
