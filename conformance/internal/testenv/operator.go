package testenv

import (
	"fmt"
	"time"

	"backstop.dev/conformance/harness"
)

// GetOperator returns the Deployment as an Operator.
func (c *Context) GetOperator() harness.Operator {
	c.Helper()
	operator, ok := c.Deployment.Deployment.(harness.Operator)
	if !ok {
		c.Fatalf("%T does not implement Operator, but Profile.Lacks omits %s", c.Deployment.Deployment, harness.Operations)
	}
	return operator
}

// Pause requires Operator.Pause to succeed.
func (c *Context) Pause(subscription harness.Resource) {
	c.Helper()
	c.RequireNoError(c.GetOperator().Pause(c.NewCallContext(), subscription), "pausing")
}

// Resume requires Operator.Resume to succeed.
func (c *Context) Resume(subscription harness.Resource) {
	c.Helper()
	c.RequireNoError(c.GetOperator().Resume(c.NewCallContext(), subscription), "resuming")
}

// Replay requires Operator.Replay to succeed.
func (c *Context) Replay(subscription harness.Resource, from, to string) {
	c.Helper()
	c.RequireNoError(c.GetOperator().Replay(c.NewCallContext(), subscription, from, to), "replaying")
}

// Redrive requires Operator.Redrive to succeed.
func (c *Context) Redrive(subscription harness.Resource, parkedIDs ...string) {
	c.Helper()
	c.RequireNoError(c.GetOperator().Redrive(c.NewCallContext(), subscription, parkedIDs...), "redriving")
}

// Purge requires Operator.Purge to succeed.
func (c *Context) Purge(subscription harness.Resource, parkedIDs ...string) {
	c.Helper()
	c.RequireNoError(c.GetOperator().Purge(c.NewCallContext(), subscription, parkedIDs...), "purging")
}

// WaitForStatus returns the first status that satisfies isExpected, which description describes.
func (c *Context) WaitForStatus(subscription harness.Resource, description string, isExpected func(harness.Status) bool) harness.Status {
	c.Helper()
	var status harness.Status
	c.WaitUntil(func() (err error) {
		status, err = c.GetOperator().Status(c.NewCallContext(), subscription)
		if err != nil {
			return fmt.Errorf("reading the status of %s: %w", subscription, err)
		}
		if !isExpected(status) {
			return fmt.Errorf("the status of %s is %+v, expected %s", subscription, status, description)
		}
		return nil
	})
	return status
}

// GetStatus returns the first status that can be read.
func (c *Context) GetStatus(subscription harness.Resource) harness.Status {
	c.Helper()
	return c.WaitForStatus(subscription, "any status", func(harness.Status) bool { return true })
}

// WaitForPauseState waits until Status.Paused equals paused.
func (c *Context) WaitForPauseState(subscription harness.Resource, paused bool) {
	c.Helper()
	c.WaitForStatus(subscription, fmt.Sprint("paused: ", paused), func(s harness.Status) bool { return s.Paused == paused })
}

// WaitForCounts waits until the status has exactly these counts.
func (c *Context) WaitForCounts(subscription harness.Resource, backlog, waiting, parked int64) {
	c.Helper()
	c.WaitForStatus(subscription, fmt.Sprintf("backlog %d, waiting %d, parked %d", backlog, waiting, parked), func(s harness.Status) bool {
		return s.Backlog == backlog && s.Waiting == waiting && s.Parked == parked
	})
}

// Counts are the counts of a harness.Status.
type Counts struct{ Backlog, Waiting, Parked int64 }

// AssertStableCounts waits until each subscription has the expected counts, and
// checks that every sample has them for QuietPeriod. That is longer than the
// second for which a status may be cached, so a stale or transient match fails.
func (c *Context) AssertStableCounts(expected Counts, subscriptions ...harness.Resource) {
	c.Helper()
	for _, subscription := range subscriptions {
		c.WaitForCounts(subscription, expected.Backlog, expected.Waiting, expected.Parked)
	}
	for deadline := time.Now().Add(QuietPeriod); time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond)
		for _, subscription := range subscriptions {
			status := c.GetStatus(subscription)
			if actual := (Counts{status.Backlog, status.Waiting, status.Parked}); actual != expected {
				c.Fatalf("the counts of %s changed to %+v, expected %+v", subscription, actual, expected)
			}
		}
	}
}

// WaitForParked waits until exactly the events in eventIDs are parked, and returns them.
func (c *Context) WaitForParked(subscription harness.Resource, eventIDs ...string) []harness.Parked {
	c.Helper()
	var parked []harness.Parked
	c.WaitUntil(func() (err error) {
		parked, err = c.GetOperator().Parked(c.NewCallContext(), subscription, 0)
		if err != nil {
			return fmt.Errorf("listing the parked events of %s: %w", subscription, err)
		}
		counts := map[string]int{}
		for _, p := range parked {
			counts[p.EventID]++
		}
		if err := CheckCountsEqual(counts, CountIDs(eventIDs)); err != nil {
			return fmt.Errorf("parked events of %s: %w", subscription, err)
		}
		return nil
	})
	return parked
}
