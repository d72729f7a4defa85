package natsjetstream

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/nats-io/nats.go"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/event"
)

const (
	// formatVersion is the version of the event stream and of every stored value but a position.
	formatVersion = 1
	// positionFormat makes a running replica of an earlier release refuse a position. It
	// would otherwise rewrite it without segment.HasRecords, and repeat the migration.
	positionFormat = 2
	// stateStreamFormat is the version of the state stream's subjects.
	stateStreamFormat = 3

	// retryStateHeader holds the retryState of a copy of an event.
	retryStateHeader = "backstop-delivery"
	// copyHeadroom bounds how much larger a copy is than its event.
	copyHeadroom = backend.MaxProgressBytes + 2<<10
	// maxHeaderBytes is JetStream's limit.
	maxHeaderBytes = 1<<16 - 1
)

func checkFormat(version, newest int) error {
	if version > newest {
		return fmt.Errorf("%w: it is stored in format %d, and this release reads up to format %d", backend.ErrNewerFormat, version, newest)
	}
	if version < 1 {
		return errors.New("it has no format version")
	}
	return nil
}

// versionedValue is the stored form of a value.
type versionedValue[T any] struct {
	Version int `json:"version"`
	Value   T   `json:"value"`
}

func encodeValue[T any](value T) []byte {
	encoded, _ := json.Marshal(versionedValue[T]{formatVersion, value}) // no stored type can fail
	return encoded
}

func encodePosition(p *position) []byte {
	encoded, _ := json.Marshal(versionedValue[*position]{positionFormat, p}) // no field can fail
	return encoded
}

func decodeValue[T any](encoded []byte, value *T) error {
	return decodeVersioned(encoded, value, formatVersion)
}

func decodeVersioned[T any](encoded []byte, value *T, newestVersion int) error {
	stored := versionedValue[*T]{Value: value}
	err := json.Unmarshal(encoded, &stored)
	return errors.Join(checkFormat(stored.Version, newestVersion), err)
}

// retryState is the header of a copy of an event, or the body of a progress record.
type retryState struct {
	Epoch int64 `json:"epoch,omitempty"`
	// Offset is zero for a redriven event.
	Offset   int64            `json:"offset,omitempty"`
	Due      time.Time        `json:"due,omitzero"`
	Progress backend.Progress `json:"progress,omitzero"`
	// AckSubject is set for a native retry. Any replica can use it to change the wait.
	AckSubject string `json:"ack,omitempty"`
}

func getRetryState(d *backend.Delivery) retryState {
	return retryState{Epoch: d.Epoch, Offset: d.Offset, Due: d.Due.UTC(), Progress: d.Progress}
}

func (s retryState) toDelivery() backend.Delivery {
	return backend.Delivery{Epoch: s.Epoch, Offset: s.Offset, Due: s.Due, Progress: s.Progress}
}

// encodeEvent returns e in the binary mode of the NATS binding.
func encodeEvent(subject string, e *event.Event) *nats.Msg {
	header, values := make(nats.Header, 8), make([]string, 0, 8)
	for name, value := range e.Stored(event.HeaderForm) {
		if earlier := header[name]; earlier != nil {
			header[name] = append(earlier, value)
			continue
		}
		// The headers share one array, to save an allocation for each.
		values = append(values, value)
		header[name] = values[len(values)-1 : len(values) : len(values)]
	}
	return &nats.Msg{Subject: subject, Header: header, Data: e.Data}
}

// fitsPayload reports whether m, with headroom more bytes of headers, is within the server's limits.
func fitsPayload(m *nats.Msg, maxPayload, headroom int) bool {
	size := m.Size() - len(m.Subject) + headroom
	return (size <= maxPayload || maxPayload <= headroom) && size-len(m.Data) <= maxHeaderBytes
}

func iterateHeaders(header nats.Header) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for name, values := range header {
			for _, value := range values {
				if !yield(name, value) {
					return
				}
			}
		}
	}
}

func decodeEvent(b *event.Builder, header nats.Header, data []byte, storedAt time.Time) (*event.Event, backend.Progress, error) {
	return backend.DecodeEvent(b, event.HeaderForm, iterateHeaders(header), data, storedAt)
}

// decodeCopy decodes a waiting or parked event. Its only error is backend.ErrNewerFormat.
func decodeCopy(b *event.Builder, header nats.Header, data []byte) (d backend.Delivery, err error) {
	var state retryState
	stateErr := decodeValue([]byte(header.Get(retryStateHeader)), &state)
	d = state.toDelivery()
	e, progress, err := decodeEvent(b, header, data, time.Time{})
	switch {
	case errors.Is(stateErr, backend.ErrNewerFormat):
		return d, stateErr
	case err != nil || progress.IsMalformed():
		d.Event, d.Progress = e, progress
	case stateErr != nil:
		d.Event, d.Progress = backend.WrapMalformed(iterateHeaders(header), data, fmt.Errorf("header %s: %w", retryStateHeader, stateErr))
	default:
		d.Event = e
	}
	return d, err
}
