package scheduler

import (
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/engine/internal/policy"
)

const (
	// maxBatchBytes bounds the events of a job, before JSON encoding. A larger event
	// gets a job of its own.
	maxBatchBytes = 4 << 20
	// retryBatchWait is how long a retry waits for the rest of its batch.
	retryBatchWait = 20 * time.Millisecond
	// maxStorageItems bounds the deliveries of a StorageJob.
	maxStorageItems = 512
)

// takeJob returns a job that may start now, or nil. hasWorker is true if the caller will run it.
func (s *Scheduler) takeJob(hasWorker bool) *Job {
	freshCount, retryCount := s.ready[backend.LogQueue].eventCount, s.ready[backend.Retries].eventCount
	deadLetters := &s.ready[backend.DeadLetters]
	if s.stopped || freshCount+retryCount+deadLetters.eventCount+s.storage.Len() == 0 {
		return nil
	}
	hasWorker = hasWorker || s.options.Workers.HasIdleWorker()
	var j *Job
	switch {
	case s.storage.Len() > 0 && s.limiter.hasSlot(StorageJob, hasWorker):
		j = newJob(StorageJob)
		for bytes := 0; s.storage.Len() > 0 && len(j.Items) < maxStorageItems && bytes < maxBatchBytes; {
			item := s.storage.Pop()
			j.Items, bytes = append(j.Items, item), bytes+item.size
		}
	case s.paused:
		return nil
	case deadLetters.eventCount > 0 && s.limiter.hasSlot(SinkJob, hasWorker):
		j = newJob(SinkJob)
		j.Items = append(j.Items, newItem(deadLetters.pop().delivery, policy.ToSink, nil))
	case freshCount+retryCount > 0 && s.limiter.hasSlot(SubscriberJob, hasWorker) && s.isBatchReady() && s.takeToken():
		j = newJob(SubscriberJob)
		s.fillBatch(j)
		if !hasWorker {
			j.OnConnected = s.startConnecting()
		}
	default:
		return nil
	}
	s.limiter.start(j)
	return j
}

// isBatchReady reports whether the ready events fill a batch or have waited long
// enough. If not, it sets dispatchTimer.
func (s *Scheduler) isBatchReady() bool {
	rules, fresh, retries := s.rules.Load(), &s.ready[backend.LogQueue], &s.ready[backend.Retries]
	if fresh.eventCount+retries.eventCount >= rules.MaxBatchSize || fresh.byteCount+retries.byteCount >= maxBatchBytes {
		return true
	}
	deadline := getBatchDeadline(fresh, rules.MaxBatchWait)
	if other := getBatchDeadline(retries, rules.MaxBatchWait); deadline.IsZero() || !other.IsZero() && other.Before(deadline) {
		deadline = other
	}
	if !deadline.After(time.Now()) {
		return true
	}
	s.dispatchTimer.set(deadline)
	return false
}

// getBatchDeadline returns when the events of q are sent even if they fill no
// batch, or zero if q is empty. A retry has already waited, so it goes sooner.
func getBatchDeadline(q *readyQueue, maxWait time.Duration) time.Time {
	if q.entries.Len() == 0 {
		return time.Time{}
	}
	deadline := q.entries.At(0).readyAt.Add(maxWait)
	for e := range q.entries.All() {
		if e.getHead().Progress.Attempts == 0 {
			continue
		}
		if retryDeadline := e.readyAt.Add(retryBatchWait); retryDeadline.Before(deadline) {
			return retryDeadline
		}
		break
	}
	return deadline
}

// fillBatch moves ready events into j. Fresh events and retries alternate, so that
// neither starves. A key queue gives all the consecutive events that fit.
func (s *Scheduler) fillBatch(j *Job) {
	maxCount, bytes := s.rules.Load().MaxBatchSize, 0
	fits := func(d *backend.Delivery) bool {
		return len(j.Items) == 0 || len(j.Items) < maxCount && bytes+d.Event.Size() <= maxBatchBytes
	}
	add := func(d *backend.Delivery, q *keyQueue) {
		j.Items = append(j.Items, newItem(d, policy.ToSubscriber, q))
		bytes += d.Event.Size()
	}
	for len(j.Items) < maxCount {
		source := backend.LogQueue
		if s.ready[backend.Retries].eventCount > 0 && (s.lastQueue == backend.LogQueue || s.ready[backend.LogQueue].eventCount == 0) {
			source = backend.Retries
		}
		ready := &s.ready[source]
		if ready.eventCount == 0 || !fits(ready.entries.At(0).getHead()) {
			return
		}
		s.lastQueue = source
		e := ready.pop()
		q := e.keyQueue
		if q == nil {
			add(e.delivery, nil)
			continue
		}
		q.state, j.keyQueues = inJob, append(j.keyQueues, q)
		add(q.pop(), q)
		for q.deliveries.Len() > 0 && fits(q.deliveries.At(0)) && isDue(q.deliveries.At(0)) {
			add(q.pop(), q)
		}
	}
}

func isDue(d *backend.Delivery) bool { return d.Due.IsZero() || time.Until(d.Due) <= 0 }
