// Package event carries CloudEvents without interpreting their data.
//
// An event is stored as it is sent in binary mode: a block of HTTP headers and
// a body. The common path therefore never decodes or re-encodes it.
package event

import (
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"strings"
	"time"
)

const (
	prefix      = "ce-"
	contentType = "content-type"
)

// Event is a valid CloudEvent. It is immutable once appended to a log, so all
// subscriptions share one copy.
type Event struct {
	// head is "name: value\r\n" for each attribute and passed-through header.
	// Names are in lower case.
	head      string
	typeHints typeHints
	// expires is in Unix milliseconds, or 0.
	expires int64
	// validJSON skips validating data that was extracted from a JSON document.
	validJSON bool
	// enveloped is set where the data's own type is a CloudEvents format.
	enveloped bool

	Data []byte
	// Accepted is when the log accepted the event. For a record that another
	// producer stored, the backend fills it in.
	Accepted time.Time
	// Hops counts the deliveries that led to this event.
	Hops int
	// Derived marks a reply or a dead letter.
	Derived bool
}

// Head returns the binary-mode headers, each ended by CRLF.
func (e *Event) Head() string { return e.head }

// Size returns the bytes of the headers and the data.
func (e *Event) Size() int { return len(e.head) + len(e.Data) }

// NeedsEnvelope reports that binary mode would make a receiver mistake the data
// for a structured event.
func (e *Event) NeedsEnvelope() bool { return e.enveloped }

// Headers yields the binary-mode headers.
func (e *Event) Headers() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for rest := e.head; rest != ""; {
			colon := strings.IndexByte(rest, ':')
			end := colon + strings.IndexByte(rest[colon:], '\r')
			if !yield(rest[:colon], rest[colon+2:end]) {
				return
			}
			rest = rest[end+2:]
		}
	}
}

// Header returns a header, such as traceparent, by its lower-case name.
func (e *Event) Header(name string) string {
	for header, value := range e.Headers() {
		if header == name {
			return value
		}
	}
	return ""
}

// Attributes yields each attribute's name and decoded text.
func (e *Event) Attributes() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for header, value := range e.Headers() {
			if name, ok := getAttributeName(header); ok && !yield(name, e.text(name, value)) {
				return
			}
		}
	}
}

// Attribute returns one attribute's decoded text.
func (e *Event) Attribute(name string) (string, bool) {
	for header, value := range e.Headers() {
		if found, ok := getAttributeName(header); ok && found == name {
			return e.text(name, value), true
		}
	}
	return "", false
}

// Get is Attribute, with "" for one that is absent.
func (e *Event) Get(name string) string {
	value, _ := e.Attribute(name)
	return value
}

// Key returns the partitionkey extension, or "".
func (e *Event) Key() string { return e.Get("partitionkey") }

// Expires returns the earlier of expirytime and daprmessageexpiration, or zero.
func (e *Event) Expires() time.Time {
	if e.expires == 0 {
		return time.Time{}
	}
	return time.UnixMilli(e.expires)
}

// Identity is a hash of an event's source and id.
type Identity [16]byte

// DeduplicationKey returns the event's identity, and false for a reply or a
// dead letter. Those often keep the id of their cause, and must not be deduplicated.
func (e *Event) DeduplicationKey() (Identity, bool) {
	if e.Derived {
		return Identity{}, false
	}
	source := e.Get("source")
	// The length keeps (ab, c) apart from (a, bc).
	text := binary.AppendUvarint(make([]byte, 0, 256), uint64(len(source)))
	sum := sha256.Sum256(append(append(text, source...), e.Get("id")...))
	return Identity(sum[:16]), true
}

func getAttributeName(header string) (string, bool) {
	if header == contentType {
		return "datacontenttype", true
	}
	return strings.CutPrefix(header, prefix)
}

func (e *Event) text(name, wire string) string {
	if strings.IndexByte(wire, '%') < 0 || name == "datacontenttype" || e.typeHints.getKind(name) == literal {
		return wire
	}
	return percentDecode(wire)
}

// typeHints records what headers cannot express about a structured event's attributes,
// such as their types, as ",name=kind" for each.
type typeHints string

const (
	integer = 'i'
	boolean = 'b'
	literal = 'l' // the header holds a percent sign that is not an escape
)

func (h typeHints) getKind(name string) byte {
	if h == "" {
		return 0
	}
	// The last entry applies, so that With can override an attribute by appending.
	index := strings.LastIndex(string(h), ","+name+"=")
	if kind := index + len(name) + 2; index >= 0 && kind < len(h) {
		return h[kind]
	}
	return 0
}

func (h typeHints) withKind(name string, kind byte) typeHints {
	return h + typeHints(","+name+"="+string(rune(kind)))
}
