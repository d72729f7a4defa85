package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/engine/internal/policy"
)

// Stats counts a subscription's stored events. backend.Stats describes the counts that it shares.
type Stats struct {
	Backlog, PastEnd, Waiting, Parked, Lost int64
	// Malformed counts the records that this process parked because they were not CloudEvents.
	Malformed int64
	// Warning says that retention is about to remove pending events, or is empty.
	Warning string
}

// storedStats is Stats with the cursor's floor.
type storedStats struct {
	Stats
	floor backend.Seek
}

// GetStats may call the backend. The result can be up to a second old.
func (s *Subscription) GetStats(ctx context.Context) (Stats, error) {
	stats, err := s.readStats(ctx)
	return stats.Stats, err
}

func (s *Subscription) readStats(ctx context.Context) (storedStats, error) {
	log, cursor, err := s.getStorage()
	if err != nil {
		return storedStats{}, err
	}
	return s.statsCache.get(ctx, func() (storedStats, error) {
		s.mu.Lock()
		end := s.control.EndOffsets
		s.mu.Unlock()
		counts, err := cursor.GetStats(ctx, end)
		stats := storedStats{floor: counts.Floor, Stats: Stats{
			Backlog: counts.Backlog, PastEnd: counts.PastEnd, Waiting: counts.Waiting, Parked: counts.Parked, Lost: counts.Lost,
			Malformed: s.metrics.GetMalformedCount(),
		}}
		if err != nil || counts.Backlog+counts.Waiting == 0 {
			return stats, err
		}
		retention, err := s.topic.getRetentionState(ctx, log)
		stats.Warning = policy.GetRetentionWarning(retention.bounds, retention.nearMaxAge, counts.Floor.To)
		return stats, err
	})
}

// retentionState is what all of a topic's subscriptions need for their retention warnings.
type retentionState struct {
	bounds     backend.Bounds
	nearMaxAge backend.Offsets
}

func (t *Topic) getRetentionState(ctx context.Context, log backend.Log) (retentionState, error) {
	return t.retentionCache.get(ctx, func() (state retentionState, err error) {
		state.bounds, err = log.GetBounds(ctx)
		if maxAge := state.bounds.Retention.MaxAge; err == nil && maxAge > 0 {
			state.nearMaxAge, err = log.Locate(ctx, policy.GetRetentionWarningTime(maxAge, time.Now()))
		}
		return state, err
	})
}

const (
	// A cached value lasts cacheFactor times as long as it took to load, up to
	// maxCacheAge. However often it is asked for, loading takes a small share of the server.
	cacheFactor = 20
	maxCacheAge = time.Second
)

// cache holds one value, and loads it for one caller at a time. Its zero value is empty.
type cache[T any] struct {
	// generation changes with each invalidate, which thus does not wait for a load.
	generation atomic.Int64

	initOnce sync.Once
	// lock is a mutex that a caller can stop waiting for. It guards the fields below.
	lock            chan struct{}
	value           T
	valueGeneration int64
	expiry          time.Time
}

func (c *cache[T]) invalidate() { c.generation.Add(1) }

func (c *cache[T]) get(ctx context.Context, load func() (T, error)) (value T, err error) {
	c.initOnce.Do(func() { c.lock = make(chan struct{}, 1) })
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
	case <-ctx.Done():
		return value, ctx.Err()
	}
	start, generation := time.Now(), c.generation.Load()
	if generation == c.valueGeneration && start.Before(c.expiry) {
		return c.value, nil
	}
	value, err = load()
	if err == nil {
		c.value, c.valueGeneration = value, generation
		c.expiry = start.Add(min(cacheFactor*time.Since(start), maxCacheAge))
	}
	return value, err
}
