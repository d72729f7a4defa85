package testenv

import (
	"fmt"
	"time"

	"backstop.dev/conformance/internal/respond"
)

// WaitForEvents waits until each id has arrived at least as often as it is listed.
func (e *Endpoint) WaitForEvents(ids ...string) {
	e.c.Helper()
	expected := CountIDs(ids)
	e.c.WaitUntil(func() error {
		e.mu.Lock()
		defer e.mu.Unlock()
		return checkCountsAtLeast(e.attemptCounts, expected)
	})
}

// WaitForDelivery is WaitForEvents, but counts only requests that succeeded.
func (e *Endpoint) WaitForDelivery(ids ...string) {
	e.c.Helper()
	expected := CountIDs(ids)
	e.c.WaitUntil(func() error { return checkCountsAtLeast(CountIDs(e.GetDeliveredIDs()), expected) })
}

// WaitForFirstRequest returns the first request that contains the event with the given id.
func (e *Endpoint) WaitForFirstRequest(id string) respond.Request {
	e.c.Helper()
	e.WaitForEvents(id)
	return e.GetRequestsFor(id)[0]
}

// WaitForRequestCount waits until at least count requests have arrived.
func (e *Endpoint) WaitForRequestCount(count int) {
	e.c.Helper()
	e.c.WaitUntil(func() error {
		if actual := len(e.GetRequests()); actual < count {
			return fmt.Errorf("%d requests arrived, expected %d", actual, count)
		}
		return nil
	})
}

// AssertReceived waits for ids, and checks that each has arrived exactly as
// often as it is listed and that no other event has.
func (e *Endpoint) AssertReceived(ids ...string) {
	e.c.Helper()
	e.WaitForEvents(ids...)
	if err := CheckCountsEqual(e.GetAttemptCounts(), CountIDs(ids)); err != nil {
		e.c.Error(err)
	}
}

// AssertReceivedThenQuiet is AssertReceived, but checks QuietPeriod after the
// last of ids has arrived.
func (e *Endpoint) AssertReceivedThenQuiet(ids ...string) {
	e.c.Helper()
	e.WaitForEvents(ids...)
	time.Sleep(QuietPeriod)
	e.AssertReceived(ids...)
}
