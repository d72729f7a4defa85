package state

import (
	"slices"
	"testing"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/kafka/internal/offsetset"
	"backstop.dev/kafka/internal/topics"
	"backstop.dev/shared/backend"
)

func TestApplySeekKeepsSavedProgressBeforeTheStart(t *testing.T) {
	c := Checkpoint{Pending: offsetset.NewFrom(2), Saved: map[int64]SavedProgress{1: {}, 3: {}, 7: {}}}
	cursor := &Entry{Seek: backend.Seek{Epoch: 1}, Start: backend.Offsets{6}}
	expected := offsetset.Set{{From: 3, To: 4}, {From: 6, To: offsetset.Unbounded}}
	if !c.ApplySeek(cursor, topics.FirstLogID) || !slices.Equal(c.Pending, expected) || len(c.Saved) != 1 || c.ApplySeek(cursor, topics.FirstLogID) {
		t.Errorf("got %+v", c)
	}
}

func FuzzApplyRecord(f *testing.F) {
	f.Add("track c 12", []byte(`{"owed":"AQI="}`))
	f.Add("hold c 12 5", []byte(`{"due":1}`))
	f.Add("repeats log 12 0", []byte{1})
	f.Add("log 1 n", []byte(nil))
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		s := NewStore(nil, "", false)
		for partition := range int32(topics.StatePartitionCount) {
			if err := s.applyRecord(partition, &client.Record{Key: []byte(key), Value: value}); err != nil {
				t.Fatal(err)
			}
		}
		for key := range s.Checkpoints.checkpoints {
			if pending := s.Checkpoints.Get(&Entry{}, key).Pending; pending[len(pending)-1].To != offsetset.Unbounded {
				t.Errorf("the pending offsets are bounded: %v", pending)
			}
		}
	})
}
