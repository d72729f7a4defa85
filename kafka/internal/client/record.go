package client

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/IBM/sarama"
)

// Record is a Kafka record. A fetched one shares memory with its whole response.
type Record struct {
	Offset     int64
	Time       time.Time
	Key, Value []byte
	Headers    []*sarama.RecordHeader
}

// GetHeader returns the value of the first header with the name, or nil.
func (r *Record) GetHeader(name string) []byte {
	for _, h := range r.Headers {
		if string(h.Key) == name {
			return h.Value
		}
	}
	return nil
}

// IterateHeaders yields the names and values of the headers.
func (r *Record) IterateHeaders() iter.Seq2[[]byte, []byte] {
	return func(yield func([]byte, []byte) bool) {
		for _, h := range r.Headers {
			if !yield(h.Key, h.Value) {
				return
			}
		}
	}
}

// GetSize returns an upper bound of the record's bytes in a batch.
func (r *Record) GetSize() int {
	size := 32 + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += 6 + len(h.Key) + len(h.Value)
	}
	return size
}

// readBlock sets Records and Next. It omits transaction markers and aborted records.
func (f *FetchResult) readBlock(block *sarama.FetchResponseBlock) {
	recordCount := 0
	for _, set := range block.RecordsSet {
		if set.RecordBatch != nil {
			recordCount += len(set.RecordBatch.Records)
		}
	}
	f.Records = make([]Record, 0, recordCount)
	aborts, isAborted := block.AbortedTransactions, map[int64]bool{}
	slices.SortFunc(aborts, func(a, b *sarama.AbortedTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	for _, set := range block.RecordsSet {
		batch := set.RecordBatch
		if batch == nil {
			f.readLegacySet(set.MsgSet)
			continue
		}
		if batch.PartialTrailingRecord {
			f.Next = max(f.Next, batch.FirstOffset)
			return
		}
		for len(aborts) > 0 && aborts[0].FirstOffset <= batch.LastOffset() {
			isAborted[aborts[0].ProducerID], aborts = true, aborts[1:]
		}
		if batch.Control {
			delete(isAborted, batch.ProducerID)
		} else if !batch.IsTransactional || !isAborted[batch.ProducerID] {
			f.readBatch(batch)
		}
		f.Next = max(f.Next, batch.LastOffset()+1)
	}
}

func (f *FetchResult) readBatch(batch *sarama.RecordBatch) {
	for _, r := range batch.Records {
		timestamp := batch.MaxTimestamp
		if !batch.LogAppendTime {
			timestamp = batch.FirstTimestamp.Add(r.TimestampDelta)
		}
		if offset := batch.FirstOffset + r.OffsetDelta; offset >= f.From {
			f.Records = append(f.Records, Record{offset, timestamp, r.Key, r.Value, r.Headers})
		}
	}
}

// readLegacySet reads the format that preceded Kafka 0.11, which old topics may hold.
func (f *FetchResult) readLegacySet(set *sarama.MessageSet) {
	for _, outer := range set.Messages {
		inner := outer.Messages()
		for _, m := range inner {
			if offset := m.Offset + outer.Offset - inner[len(inner)-1].Offset; offset >= f.From {
				f.Records = append(f.Records, Record{Offset: offset, Time: m.Msg.Timestamp, Key: m.Msg.Key, Value: m.Msg.Value})
			}
		}
		f.Next = max(f.Next, outer.Offset+1)
	}
}
