package backoff

import (
	"net/http"
	"strconv"
	"strings"
	"time"
)

// ParseRetryAfter reads a Retry-After header, in seconds or as an HTTP date. It
// returns zero for anything else and for a date that has passed.
func ParseRetryAfter(header string, now time.Time) time.Duration {
	header = strings.TrimSpace(header)
	if header == "" {
		return 0
	}
	if strings.Trim(header, "0123456789") == "" {
		// ParseUint can fail only by overflow, and then returns the maximum uint64.
		seconds, _ := strconv.ParseUint(header, 10, 64)
		return multiplySaturating(time.Second, seconds)
	}
	at, err := http.ParseTime(header)
	if err != nil {
		return 0
	}
	return max(at.Sub(now), 0)
}
