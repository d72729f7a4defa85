package upgrade

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
)

// message is a CloudEvent in binary mode. Header names are in lower case.
type message struct {
	Headers map[string]string
	Body    string
}

func (m message) getID() string { return m.Headers["ce-id"] }

var payloads = []struct{ contentType, body string }{
	{"application/json", `{"amount": 12.50, "note": "für Zoë"}`},
	{"application/octet-stream", "\x00\xff\xfe\r\n\r\n\x80"},
	{"text/plain; charset=utf-8", strings.Repeat("line\n", 500)},
	{"", ""},
}

// buildMessage returns the event at an index of s.events.
func (s *scenario) buildMessage(index int) message {
	event, payload := s.events[index], payloads[index%len(payloads)]
	id := fmt.Sprintf("%s-%d", s.group, index)
	headers := map[string]string{
		"ce-specversion": "1.0",
		"ce-id":          id,
		"ce-source":      "/upgrade",
		"ce-type":        cmp.Or(event.eventType, s.group),
		"ce-subject":     "caf%C3%A9",
		"ce-time":        "2020-02-03T04:05:06.789+01:00",
		"ce-region":      "north",
		"x-request-id":   "request-" + id,
	}
	if event.key != "" {
		headers["ce-partitionkey"] = event.key
	}
	if payload.contentType != "" {
		headers["content-type"] = payload.contentType
	}
	return message{headers, payload.body}
}

// parseMessage leaves out the headers that are not part of the event, and the
// position that the Kafka backend adds.
func parseMessage(header http.Header, body []byte) message {
	m := message{Headers: map[string]string{}, Body: string(body)}
	for name := range header {
		name = strings.ToLower(name)
		isAttribute := strings.HasPrefix(name, "ce-") && !strings.HasPrefix(name, "ce-knativekafka")
		if isAttribute || name == "content-type" || name == "x-request-id" {
			m.Headers[name] = header.Get(name)
		}
	}
	return m
}
