package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"backstop.dev/shared/event"
	"backstop.dev/shared/printable"
	"backstop.dev/shared/wake"
)

// minTrackedEvents is the minimum number of recent events whose attempts the sink counts.
const minTrackedEvents = 200_000

// sinkLimits are large enough for any request that a dispatcher can be configured to send.
var sinkLimits = event.Limits{EventBytes: 64 << 20, BatchBytes: 64 << 20, BatchEvents: 100_000, HeaderBytes: event.MaxHeadBytes}

// receiver is the sink's HTTP handler.
type receiver struct {
	options *sinkOptions
	out     io.Writer
	// complete closes once --count events have been accepted.
	complete chan struct{}

	mu sync.Mutex
	// When recent reaches minTrackedEvents it replaces older, which bounds memory.
	recent, older      map[[sha256.Size]byte]*seenEvent
	firstRequestAt     time.Time
	accepted, attempts int
}

// seenEvent is the delivery state of one event at one path.
type seenEvent struct {
	attempts      int
	lastAttemptAt time.Time
	accepted      bool
}

// attemptRecord is one attempt, as it is printed.
type attemptRecord struct {
	Time    time.Time `json:"time"`
	Path    string    `json:"path"`
	Status  int       `json:"status"`
	Attempt int       `json:"attempt"`
	// Gap is the seconds since the previous attempt.
	Gap   float64      `json:"gap,omitempty"`
	Event *event.Event `json:"event"`
}

func newReceiver(options *sinkOptions, out io.Writer) *receiver {
	return &receiver{options: options, out: out, complete: make(chan struct{}), recent: map[[sha256.Size]byte]*seenEvent{}}
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if request.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "post CloudEvents here", http.StatusMethodNotAllowed)
		return
	}
	var (
		b      event.Builder
		events []*event.Event
	)
	for name, values := range request.Header {
		for _, value := range values {
			b.Header([]byte(name), []byte(value))
		}
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, request.Body, int64(sinkLimits.BatchBytes)))
	if err == nil {
		events, err = b.Message(nil, body, sinkLimits)
	}
	if err != nil {
		r.printBadRequest(request.URL.Path, err)
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	status := r.recordRequest(request.URL.Path, events)
	if !wake.Sleep(request.Context(), r.options.delay) {
		status = http.StatusServiceUnavailable
	}
	if status == http.StatusAccepted {
		w.WriteHeader(status)
		return
	}
	if r.options.retryAfter != "" {
		w.Header().Set("Retry-After", r.options.retryAfter)
	}
	http.Error(w, "failing on request", status)
}

// recordRequest prints a request's events and returns its status, which applies to all of them.
func (r *receiver) recordRequest(path string, events []*event.Event) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	o, now := r.options, time.Now()
	if r.firstRequestAt.IsZero() {
		r.firstRequestAt = now
	}
	fail := o.fail || now.Sub(r.firstRequestAt) < o.failFor || rand.Float64() < o.failRate
	seenEvents := make([]*seenEvent, len(events))
	for i, e := range events {
		seenEvents[i] = r.getSeenEvent(path, e)
		fail = fail || seenEvents[i].attempts < o.failFirst
	}
	status := http.StatusAccepted
	if fail {
		status = o.status
	}
	for i, s := range seenEvents {
		a := attemptRecord{Time: now, Path: path, Status: status, Attempt: s.attempts + 1, Event: events[i]}
		if s.attempts > 0 {
			a.Gap = now.Sub(s.lastAttemptAt).Seconds()
		}
		r.printAttempt(a)
		s.attempts++
		s.lastAttemptAt = now
		r.attempts++
		if !fail && !s.accepted {
			s.accepted = true
			r.accepted++
			if r.accepted == o.count {
				close(r.complete)
			}
		}
	}
	return status
}

func (r *receiver) getSeenEvent(path string, e *event.Event) *seenEvent {
	key := sha256.Sum256(fmt.Appendf(nil, "%q%q%q", path, e.Get("source"), e.Get("id")))
	if s := r.recent[key]; s != nil {
		return s
	}
	s := r.older[key]
	if s == nil {
		s = &seenEvent{}
	}
	if len(r.recent) >= minTrackedEvents {
		r.older, r.recent = r.recent, map[[sha256.Size]byte]*seenEvent{}
	}
	r.recent[key] = s
	return s
}

const clockFormat = "15:04:05.000"

func (r *receiver) printAttempt(a attemptRecord) {
	if r.options.output.isJSON() {
		r.printJSON(a)
		return
	}
	gap := "-"
	if a.Attempt > 1 {
		gap = fmt.Sprintf("+%.3fs", a.Gap)
	}
	line := fmt.Sprintf("%s  %d  attempt %-2d %9s  %s", a.Time.Format(clockFormat), a.Status, a.Attempt, gap, printable.TruncateLine(a.Path, 80))
	for _, name := range []string{"type", "id", "backstopreason", "knativeerrorcode"} {
		if value, ok := a.Event.Attribute(name); ok {
			line += "  " + name + "=" + printable.TruncateLine(value, 80)
		}
	}
	if data := a.Event.Data; len(data) > 0 {
		line += "  " + printable.TruncateLine(string(data[:min(len(data), 512)]), 100)
	}
	fmt.Fprintln(r.out, line)
}

func (r *receiver) printBadRequest(path string, cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.options.output.isJSON() {
		r.printJSON(map[string]any{"time": time.Now(), "path": path, "status": http.StatusBadRequest, "error": cause.Error()})
		return
	}
	fmt.Fprintf(r.out, "%s  %d  %s  %s\n", time.Now().Format(clockFormat), http.StatusBadRequest, printable.TruncateLine(path, 80), printable.TruncateLine(cause.Error(), 300))
}

func (r *receiver) printJSON(value any) {
	line, err := json.Marshal(value)
	if err != nil {
		line = fmt.Appendf(nil, `{"error":%q}`, printable.EscapeLine(err.Error()))
	}
	fmt.Fprintln(r.out, printable.EscapeJSON(line))
}

func (r *receiver) getTotals() (accepted, attempts int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.accepted, r.attempts
}
