package testenv

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/cloudevent"
)

var producerClient = &http.Client{
	Timeout:   WaitTimeout,
	Transport: &http.Transport{MaxIdleConnsPerHost: 2 * MaxConcurrentCases, IdleConnTimeout: 5 * time.Second},
}

// IngressResponse is the dispatcher's response to a producer.
type IngressResponse struct {
	cloudevent.Message
	Status int
}

// IsRetryable reports whether the producer should post the request again.
func (r IngressResponse) IsRetryable() bool {
	return r.Status == http.StatusTooManyRequests || r.Status == http.StatusServiceUnavailable
}

// RequestOption changes a request before it is sent.
type RequestOption func(*http.Request)

// TryPost posts m to c.Topic once, choosing among its replicas round-robin.
func (c *Context) TryPost(m cloudevent.Message, options ...RequestOption) (IngressResponse, error) {
	addresses, err := c.Deployment.Addresses(c.Context(), c.Topic)
	if err != nil {
		return IngressResponse{}, err
	}
	if len(addresses) == 0 {
		return IngressResponse{}, errors.New("no replica is running")
	}
	return c.TryPostTo(addresses[int(c.NextSerial())%len(addresses)], m, options...)
}

// TryPostTo posts m to address once.
func (c *Context) TryPostTo(address harness.Address, m cloudevent.Message, options ...RequestOption) (IngressResponse, error) {
	request, err := http.NewRequestWithContext(c.Context(), http.MethodPost, address.URL, strings.NewReader(m.Body))
	if err != nil {
		return IngressResponse{}, err
	}
	request.Header, request.Host = m.Header.Clone(), address.Host
	for _, applyOption := range options {
		applyOption(request)
	}
	response, err := producerClient.Do(request)
	if err != nil {
		return IngressResponse{}, err
	}
	body, err := io.ReadAll(response.Body)
	message := cloudevent.Message{Header: response.Header, Body: string(body)}
	return IngressResponse{message, response.StatusCode}, errors.Join(err, response.Body.Close())
}

// PostMessage is TryPost, but ends the case if there is no response.
func (c *Context) PostMessage(m cloudevent.Message, options ...RequestOption) IngressResponse {
	c.Helper()
	response, err := c.TryPost(m, options...)
	c.RequireNoError(err, "posting")
	return response
}

// PublishMessage posts m, retries on 429 and 503, and requires a 202.
func (c *Context) PublishMessage(m cloudevent.Message, options ...RequestOption) {
	c.Helper()
	var response IngressResponse
	c.WaitUntil(func() error {
		response = c.PostMessage(m, options...)
		if response.IsRetryable() {
			return fmt.Errorf("ingress responded %d %s", response.Status, response.Body)
		}
		return nil
	})
	if response.Status != http.StatusAccepted {
		c.Fatalf("ingress responded %d %s, expected 202", response.Status, response.Body)
	}
}

// PublishEvents publishes events sequentially, in binary mode.
func (c *Context) PublishEvents(events ...cloudevent.Event) {
	c.Helper()
	for _, event := range events {
		c.PublishMessage(event.EncodeBinary())
	}
}

// PublishIDs publishes a default event for each id, sequentially.
func (c *Context) PublishIDs(ids ...string) {
	c.Helper()
	c.PublishEvents(cloudevent.NewList(ids)...)
}

// PublishInBatches publishes an event for each id, in batches of 1,000.
// attributes holds alternating names and values.
func (c *Context) PublishInBatches(ids []string, attributes ...string) {
	c.Helper()
	for batch := range slices.Chunk(ids, 1000) {
		c.PublishMessage(cloudevent.EncodeBatch(cloudevent.NewList(batch, attributes...)...))
	}
}

// AssertRejected checks the status of response. With Extensions, it also checks
// that the body is a problem document that contains cause.
func (c *Context) AssertRejected(response IngressResponse, expectedStatus int, cause string) {
	c.Helper()
	if response.Status != expectedStatus {
		c.Errorf("ingress responded %d %s, expected %d for %q", response.Status, FormatTruncated(response.Body), expectedStatus, cause)
		return
	}
	if !c.HasCapability(harness.Extensions) {
		return
	}
	c.AssertEqual("the media type of the error response", cloudevent.ParseMediaType(response.Header.Get("Content-Type")), "application/problem+json")
	var problem struct{ Title, Detail string }
	err := json.Unmarshal([]byte(response.Body), &problem)
	if err != nil || problem.Title+problem.Detail == "" {
		c.Errorf("the error response %s is not a problem document (%v)", FormatTruncated(response.Body), err)
	}
	c.AssertContains("the error response", problem.Title+" "+problem.Detail, cause)
}
