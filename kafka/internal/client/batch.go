package client

import (
	"slices"
	"time"

	"github.com/IBM/sarama"
)

const (
	maxBatchBytes = 512 << 10
	// BatchOverhead is what a batch adds to the sizes of its records.
	BatchOverhead = 64
)

// Writes groups the records of one Produce call by partition.
type Writes struct {
	// MaxBytes is the topics' max.message.bytes. A larger record is compressed.
	MaxBytes   int
	Partitions []Write
}

// Write holds one partition's records, in order.
type Write struct {
	Partition
	Records []Record
	// Next is the offset after the last record, once Produce has succeeded.
	Next int64
}

// Add appends a record for partition p.
func (w *Writes) Add(p Partition, r Record) {
	i := slices.IndexFunc(w.Partitions, func(write Write) bool { return write.Partition == p })
	if i < 0 {
		i, w.Partitions = len(w.Partitions), append(w.Partitions, Write{Partition: p})
	}
	w.Partitions[i].Records = append(w.Partitions[i].Records, r)
}

// produceCall is one call of Produce. Producer.mu guards it.
type produceCall struct {
	deadline      time.Time
	maxBytes      int
	pendingChunks int
	isFinished    bool
	result        chan error
}

func (c *produceCall) finish(err error) {
	if !c.isFinished {
		c.isFinished = true
		c.result <- err
	}
}

func (c *produceCall) getBatchLimit() int { return min(maxBatchBytes, c.maxBytes-BatchOverhead) }

// chunk is a part of a Write that fits in one batch.
type chunk struct {
	call    *produceCall
	write   *Write
	records []Record
	size    int
}

func (w *Writes) splitIntoChunks(call *produceCall) (chunks []chunk) {
	for i := range w.Partitions {
		for rest := w.Partitions[i].Records; len(rest) > 0; {
			count, size := 1, rest[0].GetSize()
			for ; count < len(rest) && size+rest[count].GetSize() <= call.getBatchLimit(); count++ {
				size += rest[count].GetSize()
			}
			chunks, rest = append(chunks, chunk{call, &w.Partitions[i], rest[:count], size}), rest[count:]
		}
	}
	return chunks
}

// partitionQueue holds a partition's unacknowledged chunks. While isBusy is true,
// one goroutine owns the fields after it. Producer.mu guards queued and isBusy.
type partitionQueue struct {
	Partition
	queued []chunk
	isBusy bool

	leader   string
	identity *sarama.InitProducerIDResponse
	sequence int32
	// batch encodes the chunks in batched. It is set from the first send to the acknowledgement.
	batch      *sarama.RecordBatch
	batched    []chunk
	batchBytes int
}

// fillBatch moves chunks from queued to batched, unless a batch awaits a resend.
func (q *partitionQueue) fillBatch() {
	if q.batch != nil {
		return
	}
	count := 0
	q.batchBytes = 0
	for _, c := range q.queued {
		if !c.call.isFinished {
			if q.batchBytes > 0 && q.batchBytes+c.size > c.call.getBatchLimit() {
				break
			}
			q.batched, q.batchBytes = append(q.batched, c), q.batchBytes+c.size
		}
		count++
	}
	q.queued = slices.Delete(q.queued, 0, count)
}

func (q *partitionQueue) encodeBatch() *sarama.RecordBatch {
	if q.batch == nil {
		count := 0
		for _, c := range q.batched {
			count += len(c.records)
		}
		firstTime := q.batched[0].records[0].Time.UnixMilli()
		maxTime := firstTime
		records, pointers := make([]sarama.Record, 0, count), make([]*sarama.Record, count)
		for _, c := range q.batched {
			for i := range c.records {
				r, index := &c.records[i], len(records)
				records = append(records, sarama.Record{
					Key: r.Key, Value: r.Value, Headers: r.Headers,
					OffsetDelta: int64(index), TimestampDelta: time.Duration(r.Time.UnixMilli()-firstTime) * time.Millisecond,
				})
				pointers[index], maxTime = &records[index], max(maxTime, r.Time.UnixMilli())
			}
		}
		q.batch = &sarama.RecordBatch{
			Version: 2, PartitionLeaderEpoch: -1, Records: pointers, LastOffsetDelta: int32(count - 1),
			FirstTimestamp: time.UnixMilli(firstTime), MaxTimestamp: time.UnixMilli(maxTime),
		}
		if q.batchBytes+BatchOverhead > q.batched[0].call.maxBytes {
			q.batch.Codec, q.batch.CompressionLevel = sarama.CompressionGZIP, sarama.CompressionLevelDefault
		}
	}
	q.batch.ProducerID, q.batch.ProducerEpoch, q.batch.FirstSequence = q.identity.ProducerID, q.identity.ProducerEpoch, q.sequence
	return q.batch
}

func (q *partitionQueue) dropBatch() {
	clear(q.batched)
	q.batch, q.batched = nil, q.batched[:0]
}
