package executor

import (
	"sync"
	"time"

	"backstop.dev/shared/engine/internal/scheduler"
)

// idleTimeout is the longest that a worker waits for a job. Workers are reused
// because growing a new goroutine's stack costs more than the engine's own work.
const idleTimeout = 5 * time.Second

// WorkerPool implements scheduler.WorkerPool with a goroutine for each running job.
type WorkerPool struct {
	Executor  *Executor
	Settler   *scheduler.Settler
	Scheduler *scheduler.Scheduler

	workers sync.WaitGroup

	// mu is taken after the Scheduler's lock.
	mu sync.Mutex
	// idle has the inbox of each idle worker, the most recently used last.
	idle      []chan *scheduler.Job
	idleTimer *time.Timer
	stopped   bool
}

// HasIdleWorker implements scheduler.WorkerPool.
func (p *WorkerPool) HasIdleWorker() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.idle) > 0
}

// Run implements scheduler.WorkerPool.
func (p *WorkerPool) Run(j *scheduler.Job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		p.idle[last] <- j
		p.idle = p.idle[:last]
		return
	}
	p.workers.Go(func() { p.runWorker(j) })
}

// Wait returns once every job has finished. It follows Scheduler.Stop.
func (p *WorkerPool) Wait() {
	p.mu.Lock()
	p.stopped = true
	p.mu.Unlock()
	p.stopIdleWorkers()
	p.workers.Wait()
}

func (p *WorkerPool) runWorker(j *scheduler.Job) {
	var s scratch
	inbox := make(chan *scheduler.Job, 1)
	markIdle := func() { p.markIdle(inbox) }
	for j != nil {
		p.Executor.execute(j, &s)
		if j.OnConnected != nil {
			j.OnConnected()
		}
		p.Settler.Settle(j)
		j = p.Scheduler.Finish(j, markIdle)
		if j == nil {
			j = <-inbox
		}
	}
}

func (p *WorkerPool) markIdle(inbox chan *scheduler.Job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		close(inbox)
		return
	}
	p.idle = append(p.idle, inbox)
	if p.idleTimer == nil {
		p.idleTimer = time.AfterFunc(idleTimeout, p.stopIdleWorkers)
	}
}

func (p *WorkerPool) stopIdleWorkers() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, inbox := range p.idle {
		close(inbox)
	}
	if p.idleTimer != nil {
		p.idleTimer.Stop()
	}
	p.idle, p.idleTimer = nil, nil
}
