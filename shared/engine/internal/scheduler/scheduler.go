// Package scheduler decides when each of a subscription's events is attempted.
//
// A prefetcher for each backend queue fetches no more events than can start, so
// that other replicas get the rest. An event waits in a key queue if it keeps an
// order, in the delay heap until it is due, and then in a ready queue. The batcher
// turns ready events into jobs as fast as the limiter allows.
package scheduler

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/engine/internal/policy"
	"backstop.dev/shared/queue"
)

const (
	// Retries past the end position stay in memory up to these limits. The others
	// go back to their queue, or they would use up the capacity for earlier retries.
	maxPastEndCount = 1000
	maxPastEndBytes = reservedBytes / 2
)

// WorkerPool runs jobs. The Scheduler calls it with its lock held.
type WorkerPool interface {
	// HasIdleWorker reports whether Run would reuse a worker, and so a connection.
	HasIdleWorker() bool
	// Run does not block. The worker calls Scheduler.Finish after the job.
	Run(*Job)
}

// Options configure a Scheduler.
type Options struct {
	Rules   *policy.Rules
	Limits  *SharedLimits
	Budgets [backend.QueueCount]*MemoryBudget
	Settler *Settler
	Workers WorkerPool
	// OnFetchError is called when a queue is no longer read because of an error.
	OnFetchError func(error)
}

// Scheduler holds a subscription's fetched deliveries until they are settled.
type Scheduler struct {
	options Options
	rules   atomic.Pointer[policy.Rules]

	// mu guards the fields below and those of the prefetchers. No backend call is
	// made while it is held.
	mu              sync.Mutex
	paused, stopped bool
	prefetchers     [backend.QueueCount]prefetcher
	// stopFetching cancels the running prefetchers, and fetchingDone is closed once
	// they have suspended their readers.
	stopFetching context.CancelFunc
	fetchingDone chan struct{}

	// Each delivery that is in no job is in one of these.
	ready     [backend.QueueCount]readyQueue
	keyQueues map[policy.OrderKey]*keyQueue
	delayed   delayHeap
	storage   queue.Queue[Item] // these need no request
	pastEnd   []*backend.Delivery

	pastEndBytes int
	// lastQueue is where the last event for the subscriber came from.
	lastQueue backend.Queue
	limiter   limiter
	// delayTimer fires when the first of delayed is due, and dispatchTimer when a
	// batch is old enough or the rate limit allows a request.
	delayTimer, dispatchTimer timer
}

// New returns a Scheduler that is paused.
func New(o Options) *Scheduler {
	s := &Scheduler{options: o, paused: true, keyQueues: map[policy.OrderKey]*keyQueue{}, limiter: limiter{shared: o.Limits}}
	s.stopFetching, s.fetchingDone = func() {}, make(chan struct{})
	close(s.fetchingDone)
	for q := range backend.QueueCount {
		p := &s.prefetchers[q]
		*p = prefetcher{scheduler: s, queue: q, budget: o.Budgets[q], wakeup: make(chan struct{}, 1)}
		p.stallTimer = timer{lock: &s.mu, onFire: p.checkStalled}
	}
	s.delayTimer = timer{lock: &s.mu, onFire: s.promoteDue}
	s.dispatchTimer = timer{lock: &s.mu, onFire: s.dispatch}
	s.SetRules(o.Rules)
	return s
}

// SetRules applies an edit. The Range and the Order must not change.
func (s *Scheduler) SetRules(rules *policy.Rules) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rules.Store(rules)
	s.limiter.configure(rules.MaxConcurrency, rules.RateLimit)
	s.dispatch()
}

// SetPaused stops or resumes fetching and requests. No request starts after a
// pause has returned. A pause releases the deliveries that keep no order.
func (s *Scheduler) SetPaused(paused bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.paused == paused || s.stopped {
		return
	}
	s.paused = paused
	if paused {
		s.stopFetching()
		s.releaseFunc(isUnordered)
	} else {
		s.startPrefetchers()
	}
	s.dispatch()
}

func isUnordered(d *backend.Delivery) bool { return !d.InOrder }

// GetSuspended returns a channel that is closed once a pause has suspended the readers.
func (s *Scheduler) GetSuspended() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.paused {
		return s.fetchingDone
	}
	closed := make(chan struct{})
	close(closed)
	return closed
}

// RestartPrefetchers makes the Scheduler read a reader that was added to its Settler.
func (s *Scheduler) RestartPrefetchers() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.paused && !s.stopped {
		s.stopFetching()
		s.startPrefetchers()
	}
}

