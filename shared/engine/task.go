package engine

import (
	"context"
	"sync"

	"backstop.dev/shared/model"
)

// task is a goroutine that can be stopped and waited for. Its zero value has stopped.
type task struct {
	cancel context.CancelFunc
	done   chan struct{}
}

// startTask calls run once after is closed.
func startTask(after <-chan struct{}, run func(context.Context)) task {
	ctx, cancel := context.WithCancel(context.Background())
	t := task{cancel, make(chan struct{})}
	go func() {
		defer close(t.done)
		if waitClosed(ctx, after) {
			run(ctx)
		}
	}()
	return t
}

func (t task) stop() {
	if t.cancel != nil {
		t.cancel()
		<-t.done
	}
}

// pendingShutdowns tracks the resources that are shutting down, so that a new one
// with the same name does not open the storage before they have closed it.
type pendingShutdowns struct {
	mu      sync.Mutex
	done    map[model.Ref]chan struct{}
	running sync.WaitGroup
}

func (p *pendingShutdowns) start(ref model.Ref, shutDown func()) {
	earlier, done := p.getDone(ref), make(chan struct{})
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.done == nil {
		p.done = map[model.Ref]chan struct{}{}
	}
	p.done[ref] = done
	p.running.Go(func() {
		shutDown()
		<-earlier
		p.mu.Lock()
		defer p.mu.Unlock()
		close(done)
		if p.done[ref] == done {
			delete(p.done, ref)
		}
	})
}

// getDone returns a channel that is closed once every shutdown of ref so far has finished.
func (p *pendingShutdowns) getDone(ref model.Ref) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	done := p.done[ref]
	if done == nil {
		done = make(chan struct{})
		close(done)
	}
	return done
}

func (p *pendingShutdowns) has(ref model.Ref) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.done[ref] != nil
}

func (p *pendingShutdowns) wait() { p.running.Wait() }

func newCloseContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), closeTimeout)
}

func newEditGraceContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), editGracePeriod)
}

// runConcurrently calls run for all items at once, and waits.
func runConcurrently[T any](items []T, run func(T)) {
	var running sync.WaitGroup
	for _, item := range items {
		running.Go(func() { run(item) })
	}
	running.Wait()
}

// waitClosed returns false if ctx ends before done is closed.
func waitClosed(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}

// isNewError reports whether err should be logged, given the previous error.
func isNewError(ctx context.Context, err, previous error) bool {
	return err != nil && ctx.Err() == nil && (previous == nil || err.Error() != previous.Error())
}
