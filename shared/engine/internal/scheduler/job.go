package scheduler

import (
	"sync"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/engine/internal/policy"
)

// JobKind says what a job needs. Each kind has its own concurrency limit, so that
// none waits for another.
type JobKind uint8

const (
	// SubscriberJob is one request to the subscriber, with one event or a batch.
	SubscriberJob JobKind = iota
	// SinkJob is one request to the dead letter sink.
	SinkJob
	// StorageJob settles deliveries that need no request.
	StorageJob
	jobKindCount
)

// Job is one worker's unit of work.
type Job struct {
	Kind  JobKind
	Items []Item
	// OnConnected, unless nil, must be called once the request has a connection, or
	// at the end of the job. It may be called more than once.
	OnConnected func()

	keyQueues []*keyQueue
	// batch is the Settler's scratch space.
	batch []*backend.Delivery
}

// Item is a delivery in a job. Once it is settled the backend may reuse the
// Delivery, so Finish reads only the other fields.
type Item struct {
	*backend.Delivery
	Route policy.Route
	// Action is for the worker to set.
	Action policy.Action

	source   backend.Queue
	size     int
	keyQueue *keyQueue
}

func newItem(d *backend.Delivery, route policy.Route, q *keyQueue) Item {
	return Item{Delivery: d, Route: route, source: d.Queue, size: d.Event.Size(), keyQueue: q}
}

var jobPool = sync.Pool{New: func() any { return new(Job) }}

func newJob(kind JobKind) *Job {
	j := jobPool.Get().(*Job)
	j.Kind = kind
	return j
}

func (j *Job) recycle() {
	clear(j.Items)
	clear(j.keyQueues)
	*j = Job{Items: j.Items[:0], keyQueues: j.keyQueues[:0], batch: j.batch}
	jobPool.Put(j)
}
