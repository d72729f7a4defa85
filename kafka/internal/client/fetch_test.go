package client

import (
	"slices"
	"testing"

	"github.com/IBM/sarama"
)

func TestReadBlockSkipsMarkersAbortsAndEarlierOffsets(t *testing.T) {
	newBatch := func(first, producer int64, n int, control bool) *sarama.Records {
		b := &sarama.RecordBatch{FirstOffset: first, LastOffsetDelta: int32(n - 1), ProducerID: producer, IsTransactional: true, Control: control}
		for i := range n {
			b.Records = append(b.Records, &sarama.Record{OffsetDelta: int64(i)})
		}
		return &sarama.Records{RecordBatch: b}
	}
	compressed := &sarama.MessageSet{Messages: []*sarama.MessageBlock{{Offset: 0, Msg: &sarama.Message{}}, {Offset: 1, Msg: &sarama.Message{}}}}
	f := FetchResult{FetchRequest: FetchRequest{From: 11}, Next: 11}
	f.readBlock(&sarama.FetchResponseBlock{
		AbortedTransactions: []*sarama.AbortedTransaction{{ProducerID: 2, FirstOffset: 14}},
		RecordsSet: []*sarama.Records{
			{MsgSet: &sarama.MessageSet{Messages: []*sarama.MessageBlock{{Offset: 11, Msg: &sarama.Message{Set: compressed}}}}},
			newBatch(12, 1, 2, false), newBatch(14, 2, 2, false), newBatch(16, 2, 1, true), newBatch(17, 2, 1, false),
			{RecordBatch: &sarama.RecordBatch{FirstOffset: 20, LastOffsetDelta: 5, PartialTrailingRecord: true}},
		},
	})
	var offsets []int64
	for _, r := range f.Records {
		offsets = append(offsets, r.Offset)
	}
	if !slices.Equal(offsets, []int64{11, 12, 13, 17}) || f.Next != 20 {
		t.Errorf("got %v, up to %d", offsets, f.Next)
	}
}

func TestOnlyAnOffsetOutsideTheLeadersLogIsOutOfRange(t *testing.T) {
	for from, isOutOfRange := range map[int64]bool{9: true, 10: false, 15: false, 20: false, 21: true} {
		f := FetchResult{FetchRequest: FetchRequest{From: from}, Next: from}
		err := f.markOutOfRange(10, 20)
		if f.IsOutOfRange != isOutOfRange || isOutOfRange && (err != nil || f.Next != 10) || !isOutOfRange && (err == nil || !IsTransient(err) || f.Next != from) {
			t.Errorf("from %d: got %+v, %v", from, f, err)
		}
	}
}
