package record

import (
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/backoff"
	"backstop.dev/shared/event"
)

func TestCopyKeepsTheWholeDelivery(t *testing.T) {
	e, err := event.ParseJSON([]byte(`{"specversion":"1.0","id":"1","source":"s","type":"t","subject":"é\n","n":7,"data_base64":"AP8="}`))
	if err != nil {
		t.Fatal(err)
	}
	e.Accepted, e.Hops = time.Unix(1, 5), 3
	d := backend.Delivery{Event: e, Epoch: 2, Partition: 3, Offset: 4, Due: time.Now().Add(backoff.Forever), Progress: backend.Progress{Attempts: 2, DeadLetter: true}}
	r := EncodeCopy(GetQueueID("cursor", backend.DeadLetters), &d)
	SetOrigin(&r, Origin{1, 2})
	SetOrigin(&r, Origin{9, 10})

	envelope, err := ParseEnvelope(&r)
	if err != nil || envelope.QueueID == "cursor" || GetCursorID(envelope.QueueID) != "cursor" {
		t.Fatalf("got %+v, %v", envelope, err)
	}
	got, err := new(Decoder).DecodeCopy(&r, envelope)
	if err != nil || string(got.Event.AppendJSON(nil)) != string(e.AppendJSON(nil)) || !got.Event.Accepted.Equal(e.Accepted) || got.Event.Hops != 3 || got.Due.Before(d.Due) {
		t.Errorf("got %+v, %v", got, err)
	}
	got.Event, got.Due = d.Event, d.Due
	if !reflect.DeepEqual(got, d) {
		t.Errorf("got %+v, expected %+v", got, d)
	}
	if origin, found := ParseOrigin(&r); !found || origin != (Origin{9, 10}) {
		t.Errorf("got %+v", origin)
	}
}

func TestFormatOneIsReadAndFormatThreeIsRefused(t *testing.T) {
	r := &client.Record{Headers: []*sarama.RecordHeader{newHeader(formatHeader, "1"), newHeader(envelopeHeader, "c 1 2 3 4"), newHeader(originHeader, "8 5 redriven")}}
	envelope, err := ParseEnvelope(r)
	origin, found := ParseOrigin(r)
	if err != nil || envelope.QueueID != "c" || envelope.Offset != 4 || !found || origin != (Origin{8, 5}) {
		t.Errorf("got %+v, %+v, %v", envelope, origin, err)
	}
	r.Headers[0] = newHeader(formatHeader, "3")
	if _, err := ParseEnvelope(r); !errors.Is(err, backend.ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
}

func FuzzDecoder(f *testing.F) {
	f.Add("k", envelopeHeader, "c 1 2 3 4", []byte("data"))
	f.Add("k", "content-type", event.StructuredType, []byte(`{"specversion":"1.0","id":"1","source":"s","type":"t"}`))
	f.Add("", progressHeader, "{", []byte(nil))
	f.Fuzz(func(t *testing.T, key, name, text string, value []byte) {
		r := &client.Record{Offset: 7, Key: []byte(key), Value: value, Headers: []*sarama.RecordHeader{newHeader(name, text)}}
		var decoder Decoder
		if e, progress, err := decoder.DecodeLogRecord(r, 0); err == nil && !progress.IsMalformed() && e.Get(offsetExtension) != "7" {
			t.Errorf("got %v", e)
		}
		envelope, _ := ParseEnvelope(r)
		if d, err := decoder.DecodeCopy(r, envelope); d.Event == nil && !errors.Is(err, backend.ErrNewerFormat) {
			t.Errorf("got no event, and %v", err)
		}
	})
}
