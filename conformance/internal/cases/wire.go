package cases

import (
	"fmt"
	"net/http"
	"net/url"
	"time"

	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/cloudevent"
	"backstop.dev/conformance/internal/respond"
)

// newEdgeCaseEvents returns events whose data would change if it were decoded and encoded again.
func newEdgeCaseEvents() []cloudevent.Event {
	return []cloudevent.Event{
		cloudevent.New("integer").WithData("application/json", `{"z":1234567890123456789,"a":1.10,"s":"<\u00e9\/>"}`),
		cloudevent.New("spaces").WithData("application/json", "{ \"a\" :\n\t[1, 2] }"),
		cloudevent.New("suffix").WithData("application/vnd.example+json", `{"a":"b"}`),
		cloudevent.New("bytes").WithData("application/octet-stream", "\x00\xff\xfe\x80\r\n"),
		cloudevent.New("latin1").WithData("text/plain; charset=iso-8859-1", "caf\xe9"),
		cloudevent.New("form").WithData("multipart/form-data; boundary=b", "--b\r\nnot a form"),
		cloudevent.New("empty").WithData("", ""),
	}
}

var wireCases = []Case{
	newCase("sends by POST in binary mode, asking for a reply", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		c.Apply(c.Topic.Subscriber("s", fields{"uri": subscriber.URL + "/a%2Fb//c?q=1&r=%20"}))
		c.PublishMessage(cloudevent.New("e").EncodeStructured())
		r := subscriber.WaitForFirstRequest("e")
		c.AssertEqual("the method", r.Method, http.MethodPost)
		c.AssertEqual("the target", r.URI, "/"+c.Namespace+"/a%2Fb//c?q=1&r=%20")
		c.AssertEqual("Ce-Id", r.Header.Get("Ce-Id"), "e")
		c.AssertEqual("Content-Type", r.Header.Get("Content-Type"), "application/json")
		c.AssertEqual("Prefer", r.Header.Get("Prefer"), "reply")
		c.AssertEqual("Kn-Namespace", r.Header.Get("Kn-Namespace"), c.Namespace)
	}),

	newCase("sends structured events for format json", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, fields{"format": "json"})
		sent := append(newEdgeCaseEvents(), cloudevent.New("extended", "custom", "value"))
		c.PublishEvents(sent...)
		for _, expected := range sent {
			r := subscriber.WaitForFirstRequest(expected.ID())
			c.AssertEqual("Content-Type", cloudevent.ParseMediaType(r.Header.Get("Content-Type")), cloudevent.StructuredType)
			c.AssertEventMatches(r.Event, expected)
		}
	}),

	newCase("never changes data, through retry and dead-lettering", func(c *testContext) {
		subscriber, sink := c.StartEndpoint(respond.ServerError), c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, addDeadLetterSink(retryQuickly(2), sink))
		var sent []cloudevent.Event
		for _, e := range newEdgeCaseEvents() {
			structured := e.WithAttributes("id", e.ID()+"-structured")
			c.PublishEvents(e)
			c.PublishMessage(structured.EncodeStructured())
			sent = append(sent, e, structured)
		}
		untyped := cloudevent.New("untyped").WithData("", "no type")
		mislabelled := cloudevent.New("mislabelled").WithData("application/json", "{not json")
		c.PublishEvents(untyped, mislabelled)
		for _, expected := range append(sent, untyped, mislabelled) {
			c.AssertEventMatches(sink.WaitForFirstRequest(expected.ID()).Event, expected)
			for _, r := range subscriber.GetRequestsFor(expected.ID()) {
				c.AssertEventMatches(r.Event, expected)
			}
		}
		c.AssertEqual("the Content-Type of an event without one", subscriber.WaitForFirstRequest("untyped").Header.Get("Content-Type"), "")
	}),

	newCase("passes binary header values through, and decodes them for structured output", func(c *testContext) {
		binary, structured := c.StartEndpoint(respond.Accepted), c.StartEndpoint(respond.Accepted)
		c.Apply(c.NewSubscription(binary, nil), c.NewSubscription(structured, fields{"format": "json"}))
		decoded := map[string]string{"a%20b": "a b", "100%": "100%", "a b": "a b", "caf%C3%A9": "café", "a+b": "a+b"}
		for raw, expected := range decoded {
			id := fmt.Sprint("e", c.NextSerial())
			c.PublishEvents(cloudevent.New(id, "subject", raw))
			c.AssertEqual("the subject in binary mode", binary.WaitForFirstRequest(id).Attributes["subject"], raw)
			c.AssertEqual("the subject in structured mode", structured.WaitForFirstRequest(id).Attributes["subject"], expected)
		}
	}, harness.Extensions),

	newCase("encodes a value that a header could not hold", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, nil)
		const subject = "zażółć\r\nX-Injected: yes"
		c.PublishMessage(cloudevent.New("e", "subject", subject, "plain", "a b").EncodeStructured())
		r := subscriber.WaitForFirstRequest("e")
		actual, err := url.PathUnescape(r.Attributes["subject"])
		c.RequireNoError(err, "decoding the subject")
		c.AssertEqual("the decoded subject", actual, subject)
		c.AssertEqual("X-Injected", r.Header.Get("X-Injected"), "")
		c.AssertEqual("a value that a header can hold", r.Attributes["plain"], "a b")
	}, harness.Extensions),

	newCase("forwards Knative's headers and the trace, and no others", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.ByAttempt(respond.ServerError, respond.Accepted))
		c.Subscribe(subscriber, retryAtInterval(1, 100*time.Millisecond))
		const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
		passed := map[string]string{"X-Request-Id": "r1", "Knative-Custom": "k", "X-B3-Flags": "1", "Tracestate": "vendor=1"}
		m := cloudevent.New("e").EncodeBinary().WithHeader("Traceparent", "00-"+trace+"-00f067aa0ba902b7-01")
		m = m.WithHeader("Cookie", "secret").WithHeader("Authorization", "Basic c2VjcmV0").WithHeader("X-Other", "secret")
		for name, value := range passed {
			m = m.WithHeader(name, value)
		}
		c.PublishMessage(m)
		subscriber.WaitForEvents("e", "e")
		for _, r := range subscriber.GetRequests() {
			for name, value := range passed {
				c.AssertEqual(name, r.Header.Get(name), value)
			}
			c.AssertContains("Traceparent", r.Header.Get("Traceparent"), trace)
			for _, name := range []string{"Cookie", "Authorization", "X-Other"} {
				c.AssertEqual(name, r.Header.Get(name), "")
			}
		}
	}, harness.Extensions),
}
