package record

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/shared/backend"
)

const (
	// formatVersion applies to every record of the retry and state topics. Version 1
	// lacks the dead letter queues, the waiting counts and the cursor's stored Seek.
	formatVersion = 2

	formatHeader   = "backstop-format"
	envelopeHeader = "backstop-retry"
	originHeader   = "backstop-from"
	progressHeader = "backstop-progress"

	deadLetterSuffix = "-dead"
)

func newHeader(name, value string) *sarama.RecordHeader {
	return &sarama.RecordHeader{Key: []byte(name), Value: []byte(value)}
}

// FormatHeader marks a record with this release's format version.
var FormatHeader = newHeader(formatHeader, strconv.Itoa(formatVersion))

// CheckFormat returns backend.ErrNewerFormat if a later release wrote r.
func CheckFormat(r *client.Record) error {
	if version, _ := strconv.Atoi(string(r.GetHeader(formatHeader))); version > formatVersion {
		return fmt.Errorf("%w: offset %d has format %d, and this release reads format %d", backend.ErrNewerFormat, r.Offset, version, formatVersion)
	}
	return nil
}

// GetQueueID returns the stored name of one of a cursor's queues. The log and the
// retries share the cursor's ID, because they are in different partitions.
func GetQueueID(cursorID string, queue backend.Queue) string {
	if queue == backend.DeadLetters {
		return cursorID + deadLetterSuffix
	}
	return cursorID
}

// GetCursorID is the inverse of GetQueueID.
func GetCursorID(queueID string) string { return strings.TrimSuffix(queueID, deadLetterSuffix) }

// Envelope is the delivery state in a waiting or parked record.
type Envelope struct {
	// QueueID is empty if the record has no valid envelope.
	QueueID string
	// Due is in Unix milliseconds. Partition and Offset are the event's position in the log.
	Due, Epoch, Partition, Offset int64
	// Progress is encoded, and shares memory with the record.
	Progress []byte
}

// EncodeCopy returns the waiting or parked record of a delivery.
func EncodeCopy(queueID string, d *backend.Delivery) client.Record {
	envelope := fmt.Sprintf("%s %d %d %d %d", queueID, max(RoundUpToMilli(d.Due), 0), d.Epoch, d.Partition, d.Offset)
	r := EncodeEvent(d.Event)
	r.Headers = append(r.Headers, FormatHeader, newHeader(envelopeHeader, envelope), &sarama.RecordHeader{Key: []byte(progressHeader), Value: d.Progress.Encode()})
	return r
}

// RoundUpToMilli returns t in Unix milliseconds, rounded up so that no retry is early.
func RoundUpToMilli(t time.Time) int64 { return t.Add(time.Millisecond - 1).UnixMilli() }

// ParseEnvelope returns r's envelope, or the zero Envelope. Its error is CheckFormat's.
func ParseEnvelope(r *client.Record) (e Envelope, err error) {
	queueID, numbers, _ := strings.Cut(string(r.GetHeader(envelopeHeader)), " ")
	if err := CheckFormat(r); err != nil || !ParseNumbers(numbers, &e.Due, &e.Epoch, &e.Partition, &e.Offset) {
		return Envelope{}, err
	}
	e.QueueID, e.Progress = queueID, r.GetHeader(progressHeader)
	return e, nil
}

func (e Envelope) toDelivery() (backend.Delivery, error) {
	progress, err := backend.DecodeProgress(e.Progress)
	return backend.Delivery{Partition: int32(e.Partition), Offset: e.Offset, Epoch: e.Epoch, Due: time.UnixMilli(e.Due), Progress: progress}, err
}

// IsSuperseded is Delivery.IsSuperseded. It decodes Progress only for an older epoch.
func (e Envelope) IsSuperseded(seek backend.Seek) bool {
	if e.Epoch >= seek.Epoch {
		return false
	}
	d, _ := e.toDelivery() // a malformed Progress counts as zero
	return d.IsSuperseded(seek)
}

// Origin identifies the record that a waiting or parked record replaces. After a
// crash, it tells the next owner that the former record needs no further attempt.
type Origin struct{ PartitionID, Offset int64 }

// SetOrigin replaces r's origin header, without modifying the old Headers slice.
func SetOrigin(r *client.Record, o Origin) {
	headers := append(make([]*sarama.RecordHeader, 0, len(r.Headers)+1), r.Headers...)
	headers = slices.DeleteFunc(headers, func(h *sarama.RecordHeader) bool { return string(h.Key) == originHeader })
	r.Headers = append(headers, newHeader(originHeader, fmt.Sprintf("%d %d", o.PartitionID, o.Offset)))
}

// ParseOrigin returns false for a record that replaces none, such as a redriven one.
func ParseOrigin(r *client.Record) (o Origin, found bool) {
	found = ParseNumbers(string(r.GetHeader(originHeader)), &o.PartitionID, &o.Offset)
	return o, found
}

// ParseNumbers parses the leading space-separated integers of text into targets.
func ParseNumbers(text string, targets ...*int64) bool {
	for _, target := range targets {
		field, rest, _ := strings.Cut(text, " ")
		number, err := strconv.ParseInt(field, 10, 64)
		if err != nil {
			return false
		}
		*target, text = number, rest
	}
	return true
}
