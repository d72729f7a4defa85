package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"backstop.dev/conformance/load"
)

// The routes of the subscriber. All but the sink are subscriptions.
const (
	plainRoute   = iota // unordered, with a dead letter sink
	keyedRoute          // in order by key, with unlimited retries
	batchedRoute        // in batches, with no sink, so it parks
	sinkRoute
	subscriptionCount = sinkRoute
)

var routeNames = [subscriptionCount]string{"plain", "keyed", "batched"}

const (
	// retryWait is every subscription's wait before every retry.
	retryWait = 300 * time.Millisecond
	// retryCount is the retry count of the plain and batched subscriptions.
	retryCount = 3
	// keyCount is a multiple of producerCount times any -batch, so that one producer
	// posts all events of a key.
	keyCount, producerCount = 512, 32
	// recoveryPeriod is how long after a fault has ended it may still repeat an
	// attempt, for example when a dead member's session expires.
	recoveryPeriod = 20 * time.Second
)

// outcome is the final state of an event for one subscription.
type outcome uint8

const (
	pending outcome = iota
	delivered
	deadLettered
	parked
)

// eventRecord is the record of one event. Its times are from the start of the run, in
// milliseconds and rounded down, plus one so that zero is never.
type eventRecord struct {
	postedAt uint32
	accepted bool
	outcomes [subscriptionCount]outcome
	// attempts and firstAttemptAt are for the plain subscription.
	attempts       uint8
	firstAttemptAt uint32
	lastFailureAt  [subscriptionCount]uint32
}

// totals are the counts that a run reports.
type totals struct {
	accepted, duplicates int
	outcomeCounts        [parked + 1]int
	// verifiedWaits counts the retries and whole schedules whose waits were verified.
	// earlyRepeats counts the attempts that arrived early after a fault.
	verifiedWaits, earlyRepeats int
}

// checker implements the subscribers, and checks their requests against the accepted events.
type checker struct {
	tag   int
	start time.Time

	mu      sync.Mutex
	records []eventRecord
	totals
	down [subscriptionCount]bool
	// faultWindowEnd is when the last fault that can repeat an attempt stops doing so.
	faultWindowEnd uint32
	violations     map[string]int
	examples       []error
}

func newChecker(tag int) *checker {
	return &checker{tag: tag, start: time.Now(), violations: map[string]int{}}
}

func (c *checker) getElapsed() uint32 { return toMilliseconds(time.Since(c.start)) + 1 }

func toMilliseconds(d time.Duration) uint32 { return uint32(d.Milliseconds()) }

func (c *checker) recordViolation(kind, format string, args ...any) {
	c.violations[kind]++
	if c.violations[kind] <= 5 {
		c.examples = append(c.examples, fmt.Errorf("%s: %s", kind, fmt.Sprintf(format, args...)))
	}
}

func (c *checker) recordPost(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.records) <= n {
		c.records = append(c.records, eventRecord{})
	}
	c.records[n].postedAt = c.getElapsed()
}

func (c *checker) recordAccepted(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.records[n].accepted = true
	c.accepted++
}

// beginFault allows repeated attempts from now until recoveryPeriod after endFault is called.
func (c *checker) beginFault() (endFault func()) {
	set := func(until uint32) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.faultWindowEnd = until
	}
	set(^uint32(0))
	return func() { set(c.getElapsed() + toMilliseconds(recoveryPeriod)) }
}

func (c *checker) setDown(route int, down bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.down[route] = down
}

// The plain subscriber rejects some events and always fails others. Some events fail
// every batch that contains them, and some fail once for each subscription.
func isRejected(n int) bool  { return n%997 == 1 }
func alwaysFails(n int) bool { return n%499 == 2 }
func failsBatch(n int) bool  { return n%9973 == 4 }
func failsOnce(n int) bool   { return n%211 == 3 }

// handle is the load.Handler.
func (c *checker) handle(route int, ids []load.ID) load.Response {
	c.mu.Lock()
	defer c.mu.Unlock()
	status := http.StatusAccepted
	for _, id := range ids {
		if id.Tag != c.tag || id.N >= len(c.records) || c.records[id.N].postedAt == 0 || route > sinkRoute {
			c.recordViolation("unknown event", "event %v on route %d was never posted", id, route)
			return load.Accepted
		}
		if route != sinkRoute {
			status = max(status, c.checkAttempt(route, id.N))
		}
	}
	for _, id := range ids {
		switch {
		case route == sinkRoute:
			c.checkDeadLetter(id.N)
		case status == http.StatusAccepted:
			c.recordOutcome(route, id.N, delivered)
		default:
			c.records[id.N].lastFailureAt[route] = c.getElapsed()
		}
	}
	return load.Response{Status: status}
}

