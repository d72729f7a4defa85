package state

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/kafka/internal/offsetset"
	"backstop.dev/kafka/internal/record"
	"backstop.dev/kafka/internal/topics"
	"backstop.dev/kafka/internal/waiting"
	"backstop.dev/shared/backend"
)

// MoverID is the QueueID of a tier's only checkpoint.
const MoverID = "mover"

// Key identifies one queue's progress in one partition.
type Key struct {
	QueueID     string
	PartitionID int32
}

// Checkpoint is the stored progress of a Key.
type Checkpoint struct {
	Epoch int64 `json:"epoch,omitempty"`
	// Pending holds the offsets that are not settled. Its last range is unbounded.
	Pending offsetset.Set `json:"owed"`
	// Lost counts the pending events that retention removed from the log.
	Lost    int64          `json:"lost,omitempty"`
	Waiting waiting.Counts `json:"waiting,omitzero"`
	// Saved is keyed by offset. Each element is a record of its own.
	Saved map[int64]SavedProgress `json:"-"`
}

// SavedProgress is the state of an event that the engine retries in place.
type SavedProgress struct {
	Due      int64            `json:"due"` // Unix milliseconds
	Progress backend.Progress `json:"progress"`
}

// Handover is what a partition's owner stores for the next owner.
type Handover struct {
	// Since is 0 after a clean handover. Otherwise the checkpoints may not reflect the
	// copies with timestamps from Since on, in the owner's Unix milliseconds.
	Since int64 `json:"since,omitempty"`
	// Duplicates are known before DedupWatermark, which has the timestamp DedupTime.
	DedupWatermark int64 `json:"judged,omitempty"`
	DedupTime      int64 `json:"judgedAt,omitempty"`
}

// ApplySeek moves a log partition's checkpoint to the cursor's epoch, and reports
// whether it was older. Events with saved progress before the new start stay pending.
func (c *Checkpoint) ApplySeek(cursor *Entry, partitionID int32) bool {
	if partitionID < topics.FirstLogID || c.Epoch >= cursor.Seek.Epoch {
		return false
	}
	start := cursor.Start.Get(partitionID - topics.FirstLogID)
	maps.DeleteFunc(c.Saved, func(offset int64, _ SavedProgress) bool { return offset >= start || !c.Pending.Contains(offset) })
	c.Epoch, c.Pending = cursor.Seek.Epoch, offsetset.NewFrom(start)
	for _, offset := range slices.Sorted(maps.Keys(c.Saved)) {
		c.Pending.Add(offset, offset+1)
	}
	return true
}

// EncodeChanges returns the checkpoint record if c differs from stored, and the
// tombstones of the saved progress that c lacks.
func (c *Checkpoint) EncodeChanges(key Key, stored Checkpoint) (records []client.Record) {
	if c.Epoch != stored.Epoch || c.Lost != stored.Lost || !slices.Equal(c.Pending, stored.Pending) ||
		c.Waiting.Next != stored.Waiting.Next || !maps.Equal(c.Waiting.Queues, stored.Waiting.Queues) {
		records = append(records, newJSONRecord(key.formatCheckpointKey(), c))
	}
	for offset := range stored.Saved {
		if _, found := c.Saved[offset]; !found {
			records = append(records, newRecord(key.formatSavedKey(offset), nil))
		}
	}
	return records
}

// Encode returns the record of the event at offset.
func (s SavedProgress) Encode(key Key, offset int64) client.Record {
	return newJSONRecord(key.formatSavedKey(offset), s)
}

// Encode returns the record for a partition.
func (h Handover) Encode(partitionID int32) client.Record {
	return newJSONRecord(fmt.Sprintf("source log %d", partitionID), h)
}

// EncodeDuplicates returns the record for a non-empty set of duplicate offsets.
func EncodeDuplicates(partitionID int32, offsets offsetset.Set) client.Record {
	return newRecord(formatDuplicatesKey(partitionID, offsets[0].From), offsets.Encode())
}

func (k Key) formatCheckpointKey() string {
	return fmt.Sprintf("track %s %d", k.QueueID, k.PartitionID)
}

func (k Key) formatSavedKey(offset int64) string {
	return fmt.Sprintf("hold %s %d %d", k.QueueID, k.PartitionID, offset)
}

func formatDuplicatesKey(partitionID int32, first int64) string {
	return fmt.Sprintf("repeats log %d %d", partitionID, first)
}

func newJSONRecord(key string, value any) client.Record {
	encoded, _ := json.Marshal(value) // no field can fail
	return newRecord(key, encoded)
}

