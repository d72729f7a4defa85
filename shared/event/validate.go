package event

import (
	"errors"
	"fmt"
	"mime"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/types"
)

// validate rejects what a subscriber's SDK would reject, so that every accepted event
// is deliverable.
func (e *Event) validate(core uint8) error {
	for _, name := range [...]string{"specversion", "id", "source", "type"} {
		if core&getCoreAttributeBit(name) == 0 {
			return fmt.Errorf("the required attribute %q is missing or empty", name)
		}
	}
	for header, wire := range e.Headers() {
		if err := e.validateHeader(header, wire); err != nil {
			name, _ := getAttributeName(header)
			return fmt.Errorf("attribute %s: %.100q %w", name, wire, err)
		}
	}
	return nil
}

func (e *Event) validateHeader(header, wire string) error {
	switch header {
	case "ce-specversion":
		if wire != "1.0" && wire != "0.3" {
			return errors.New("is neither 1.0 nor 0.3")
		}
	case "ce-id", "ce-type":
		if strings.TrimSpace(wire) == "" {
			return errors.New("is blank")
		}
	case "ce-source":
		if !isPlainPath(wire) && types.ParseURIRef(wire) == nil && types.ParseURIRef(percentDecode(wire)) == nil {
			return errors.New("is not a URI reference")
		}
	case "ce-dataschema":
		if uri := types.ParseURI(percentDecode(wire)); uri == nil || !uri.Validate() {
			if uri = types.ParseURI(wire); uri == nil || !uri.Validate() {
				return errors.New("is not an absolute URI")
			}
		}
	case "ce-time":
		_, err := parseTime(wire)
		return err
	case "ce-expirytime", "ce-daprmessageexpiration":
		t, err := parseTime(wire)
		if err != nil {
			return err
		}
		// A producer that has no expiry to give may send its language's zero time.
		if ms := t.UnixMilli(); ms > 0 && (e.expires == 0 || ms < e.expires) {
			e.expires = ms
		}
	case contentType:
		return e.checkMediaType(wire)
	}
	return nil
}

func (e *Event) checkMediaType(wire string) error {
	switch wire {
	case "application/json", "application/octet-stream", "text/plain", "application/json; charset=utf-8":
		return nil
	}
	if _, _, err := mime.ParseMediaType(wire); err != nil {
		return errors.New("is not a media type")
	}
	e.enveloped = modeOf(wire) != binaryMode
	return nil
}

func parseTime(wire string) (time.Time, error) {
	if strings.IndexByte(wire, '%') >= 0 {
		wire = percentDecode(wire)
	}
	t, err := types.ParseTime(wire)
	if err != nil {
		return t, errors.New("is not an RFC 3339 time")
	}
	return t, nil
}

// isPlainPath is a fast path that avoids parsing a typical source as a URI.
func isPlainPath(s string) bool {
	for i := range len(s) {
		if c := s[i]; !isNameChar(rune(c|0x20)) && (c < '-' || c > '9') || c < '-' {
			return false
		}
	}
	return true
}
