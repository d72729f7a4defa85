// Package wake has a non-blocking signal between goroutines, and a sleep that a context can cancel.
package wake

import (
	"context"
	"time"
)

// Signal wakes the receiver of wakeup without blocking. wakeup must have a buffer
// of one, so that signals sent before it is read are coalesced and none is lost.
func Signal(wakeup chan<- struct{}) {
	select {
	case wakeup <- struct{}{}:
	default:
	}
}

// Sleep blocks until d has elapsed or ctx is done. It returns false if ctx is done.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
