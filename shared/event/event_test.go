package event

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"testing"
	"time"

	cloudevents "github.com/cloudevents/sdk-go/v2/event"
)

const required = `"specversion":"1.0","id":"1","source":"/s","type":"t"`

// parseMessage reads an HTTP message given as "name: value" lines.
func parseMessage(headers, body string, limits Limits) ([]*Event, error) {
	b := Builder{MaxHead: limits.HeaderBytes}
	for line := range strings.SplitSeq(headers, "\n") {
		name, value, _ := strings.Cut(line, ": ")
		b.Header([]byte(name), []byte(value))
	}
	return b.Message(nil, []byte(body), limits)
}

func parseBinaryEvent(t testing.TB, headers, body string) *Event {
	t.Helper()
	events, err := parseMessage("Ce-Specversion: 1.0\nCE-ID: 1\nce-source: /s\nce-type: t\n"+headers, body, DefaultLimits())
	if err != nil {
		t.Fatal(err)
	}
	return events[0]
}

func parseStructuredEvent(t testing.TB, members string) *Event {
	t.Helper()
	e, err := ParseJSON([]byte("{" + required + members + "}"))
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestHeaderValuesPassThroughAndDecodeForFilters(t *testing.T) {
	for wire, text := range map[string]string{
		"a%20b": "a b", "100%": "100%", "%zz%4": "%zz%4", "%E2%82%AC": "€", "€": "€", "%FF": "%FF", "a%2": "a%2", "%41": "A",
	} {
		e := parseBinaryEvent(t, "ce-subject: "+wire, "")
		if got := e.Header("ce-subject"); got != wire {
			t.Errorf("%q is sent as %q", wire, got)
		}
		if got := e.Get("subject"); got != text {
			t.Errorf("%q reads as %q, expected %q", wire, got, text)
		}
	}
}

func TestTextIsEncodedOnlyWhenAHeaderCannotHoldIt(t *testing.T) {
	for text, wire := range map[string]string{
		"a b": "a b", "100%": "100%", "a%20b": "a%20b", "é\n%": "%C3%A9%0A%25", " a": "%20a", "a\r\nx: y": "a%0D%0Ax:%20y",
	} {
		quoted, _ := json.Marshal(text)
		e := parseStructuredEvent(t, `,"subject":`+string(quoted))
		if e.Header("ce-subject") != wire || e.Get("subject") != text {
			t.Errorf("%q is sent as %q and reads as %q; expected %q", text, e.Header("ce-subject"), e.Get("subject"), wire)
		}
	}
}

func TestOnlyKnownHeadersPassThrough(t *testing.T) {
	e := parseBinaryEvent(t, "Authorization: x\nCookie: x\nX-Other: x\nTraceparent: a\nKnative-Foo: b\nX-B3-Sampled: 1\nX-Request-Id: c", "")
	expected := map[string]string{
		"ce-specversion": "1.0", "ce-id": "1", "ce-source": "/s", "ce-type": "t",
		"traceparent": "a", "knative-foo": "b", "x-b3-sampled": "1", "x-request-id": "c",
	}
	if got := maps.Collect(e.Headers()); !maps.Equal(got, expected) {
		t.Errorf("got %v", got)
	}
}

func TestStructuredData(t *testing.T) {
	for _, c := range []struct{ members, mediaType, data string }{
		{`,"data":{"n": 9223372036854775807,"n":1.0}`, "application/json", `{"n": 9223372036854775807,"n":1.0}`},
		{`,"data":"x","datacontenttype":"application/vnd.a+json"`, "application/vnd.a+json", `"x"`},
		{`,"data":"a\n\u00e9","datacontenttype":"text/plain"`, "text/plain", "a\né"},
		{`,"data_base64":"/wA=","data":null`, "", "\xff\x00"},
		{`,"data":null,"datacontenttype":"text/plain"`, "text/plain", ""},
		{`,"subject":null`, "", ""},
	} {
		if e := parseStructuredEvent(t, c.members); string(e.Data) != c.data || e.Get("datacontenttype") != c.mediaType {
			t.Errorf("%s: got %q of type %q", c.members, e.Data, e.Get("datacontenttype"))
		}
	}
}

func TestJSONOutputIsReadByTheSDKWithItsDataIntact(t *testing.T) {
	for _, version := range []string{"1.0", "0.3"} {
		for _, c := range [][2]string{
			{"application/json", `{"a":9223372036854775807}`}, {"application/json", `{broken`}, {"text/plain", "é\n"},
			{"text/plain", "\xff"}, {"application/octet-stream", "\x00\x01"}, {"", `{"a":1}`},
		} {
			events, err := parseMessage("ce-specversion: "+version+"\nce-id: 1\nce-source: /s\nce-type: t\nContent-Type: "+c[0], c[1], DefaultLimits())
			if err != nil {
				t.Fatal(err)
			}
			var sdk cloudevents.Event
			encoded := events[0].AppendJSON(nil)
			if err := json.Unmarshal(encoded, &sdk); err != nil || string(sdk.Data()) != c[1] {
				t.Errorf("the SDK reads %s as %q, %v", encoded, sdk.Data(), err)
			}
			if again, err := ParseJSON(encoded); err != nil || string(again.Data) != c[1] {
				t.Errorf("%s does not read back: %v", encoded, err)
			}
		}
	}
}

func TestExtensionsKeepTheirTypes(t *testing.T) {
	e := parseStructuredEvent(t, `,"Count":5,"ok":true,"big":9223372036854775807,"text":"5"`)
	if got := string(e.AppendJSON(nil)); !strings.HasSuffix(got, `"count":5,"ok":true,"big":"9223372036854775807","text":"5"}`) {
		t.Errorf("got %s", got)
	}
	if got := e.SDK().Extensions(); got["count"] != int32(5) || got["ok"] != true || got["text"] != "5" {
		t.Errorf("got %#v", got)
	}
	extended := e.With(Extension{Name: "count", Text: "many"}, Extension{Name: "text", Text: "7", Integer: true})
	if got := string(extended.AppendJSON(nil)); !strings.HasSuffix(got, `"ok":true,"big":"9223372036854775807","count":"many","text":7}`) {
		t.Errorf("after With: %s", got)
	}
}

func TestExpiryIsTheEarliestGiven(t *testing.T) {
	e := parseStructuredEvent(t, `,"expirytime":"2030-01-01T12:00:00Z","daprMessageExpiration":"2030-01-01T13:00:00+02:00"`)
	if expected := time.Date(2030, 1, 1, 11, 0, 0, 0, time.UTC); !e.Expires().Equal(expected) {
		t.Errorf("got %s", e.Expires())
	}
	if e := parseStructuredEvent(t, `,"expirytime":"0001-01-01T00:00:00Z"`); !e.Expires().IsZero() {
		t.Errorf("an unset time expires at %s", e.Expires())
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	const core = "ce-specversion: 1.0\nce-id: 1\nce-source: /s\nce-type: t\n"
	const structured, batch = "Content-Type: " + StructuredType + "; charset=utf-8", "Content-Type: " + BatchType
	limits := Limits{EventBytes: 200, HeaderBytes: 200, BatchEvents: 2, BatchBytes: 1000}
	one := "{" + required + "}"
	for _, c := range []struct {
		headers, body, cause string
		is                   error
	}{
		{"Content-Type: text/plain", "hello", "ce-specversion", ErrNoEvent},
		{"ce-specversion: 1.0\nce-source: /s\nce-type: t\nce-id: ", "", `"id" is missing`, nil},
		{"ce-specversion: 2.0\nce-id: 1\nce-source: /s\nce-type: t", "", "neither 1.0 nor 0.3", nil},
		{"ce-specversion: 1.0\nce-id: 1\nce-source: http://[\nce-type: t", "", "URI reference", nil},
		{core + "ce-id: 2", "", "twice", nil},
		{core + "ce-a: 1\nCe-A: 2", "", "twice", nil},
		{core + "ce-my-name: 1", "", "letters and digits", nil},
		{core + "ce-data: 1", "", `"data"`, nil},
		{core + "ce-a: \x00", "", "control character", nil},
		{core + "ce-time: today", "", "RFC 3339", nil},
		{core + "ce-expirytime: 0", "", "RFC 3339", nil},
		{core + "ce-dataschema: relative", "", "absolute URI", nil},
		{core + "Content-Type: a/b/c;", "", "media type", nil},
		{core + "ce-a: " + strings.Repeat("x", 200), "", "200 bytes", ErrTooLarge},
		{core, strings.Repeat("x", 201), "201 bytes", ErrTooLarge},
		{"Content-Type: application/cloudevents+avro", "", "avro", ErrUnsupported},
		{structured, "", "empty", nil},
		{structured, "{" + required, "malformed JSON", nil},
		{structured, one + one, "more follows", nil},
		{structured, "[" + one + "]", BatchType, nil},
		{structured, `{"specversion":1.0}`, "specversion must be a string", nil},
		{structured, "{" + required + `,"a":{}}`, `"a" must be`, nil},
		{structured, "{" + required + `,"data":1,"data_base64":"AA=="}`, "one of data", nil},
		{structured, "{" + required + `,"data_base64":"!"}`, "not base64", nil},
		{batch, one, "JSON array", nil},
		{batch, "[" + one + ",{}]", "event 2 of the batch", nil},
		{batch, "[" + one + "," + one + "," + one + "]", "more than 2 events", ErrTooLarge},
		{batch, "[{" + required + `,"data":"` + strings.Repeat("x", 200) + `"}]`, "event 1", ErrTooLarge},
	} {
		events, err := parseMessage(c.headers, c.body, limits)
		if len(events) != 0 || err == nil || !strings.Contains(err.Error(), c.cause) || c.is != nil && !errors.Is(err, c.is) {
			t.Errorf("%q %.60q: got %d events and %v; expected a mention of %s", c.headers, c.body, len(events), err, c.cause)
		}
	}
}

func TestEachEventOfABatchGetsTheTraceHeaders(t *testing.T) {
	body := "\uFEFF[ {" + required + "} ,\r\n{" + required + `,"data":1} ]` + "\n"
	events, err := parseMessage("Content-Type: "+BatchType+"\ntraceparent: p\nce-stray: x", body, DefaultLimits())
	if err != nil || len(events) != 2 {
		t.Fatal(len(events), err)
	}
	for _, e := range events {
		if e.Header("traceparent") != "p" || e.Get("stray") != "" {
			t.Errorf("got %q", e.Head())
		}
	}
}

func TestAnEventOfEventsNeedsAnEnvelope(t *testing.T) {
	if !parseStructuredEvent(t, `,"datacontenttype":"`+StructuredType+`","data":{}`).NeedsEnvelope() || parseStructuredEvent(t, `,"data":{}`).NeedsEnvelope() {
		t.Error("only an event whose data is a CloudEvent needs one")
	}
}

// assertRoundTrip checks what must hold of every accepted event.
func assertRoundTrip(t *testing.T, e *Event) {
	e.Accepted, e.Hops, e.Derived = time.Unix(1_800_000_000, 5), 3, true
	for _, form := range []Form{HeaderForm, TextForm} {
		loaded, err := Load(new(Builder), form, e.Stored(form), e.Data)
		if err != nil {
			t.Fatalf("form %d of %q does not load: %v", form, e.Head(), err)
		}
		if loaded.Head() != e.Head() || !bytes.Equal(loaded.AppendJSON(nil), e.AppendJSON(nil)) ||
			!loaded.Accepted.Equal(e.Accepted) || loaded.Hops != 3 || !loaded.Derived {
			t.Fatalf("form %d turned %+v into %+v", form, e, loaded)
		}
	}
	if lines := strings.Count(e.Head(), "\r\n"); strings.Count(e.Head(), "\n") != lines || strings.Count(e.Head(), "\r") != lines {
		t.Fatalf("a value breaks its line: %q", e.Head())
	}
	if encoded := e.AppendJSON(nil); !json.Valid(encoded) {
		t.Fatalf("not JSON: %s", encoded)
	}
	if sdk := e.SDK(); sdk.Context == nil {
		t.Fatal("no SDK form")
	}
}

func FuzzStructured(f *testing.F) {
	for _, members := range []string{"", `,"data":{"a":[1]}`, `,"subject":"é\n","a":"%41","n":-5,"b":false`, `,"data_base64":"AA==","datacontenttype":"a/b"`} {
		f.Add("{" + required + members + "}")
	}
	f.Fuzz(func(t *testing.T, body string) {
		e, err := ParseJSON([]byte(body))
		if err != nil {
			return
		}
		assertRoundTrip(t, e)
		again, err := ParseJSON(e.AppendJSON(nil))
		if err != nil || !bytes.Equal(bytes.TrimSpace(again.Data), bytes.TrimSpace(e.Data)) {
			t.Fatalf("%s does not read back: %v", e.AppendJSON(nil), err)
		}
	})
}

func FuzzBinary(f *testing.F) {
	f.Add("ce-subject: a%20b\nce-x: é\nContent-Type: text/plain", "hello")
	f.Add("ce-x: \nknative-a: 1\nknative-a: 2\nce-datacontenttype: application/json", "{}")
	f.Fuzz(func(t *testing.T, headers, body string) {
		events, _ := parseMessage("ce-specversion: 1.0\nce-id: 1\nce-source: /s\nce-type: t\n"+headers, body, DefaultLimits())
		for _, e := range events {
			assertRoundTrip(t, e)
		}
	})
}
