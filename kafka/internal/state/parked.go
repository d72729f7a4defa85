package state

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"

	"backstop.dev/kafka/internal/client"
)

// ParkedID identifies a parked record. Its offset gives the order, and the random
// Nonce in its key lets a tombstone delete it.
type ParkedID struct {
	Offset int64
	Nonce  uint64
}

func (id ParkedID) String() string {
	return strconv.FormatInt(id.Offset, 10) + "-" + strconv.FormatUint(id.Nonce, 36)
}

// ParseParkedID is the inverse of ParkedID.String.
func ParseParkedID(text string) (id ParkedID, isValid bool) {
	offsetText, nonceText, _ := strings.Cut(text, "-")
	offset, offsetError := strconv.ParseUint(offsetText, 10, 62)
	nonce, nonceError := strconv.ParseUint(nonceText, 36, 64)
	return ParkedID{int64(offset), nonce}, offsetError == nil && nonceError == nil
}

// NewParkedKey returns the key for a new parked record of a cursor.
func NewParkedKey(cursorID string) []byte {
	return []byte(formatParkedKey(cursorID, rand.Uint64()>>12))
}

func formatParkedKey(cursorID string, nonce uint64) string {
	return cursorID + " " + strconv.FormatUint(nonce, 36)
}

// ParkedIndex holds the offsets of the parked records, but not their events.
type ParkedIndex struct {
	mu      sync.Mutex
	offsets map[string]map[uint64]int64 // by cursor ID and nonce
}

func (x *ParkedIndex) apply(r *client.Record) {
	cursorID, nonceText, _ := strings.Cut(string(r.Key), " ")
	nonce, err := strconv.ParseUint(nonceText, 36, 64)
	x.mu.Lock()
	defer x.mu.Unlock()
	switch {
	case err != nil:
	case r.Value == nil:
		delete(x.offsets[cursorID], nonce)
		if len(x.offsets[cursorID]) == 0 {
			delete(x.offsets, cursorID)
		}
	case x.offsets[cursorID] == nil:
		x.offsets[cursorID] = map[uint64]int64{nonce: r.Offset}
	default:
		x.offsets[cursorID][nonce] = r.Offset
	}
}

// Count returns the number of a cursor's parked records.
func (x *ParkedIndex) Count(cursorID string) int64 {
	x.mu.Lock()
	defer x.mu.Unlock()
	return int64(len(x.offsets[cursorID]))
}

// Contains reports whether a cursor has the parked record.
func (x *ParkedIndex) Contains(cursorID string, id ParkedID) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	offset, found := x.offsets[cursorID][id.Nonce]
	return found && offset == id.Offset
}

// List returns a cursor's parked records after an offset, in ascending order.
func (x *ParkedIndex) List(cursorID string, afterOffset int64) (ids []ParkedID) {
	x.mu.Lock()
	for nonce, offset := range x.offsets[cursorID] {
		if offset > afterOffset {
			ids = append(ids, ParkedID{offset, nonce})
		}
	}
	x.mu.Unlock()
	slices.SortFunc(ids, func(a, b ParkedID) int { return cmp.Compare(a.Offset, b.Offset) })
	return ids
}

// DeleteParked deletes those of a cursor's parked records that exist.
func (s *Store) DeleteParked(ctx context.Context, cursorID string, ids []ParkedID) error {
	var keys []string
	for _, id := range ids {
		if s.Parked.Contains(cursorID, id) {
			keys = append(keys, formatParkedKey(cursorID, id.Nonce))
		}
	}
	return s.WriteAndRead(ctx, ParkedPartition, newTombstones(keys))
}
