// Package cloudevent builds, encodes and decodes the suite's CloudEvents. It
// uses no SDK, because an SDK would normalize the encoding errors that the suite
// must detect.
package cloudevent

import (
	"fmt"
	"maps"
	"strings"
)

// Event is a CloudEvent as it is on the wire.
type Event struct {
	Attributes map[string]string
	Data       string
}

// New returns a valid event. attributes holds alternating names and values.
func New(id string, attributes ...string) Event {
	e := Event{Data: `{"id":"` + id + `"}`, Attributes: map[string]string{
		"specversion": "1.0", "id": id, "source": "/conformance", "type": "dev.backstop.test", "datacontenttype": "application/json",
	}}
	return e.WithAttributes(attributes...)
}

// NewList calls New for each of ids.
func NewList(ids []string, attributes ...string) []Event {
	events := make([]Event, len(ids))
	for i, id := range ids {
		events[i] = New(id, attributes...)
	}
	return events
}

// NewKeyed returns the event "key-index", whose partitionkey is key.
func NewKeyed(key string, index int) Event {
	return New(fmt.Sprint(key, "-", index), "partitionkey", key)
}

// ID returns the id attribute.
func (e Event) ID() string { return e.Attributes["id"] }

// WithAttributes returns a copy with the given alternating names and values. An
// empty value removes the attribute.
func (e Event) WithAttributes(attributes ...string) Event {
	e.Attributes = maps.Clone(e.Attributes)
	for i := 0; i < len(attributes); i += 2 {
		name, value := attributes[i], attributes[i+1]
		if value == "" {
			delete(e.Attributes, name)
		} else {
			e.Attributes[name] = value
		}
	}
	return e
}

// WithData returns a copy with other data.
func (e Event) WithData(contentType, data string) Event {
	e = e.WithAttributes("datacontenttype", contentType)
	e.Data = data
	return e
}

// WithDataSize returns a copy whose data is byteCount digits.
func (e Event) WithDataSize(byteCount int) Event {
	return e.WithData("text/plain", strings.Repeat("0123456789", byteCount/10+1)[:byteCount])
}
