package cases

import (
	"slices"
	"time"

	"backstop.dev/conformance/internal/testenv"
)

// capturePosition returns a position between the events accepted so far and the
// next one. Backends store times in milliseconds, so it sleeps on either side.
func capturePosition() string {
	time.Sleep(5 * time.Millisecond)
	position := formatTime(time.Now())
	time.Sleep(5 * time.Millisecond)
	return position
}

// history is three consecutive lists of event ids. The positions from and to enclose window.
type history struct {
	before, window, after []string
	from, to              string
}

// publishHistory publishes a history, and waits until each of subscribers has received all of it.
func publishHistory(c *testContext, subscribers ...*testenv.Endpoint) history {
	c.Helper()
	h := history{before: testenv.GenerateIDs("before", 10), window: testenv.GenerateIDs("window", 20), after: testenv.GenerateIDs("after", 10)}
	c.PublishIDs(h.before...)
	h.from = capturePosition()
	c.PublishIDs(h.window...)
	h.to = capturePosition()
	c.PublishIDs(h.after...)
	for _, subscriber := range subscribers {
		subscriber.WaitForEvents(h.listIDs()...)
	}
	return h
}

// listIDs returns every id of the history, followed by extraIDs.
func (h history) listIDs(extraIDs ...string) []string {
	return slices.Concat(h.before, h.window, h.after, extraIDs)
}
