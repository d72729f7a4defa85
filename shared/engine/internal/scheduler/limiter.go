package scheduler

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	// maxConnecting bounds the requests in the process that wait for a new
	// connection, beyond one for each subscription. Connecting slows down when the
	// processors are busy, so a burst opens more connections only if they would help.
	maxConnecting = 64
	// connectTimeout is how long a request counts against maxConnecting, so that an
	// unreachable host delays no other.
	connectTimeout = 500 * time.Millisecond
	maxStorageJobs = 8
)

// SharedLimits is the state that the limiters of a process share.
type SharedLimits struct {
	// OpenFiles is how many files the process may have open.
	OpenFiles int
	// OpenConnections counts the connections to destinations.
	OpenConnections   atomic.Int64
	SubscriptionCount atomic.Int64

	connectingCount atomic.Int32
}

// limiter makes every decision about how many of a subscription's jobs run, and
// how often. It sees each job start and finish. Scheduler.mu guards it.
type limiter struct {
	shared            *SharedLimits
	maxConcurrency    int
	requestsPerSecond float64
	tokens            *rate.Limiter // nil without a rate limit

	running         [jobKindCount]int
	connectingCount int
}

func (l *limiter) configure(maxConcurrency int, requestsPerSecond float64) {
	l.maxConcurrency = maxConcurrency
	if requestsPerSecond == l.requestsPerSecond {
		return
	}
	l.requestsPerSecond, l.tokens = requestsPerSecond, nil
	if requestsPerSecond > 0 {
		// A burst of 10 ms makes up for timers that fire late.
		l.tokens = rate.NewLimiter(rate.Limit(requestsPerSecond), 1+int(min(requestsPerSecond/100, 1e6)))
	}
}

func (l *limiter) start(j *Job)  { l.running[j.Kind]++ }
func (l *limiter) finish(j *Job) { l.running[j.Kind]-- }

// getFreeSlots returns how many more requests of a kind could start within a second.
func (l *limiter) getFreeSlots(kind JobKind) int {
	free := l.maxConcurrency - l.running[kind]
	if kind == SubscriberJob && l.tokens != nil {
		return int(min(float64(free), math.Ceil(l.requestsPerSecond)))
	}
	return free
}

// hasSlot reports whether another job may run. A job without an existing worker
// probably needs a new connection.
func (l *limiter) hasSlot(kind JobKind, hasWorker bool) bool {
	running := l.running[kind]
	switch {
	case kind == StorageJob:
		return running < maxStorageJobs
	case running >= l.maxConcurrency:
		return false
	case hasWorker:
		return true
	case kind == SubscriberJob && l.connectingCount > 0 && l.shared.connectingCount.Load() >= maxConnecting:
		return false
	}
	// Storage and ingress need files too. When open connections reach OpenFiles/2,
	// each subscription is limited to OpenFiles/4/SubscriptionCount requests.
	shared := l.shared
	return int(shared.OpenConnections.Load()) < shared.OpenFiles/2 ||
		running < max(shared.OpenFiles/4/int(max(shared.SubscriptionCount.Load(), 1)), 1)
}

// takeToken reports whether the rate limit allows a request now. If not, it sets dispatchTimer.
func (s *Scheduler) takeToken() bool {
	tokens := s.limiter.tokens
	if tokens == nil {
		return true
	}
	now := time.Now()
	if tokens.AllowN(now, 1) {
		return true
	}
	seconds := min((1-tokens.TokensAt(now))/s.limiter.requestsPerSecond, time.Hour.Seconds())
	s.dispatchTimer.set(now.Add(time.Duration(seconds*float64(time.Second)) + time.Microsecond))
	return false
}

// startConnecting counts a request against maxConnecting until the returned
// function is called or connectTimeout has passed.
func (s *Scheduler) startConnecting() func() {
	l := &s.limiter
	l.connectingCount++
	l.shared.connectingCount.Add(1)
	onConnected := sync.OnceFunc(func() {
		l.shared.connectingCount.Add(-1)
		s.mu.Lock()
		defer s.mu.Unlock()
		l.connectingCount--
		s.dispatch()
	})
	time.AfterFunc(connectTimeout, onConnected)
	return onConnected
}
