package event

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
)

// ErrTooLarge marks an event that exceeds a limit, as opposed to malformed.
var ErrTooLarge = errors.New("too large")

// MaxHeadBytes is the upper bound of Builder.MaxHead.
const MaxHeadBytes = 128 << 10

// Builder collects the headers of one event at a time. Its zero value is
// ready, and reusing it saves allocations.
type Builder struct {
	// MaxHead limits the event's headers in bytes. Zero means MaxHeadBytes.
	MaxHead int

	head      []byte
	typeHints typeHints
	// mediaType is the Content-Type, and declaredType a ce-datacontenttype
	// header, which the binding forbids but some producers send.
	mediaType, declaredType []byte
	core                    uint8 // one bit for each core attribute seen
	err                     error
}

// Reset discards the event that was being built.
func (b *Builder) Reset() {
	*b = Builder{MaxHead: b.MaxHead, head: b.head[:0], mediaType: b.mediaType[:0], declaredType: b.declaredType[:0]}
}

// Header adds one HTTP header, and ignores any that an event does not carry.
func (b *Builder) Header(name, value []byte) { addHeader(b, name, value) }

// Binary reports whether the headers so far indicate a binary-mode event.
func (b *Builder) Binary() bool { return b.core&hasSpecVersion != 0 }

type chars interface{ ~string | ~[]byte }

func addHeader[T chars](b *Builder, name, value T) {
	if b.err != nil || len(name) < 2 {
		return
	}
	switch name[0] | 0x20 {
	case 'c', 't', 'x', 'k', 'r', 'b':
	default:
		return
	}
	start := len(b.head)
	for i := range len(name) {
		c := name[i]
		if 'A' <= c && c <= 'Z' {
			c |= 0x20
		}
		b.head = append(b.head, c)
	}
	lower := b.head[start:]
	keep := false
	switch {
	case string(lower) == contentType:
		b.mediaType = append(b.mediaType[:0], value...)
	case string(lower) == prefix+"datacontenttype":
		b.declaredType = append(b.declaredType[:0], value...)
	case bytes.HasPrefix(lower, []byte(prefix)):
		keep = b.checkAttributeName(lower[len(prefix):], start, len(value) == 0)
	default:
		keep = isForwardedHeader(lower)
	}
	if !keep {
		b.head = b.head[:start]
		return
	}
	appendHeaderValue(b, start, value)
}

// appendHeaderValue completes the header whose name begins at start.
func appendHeaderValue[T chars](b *Builder, start int, value T) {
	for i := range len(value) {
		if c := value[i]; c < ' ' && c != '\t' || c == 0x7f {
			b.err = fmt.Errorf("header %.64q contains a control character", b.head[start:])
			return
		}
	}
	b.head = append(append(append(b.head, ": "...), value...), "\r\n"...)
	limit := b.MaxHead
	if limit == 0 {
		limit = MaxHeadBytes
	}
	if len(b.head) > limit {
		b.err = fmt.Errorf("%w: the attributes take more than %d bytes", ErrTooLarge, limit)
	}
}

// isForwardedHeader reports whether a header is stored and sent with an event: those
// that Knative forwards, and trace context.
func isForwardedHeader(name []byte) bool {
	switch string(name) {
	case "traceparent", "tracestate", "baggage", "b3", "x-request-id", "retry-after":
		return true
	}
	if !bytes.HasPrefix(name, []byte("knative-")) && !bytes.HasPrefix(name, []byte("x-b3-")) {
		return false
	}
	return !bytes.ContainsFunc(name, func(r rune) bool { return !isNameChar(r) && r != '-' && r != '_' && r != '.' })
}

func isNameChar(r rune) bool { return 'a' <= r && r <= 'z' || '0' <= r && r <= '9' }

const (
	hasSpecVersion = 1 << iota
	hasID
	hasSource
	hasType
	hasSubject
	hasTime
	hasSchema
)

func getCoreAttributeBit[T chars](name T) uint8 {
	switch string(name) {
	case "specversion":
		return hasSpecVersion
	case "id":
		return hasID
	case "source":
		return hasSource
	case "type":
		return hasType
	case "subject":
		return hasSubject
	case "time":
		return hasTime
	case "dataschema":
		return hasSchema
	}
	return 0
}

// checkAttributeName checks the name of the attribute whose header begins at start. An empty
// core attribute counts as absent, as in the SDKs.
func (b *Builder) checkAttributeName(name []byte, start int, empty bool) bool {
	bit := getCoreAttributeBit(name)
	switch {
	case bit != 0 && empty:
	case b.core&bit != 0, bit == 0 && containsHeader(b.head[:start], b.head[start:]):
		b.err = fmt.Errorf("attribute %.64q is given twice", name)
	case bit != 0:
		b.core |= bit
		return true
	case len(name) == 0 || bytes.ContainsFunc(name, func(r rune) bool { return !isNameChar(r) }):
		b.err = fmt.Errorf("attribute name %.64q may contain only letters and digits", name)
	case string(name) == "data":
		b.err = errors.New(`"data" cannot be the name of an attribute`)
	default:
		return true
	}
	return false
}

func containsHeader(head, name []byte) bool {
	line := append(append(append(make([]byte, 0, 64), '\n'), name...), ':')
	return bytes.HasPrefix(head, line[1:]) || bytes.Contains(head, line)
}

// Set adds an attribute from plain text, and percent-encodes it only if it is not a
// valid header value.
func (b *Builder) Set(name, text string) {
	switch {
	case strings.EqualFold(name, "datacontenttype"):
	case !fitsHeader(text):
		text = percentEncode(text)
	case strings.Contains(text, "%") && percentDecode(text) != text:
		b.annotateAttribute(name, literal)
	}
	addHeader(b, prefix+name, text)
}

func (b *Builder) annotateAttribute(name string, kind byte) {
	if b.err == nil {
		b.typeHints = b.typeHints.withKind(strings.ToLower(name), kind)
	}
}

// Build validates the event, and resets the Builder. The event keeps data.
func (b *Builder) Build(data []byte) (*Event, error) {
	defer b.Reset()
	mediaType := b.mediaType
	if len(mediaType) == 0 {
		mediaType = b.declaredType
	}
	if len(mediaType) > 0 && b.err == nil {
		start := len(b.head)
		b.head = append(b.head, contentType...)
		appendHeaderValue(b, start, mediaType)
	}
	if b.err != nil {
		return nil, b.err
	}
	e := &Event{head: string(b.head), typeHints: b.typeHints, Data: data}
	if err := e.validate(b.core); err != nil {
		return nil, err
	}
	return e, nil
}

// Extension is an attribute to add to an event.
type Extension struct {
	Name, Text string
	Integer    bool
}

// With returns a copy of e that has the extensions, in place of any of the same
// names. Their names must be valid.
func (e *Event) With(extensions ...Extension) *Event {
	var b Builder
	for _, x := range extensions {
		if x.Integer {
			b.annotateAttribute(x.Name, integer)
		} else if e.typeHints.getKind(x.Name) != 0 {
			b.annotateAttribute(x.Name, '-')
		}
		b.Set(x.Name, x.Text)
	}
	head := make([]byte, 0, len(e.head)+len(b.head))
	for name, value := range e.Headers() {
		if !containsHeader(b.head, []byte(name)) {
			head = append(append(append(append(head, name...), ": "...), value...), "\r\n"...)
		}
	}
	extended := *e
	extended.head, extended.typeHints = string(append(head, b.head...)), e.typeHints+b.typeHints
	return &extended
}
