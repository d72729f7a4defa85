package report

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"backstop.dev/shared/model"
	"backstop.dev/shared/wake"
)

// heartbeatTimeout is the time without an update after which a replica counts as unreachable.
const heartbeatTimeout = 15 * time.Second

// reconnectDelay is the wait before a failed status stream is opened again.
const reconnectDelay = 200 * time.Millisecond

// Pod is a dispatcher replica and its status address.
type Pod struct {
	Name, Address string
	// Serving is true while the pod is a ready endpoint of its Service.
	Serving bool
}

// StatusCollector reads the status streams of all of a backend's dispatchers.
type StatusCollector struct {
	// OnChange is called when one resource's report changes, and OnChangeAll when any may
	// have. Both may be called with mu held, and must not block.
	OnChange    func(model.Ref)
	OnChangeAll func()
	Log         *slog.Logger

	mu       sync.Mutex
	replicas map[string]*replica
}

type replica struct {
	Pod
	stop context.CancelFunc
	// reports is nil while the stream is disconnected.
	reports map[model.Ref]*Report
	// unreachableErr is the stream's error, once heartbeatTimeout has passed without an update.
	unreachableErr error
}

// SetPods starts reading from each new pod, until ctx ends, and stops reading from those
// not in pods.
func (c *StatusCollector) SetPods(ctx context.Context, pods []Pod) {
	c.mu.Lock()
	defer c.mu.Unlock()
	old, changed := c.replicas, false
	c.replicas = map[string]*replica{}
	for _, pod := range pods {
		current := old[pod.Name]
		if current != nil && current.Address == pod.Address {
			delete(old, pod.Name)
		} else {
			watchCtx, stop := context.WithCancel(ctx)
			current = &replica{Pod: Pod{Name: pod.Name, Address: pod.Address}, stop: stop}
			go c.watchReplica(watchCtx, current)
		}
		changed = changed || current.Serving != pod.Serving
		current.Serving = pod.Serving
		c.replicas[pod.Name] = current
	}
	for _, removed := range old {
		removed.stop()
	}
	if changed || len(old) > 0 {
		c.OnChangeAll()
	}
}

func (c *StatusCollector) watchReplica(ctx context.Context, target *replica) {
	for lastUpdate := time.Now(); ctx.Err() == nil; {
		err := c.readStream(ctx, target, func() { lastUpdate = time.Now() })
		c.mu.Lock()
		changed := target.reports != nil
		target.reports = nil
		if target.unreachableErr == nil && time.Since(lastUpdate) >= heartbeatTimeout {
			target.unreachableErr, changed = err, true
			c.Log.Warn("cannot reach a dispatcher", "pod", target.Name, "error", err)
		}
		c.mu.Unlock()
		if changed {
			c.OnChangeAll()
		}
		wake.Sleep(ctx, reconnectDelay)
	}
}

// podClient ignores the proxy environment variables, because it connects to pod IPs.
var podClient = &http.Client{Transport: &http.Transport{}}

func (c *StatusCollector) readStream(ctx context.Context, target *replica, onUpdate func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(heartbeatTimeout, cancel)
	defer watchdog.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+target.Address+Path, nil)
	if err != nil {
		return err
	}
	response, err := podClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("unexpected HTTP status %s", response.Status)
	}
	for decoder := json.NewDecoder(response.Body); ; {
		var update statusUpdate
		if err := decoder.Decode(&update); err != nil {
			return err
		}
		if update.Version != formatVersion {
			return fmt.Errorf("it reports in format %d, and this release reads format %d", update.Version, formatVersion)
		}
		onUpdate()
		watchdog.Reset(heartbeatTimeout)
		c.applyChanges(target, update.Changes)
	}
}

func (c *StatusCollector) applyChanges(source *replica, changes []reportChange) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if source.reports == nil {
		source.reports, source.unreachableErr = map[model.Ref]*Report{}, nil
		c.OnChangeAll()
	}
	for _, change := range changes {
		if change.Report == nil {
			delete(source.reports, change.Ref)
		} else {
			source.reports[change.Ref] = change.Report
		}
		c.OnChange(change.Ref)
	}
}

// State is the progress of all replicas in applying a revision of a resource.
type State int

// The states, in increasing precedence: GetStatus returns the highest of any replica.
const (
	// Applied means that every serving replica has applied the revision.
	Applied State = iota
	// AwaitingReport means that a replica's stream is not connected, and the others have
	// applied the revision.
	AwaitingReport
	// Applying means that a replica has not applied the revision yet.
	Applying
	// Failing means that a replica has an error, or cannot be reached.
	Failing
	// Unavailable means that no replica serves.
	Unavailable
)

// AggregateStatus combines the replicas' reports on one resource.
type AggregateStatus struct {
	State   State
	Message string
	// Report comes from a replica that has applied the revision, if any has.
	Report
}

// GetStatus returns how far the serving replicas have applied revision.
func (c *StatusCollector) GetStatus(ref model.Ref, uid types.UID, revision string) AggregateStatus {
	c.mu.Lock()
	defer c.mu.Unlock()
	var status AggregateStatus
	raiseState := func(state State, message string) {
		if state > status.State {
			status.State, status.Message = state, message
		}
	}
	serving := false
	for _, name := range slices.Sorted(maps.Keys(c.replicas)) {
		replica := c.replicas[name]
		if !replica.Serving {
			continue
		}
		serving = true
		switch report := replica.reports[ref]; {
		case replica.unreachableErr != nil:
			raiseState(Failing, fmt.Sprintf("the controller cannot reach %s: %v", name, replica.unreachableErr))
		case replica.reports == nil:
			raiseState(AwaitingReport, "waiting for a dispatcher's first report")
		case report != nil && report.UID == uid && report.Error != "":
			raiseState(Failing, report.Error)
		case report == nil || report.Revision != revision:
			raiseState(Applying, "the dispatcher is applying it")
		case status.Revision == "":
			status.Report = *report
		case report.Paused != status.Paused:
			raiseState(Applying, "a pause or resume has yet to reach every replica")
		}
	}
	if !serving {
		raiseState(Unavailable, "no dispatcher is ready")
	}
	return status
}

// IsReleased reports whether no replica still uses a resource that is being deleted.
func (c *StatusCollector) IsReleased(ref model.Ref, uid types.UID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, replica := range c.replicas {
		report := replica.reports[ref]
		if (replica.Serving || replica.reports != nil) && (report == nil || report.UID != uid || !report.Released) {
			return false
		}
	}
	return true
}
