package upgrade

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"
)

const (
	// failureBody is the body of every error response.
	failureBody = "rejected"
	// failureDelay gives a dispatcher that ignores order the time to send the next
	// event of a key before the failed request is recorded.
	failureDelay = 50 * time.Millisecond
)

// subscriber is the subscriber and the dead letter sink of every scenario, each on its own path.
type subscriber struct {
	url string

	mu       sync.Mutex
	statuses map[requestKey]int
	received map[string][]message
}

type requestKey struct{ path, eventID string }

func (s *scenario) getSubscriberPath() string { return "/" + s.name }
func (s *scenario) getSinkPath() string       { return "/" + s.name + "/sink" }

// getRetryPath returns the destination of the scenario's waiting events.
func (s *scenario) getRetryPath() string {
	if s.hasSink {
		return s.getSinkPath()
	}
	return s.getSubscriberPath()
}

func startSubscriber(t *testing.T) *subscriber {
	s := &subscriber{statuses: map[requestKey]int{}, received: map[string][]message{}}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

// setStatus sets the response to one event on one path. Zero, the default, is 202.
func (s *subscriber) setStatus(path, eventID string, status int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.statuses[requestKey{path, eventID}] = status
}

func (s *subscriber) listReceived(path string) []message {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.received[path])
}

func (s *subscriber) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	m := parseMessage(r.Header, body)
	s.mu.Lock()
	status := s.statuses[requestKey{r.URL.Path, m.getID()}]
	s.mu.Unlock()
	if status > 0 {
		time.Sleep(failureDelay)
	}
	s.mu.Lock()
	s.received[r.URL.Path] = append(s.received[r.URL.Path], m)
	s.mu.Unlock()
	switch status {
	case 0:
		w.WriteHeader(http.StatusAccepted)
	case noResponse:
		<-r.Context().Done()
	default:
		w.WriteHeader(status)
		_, _ = io.WriteString(w, failureBody)
	}
}
