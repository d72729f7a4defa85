package cases

import (
	"net/http"
	"strings"

	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/cloudevent"
	"backstop.dev/conformance/internal/respond"
	"backstop.dev/conformance/internal/testenv"
)

// The default limits of ingress.
const (
	maxEventBytes  = 1_000_000
	maxHeaderBytes = 32 << 10
	maxBatchEvents = 1000
	maxBatchBytes  = 16 << 20
)

var ingressCases = []Case{
	newCase("accepts binary and structured events", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, nil)
		e := cloudevent.New("binary", "subject", "s", "time", "2027-01-02T03:04:05.678Z", "dataschema", "https://example.com/schema", "custom", "Value")
		sent := []cloudevent.Event{e, e.WithAttributes("id", "structured"), e.WithAttributes("id", "charset")}
		c.PublishMessage(sent[0].EncodeBinary())
		c.PublishMessage(sent[1].EncodeStructured())
		c.PublishMessage(cloudevent.NewMessage(cloudevent.StructuredType+"; charset=UTF-8", sent[2].EncodeJSON()))
		subscriber.AssertReceivedThenQuiet("binary", "structured", "charset")
		for _, expected := range sent {
			c.AssertEventMatches(subscriber.WaitForFirstRequest(expected.ID()).Event, expected)
		}
	}),

	newCase("accepts CloudEvents 0.3, chunked bodies and unknown negotiation", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, nil)
		c.PublishMessage(cloudevent.New("old-binary", "specversion", "0.3").EncodeBinary())
		c.PublishMessage(cloudevent.New("old-structured", "specversion", "0.3").EncodeStructured())
		c.PublishMessage(cloudevent.New("chunked").EncodeBinary(), useChunkedEncoding)
		c.PublishMessage(cloudevent.New("upgrade").EncodeBinary().WithHeader("Connection", "Upgrade").WithHeader("Upgrade", "unheard-of/1"))
		c.PublishMessage(cloudevent.New("expect").EncodeBinary().WithHeader("Expect", "100-continue"))
		for _, id := range []string{"old-binary", "old-structured", "chunked", "upgrade", "expect"} {
			c.AssertEqual("the data of "+id, subscriber.WaitForFirstRequest(id).Data, cloudevent.New(id).Data)
		}
	}),

	newCase("accepts a batch atomically", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, nil)
		c.AssertRejected(c.PostMessage(cloudevent.EncodeBatch(cloudevent.New("valid-in-invalid-batch"), cloudevent.New("bad", "source", ""))), http.StatusBadRequest, "source")
		c.AssertRejected(c.PostMessage(cloudevent.EncodeBatch(cloudevent.NewList(testenv.GenerateIDs("too-many", maxBatchEvents+1))...)), http.StatusRequestEntityTooLarge, "")
		c.PublishMessage(cloudevent.EncodeBatch())
		ids := testenv.GenerateIDs("e", 50)
		c.PublishMessage(cloudevent.EncodeBatch(cloudevent.NewList(ids)...))
		subscriber.AssertReceivedThenQuiet(ids...)
		c.AssertEventMatches(subscriber.WaitForFirstRequest("e7").Event, cloudevent.New("e7"))
	}, harness.Extensions),

	newCase("lower-cases attribute names", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, fields{"format": "json"})
		c.PublishMessage(cloudevent.New("e", "camelCase", "Value").EncodeStructured())
		c.AssertEqual("camelcase", subscriber.WaitForFirstRequest("e").Attributes["camelcase"], "Value")
	}, harness.Extensions),

	newCase("responds with 202 when there is no subscription", func(c *testContext) {
		c.Apply()
		c.PublishIDs("e")
	}),

	newCase("rejects a malformed event with 400 and the cause", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, nil)
		for _, name := range []string{"id", "source", "type"} {
			bad := cloudevent.New("bad").WithAttributes(name, "")
			c.AssertRejected(c.PostMessage(bad.EncodeBinary()), http.StatusBadRequest, name)
			c.AssertRejected(c.PostMessage(bad.EncodeStructured()), http.StatusBadRequest, name)
		}
		for name, value := range map[string]string{"specversion": "2.0", "time": "yesterday"} {
			bad := cloudevent.New("bad", name, value)
			c.AssertRejected(c.PostMessage(bad.EncodeBinary()), http.StatusBadRequest, name)
			c.AssertRejected(c.PostMessage(bad.EncodeStructured()), http.StatusBadRequest, name)
		}
		for _, body := range []string{"", "{", "[]", "null", cloudevent.New("bad").EncodeJSON() + "}"} {
			c.AssertRejected(c.PostMessage(cloudevent.NewMessage(cloudevent.StructuredType, body)), http.StatusBadRequest, "")
		}
		c.PublishIDs("good")
		subscriber.AssertReceivedThenQuiet("good")
	}),

	newCase("rejects a request in an unknown format", func(c *testContext) {
		c.Apply()
		c.AssertRejected(c.PostMessage(cloudevent.NewMessage("application/cloudevents+avro", "x")), http.StatusUnsupportedMediaType, "")
		response := c.PostMessage(cloudevent.NewMessage("application/json", `{"plain":true}`))
		if response.Status != http.StatusUnsupportedMediaType {
			c.AssertRejected(response, http.StatusBadRequest, "")
		}
	}, harness.Extensions),

	newCase("allows only POST, and lists it in the response to OPTIONS", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, nil)
		for _, method := range []string{http.MethodGet, http.MethodPut, http.MethodDelete} {
			c.AssertRejected(c.PostMessage(cloudevent.New(method).EncodeBinary(), useMethod(method)), http.StatusMethodNotAllowed, "")
		}
		response := c.PostMessage(cloudevent.Message{Header: http.Header{}}, useMethod(http.MethodOptions))
		if response.Status != http.StatusMethodNotAllowed {
			c.AssertEqual("the status class of the response to OPTIONS", response.Status/100, 2)
			c.AssertContains("Allow", response.Header.Get("Allow"), "POST")
		}
		subscriber.AssertReceivedThenQuiet()
	}),

	newCase("rejects an unknown target with 404", func(c *testContext) {
		c.Apply()
		c.AssertRejected(c.PostMessage(cloudevent.New("e").EncodeBinary(), func(r *http.Request) {
			r.URL.Path, r.Host = "/"+c.Namespace+"/missing", ""
		}), http.StatusNotFound, "")
	}),

	newCase("rejects an oversized event with 413", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, nil)
		large := cloudevent.New("large").WithDataSize(maxEventBytes + 1)
		c.AssertRejected(c.PostMessage(large.EncodeBinary()), http.StatusRequestEntityTooLarge, "")
		c.AssertRejected(c.PostMessage(large.EncodeBinary(), useChunkedEncoding), http.StatusRequestEntityTooLarge, "")
		c.AssertRejected(c.PostMessage(large.EncodeStructured()), http.StatusRequestEntityTooLarge, "")
		c.AssertRejected(c.PostMessage(cloudevent.EncodeBatch(cloudevent.New("small"), large)), http.StatusRequestEntityTooLarge, "")
		response := c.PostMessage(cloudevent.New("large-header", "padding", strings.Repeat("x", maxHeaderBytes)).EncodeBinary())
		if response.Status != http.StatusRequestHeaderFieldsTooLarge {
			c.AssertRejected(response, http.StatusRequestEntityTooLarge, "header")
		}
		c.PublishIDs("good")
		subscriber.AssertReceivedThenQuiet("good")
	}, harness.Extensions),

	newCase("delivers a repeated event again by default", func(c *testContext) {
		subscriber := c.StartEndpoint(respond.Accepted)
		c.Subscribe(subscriber, nil)
		c.PublishIDs("e", "e")
		subscriber.AssertReceivedThenQuiet("e", "e")
	}),
}

func useChunkedEncoding(r *http.Request) { r.ContentLength = -1 }

func useMethod(method string) func(*http.Request) {
	return func(r *http.Request) { r.Method = method }
}
