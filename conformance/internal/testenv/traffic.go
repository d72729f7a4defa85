package testenv

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"backstop.dev/conformance/internal/cloudevent"
)

// Traffic posts events in the background, also while replicas stop and start.
type Traffic struct {
	c         *Context
	cancel    context.CancelFunc
	producers sync.WaitGroup

	mu          sync.Mutex
	acceptedIDs []string
}

// StartTraffic starts four producers. Each has its own partitionkey and numbers
// its events in order. An event that was not accepted is not posted again.
func (c *Context) StartTraffic() *Traffic {
	ctx, cancel := context.WithCancel(c.Context())
	t := &Traffic{c: c, cancel: cancel}
	for _, key := range GenerateIDs("key", 4) {
		t.producers.Go(func() { t.runProducer(ctx, key) })
	}
	c.Cleanup(t.producers.Wait)
	return t
}

func (t *Traffic) runProducer(ctx context.Context, key string) {
	for index := 0; ; index++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(20 * time.Millisecond):
		}
		event := cloudevent.NewKeyed(key, index)
		response, err := t.c.TryPost(event.EncodeBinary())
		if err == nil && response.Status == http.StatusAccepted {
			t.mu.Lock()
			t.acceptedIDs = append(t.acceptedIDs, event.ID())
			t.mu.Unlock()
		}
	}
}

func (t *Traffic) countAccepted() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.acceptedIDs)
}

// WaitForProgress waits until ingress has accepted 40 more events.
func (t *Traffic) WaitForProgress() {
	t.c.Helper()
	target := t.countAccepted() + 40
	t.c.WaitUntil(func() error {
		if count := t.countAccepted(); count < target {
			return fmt.Errorf("ingress accepted %d events, expected %d", count, target)
		}
		return nil
	})
}

// Stop waits for the requests in flight, and returns the ids that got a 202.
func (t *Traffic) Stop() []string {
	t.cancel()
	t.producers.Wait()
	return t.acceptedIDs
}
