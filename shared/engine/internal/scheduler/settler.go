package scheduler

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/engine/internal/policy"
	"backstop.dev/shared/wake"
)

// Settler holds a cursor's open readers, and carries out actions on their deliveries.
type Settler struct {
	ctx       context.Context
	cursor    backend.Cursor
	onError   func(error)
	logReader backend.LogReader
	readers   [backend.QueueCount]atomic.Pointer[backend.Reader]
}

// NewSettler returns a Settler with no open reader. It repeats a failed call, and
// reports the error to onError, until ctx ends.
func NewSettler(ctx context.Context, cursor backend.Cursor, onError func(error)) *Settler {
	return &Settler{ctx: ctx, cursor: cursor, onError: onError}
}

// OpenReader opens the reader of q. The log's must be the first.
func (s *Settler) OpenReader(ctx context.Context, q backend.Queue, o backend.ReadOptions) (err error) {
	var reader backend.Reader
	if q == backend.LogQueue {
		s.logReader, err = s.cursor.OpenLogReader(ctx, o)
		reader = s.logReader
	} else {
		reader, err = s.cursor.RetryQueue(q).OpenReader(ctx, o)
	}
	if err == nil {
		s.readers[q].Store(&reader)
	}
	return err
}

// GetReader returns nil if the reader of q is not open.
func (s *Settler) GetReader(q backend.Queue) backend.Reader {
	if reader := s.readers[q].Load(); reader != nil {
		return *reader
	}
	return nil
}

// CloseReaders closes the open readers, the log's last.
func (s *Settler) CloseReaders(ctx context.Context) (err error) {
	for _, q := range []backend.Queue{backend.DeadLetters, backend.Retries, backend.LogQueue} {
		if reader := s.GetReader(q); reader != nil {
			err = errors.Join(err, reader.Close(ctx))
		}
	}
	return err
}

// call is one backend method, on one queue where that matters.
type call struct {
	action policy.Action
	queue  backend.Queue
}

func (item *Item) getCall() call {
	switch {
	case item.Action == policy.Park:
		return call{action: policy.Park}
	case item.Action != policy.Enqueue:
		return call{item.Action, item.source}
	case item.Progress.DeadLetter:
		return call{policy.Enqueue, backend.DeadLetters}
	}
	return call{policy.Enqueue, backend.Retries}
}

// Settle carries out the Action of each of j's items, with one call for all that need the same.
func (s *Settler) Settle(j *Job) {
	// getCall reads the Delivery, which is the backend's again after its call, so
	// every item is classified first.
	var oneCall [1]call
	calls := slices.Grow(oneCall[:0], len(j.Items))
	for i := range j.Items {
		calls = append(calls, j.Items[i].getCall())
	}
	for i, next := range calls {
		if next.action == policy.NoAction {
			continue
		}
		for k := i; k < len(calls); k++ {
			if calls[k] == next {
				j.batch, calls[k] = append(j.batch, j.Items[k].Delivery), call{}
			}
		}
		s.callUntilDone(next, j.batch)
		clear(j.batch)
		j.batch = j.batch[:0]
	}
}

func (s *Settler) ack(deliveries []*backend.Delivery) {
	s.callUntilDone(call{policy.Ack, deliveries[0].Queue}, deliveries)
}

// callUntilDone never drops a result: until the backend has stored it, the event is still pending there.
func (s *Settler) callUntilDone(c call, deliveries []*backend.Delivery) {
	for failureCount := 1; ; failureCount++ {
		err := s.callOnce(c, deliveries)
		if err == nil || !wake.Sleep(s.ctx, policy.BackendRetry.Next(failureCount, 0)) {
			return
		}
		s.onError(err)
	}
}

func (s *Settler) callOnce(c call, deliveries []*backend.Delivery) error {
	switch c.action {
	case policy.Ack:
		return s.GetReader(c.queue).Ack(s.ctx, deliveries)
	case policy.Release:
		return s.GetReader(c.queue).Release(s.ctx, deliveries)
	case policy.Enqueue:
		return s.cursor.RetryQueue(c.queue).Enqueue(s.ctx, deliveries)
	case policy.RetryInPlace:
		return s.logReader.SaveProgress(s.ctx, deliveries)
	}
	return s.cursor.ParkedStore().Put(s.ctx, deliveries)
}
