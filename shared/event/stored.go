package event

import (
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"
)

// ErrNewerFormat marks a record that only a later release can read.
var ErrNewerFormat = errors.New("a later release stored the record")

// Form is a way to store an event as a record's headers and value.
type Form uint8

const (
	// HeaderForm is the HTTP binding's: ce-name, with values as they came.
	HeaderForm Form = iota
	// TextForm is for binary-safe headers: ce_name, with decoded values.
	TextForm
)

const (
	// metaHeader holds "version accepted hops typeHints": accepted is in Unix
	// nanoseconds, and hops ends in d for a derived event.
	metaHeader    = "backstop-event"
	storedVersion = "1"
	textPrefix    = "ce_"
	// wirePrefix keeps, in TextForm, a header value that the text does not give back.
	wirePrefix = "backstop-wire-"
)

// Stored yields the headers of e's record, whose value is e.Data. Names are in
// lower case. A passed-through header may come more than once.
func (e *Event) Stored(form Form) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		if !yield(metaHeader, e.formatMeta()) {
			return
		}
		for header, value := range e.Headers() {
			if name, ok := strings.CutPrefix(header, prefix); ok && form == TextForm {
				text := e.text(name, value)
				if (text != value || !fitsHeader(value)) && !yield(wirePrefix+name, value) {
					return
				}
				header, value = getTextHeaderName(name), text
			}
			if !yield(header, value) {
				return
			}
		}
	}
}

// getTextHeaderName avoids an allocation for the common attributes.
func getTextHeaderName(name string) string {
	switch name {
	case "specversion":
		return textPrefix + "specversion"
	case "id":
		return textPrefix + "id"
	case "source":
		return textPrefix + "source"
	case "type":
		return textPrefix + "type"
	}
	return textPrefix + name
}

func (e *Event) formatMeta() string {
	var accepted int64
	if !e.Accepted.IsZero() {
		accepted = e.Accepted.UnixNano()
	}
	meta := strconv.AppendInt(append(make([]byte, 0, 64), storedVersion+" "...), accepted, 10)
	meta = strconv.AppendInt(append(meta, ' '), int64(e.Hops), 10)
	if e.Derived {
		meta = append(meta, 'd')
	}
	if e.typeHints != "" {
		meta = append(append(meta, ' '), e.typeHints...)
	}
	return string(meta)
}

// Load reads a record that Stored wrote, or that another producer wrote in
// binary or structured mode. It ranges over headers twice, and ignores unknown
// ones. A binary event keeps value. Reusing b saves allocations.
func Load[T ~string | ~[]byte](b *Builder, form Form, headers iter.Seq2[T, T], value []byte) (*Event, error) {
	defer b.Reset()
	var meta string
	var wires map[string]string
	for name, text := range headers {
		if string(name) == metaHeader {
			meta = string(text)
		} else if form == TextForm && hasPrefix(name, wirePrefix) {
			if wires == nil {
				wires = map[string]string{}
			}
			wires[string(name[len(wirePrefix):])] = string(text)
		}
	}
	for name, text := range headers {
		switch {
		case form == HeaderForm || !hasPrefix(name, textPrefix):
			addHeader(b, name, text)
		case wires[string(name[len(textPrefix):])] != "":
			addHeader(b, prefix+string(name[len(textPrefix):]), wires[string(name[len(textPrefix):])])
		default:
			b.Set(string(name[len(textPrefix):]), string(text))
		}
	}
	if meta != "" {
		return b.buildStored(meta, value)
	}
	if !b.Binary() || modeOf(b.mediaType) == structuredMode {
		return b.structured(value)
	}
	return b.Build(value)
}

func hasPrefix[T chars](s T, start string) bool {
	return len(s) >= len(start) && string(s[:len(start)]) == start
}

func (b *Builder) buildStored(meta string, value []byte) (*Event, error) {
	version, rest, _ := strings.Cut(meta, " ")
	if version != storedVersion {
		if number, err := strconv.ParseUint(version, 10, 31); err == nil && number > 1 {
			return nil, fmt.Errorf("%w: the event has format %d, and this release reads format %s", ErrNewerFormat, number, storedVersion)
		}
		return nil, fmt.Errorf("malformed %s header %.100q", metaHeader, meta)
	}
	accepted, rest, _ := strings.Cut(rest, " ")
	hops, hints, _ := strings.Cut(rest, " ")
	hops, derived := strings.CutSuffix(hops, "d")
	nanos, err1 := strconv.ParseInt(accepted, 10, 64)
	count, err2 := strconv.ParseUint(hops, 10, 31)
	if err1 != nil || err2 != nil || !fitsHeader(hints) {
		return nil, fmt.Errorf("malformed %s header %.100q", metaHeader, meta)
	}
	b.typeHints = typeHints(hints)
	e, err := b.Build(value)
	if err != nil {
		return nil, err
	}
	e.Hops, e.Derived = int(count), derived
	if nanos != 0 {
		e.Accepted = time.Unix(0, nanos)
	}
	return e, nil
}

// WrapMalformed wraps a record that Load rejected, so that it can be parked and inspected.
// Its headers go, cut to 4 KiB, into the extension backstopheaders.
func WrapMalformed[T ~string | ~[]byte](headers iter.Seq2[T, T], value []byte) *Event {
	var listed strings.Builder
	for name, text := range headers {
		fmt.Fprintf(&listed, "%+q=%+q;", name, text)
	}
	var b Builder
	b.Set("specversion", "1.0")
	b.Set("id", rand.Text())
	b.Set("source", "backstop")
	b.Set("type", "dev.backstop.junk")
	b.Set("datacontenttype", "application/octet-stream")
	b.Set("backstopheaders", listed.String()[:min(listed.Len(), 4<<10)])
	e, _ := b.Build(value) // every attribute above is valid
	e.Accepted = time.Now()
	return e
}
