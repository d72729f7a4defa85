// Package record converts between events and Kafka records.
package record

import (
	"bytes"
	"strconv"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/event"
)

const (
	partitionExtension = "knativekafkapartition"
	offsetExtension    = "knativekafkaoffset"
)

var (
	partitionHeader = []byte("ce_" + partitionExtension)
	offsetHeader    = []byte("ce_" + offsetExtension)
)

// EncodeEvent returns e in the binary mode of the CloudEvents Kafka binding, without a key.
func EncodeEvent(e *event.Event) client.Record {
	text := make([]byte, 0, len(e.Head())+64)
	headers := make([]sarama.RecordHeader, 0, strings.Count(e.Head(), "\n")+1)
	for name, value := range e.Stored(event.TextForm) {
		nameStart, valueStart := len(text), len(text)+len(name)
		text = append(append(text, name...), value...)
		headers = append(headers, sarama.RecordHeader{Key: text[nameStart:valueStart], Value: text[valueStart:]})
	}
	r := client.Record{Time: e.Accepted, Headers: make([]*sarama.RecordHeader, len(headers))}
	for i := range headers {
		r.Headers[i] = &headers[i]
	}
	if len(e.Data) > 0 {
		r.Value = e.Data
	}
	return r
}

// Decoder returns events that share no memory with their records. Its methods fail
// only with backend.ErrNewerFormat. It is not safe for concurrent use.
type Decoder struct {
	builder           event.Builder
	partition, offset []byte
}

// DecodeLogRecord adds the record's partition and offset as extensions, as Knative does.
func (d *Decoder) DecodeLogRecord(r *client.Record, partition int32) (*event.Event, backend.Progress, error) {
	d.partition = strconv.AppendInt(d.partition[:0], int64(partition), 10)
	d.offset = strconv.AppendInt(d.offset[:0], r.Offset, 10)
	e, progress, err := backend.DecodeEvent(&d.builder, event.TextForm, func(yield func([]byte, []byte) bool) {
		for _, h := range r.Headers {
			if !bytes.Equal(h.Key, partitionHeader) && !bytes.Equal(h.Key, offsetHeader) && !yield(h.Key, h.Value) {
				return
			}
		}
		_ = yield(partitionHeader, d.partition) && yield(offsetHeader, d.offset)
	}, bytes.Clone(r.Value), time.Time{})
	if err != nil || !e.Accepted.IsZero() {
		return e, progress, err
	}
	// Another producer wrote the record. In structured mode, the headers above were ignored.
	e = e.With(event.Extension{Name: partitionExtension, Text: string(d.partition)}, event.Extension{Name: offsetExtension, Text: string(d.offset)})
	e.Accepted = r.Time
	if r.Time.IsZero() {
		e.Accepted = time.Now()
	}
	if e.Key() == "" && len(r.Key) > 0 {
		e = e.With(event.Extension{Name: "partitionkey", Text: strings.ToValidUTF8(string(r.Key), "\uFFFD")})
	}
	return e, progress, nil
}

// DecodeCopy decodes a waiting or parked record into the delivery that EncodeCopy was given.
func (d *Decoder) DecodeCopy(r *client.Record, envelope Envelope) (backend.Delivery, error) {
	delivery, progressError := envelope.toDelivery()
	e, malformed, err := backend.DecodeEvent(&d.builder, event.TextForm, r.IterateHeaders(), bytes.Clone(r.Value), r.Time)
	if progressError != nil && err == nil {
		e, malformed = backend.WrapMalformed(r.IterateHeaders(), bytes.Clone(r.Value), progressError)
	}
	delivery.Event = e
	if malformed.IsMalformed() {
		delivery.Progress, delivery.Due = malformed, time.Time{}
	}
	return delivery, err
}
