// Package executor runs the scheduler's jobs: it makes each request, applies the
// policy to the result, and settles the deliveries.
package executor

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/engine/internal/policy"
	"backstop.dev/shared/engine/internal/scheduler"
	"backstop.dev/shared/event"
	"backstop.dev/shared/model"
	"backstop.dev/shared/sender"
)

// pastEndDelay is how long a retry past the end position goes back to its queue for.
const pastEndDelay = 10 * time.Second

// Options configure an Executor.
type Options struct {
	Topic, Subscription model.Ref
	Metrics             *Metrics
	// Tracer may be nil.
	Tracer Tracer
	Sender sender.Options
	// FindTopic returns a topic of this process, or nil.
	FindTopic func(model.Ref) Topic
}

// Executor turns jobs into requests and actions.
type Executor struct {
	options Options
	// requests ends when running requests must be aborted.
	requests context.Context
	config   atomic.Pointer[deliveryConfig]
}

// New returns an Executor whose requests are aborted when ctx ends. Call Configure before Execute.
func New(ctx context.Context, o Options) *Executor {
	x := &Executor{options: o, requests: ctx}
	x.config.Store(&deliveryConfig{})
	return x
}

// scratch is the memory that a worker reuses from job to job.
type scratch struct {
	items   []*scheduler.Item
	events  []*event.Event
	request sender.Request
}

// execute sets the Action of each item, except those of an aborted request.
func (x *Executor) execute(j *scheduler.Job, s *scratch) {
	config, now := x.config.Load(), time.Now()
	for i := range j.Items {
		switch item := &j.Items[i]; {
		case item.Route == policy.ToSubscriber && !config.IsExpired(item.Delivery, now):
			s.items, s.events = append(s.items, item), append(s.events, item.Event)
		case item.Route == policy.ToSink && config.sink != nil:
			x.sendDeadLetter(config, item)
		default:
			x.executeWithoutRequest(config, item, now)
		}
	}
	if len(s.items) > 0 {
		x.attempt(config, s, now, j.OnConnected)
		clear(s.items)
		clear(s.events)
		s.items, s.events = s.items[:0], s.events[:0]
	}
}

func (x *Executor) executeWithoutRequest(config *deliveryConfig, item *scheduler.Item, now time.Time) {
	switch item.Route {
	case policy.ToBackend:
		item.Action = policy.Release
	case policy.ToQueue:
		item.Action, item.OnSchedule = policy.Enqueue, false
	case policy.PastEnd:
		item.Action, item.OnSchedule = policy.Enqueue, false
		if earliest := now.Add(pastEndDelay); item.Due.Before(earliest) {
			item.Due = earliest
		}
	case policy.NoSink, policy.ToSink: // an edit can remove the sink while a dead letter is scheduled
		item.Action = policy.Park
		x.options.Metrics.parked.Add(1)
	case policy.Malformed:
		item.Action = policy.Park
		x.options.Metrics.malformed.Add(1)
	default:
		x.applyOutcome(item, ToSubscriber, config.ApplyExpiry(item.Delivery, config.subscriber.redactedURL, now))
	}
}

func (x *Executor) applyOutcome(item *scheduler.Item, stage Stage, outcome policy.Outcome) {
	item.Action = outcome.Action
	x.options.Metrics.recordOutcome(item.Event, stage, outcome)
}

