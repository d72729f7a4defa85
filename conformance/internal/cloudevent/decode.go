package cloudevent

import (
	"encoding/json"
	"fmt"
	"strings"
)

// DecodeEvents decodes a message in binary, structured or batched mode.
func (m Message) DecodeEvents() ([]Event, error) {
	var objects []map[string]json.RawMessage
	var err error
	switch ParseMediaType(m.Header.Get("Content-Type")) {
	case BatchType:
		err = json.Unmarshal([]byte(m.Body), &objects)
	case StructuredType:
		objects = append(objects, nil)
		err = json.Unmarshal([]byte(m.Body), &objects[0])
	default:
		return []Event{m.decodeBinary()}, nil
	}
	events := make([]Event, len(objects))
	for i := 0; i < len(objects) && err == nil; i++ {
		events[i], err = decodeJSON(objects[i])
	}
	return events, err
}

func (m Message) decodeBinary() Event {
	e := Event{map[string]string{}, m.Body}
	for header := range m.Header {
		if name, ok := strings.CutPrefix(strings.ToLower(header), "ce-"); ok {
			e.Attributes[name] = m.Header.Get(header)
		}
	}
	return e.WithAttributes("datacontenttype", m.Header.Get("Content-Type"))
}

func decodeJSON(object map[string]json.RawMessage) (Event, error) {
	e := Event{Attributes: map[string]string{}}
	for name, raw := range object {
		if name == "data" || name == "data_base64" {
			continue
		}
		var text string
		if json.Unmarshal(raw, &text) != nil {
			text = string(raw) // A number or a boolean.
		}
		e.Attributes[name] = text
	}
	var data []byte
	var err error
	if raw, ok := object["data_base64"]; ok {
		err = json.Unmarshal(raw, &data)
		e.Data = string(data)
	} else if raw, ok := object["data"]; ok && !isJSON(e.Attributes["datacontenttype"]) {
		err = json.Unmarshal(raw, &e.Data)
	} else {
		e.Data = string(raw)
	}
	if err != nil {
		return e, fmt.Errorf("decoding the data of event %q: %w", e.ID(), err)
	}
	return e, nil
}
