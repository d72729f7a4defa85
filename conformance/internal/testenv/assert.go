package testenv

import (
	"fmt"
	"strings"
	"time"

	"backstop.dev/conformance/internal/cloudevent"
)

// RequireNoError ends the case if err, the result of operation, is not nil.
func (c *Context) RequireNoError(err error, operation string) {
	c.Helper()
	if err != nil {
		c.Fatalf("%s: %v", operation, err)
	}
}

// WaitUntil polls check until it returns nil. After WaitTimeout it ends the
// case with the last error.
func (c *Context) WaitUntil(check func() error) {
	c.Helper()
	deadline := time.Now().Add(WaitTimeout)
	for interval := 5 * time.Millisecond; ; interval = min(2*interval, 50*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			c.Fatalf("timed out after %v: %v", WaitTimeout, err)
		}
		time.Sleep(interval)
	}
}

// WaitForCount waits until getCount returns at least target. WaitTimeout applies
// to each increase, not to the total.
func (c *Context) WaitForCount(description string, target int64, getCount func() int64) {
	c.Helper()
	for highest := int64(0); highest < target; time.Sleep(10 * time.Millisecond) {
		c.WaitUntil(func() error {
			count := getCount()
			if count <= highest {
				return fmt.Errorf("%s is %d, expected %d", description, count, target)
			}
			highest = count
			return nil
		})
	}
}

// AssertEqual checks that the value with the given description is as expected.
func (c *Context) AssertEqual[T comparable](description string, actual, expected T) {
	c.Helper()
	if actual != expected {
		c.Errorf("%s is %s, expected %s", description, FormatTruncated(actual), FormatTruncated(expected))
	}
}

// AssertContains checks that actual contains substring, ignoring case.
func (c *Context) AssertContains(description, actual, substring string) {
	c.Helper()
	if !strings.Contains(strings.ToLower(actual), strings.ToLower(substring)) {
		c.Errorf("%s is %s, which does not contain %q", description, FormatTruncated(actual), substring)
	}
}

// AssertEventMatches checks that actual has every attribute of expected, and identical data.
func (c *Context) AssertEventMatches(actual, expected cloudevent.Event) {
	c.Helper()
	for name, value := range expected.Attributes {
		c.AssertEqual(name+" of event "+expected.ID(), actual.Attributes[name], value)
	}
	c.AssertEqual("the data of event "+expected.ID(), actual.Data, expected.Data)
}

// FormatTruncated formats value for a failure message, in at most about 400 bytes.
func FormatTruncated(value any) string {
	const maxLength = 400
	text := fmt.Sprintf("%#v", value)
	if len(text) > maxLength {
		return fmt.Sprintf("%s... (%d bytes)", text[:maxLength], len(text))
	}
	return text
}
