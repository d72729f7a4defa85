package progress

import (
	"maps"
	"sync"
	"time"

	"backstop.dev/kafka/internal/record"
)

// transferTimeout expires a transfer whose copy is never fetched, as after a rebalance.
const transferTimeout = 10 * time.Second

// Transfers keeps the waiting counts exact while records are copied to retry partitions
// that this replica owns. The write's response acknowledges the origin and a fetch counts
// the copy, in either order. In between, the event is counted twice or not at all.
type Transfers struct {
	// SampleLock is held for writing while counts are read, and for reading while a
	// count changes together with a transfer. It is taken before Table.mu.
	SampleLock sync.RWMutex

	mu        sync.Mutex
	transfers map[TransferKey]transfer
}

// TransferKey identifies a copy by its origin, which several cursors can share.
type TransferKey struct {
	CursorID string
	Origin   record.Origin
}

type transfer struct {
	// correction is 1 after only the acknowledgement, and -1 after only the count.
	correction int64
	updated    time.Time
}

// Begin registers a copy before it is written.
func (t *Transfers) Begin(key TransferKey) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.transfers[key] = transfer{updated: time.Now()}
}

// MarkAcknowledged records that the origin was acknowledged.
func (t *Transfers) MarkAcknowledged(key TransferKey) { t.addCorrection(key, 1) }

func (t *Transfers) markCounted(key TransferKey) { t.addCorrection(key, -1) }

func (t *Transfers) addCorrection(key TransferKey, delta int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if current, found := t.transfers[key]; found && current.correction == -delta {
		delete(t.transfers, key)
	} else if found {
		t.transfers[key] = transfer{delta, time.Now()}
	}
}

// GetCorrection returns what to add to a cursor's waiting counts.
func (t *Transfers) GetCorrection(cursorID string) (sum int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	cutoff := time.Now().Add(-transferTimeout)
	maps.DeleteFunc(t.transfers, func(key TransferKey, current transfer) bool {
		isExpired := current.updated.Before(cutoff)
		if !isExpired && key.CursorID == cursorID {
			sum += current.correction
		}
		return isExpired
	})
	return sum
}
