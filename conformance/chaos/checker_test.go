package main

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"backstop.dev/conformance/load"
)

func TestCheckerReportsViolations(t *testing.T) {
	const healthyEvent, alwaysFailingEvent, failingOnceEvent = 0, 2, 3
	send := func(c *checker, route, n int) { c.handle(route, []load.ID{{Tag: c.tag, N: n}}) }
	for name, testCase := range map[string]struct {
		steps     func(*checker)
		violation string
	}{
		"a retry on time": {func(c *checker) {
			send(c, plainRoute, failingOnceEvent)
			time.Sleep(retryWait)
			send(c, plainRoute, failingOnceEvent)
		}, ""},
		"an early retry": {func(c *checker) {
			send(c, plainRoute, failingOnceEvent)
			time.Sleep(retryWait / 2)
			send(c, plainRoute, failingOnceEvent)
		}, "early"},
		"a repeat after a fault": {func(c *checker) {
			send(c, plainRoute, failingOnceEvent)
			c.beginFault()()
			send(c, plainRoute, failingOnceEvent)
		}, ""},
		"retries exhausted too early, despite a fault": {func(c *checker) {
			c.beginFault()
			send(c, plainRoute, alwaysFailingEvent)
			time.Sleep((retryCount - 1) * retryWait)
			send(c, sinkRoute, alwaysFailingEvent)
		}, "early"},
		"a dead letter with no attempt": {func(c *checker) { send(c, sinkRoute, healthyEvent) }, "no attempt"},
		"a key in order": {func(c *checker) {
			send(c, keyedRoute, healthyEvent)
			send(c, keyedRoute, keyCount)
			send(c, keyedRoute, healthyEvent)
		}, ""},
		"a key out of order":             {func(c *checker) { send(c, keyedRoute, keyCount) }, "out of order"},
		"an event that was never posted": {func(c *checker) { send(c, plainRoute, 5*keyCount) }, "unknown event"},
		"an event that one subscription misses": {func(c *checker) {
			c.recordAccepted(healthyEvent)
			send(c, plainRoute, healthyEvent)
			send(c, keyedRoute, healthyEvent)
		}, "lost"},
		"an event that is parked instead": {func(c *checker) {
			c.recordAccepted(healthyEvent)
			send(c, plainRoute, healthyEvent)
			send(c, keyedRoute, healthyEvent)
			c.recordParked(batchedRoute, load.ID{Tag: c.tag, N: healthyEvent})
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newChecker(7)
				for n := range keyCount + 1 {
					c.recordPost(n)
				}
				testCase.steps(c)
				if _, err := c.finish(); (err == nil) != (testCase.violation == "") || err != nil && !strings.HasPrefix(err.Error(), testCase.violation) {
					t.Errorf("got %v, expected the violation %q", err, testCase.violation)
				}
			})
		})
	}
}
