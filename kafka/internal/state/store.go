// Package state reads and writes a log's compacted state topic, whose partitions
// hold the registry of cursors, the checkpoints and the parked events.
package state

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/kafka/internal/record"
	"backstop.dev/kafka/internal/topics"
)

// The partitions of the state topic.
const (
	RegistryPartition int32 = iota
	CheckpointPartition
	ParkedPartition
)

// Timeout bounds a write, and a wait during which no record is read.
const Timeout = 15 * time.Second

// Store is this process's copy of the state topic. Each part has its own lock.
type Store struct {
	*Registry
	Checkpoints *Checkpoints
	Parked      *ParkedIndex

	client     *client.Client
	topic      string
	isFollowed bool

	mu sync.Mutex
	// next holds the first unread offset of each partition. advanced is closed when one changes.
	next     [topics.StatePartitionCount]int64
	advanced chan struct{}
	// fatalError is set once the copy cannot be trusted.
	fatalError error
}

// NewStore returns an empty copy. With isFollowed, the caller must run Follow.
// Otherwise Sync reads the topic, and the Store is not safe for concurrent use.
func NewStore(c *client.Client, topic string, isFollowed bool) *Store {
	return &Store{
		Registry: newRegistry(), Checkpoints: newCheckpoints(), Parked: &ParkedIndex{offsets: map[string]map[uint64]int64{}},
		client: c, topic: topic, isFollowed: isFollowed, advanced: make(chan struct{}),
	}
}

// GetPartition returns one of the state topic's partitions.
func (s *Store) GetPartition(index int32) client.Partition {
	return client.Partition{Topic: s.topic, Index: index}
}

// Follow keeps the copy current until ctx ends. It calls onCursorChange before Sync
// and Update return for the record that changed the cursor.
func (s *Store) Follow(ctx context.Context, onCursorChange func(cursorID string), onError func(error)) {
	s.client.Follow(ctx, nil, func() (requests []client.FetchRequest) {
		for index, next := range s.next {
			requests = append(requests, client.FetchRequest{Partition: s.GetPartition(int32(index)), From: next})
		}
		return requests
	}, func(result *client.FetchResult) {
		onError(result.Err)
		err := s.Check()
		if result.Next < result.From {
			err = fmt.Errorf("topic %s has lost records: was it deleted?", s.topic)
		}
		for i := 0; i < len(result.Records) && err == nil; i++ {
			err = s.applyRecord(result.Index, &result.Records[i])
		}
		for _, cursorID := range s.takeChangedCursors() {
			onCursorChange(cursorID)
		}
		if result.Next != result.From {
			s.advance(result.Index, result.Next, err)
		}
	})
}

func (s *Store) applyRecord(partition int32, r *client.Record) error {
	if err := record.CheckFormat(r); err != nil {
		return fmt.Errorf("topic %s: %w", s.topic, err)
	}
	switch partition {
	case RegistryPartition:
		s.applyEntry(r)
	case CheckpointPartition:
		s.Checkpoints.apply(r)
	default:
		s.Parked.apply(r)
	}
	return nil
}

func (s *Store) advance(partition int32, next int64, fatalError error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.advanced)
	s.next[partition], s.fatalError, s.advanced = next, fatalError, make(chan struct{})
}

// Check returns the reason that the copy cannot be trusted, or nil.
func (s *Store) Check() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fatalError
}

// Sync returns once the copy has every record that the partitions hold now.
func (s *Store) Sync(ctx context.Context, indexes ...int32) error {
	var partitions []client.Partition
	for _, index := range indexes {
		partitions = append(partitions, s.GetPartition(index))
	}
	ends, err := s.client.GetEnds(ctx, partitions...)
	for i := 0; i < len(indexes) && err == nil; i++ {
		err = s.waitForOffset(ctx, indexes[i], ends[i])
	}
	return err
}

func (s *Store) waitForOffset(ctx context.Context, partition int32, offset int64) error {
	if !s.isFollowed {
		var fatalError error
		err := s.client.Scan(ctx, s.GetPartition(partition), s.next[partition], offset, func(r *client.Record) bool {
			fatalError = s.applyRecord(partition, r)
			return fatalError == nil
		})
		if err != nil {
			return err
		}
		s.advance(partition, offset, fatalError)
	}
	for {
		s.mu.Lock()
		next, advanced, fatalError := s.next[partition], s.advanced, s.fatalError
		s.mu.Unlock()
		if fatalError != nil || next >= offset {
			return fatalError
		}
		select {
		case <-advanced:
		case <-time.After(Timeout):
			return fmt.Errorf("reading topic %s timed out after %v", s.topic, Timeout)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// newRecord returns a state record. A nil value deletes the key.
func newRecord(key string, value []byte) client.Record {
	return client.Record{Time: time.Now(), Key: []byte(key), Value: value, Headers: []*sarama.RecordHeader{record.FormatHeader}}
}

func newTombstones(keys []string) (records []client.Record) {
	for _, key := range keys {
		records = append(records, newRecord(key, nil))
	}
	return records
}

// Write stores records in order, and returns the offset after them.
func (s *Store) Write(ctx context.Context, partition int32, records []client.Record) (int64, error) {
	writes := client.Writes{MaxBytes: topics.DefaultMaxBytes, Partitions: []client.Write{{Partition: s.GetPartition(partition), Records: records}}}
	err := s.client.Produce(ctx, time.Now().Add(Timeout), &writes)
	return writes.Partitions[0].Next, err
}

// WriteAndRead is Write, and returns once the copy has the records.
func (s *Store) WriteAndRead(ctx context.Context, partition int32, records []client.Record) error {
	next, err := s.Write(ctx, partition, records)
	if err != nil || len(records) == 0 {
		return err
	}
	return s.waitForOffset(ctx, partition, next)
}

// DeleteObsolete deletes the checkpoints of removed cursors, and the duplicate offsets
// before logStarts, which retention has removed.
func (s *Store) DeleteObsolete(ctx context.Context, logStarts []int64) error {
	// The keys are listed before the Sync. A cursor that is unregistered after it was
	// therefore removed, and is not a new one whose entry had yet to be read.
	keysByCursor, obsolete := s.Checkpoints.listKeysByCursor(), s.Checkpoints.listDuplicateKeysBefore(logStarts)
	if err := s.Sync(ctx, RegistryPartition); err != nil {
		return err
	}
	for cursorID, keys := range keysByCursor {
		if cursorID != MoverID && s.GetCursor(cursorID) == nil {
			obsolete = append(obsolete, keys...)
		}
	}
	_, err := s.Write(ctx, CheckpointPartition, newTombstones(obsolete))
	return err
}