// checkAttempt checks an attempt's order and time, and returns the response status.
func (c *checker) checkAttempt(route, n int) int {
	e, now := &c.records[n], c.getElapsed()
	if route == keyedRoute && n >= keyCount && c.records[n-keyCount].outcomes[route] != delivered {
		c.recordViolation("out of order", "at %.3f s, event %d was sent before event %d of the same key had succeeded", float64(now)/1000, n, n-keyCount)
	}
	if route == plainRoute {
		e.firstAttemptAt, e.attempts = cmp.Or(e.firstAttemptAt, now), e.attempts+1
	}
	if failed := e.lastFailureAt[route]; failed != 0 {
		switch {
		case now-failed >= toMilliseconds(retryWait):
			c.verifiedWaits++
		case e.postedAt <= c.faultWindowEnd:
			c.earlyRepeats++
		default:
			c.recordViolation("early", "event %d was retried at %s after %d ms, outside any fault window", n, routeNames[route], now-failed)
		}
	}
	switch {
	case route == plainRoute && isRejected(n):
		return http.StatusBadRequest
	case c.down[route], route == plainRoute && alwaysFails(n), route == batchedRoute && failsBatch(n), failsOnce(n) && e.lastFailureAt[route] == 0:
		return http.StatusServiceUnavailable
	}
	return http.StatusAccepted
}

// checkDeadLetter checks the schedule even during faults: a repeat may arrive at any
// time, but exhausting the retries takes the sum of their waits.
func (c *checker) checkDeadLetter(n int) {
	switch e := &c.records[n]; {
	case e.firstAttemptAt == 0:
		c.recordViolation("no attempt", "event %d was dead-lettered without an attempt", n)
	case isRejected(n):
	case c.getElapsed()-e.firstAttemptAt >= retryCount*toMilliseconds(retryWait):
		c.verifiedWaits++
	default:
		c.recordViolation("early", "event %d, first attempted at %.3f s, exhausted its retries after %d attempts in %d ms", n, float64(e.firstAttemptAt)/1000, e.attempts, c.getElapsed()-e.firstAttemptAt)
	}
	c.recordOutcome(plainRoute, n, deadLettered)
}

func (c *checker) recordOutcome(route, n int, result outcome) {
	if e := &c.records[n]; e.outcomes[route] == pending {
		e.outcomes[route] = result
		c.outcomeCounts[result]++
	} else {
		c.duplicates++
	}
}

func (c *checker) recordParked(route int, id load.ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if id.Tag != c.tag || id.N >= len(c.records) {
		c.recordViolation("unknown event", "parked event %v was never posted", id)
		return
	}
	c.recordOutcome(route, id.N, parked)
}

func (c *checker) getTotals() totals {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.totals
}

// findOldestPendingTime returns a time before which a subscription has no pending event, so that
// a replay from there skips nothing.
func (c *checker) findOldestPendingTime(route int) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	oldest := c.getElapsed()
	for i := range c.records {
		if e := &c.records[i]; e.postedAt != 0 && e.outcomes[route] == pending {
			oldest = min(oldest, e.postedAt)
		}
	}
	return c.start.Add(time.Duration(oldest)*time.Millisecond - 100*time.Millisecond)
}

// countPending counts, for each subscription, the accepted events that it has not
// delivered or dead-lettered. Parked ones are among them until the end.
func (c *checker) countPending() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	counts := map[string]int{}
	for i := range c.records {
		for route, result := range c.records[i].outcomes {
			if c.records[i].accepted && result == pending {
				counts[routeNames[route]]++
			}
		}
	}
	return counts
}

// reportIncomplete reports on a run that did not drain, whose pending events need not be lost.
func (c *checker) reportIncomplete() error {
	pendingCounts := c.countPending()
	c.mu.Lock()
	defer c.mu.Unlock()
	return errors.Join(append(c.examples, fmt.Errorf("of %d accepted events, still pending: %v", c.accepted, pendingCounts))...)
}

// finish counts pending events as lost, and returns every violation.
func (c *checker) finish() (lost int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for n, e := range c.records {
		for route, result := range e.outcomes {
			if e.accepted && result == pending {
				c.recordViolation("lost", "event %d, posted at %.3f s, is neither delivered, dead-lettered nor parked for %s", n, float64(e.postedAt)/1000, routeNames[route])
			}
		}
	}
	if len(c.violations) > 0 {
		err = errors.Join(append(c.examples, fmt.Errorf("total: %v", c.violations))...)
	}
	return c.violations["lost"], err
}
