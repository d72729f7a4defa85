package scheduler

import (
	"context"
	"errors"
	"sync"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/wake"
)

const (
	maxFetchCount = 1024
	// minWindow is how many events a prefetcher may hold, unless its requests can
	// take more. They are in a request, in a batch, not yet due, or behind their key.
	minWindow = 10_000
	// stallTimeout is how long a reader may go without a Fetch before it is suspended.
	stallTimeout = 2 * time.Second
	// budgetPollInterval is how often a prefetcher checks whether other
	// subscriptions have returned shared bytes, which nothing signals.
	budgetPollInterval = 250 * time.Millisecond
	suspendTimeout     = 5 * time.Second
)

// prefetcher reads one backend queue. Each queue has its own window and budget, so
// that events which cannot go on in one never keep out those of another.
type prefetcher struct {
	scheduler *Scheduler
	queue     backend.Queue
	budget    *MemoryBudget
	wakeup    chan struct{}

	// Scheduler.mu guards these.
	heldCount, heldBytes int
	isWaiting            bool
	// grantedCount is the capacity that the prefetcher was woken for. It may fetch that
	// many even if another queue has taken the slots since, or that queue could starve it.
	grantedCount int
	// stallTimer sets isStalled if hasFetched is still false when it fires.
	stallTimer            timer
	hasFetched, isStalled bool
}

// startPrefetchers starts a goroutine for each open reader, once the previous ones have returned.
func (s *Scheduler) startPrefetchers() {
	ctx, cancel := context.WithCancel(context.Background())
	previous, done := s.fetchingDone, make(chan struct{})
	s.stopFetching, s.fetchingDone = cancel, done
	go func() {
		<-previous
		var others sync.WaitGroup
		for _, q := range []backend.Queue{backend.Retries, backend.DeadLetters} {
			if reader := s.options.Settler.GetReader(q); reader != nil {
				others.Go(func() { s.prefetchers[q].run(ctx, reader) })
			}
		}
		s.prefetchers[backend.LogQueue].run(ctx, s.options.Settler.GetReader(backend.LogQueue))
		others.Wait()
		close(done)
	}()
}

func (p *prefetcher) run(ctx context.Context, reader backend.Reader) {
	s := p.scheduler
	err := p.fetchUntilDone(ctx, reader)
	s.mu.Lock()
	p.isWaiting, p.isStalled = false, false
	p.stallTimer.stop()
	stopped := s.stopped
	s.mu.Unlock()
	if ctx.Err() == nil {
		s.options.OnFetchError(err)
	}
	// In the other cases the reader is about to be closed.
	if !stopped && (ctx.Err() != nil || errors.Is(err, backend.ErrNewerFormat)) {
		p.suspend(reader)
	}
}

func (p *prefetcher) fetchUntilDone(ctx context.Context, reader backend.Reader) (err error) {
	s := p.scheduler
	var fetched []*backend.Delivery
	s.mu.Lock()
	defer s.mu.Unlock()
	for err == nil && ctx.Err() == nil {
		maxCount, maxBytes := p.getCapacity()
		maxCount, p.grantedCount = max(maxCount, p.grantedCount), 0
		if maxCount <= 0 || maxBytes <= 0 {
			p.waitForCapacity(ctx, reader, maxCount > 0)
			continue
		}
		p.isWaiting, p.hasFetched = false, true
		s.mu.Unlock()
		fetched, err = reader.Fetch(ctx, fetched[:0], maxCount, maxBytes)
		kept := p.ackDiscarded(fetched)
		s.mu.Lock()
		now, bytes := time.Now(), 0
		for _, d := range kept {
			bytes += d.Event.Size()
			s.admit(d, now)
		}
		p.addHeld(len(kept), bytes)
		clear(fetched)
		s.dispatch()
	}
	return err
}

// ackDiscarded makes the final filter check, and returns the deliveries that pass.
// It runs without Scheduler.mu, since a filter can be slow.
func (p *prefetcher) ackDiscarded(fetched []*backend.Delivery) (kept []*backend.Delivery) {
	rules := p.scheduler.rules.Load()
	var discarded []*backend.Delivery
	kept = fetched[:0]
	for _, d := range fetched {
		d.Queue = p.queue
		if rules.IsDiscarded(d) {
			discarded = append(discarded, d)
		} else {
			kept = append(kept, d)
		}
	}
	if discarded != nil {
		p.scheduler.options.Settler.ack(discarded)
	}
	return kept
}

// getCapacity returns how much the next Fetch may ask for: no more than can start now.
func (p *prefetcher) getCapacity() (count, bytes int) {
	s := p.scheduler
	rules := s.rules.Load()
	kind, batchSize := SubscriberJob, rules.MaxBatchSize
	if p.queue == backend.DeadLetters {
		kind, batchSize = SinkJob, 1
	}
	window := max(minWindow, rules.MaxConcurrency*batchSize)
	freeSlots := s.limiter.getFreeSlots(kind)
	// Finish refills each slot from the ready events. While the other queue has some,
	// this one would never see a free slot.
	if kind == SubscriberJob && s.ready[backend.LogQueue].eventCount+s.ready[backend.Retries].eventCount > s.ready[p.queue].eventCount {
		freeSlots = max(freeSlots, 1)
	}
	count = min(freeSlots*batchSize-s.ready[p.queue].eventCount, window-p.heldCount, maxFetchCount)
	return count, p.budget.getAvailable(p.heldBytes)
}

// waitForCapacity releases Scheduler.mu until there may be capacity again.
func (p *prefetcher) waitForCapacity(ctx context.Context, reader backend.Reader, lacksOnlyBytes bool) {
	if p.hasFetched && !p.stallTimer.isSet() {
		p.startStallTimer()
	}
	isStalled := p.isStalled
	p.isWaiting, p.isStalled = true, false
	p.scheduler.mu.Unlock()
	defer p.scheduler.mu.Lock()
	if isStalled {
		p.suspend(reader)
	}
	var poll <-chan time.Time
	if lacksOnlyBytes {
		poll = time.After(budgetPollInterval)
	}
	select {
	case <-p.wakeup:
	case <-poll:
	case <-ctx.Done():
	}
}

// startStallTimer runs at most once in each stallTimeout, however often a busy prefetcher waits.
func (p *prefetcher) startStallTimer() {
	p.hasFetched = false
	p.stallTimer.set(time.Now().Add(stallTimeout))
}

func (p *prefetcher) checkStalled() {
	switch {
	case !p.isWaiting:
	case p.hasFetched:
		p.startStallTimer()
	default:
		p.isStalled = true
		wake.Signal(p.wakeup)
	}
}

// suspend does not retry: a reader that fails to suspend only holds its events for longer.
func (p *prefetcher) suspend(reader backend.Reader) {
	settler := p.scheduler.options.Settler
	ctx, cancel := context.WithTimeout(settler.ctx, suspendTimeout)
	defer cancel()
	if err := reader.Suspend(ctx); err != nil {
		settler.onError(err)
	}
}

func (p *prefetcher) wakeIfCapacity() {
	if !p.isWaiting {
		return
	}
	if count, bytes := p.getCapacity(); count > 0 && bytes > 0 {
		p.isWaiting, p.grantedCount = false, count
		wake.Signal(p.wakeup)
	}
}

func (p *prefetcher) addHeld(count, bytes int) {
	p.budget.update(p.heldBytes, p.heldBytes+bytes)
	p.heldCount += count
	p.heldBytes += bytes
}
