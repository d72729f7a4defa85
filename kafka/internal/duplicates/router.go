package duplicates

import (
	"context"
	"sync"
	"time"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/kafka/internal/record"
	"backstop.dev/kafka/internal/topics"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/event"
	"backstop.dev/shared/wake"
)

// syncTimeout bounds Sync. After it, a missed duplicate does less harm than a refused event.
const syncTimeout = 2 * time.Second

// Router indexes the partition of each event within the window, so that a duplicate
// with another key reaches its original's partition. It drops nothing, so a wrong
// result cannot lose an event.
type Router struct {
	client *client.Client
	topics *topics.Topics
	window time.Duration

	syncRequested, readAdvanced, partitionsChanged chan struct{}

	mu sync.Mutex
	// Two generations, each one window long, expire identities without a scan.
	current, previous map[event.Identity]original
	generationStart   time.Time
	// next holds the first unread offset by partition index.
	next map[int32]int64
	// nextSync is closed at the end of a sync round that has not started yet.
	nextSync chan struct{}
	// isLagging is true from a round that timed out to one that did not.
	isLagging bool
}

type original struct {
	accepted  int64
	partition int32
	// isStored is false until the record has been read from the log.
	isStored bool
}

// NewRouter returns a Router that works while Run runs.
func NewRouter(c *client.Client, t *topics.Topics, window time.Duration) *Router {
	return &Router{
		client: c, topics: t, window: window, next: map[int32]int64{}, nextSync: make(chan struct{}),
		syncRequested: make(chan struct{}, 1), readAdvanced: make(chan struct{}, 1), partitionsChanged: make(chan struct{}, 1),
	}
}

// Route returns the partition of e's original, or partition if e is the original.
// isStored is true for an event that was read from the log.
func (r *Router) Route(e *event.Event, partition int32, isStored bool) int32 {
	id, hasID := e.DeduplicationKey()
	if !hasID {
		return partition
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.generationStart) >= r.window {
		r.previous, r.current, r.generationStart = r.current, map[event.Identity]original{}, time.Now()
	}
	first, found := r.current[id]
	if !found {
		first, found = r.previous[id]
	}
	accepted := e.Accepted.UnixNano()
	// A write can fail, so a stored record takes precedence over one that was only routed.
	if found && time.Duration(accepted-first.accepted) < r.window && (first.isStored || !isStored) {
		return first.partition
	}
	r.current[id] = original{accepted, partition, isStored}
	return partition
}

// Sync returns once every event that was stored before the call is indexed, or at
// once while the Router is lagging. Concurrent calls share one request.
func (r *Router) Sync(ctx context.Context) {
	r.mu.Lock()
	done, isLagging := r.nextSync, r.isLagging
	r.mu.Unlock()
	if !isLagging {
		wake.Signal(r.syncRequested)
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}

// IsLagging reports whether the last sync round timed out.
func (r *Router) IsLagging() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.isLagging
}

// RefreshPartitions makes Run read partitions that were added to the log.
func (r *Router) RefreshPartitions() { wake.Signal(r.partitionsChanged) }

// Run reads every partition, from one window ago but not before floor, until ctx ends.
func (r *Router) Run(ctx context.Context, floor backend.Offsets, onError func(error)) {
	var syncRounds sync.WaitGroup
	defer syncRounds.Wait()
	syncRounds.Go(func() { r.runSyncRounds(ctx) })
	for {
		starts, err := r.client.Locate(ctx, time.Now().Add(-r.window).UnixMilli(), r.topics.ListLogPartitions()...)
		if err == nil {
			for i, start := range starts {
				r.advance(int32(i), max(start, floor.Get(int32(i))))
			}
			break
		}
		onError(err)
		if !wake.Sleep(ctx, client.RetryDelay) {
			return
		}
	}
	var decoder record.Decoder
	r.client.Follow(ctx, r.partitionsChanged, func() (requests []client.FetchRequest) {
		for _, p := range r.topics.ListLogPartitions() {
			requests = append(requests, client.FetchRequest{Partition: p, From: r.getNext(p.Index)})
		}
		return requests
	}, func(result *client.FetchResult) {
		onError(result.Err)
		for i := range result.Records {
			if e, progress, err := decoder.DecodeLogRecord(&result.Records[i], result.Index); err == nil && !progress.IsMalformed() {
				r.Route(e, result.Index, true)
			}
		}
		r.advance(result.Index, result.Next)
	})
}

func (r *Router) getNext(partition int32) int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.next[partition]
}

func (r *Router) advance(partition int32, next int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.next[partition] = next
	wake.Signal(r.readAdvanced)
}

func (r *Router) runSyncRounds(ctx context.Context) {
	for ctx.Err() == nil {
		r.mu.Lock()
		done := r.nextSync
		r.nextSync = make(chan struct{})
		r.mu.Unlock()
		isLagging := r.waitForEnds(ctx) != nil
		r.mu.Lock()
		r.isLagging = isLagging
		close(done)
		if isLagging { // the calls that arrived during this round do not wait for another
			close(r.nextSync)
			r.nextSync = make(chan struct{})
		}
		r.mu.Unlock()
		if isLagging {
			wake.Sleep(ctx, client.RetryDelay)
			continue
		}
		select {
		case <-r.syncRequested:
		case <-ctx.Done():
		}
	}
}

func (r *Router) waitForEnds(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	ends, err := r.client.GetEnds(ctx, r.topics.ListLogPartitions()...)
	for i, end := range ends {
		for err == nil && r.getNext(int32(i)) < end {
			select {
			case <-r.readAdvanced:
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
	}
	return err
}
