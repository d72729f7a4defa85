package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/engine/internal/executor"
	"backstop.dev/shared/engine/internal/policy"
	"backstop.dev/shared/engine/internal/scheduler"
	"backstop.dev/shared/model"
	"backstop.dev/shared/wake"
)

// backendErrorLogInterval is how often a subscription logs that it cannot settle.
const backendErrorLogInterval = 30 * time.Second

// pipeline joins a cursor's readers, a scheduler and an executor. It serves one
// range of the log in one order, and is replaced when either changes.
type pipeline struct {
	subscription *Subscription
	logRange     policy.Range
	order        model.Order

	settler   *scheduler.Settler
	scheduler *scheduler.Scheduler
	executor  *executor.Executor
	workers   *executor.WorkerPool
	// A stop that runs out of time calls these, in this order.
	abortRequests, abortSettling context.CancelFunc

	mu       sync.Mutex
	fetchErr error
}

// newPipeline returns a pipeline that is paused and has no open reader.
func newPipeline(s *Subscription, spec *model.Subscription, rules *policy.Rules) *pipeline {
	e := s.topic.engine
	requests, abortRequests := context.WithCancel(context.Background())
	settling, abortSettling := context.WithCancel(context.Background())
	p := &pipeline{subscription: s, logRange: rules.Range, order: rules.Order, abortRequests: abortRequests, abortSettling: abortSettling}

	errorLog := &rate.Sometimes{Interval: backendErrorLogInterval}
	p.settler = scheduler.NewSettler(settling, s.cursor, func(err error) {
		errorLog.Do(func() { s.logger.Warn("cannot store the result of an attempt; trying again", "error", err) })
	})
	p.executor = executor.New(requests, executor.Options{
		Topic: s.topic.ref, Subscription: s.ref, Metrics: s.metrics, Tracer: e.options.Tracer, Sender: e.options.Sender,
		FindTopic: func(ref model.Ref) executor.Topic {
			if t := e.Topic(ref); t != nil {
				return t
			}
			return nil
		},
	})
	budgets := [...]*scheduler.MemoryBudget{backend.LogQueue: &e.durableBudget, backend.Retries: &e.durableBudget, backend.DeadLetters: &e.deadLetterBudget}
	if s.topic.isVolatile() {
		budgets[backend.LogQueue], budgets[backend.Retries] = &e.volatileBudget, &e.volatileBudget
	}
	p.workers = &executor.WorkerPool{Executor: p.executor, Settler: p.settler}
	p.scheduler = scheduler.New(scheduler.Options{
		Rules: rules, Limits: &e.limits, Budgets: budgets, Settler: p.settler, Workers: p.workers, OnFetchError: p.setFetchError,
	})
	p.workers.Scheduler = p.scheduler
	p.applyRules(spec, rules)
	return p
}

// openReaders opens those that are needed and not open yet.
func (p *pipeline) openReaders(ctx context.Context, hasDeadLetterQueue bool) error {
	options := backend.ReadOptions{
		Seek: p.logRange.Seek, End: p.logRange.End, Ordered: p.order != model.Unordered,
		OnRevoke:  func() { go p.scheduler.ReleaseRevoked() },
		ReadAhead: &p.subscription.topic.engine.readAheadBudget,
	}
	for q := range backend.QueueCount {
		if p.settler.GetReader(q) != nil || q == backend.DeadLetters && !hasDeadLetterQueue {
			continue
		}
		if err := p.settler.OpenReader(ctx, q, options); err != nil {
			return err
		}
		p.scheduler.RestartPrefetchers()
	}
	return nil
}

func (p *pipeline) canApply(rules *policy.Rules) bool {
	return p.logRange.Equal(rules.Range) && p.order == rules.Order
}

func (p *pipeline) applyRules(spec *model.Subscription, rules *policy.Rules) {
	reply := spec.Reply
	if t := p.subscription.topic; t.Spec().Broker {
		reply = &model.Destination{URL: "/" + t.ref.Namespace + "/" + t.ref.Name, Topic: &t.ref}
	}
	p.executor.Configure(rules, spec, reply)
	p.scheduler.SetRules(rules)
}

// setFetchError keeps the first error, but prefers one that needs the readers reopened.
func (p *pipeline) setFetchError(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fetchErr == nil || errors.Is(p.fetchErr, backend.ErrNewerFormat) {
		p.fetchErr = err
	}
	wake.Signal(p.subscription.edited)
}

func (p *pipeline) getFetchError() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.fetchErr
}

// stop lets requests run until grace ends, gives their results editGracePeriod more
// to be stored, and releases every other delivery.
func (p *pipeline) stop(grace context.Context) {
	prefetchersDone := p.scheduler.Stop()
	finished, markFinished := context.WithCancel(context.Background())
	go func() {
		if !waitClosed(grace, finished.Done()) {
			p.abortRequests()
			wake.Sleep(finished, editGracePeriod)
		}
		p.abortRequests()
		p.abortSettling()
	}()
	<-prefetchersDone
	p.workers.Wait()
	markFinished()
	p.executor.Close()
	p.scheduler.Close()

	ctx, cancel := newCloseContext()
	defer cancel()
	if err := p.settler.CloseReaders(ctx); err != nil {
		p.subscription.logger.Warn("cannot store the last results; those events will be sent again", "error", err)
	}
}
