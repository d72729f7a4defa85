package cloudevent

import (
	"encoding/base64"
	"encoding/json"
	"mime"
	"net/http"
	"strings"
)

// The media types of structured and batched mode.
const (
	StructuredType = "application/cloudevents+json"
	BatchType      = "application/cloudevents-batch+json"
)

// Message is the headers and body of a request or a response.
type Message struct {
	Header http.Header
	Body   string
}

// NewMessage returns a message whose only header is Content-Type.
func NewMessage(contentType, body string) Message {
	return Message{http.Header{"Content-Type": {contentType}}, body}
}

// WithHeader returns a copy with the header set.
func (m Message) WithHeader(name, value string) Message {
	m.Header = m.Header.Clone()
	m.Header.Set(name, value)
	return m
}

// EncodeBinary encodes e in binary mode.
func (e Event) EncodeBinary() Message {
	m := Message{http.Header{}, e.Data}
	for name, value := range e.Attributes {
		if name == "datacontenttype" {
			m.Header.Set("Content-Type", value)
		} else {
			m.Header.Set("Ce-"+name, value)
		}
	}
	return m
}

// EncodeStructured encodes e in structured mode.
func (e Event) EncodeStructured() Message { return NewMessage(StructuredType, e.EncodeJSON()) }

// EncodeBatch encodes events in batched mode.
func EncodeBatch(events ...Event) Message {
	encoded := make([]string, len(events))
	for i, e := range events {
		encoded[i] = e.EncodeJSON()
	}
	return NewMessage(BatchType, "["+strings.Join(encoded, ",")+"]")
}

// EncodeJSON encodes e in the JSON format. It concatenates e.Data, because
// encoding/json would compact it.
func (e Event) EncodeJSON() string {
	attributes, _ := json.Marshal(e.Attributes) // A map of ASCII keys and UTF-8 strings cannot fail.
	object := strings.TrimSuffix(string(attributes), "}")
	switch {
	case e.Data == "":
		return object + "}"
	case isJSON(e.Attributes["datacontenttype"]):
		return object + `,"data":` + e.Data + "}"
	default:
		return object + `,"data_base64":"` + base64.StdEncoding.EncodeToString([]byte(e.Data)) + `"}`
	}
}

// ParseMediaType returns contentType without its parameters, or "" if it is malformed.
func ParseMediaType(contentType string) string {
	mediaType, _, _ := mime.ParseMediaType(contentType)
	return mediaType
}

func isJSON(contentType string) bool {
	mediaType := ParseMediaType(contentType)
	return contentType == "" || strings.HasSuffix(mediaType, "/json") || strings.HasSuffix(mediaType, "+json")
}
