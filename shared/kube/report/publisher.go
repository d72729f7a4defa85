// Package report streams each dispatcher's state to the controller, which writes it to
// resource status. Dispatchers do not write status themselves.
//
// GET /reports returns one JSON statusUpdate per line. The first holds every report, later
// ones hold changes, and one without changes is a heartbeat.
package report

import (
	"encoding/json"
	"net/http"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"backstop.dev/shared/engine"
	"backstop.dev/shared/model"
)

// Path is the URL path of a dispatcher's StatusPublisher.
const Path = "/reports"

const (
	formatVersion     = 1
	heartbeatInterval = 3 * time.Second
)

// Report is the state of one resource in one replica.
type Report struct {
	UID types.UID `json:"uid"`
	// Revision is the applied revision, or empty while one is being applied.
	Revision string `json:"revision,omitempty"`
	// Error explains why events cannot be accepted or delivered.
	Error string `json:"error,omitempty"`
	// Released is true once a resource that is being deleted has been closed.
	Released bool `json:"released,omitempty"`

	Paused       bool                  `json:"paused,omitempty"`
	StartApplied string                `json:"startApplied,omitempty"`
	Problem      string                `json:"problem,omitempty"`
	Blocked      bool                  `json:"blocked,omitempty"`
	History      []engine.HistoryEntry `json:"history,omitempty"`
	// Warning reports that retention is about to remove pending events.
	Warning string `json:"warning,omitempty"`
}

type statusUpdate struct {
	Version int            `json:"version"`
	Changes []reportChange `json:"changes,omitempty"`
}

// reportChange has a nil Report if the resource was removed.
type reportChange struct {
	Ref    model.Ref `json:"ref"`
	Report *Report   `json:"report,omitempty"`
}

// StatusPublisher holds a dispatcher's reports and streams them. The zero value responds
// with 503 until the first Publish.
type StatusPublisher struct {
	mu      sync.Mutex
	reports map[model.Ref]*Report
	changed chan struct{}
}

// Publish replaces the reports. The caller must not modify the map afterwards.
func (p *StatusPublisher) Publish(reports map[model.Ref]*Report) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reports = reports
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}

func (p *StatusPublisher) getReports() (map[model.Ref]*Report, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.changed == nil {
		p.changed = make(chan struct{})
	}
	return p.reports, p.changed
}

// ServeHTTP streams updates until the client disconnects.
func (p *StatusPublisher) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/x-ndjson")
	stream, ticker := http.NewResponseController(w), time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	var sent map[model.Ref]*Report
	for heartbeatDue := true; ; {
		reports, changed := p.getReports()
		if reports == nil {
			http.Error(w, "the dispatcher is starting", http.StatusServiceUnavailable)
			return
		}
		if changes := diffReports(sent, reports); heartbeatDue || len(changes) > 0 {
			_ = stream.SetWriteDeadline(time.Now().Add(heartbeatTimeout)) // net/http's ResponseWriter supports deadlines
			if json.NewEncoder(w).Encode(statusUpdate{formatVersion, changes}) != nil || stream.Flush() != nil {
				return
			}
		}
		sent, heartbeatDue = reports, false
		select {
		case <-changed:
		case <-ticker.C:
			heartbeatDue = true
		case <-r.Context().Done():
			return
		}
	}
}

func diffReports(before, after map[model.Ref]*Report) (changes []reportChange) {
	for ref, report := range after {
		if !reflect.DeepEqual(before[ref], report) {
			changes = append(changes, reportChange{ref, report})
		}
	}
	for ref := range before {
		if after[ref] == nil {
			changes = append(changes, reportChange{Ref: ref})
		}
	}
	return changes
}