// attempt sends s.events to the subscriber, and forwards any replies. If that
// fails, so does the whole attempt.
func (x *Executor) attempt(config *deliveryConfig, s *scratch, now time.Time, onConnected func()) {
	hopCount := 0
	for _, e := range s.events {
		hopCount = max(hopCount, e.Hops+1)
	}
	s.request = sender.Request{
		Events: s.events, Batch: config.MaxBatchSize > 1, Structured: config.Structured, Hops: hopCount,
		PreferReply: true, ReadReply: config.reply != nil, Start: now, Timeout: config.Timeout, Connected: onConnected,
	}
	number := s.items[0].Progress.Attempts + 1
	response := x.send(config.subscriber, &s.request, number)
	x.options.Metrics.recordDuration(response.Status, response.End.Sub(now))
	stage, failure := ToSubscriber, config.Classify(config.subscriber.redactedURL, hopCount, &response)
	if failure == nil && (response.BadReply != nil || len(response.Replies) > 0) {
		stage, failure = x.forwardReplies(config, &response, hopCount, number)
	}
	switch {
	case failure == nil:
		x.options.Metrics.recordSuccess(len(s.items))
		for _, item := range s.items {
			item.Action = policy.Ack
		}
	case !x.wasAborted(failure):
		x.options.Metrics.failed.Add(uint64(len(s.items)))
		for _, item := range s.items {
			x.applyOutcome(item, stage, config.ApplyFailure(item.Delivery, failure))
		}
	}
}

// wasAborted reports whether a stop ended the request, which then costs no attempt.
func (x *Executor) wasAborted(f *policy.AttemptFailure) bool {
	return f.Status == 0 && x.requests.Err() != nil
}

func (x *Executor) forwardReplies(config *deliveryConfig, response *sender.Response, hopCount, number int) (Stage, *policy.AttemptFailure) {
	reject := func(reason backend.Reason, cause string) (Stage, *policy.AttemptFailure) {
		return ToSubscriber, &policy.AttemptFailure{
			Destination: config.subscriber.redactedURL, Status: response.Status, End: response.End,
			Excerpt: policy.TruncateExcerpt(cause), Permanent: reason,
		}
	}
	if response.BadReply != nil {
		return reject(backend.Refused, "the reply is not a valid CloudEvent: "+response.BadReply.Error())
	}
	if config.IsLooping(hopCount) {
		return reject(backend.Looped, fmt.Sprintf("the reply would make more than %d hops", config.MaxHops))
	}
	// A topic stores all the replies or none. A URL may not accept batches.
	replies, batchSize := response.Replies, 1
	if config.reply.Topic != nil {
		batchSize = len(replies)
	}
	for i := 0; i < len(replies); i += batchSize {
		if failure := x.sendDerived(config, config.reply, replies[i:i+batchSize], hopCount, number); failure != nil {
			return ToReplyTarget, failure
		}
	}
	x.options.Metrics.replies.Add(uint64(len(replies)))
	return ToReplyTarget, nil
}

func (x *Executor) sendDeadLetter(config *deliveryConfig, item *scheduler.Item) {
	deadLetter := []*event.Event{policy.BuildDeadLetter(item.Delivery)}
	switch failure := x.sendDerived(config, config.sink, deadLetter, item.Event.Hops+1, item.Progress.Attempts+1); {
	case failure == nil:
		item.Action = policy.Ack
		x.options.Metrics.deadLettered.Add(1)
	case !x.wasAborted(failure):
		x.applyOutcome(item, ToDeadLetterSink, config.ApplySinkFailure(item.Delivery, failure))
	}
}

// sendDerived sends replies or a dead letter.
func (x *Executor) sendDerived(config *deliveryConfig, to *endpoint, events []*event.Event, hopCount, number int) *policy.AttemptFailure {
	response := x.send(to, &sender.Request{
		Events: events, Structured: config.Structured, Hops: hopCount, Derived: true,
		Start: time.Now(), Timeout: config.Timeout,
	}, number)
	return config.Classify(to.redactedURL, hopCount, &response)
}

// send makes one request, within a span if it is traced.
func (x *Executor) send(to *endpoint, request *sender.Request, number int) sender.Response {
	var span Span
	if o := &x.options; o.Tracer != nil {
		span = o.Tracer.Start(Attempt{
			Topic: o.Topic, Subscription: o.Subscription, Stage: to.stage, Destination: to.redactedURL,
			Events: request.Events, Batch: request.Batch, Number: number,
		})
	}
	if span == nil {
		return to.destination.Post(request)
	}
	request.TraceParent = span.TraceParent()
	response := to.destination.Post(request)
	span.End(response.Status, response.Err)
	return response
}
