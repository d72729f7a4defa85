package event

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	cloudevents "github.com/cloudevents/sdk-go/v2/event"
)

// The media types of structured and batch mode.
const (
	StructuredType = cloudevents.ApplicationCloudEventsJSON
	BatchType      = cloudevents.ApplicationCloudEventsBatchJSON
)

// The headers that carry Event.Hops and Event.Derived from one ingress to the next.
const (
	HopsHeader    = "Backstop-Hops"
	DerivedHeader = "Backstop-Derived"
)

var (
	// ErrNoEvent means that a message has no CloudEvents header or content type.
	ErrNoEvent = errors.New("no CloudEvent here: send the ce-specversion, ce-id, ce-source and ce-type headers, or Content-Type: " + StructuredType)
	// ErrUnsupported marks an event format other than JSON.
	ErrUnsupported = errors.New("unsupported event format")
)

// Limits bound what a message may hold.
type Limits struct {
	// EventBytes limits the body of a single event, or one element of a batch.
	EventBytes  int
	HeaderBytes int
	BatchEvents int
	BatchBytes  int
}

// DefaultLimits returns the limits that apply unless flags change them.
func DefaultLimits() Limits {
	return Limits{EventBytes: 1_000_000, HeaderBytes: 32 << 10, BatchEvents: 1000, BatchBytes: 16 << 20}
}

type mode uint8

const (
	binaryMode mode = iota
	structuredMode
	batchMode
	unknownMode
)

func modeOf[T chars](mediaType T) mode {
	const family = "application/cloudevents"
	if len(mediaType) < len(family) || mediaType[len(family)-1]|0x20 != 's' {
		return binaryMode
	}
	switch base := getBaseType(string(mediaType)); {
	case base == StructuredType:
		return structuredMode
	case base == BatchType:
		return batchMode
	case strings.HasPrefix(base, family):
		return unknownMode
	}
	return binaryMode
}

func getBaseType(mediaType string) string {
	base, _, _ := strings.Cut(mediaType, ";")
	return strings.ToLower(strings.TrimSpace(base))
}

// BodyLimit returns the size limit for a body of the given Content-Type.
func (l Limits) BodyLimit(mediaType []byte) int {
	if modeOf(mediaType) == batchMode {
		return l.BatchBytes
	}
	return l.EventBytes
}

// ClaimsEvent reports whether the headers so far indicate a CloudEvent in any mode.
func (b *Builder) ClaimsEvent() bool { return b.Binary() || modeOf(b.mediaType) != binaryMode }

// Message appends the events of an HTTP message, whose headers were added to b, to
// into. It copies what it keeps of body, and resets the Builder.
func (b *Builder) Message(into []*Event, body []byte, limits Limits) ([]*Event, error) {
	defer b.Reset()
	if limit := limits.BodyLimit(b.mediaType); len(body) > limit {
		return into, fmt.Errorf("%w: the body has %d bytes, and the limit is %d", ErrTooLarge, len(body), limit)
	}
	var e *Event
	var err error
	switch modeOf(b.mediaType) {
	case binaryMode:
		if b.core == 0 && b.err == nil {
			return into, ErrNoEvent
		}
		e, err = b.Build(bytes.Clone(body))
	case structuredMode:
		e, err = b.structured(body)
	case batchMode:
		return b.decodeBatch(into, body, limits)
	case unknownMode:
		err = fmt.Errorf("%w %.100q: use %s or %s", ErrUnsupported, b.mediaType, StructuredType, BatchType)
	}
	if err != nil {
		return into, err
	}
	return append(into, e), nil
}

// getForwardedHeaders returns the headers so far without the attributes, which a
// structured event has in its body.
func (b *Builder) getForwardedHeaders() []byte {
	var kept []byte
	for line := range bytes.Lines(b.head) {
		if !bytes.HasPrefix(line, []byte(prefix)) && bytes.HasSuffix(line, []byte("\n")) {
			kept = append(kept, line...)
		}
	}
	return kept
}