// Checkpoints holds the latest record of each key in the checkpoint partition.
type Checkpoints struct {
	mu          sync.Mutex
	checkpoints map[Key]Checkpoint
	saved       map[Key]map[int64]SavedProgress
	handovers   map[int32]Handover
	duplicates  map[int32]map[int64]offsetset.Set // by partition ID and first offset
}

func newCheckpoints() *Checkpoints {
	return &Checkpoints{checkpoints: map[Key]Checkpoint{}, saved: map[Key]map[int64]SavedProgress{}, handovers: map[int32]Handover{}, duplicates: map[int32]map[int64]offsetset.Set{}}
}

// apply reads a record with the key "type queue partition [offset]". It ignores a malformed one.
func (c *Checkpoints) apply(r *client.Record) {
	recordType, rest, _ := strings.Cut(string(r.Key), " ")
	queueID, numbers, _ := strings.Cut(rest, " ")
	var partitionID, offset int64
	if !record.ParseNumbers(numbers, &partitionID) {
		return
	}
	hasOffset := record.ParseNumbers(numbers, &partitionID, &offset)
	key := Key{queueID, int32(partitionID)}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case recordType == "track":
		putValue(c.checkpoints, key, r.Value, decodeJSON)
	case recordType == "source":
		putValue(c.handovers, key.PartitionID, r.Value, decodeJSON)
	case recordType == "hold" && hasOffset:
		putNestedValue(c.saved, key, offset, r.Value, decodeJSON)
	case recordType == "repeats" && hasOffset:
		putNestedValue(c.duplicates, key.PartitionID, offset, r.Value, offsetset.Decode)
	}
}

func decodeJSON[V any](encoded []byte) (value V, err error) {
	err = json.Unmarshal(encoded, &value)
	return value, err
}

func putValue[K comparable, V any](table map[K]V, key K, encoded []byte, decode func([]byte) (V, error)) {
	if encoded == nil {
		delete(table, key)
	} else if value, err := decode(encoded); err == nil {
		table[key] = value
	}
}

func putNestedValue[K comparable, V any](tables map[K]map[int64]V, key K, offset int64, encoded []byte, decode func([]byte) (V, error)) {
	if tables[key] == nil {
		tables[key] = map[int64]V{}
	}
	putValue(tables[key], offset, encoded, decode)
	if len(tables[key]) == 0 {
		delete(tables, key)
	}
}

// Get returns the stored checkpoint, or the cursor's start if there is none. cursor is
// not used for a tier. The caller must clone Pending and Waiting to modify them.
func (c *Checkpoints) Get(cursor *Entry, key Key) Checkpoint {
	c.mu.Lock()
	defer c.mu.Unlock()
	checkpoint := c.checkpoints[key]
	checkpoint.Saved = maps.Clone(c.saved[key])
	switch count := len(checkpoint.Pending); {
	case count > 0 && checkpoint.Pending[count-1].To == offsetset.Unbounded:
	case key.PartitionID >= topics.FirstLogID:
		checkpoint.Pending = offsetset.NewFrom(cursor.Start.Get(key.PartitionID - topics.FirstLogID))
	case key.PartitionID >= topics.FirstReadyID:
		checkpoint.Pending = offsetset.NewFrom(cursor.ReadyStart)
	default:
		checkpoint.Pending = offsetset.NewFrom(0)
	}
	return checkpoint
}

// GetHandover returns a partition's stored Handover, or the zero value.
func (c *Checkpoints) GetHandover(partitionID int32) Handover {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.handovers[partitionID]
}

// GetDuplicates returns the stored offsets of a partition's duplicates.
func (c *Checkpoints) GetDuplicates(partitionID int32) offsetset.Set {
	c.mu.Lock()
	defer c.mu.Unlock()
	return offsetset.Union(slices.Collect(maps.Values(c.duplicates[partitionID]))...)
}

func (c *Checkpoints) listKeysByCursor() map[string][]string {
	c.mu.Lock()
	defer c.mu.Unlock()
	keys := map[string][]string{}
	for key := range c.checkpoints {
		cursorID := record.GetCursorID(key.QueueID)
		keys[cursorID] = append(keys[cursorID], key.formatCheckpointKey())
	}
	for key, saved := range c.saved {
		for offset := range saved {
			keys[key.QueueID] = append(keys[key.QueueID], key.formatSavedKey(offset))
		}
	}
	return keys
}

func (c *Checkpoints) listDuplicateKeysBefore(logStarts []int64) (keys []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for index, start := range logStarts {
		partitionID := topics.FirstLogID + int32(index)
		for first, offsets := range c.duplicates[partitionID] {
			if len(offsets) == 0 || offsets[len(offsets)-1].To <= start {
				keys = append(keys, formatDuplicatesKey(partitionID, first))
			}
		}
	}
	return keys
}
