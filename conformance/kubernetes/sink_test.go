package kubernetes_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// sink is a subscriber on loopback.
type sink struct {
	*httptest.Server
	t *testing.T
	// status is the response status.
	status atomic.Int64

	mu       sync.Mutex
	requests []receivedRequest
}

type receivedRequest struct {
	http.Header
	at time.Time
}

func (n *tenant) newUnstartedSink(status int) *sink {
	s := &sink{t: n.T}
	s.status.Store(int64(status))
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.requests = append(s.requests, receivedRequest{r.Header, time.Now()})
		w.WriteHeader(int(s.status.Load()))
	}))
	n.Cleanup(s.Close)
	return s
}

func (n *tenant) startSink(status int) *sink {
	s := n.newUnstartedSink(status)
	s.Start()
	return s
}

func (s *sink) getDestination() fields { return fields{"uri": s.URL} }

func (s *sink) listRequests(id string) []receivedRequest {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.requests), func(a receivedRequest) bool { return a.Get("Ce-Id") != id })
}

// waitForRequests waits until an event has arrived at least requestCount times.
func (s *sink) waitForRequests(id string, requestCount int) []receivedRequest {
	s.t.Helper()
	waitUntil(s.t, func() error {
		if got := len(s.listRequests(id)); got < requestCount {
			return fmt.Errorf("%s has arrived %d times, expected %d", id, got, requestCount)
		}
		return nil
	})
	return s.listRequests(id)
}

// assertRequestCount checks that an event has arrived exactly requestCount times after a quiet period of 700 ms.
func (s *sink) assertRequestCount(id string, requestCount int) {
	s.t.Helper()
	time.Sleep(700 * time.Millisecond)
	if got := len(s.listRequests(id)); got != requestCount {
		s.t.Errorf("%s has arrived %d times, expected %d", id, got, requestCount)
	}
}

// assertCappedRetries checks a subscriber whose backoffDelay is an hour, and whose cap is 0.3 s.
func (s *sink) assertCappedRetries(id string) {
	s.t.Helper()
	attempts := s.waitForRequests(id, 3)
	for i := 1; i < 3; i++ {
		if gap := attempts[i].at.Sub(attempts[i-1].at); gap < 300*time.Millisecond {
			s.t.Errorf("retry %d of %s arrived after %v, before its wait had ended", i, id, gap)
		}
	}
}

// hourlyRetryPolicy delays a retry beyond the end of any test, unless backoffMax caps it.
var hourlyRetryPolicy = fields{"retry": 2, "backoffPolicy": "exponential", "backoffDelay": "PT1H"}

const shortBackoffMax = "PT0.3S"