// GetInFlight returns the number of running requests to the subscriber.
func (s *Scheduler) GetInFlight() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.limiter.running[SubscriberJob]
}

// ReleaseRevoked releases the deliveries whose claim has ended.
func (s *Scheduler) ReleaseRevoked() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releaseFunc((*backend.Delivery).IsRevoked)
	s.dispatch()
}

// Stop makes the Scheduler start no more jobs. The channel is closed once its
// prefetchers have returned.
func (s *Scheduler) Stop() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
	s.stopFetching()
	return s.fetchingDone
}

// Close returns the Scheduler's memory to the budgets. It follows Stop and the end of every job.
func (s *Scheduler) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.delayTimer.stop()
	s.dispatchTimer.stop()
	for i := range s.prefetchers {
		p := &s.prefetchers[i]
		p.addHeld(-p.heldCount, -p.heldBytes)
	}
}

// admit puts a fetched delivery where its route needs it.
func (s *Scheduler) admit(d *backend.Delivery, now time.Time) {
	rules := s.rules.Load()
	route := rules.GetRoute(d, now)
	if s.paused && isUnordered(d) {
		route = policy.ToBackend
	}
	switch route {
	case policy.ToSubscriber, policy.ToSink:
		if key, ordered := rules.GetOrderKey(d); ordered {
			s.appendToKeyQueue(key, d, now)
		} else {
			s.schedule(readyEntry{delivery: d}, now)
		}
	case policy.PastEnd:
		s.holdPastEnd(d)
	default:
		s.storage.Push(newItem(d, route, nil))
	}
}

func (s *Scheduler) holdPastEnd(d *backend.Delivery) {
	isFull := len(s.pastEnd) >= maxPastEndCount || s.pastEndBytes+d.Event.Size() > maxPastEndBytes
	if isFull && d.Progress.Attempts > 0 && !d.InOrder {
		s.storage.Push(newItem(d, policy.PastEnd, nil))
		return
	}
	s.pastEnd = append(s.pastEnd, d)
	s.pastEndBytes += d.Event.Size()
}

// dispatch runs every job that may start, and wakes each prefetcher that has capacity again.
func (s *Scheduler) dispatch() {
	for {
		j := s.takeJob(false)
		if j == nil {
			break
		}
		s.options.Workers.Run(j)
	}
	for i := range s.prefetchers {
		s.prefetchers[i].wakeIfCapacity()
	}
}

// Finish frees what a settled job held, and returns the worker's next job. If there
// is none it calls markIdle, before any other job can start, and returns nil.
func (s *Scheduler) Finish(j *Job, markIdle func()) *Job {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limiter.finish(j)
	hasRevoked := false
	for _, item := range slices.Backward(j.Items) {
		if item.Action == policy.RetryInPlace {
			item.keyQueue.pushFront(item.Delivery)
			hasRevoked = hasRevoked || item.IsRevoked()
		} else {
			s.prefetchers[item.source].addHeld(-1, -item.size)
		}
	}
	if len(j.keyQueues) > 0 {
		now := time.Now()
		for _, q := range j.keyQueues {
			s.scheduleKeyQueue(q, now)
		}
	}
	if hasRevoked {
		s.releaseFunc((*backend.Delivery).IsRevoked)
	}
	j.recycle()
	next := s.takeJob(true)
	s.dispatch()
	if next == nil {
		markIdle()
	}
	return next
}

// releaseFunc turns the deliveries that selects returns true for into storage jobs
// that release them. Deliveries in a running job are not affected.
func (s *Scheduler) releaseFunc(selects func(*backend.Delivery) bool) {
	release := func(d *backend.Delivery) bool {
		selected := selects(d)
		if selected {
			s.storage.Push(newItem(d, policy.ToBackend, nil))
		}
		return selected
	}
	s.pastEnd = slices.DeleteFunc(s.pastEnd, func(d *backend.Delivery) bool {
		if !release(d) {
			return false
		}
		s.pastEndBytes -= d.Event.Size()
		return true
	})
	// A key queue that loses a delivery may have a new head, so it is scheduled anew.
	changed := map[*keyQueue]bool{}
	for _, q := range s.keyQueues {
		if q.deleteFunc(release) && q.state != inJob {
			changed[q] = true
		}
	}
	remove := func(e readyEntry) bool { return changed[e.keyQueue] || e.delivery != nil && release(e.delivery) }
	s.delayed.deleteFunc(remove)
	for i := range s.ready {
		s.ready[i].deleteFunc(remove)
	}
	now := time.Now()
	for q := range changed {
		s.scheduleKeyQueue(q, now)
	}
}
