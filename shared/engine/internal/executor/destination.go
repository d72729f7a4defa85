package executor

import (
	"net/http"
	"reflect"
	"time"

	"backstop.dev/shared/engine/internal/policy"
	"backstop.dev/shared/event"
	"backstop.dev/shared/ingress"
	"backstop.dev/shared/model"
	"backstop.dev/shared/sender"
)

// Destination receives a subscription's requests: an HTTP endpoint, or a topic of this process.
type Destination interface {
	// Post makes one request.
	Post(*sender.Request) sender.Response
	// Retire closes each connection once it is idle.
	Retire()
}

// Topic stores events.
type Topic interface {
	Append([]*event.Event) error
}

// topicDestination responds as the topic's ingress would.
type topicDestination struct {
	executor *Executor
	ref      model.Ref
}

func (topicDestination) Retire() {}

func (d topicDestination) Post(request *sender.Request) sender.Response {
	respond := func(status int, cause string) sender.Response {
		return sender.Response{Status: status, Excerpt: policy.TruncateExcerpt(cause), End: time.Now()}
	}
	topic := d.executor.options.FindTopic(d.ref)
	switch {
	case topic == nil:
		return respond(http.StatusNotFound, d.ref.String()+" does not exist")
	case d.executor.config.Load().IsLooping(request.Hops):
		return respond(http.StatusBadRequest, "the event is in a loop")
	}
	events := make([]*event.Event, len(request.Events))
	for i, original := range request.Events {
		events[i] = new(*original)
		events[i].Hops, events[i].Derived = request.Hops, request.Derived
	}
	if err := topic.Append(events); err != nil {
		return respond(ingress.StatusOf(err), err.Error())
	}
	return respond(http.StatusAccepted, "")
}

// endpoint is a Destination with what describes it.
type endpoint struct {
	model.Destination
	destination Destination
	identity    sender.Identity
	stage       Stage
	redactedURL string
}

// deliveryConfig is a subscription's rules and endpoints. It is immutable.
type deliveryConfig struct {
	*policy.Rules
	// reply and sink may be nil.
	subscriber, reply, sink *endpoint
}

// Configure applies an edit, and keeps the connections of unchanged destinations.
// Running jobs finish under the old configuration. reply is nil to discard replies.
func (x *Executor) Configure(rules *policy.Rules, spec *model.Subscription, reply *model.Destination) {
	old, identity := x.config.Load(), sender.Identity{Namespace: spec.Namespace, ServiceAccount: spec.ServiceAccount}
	x.replaceConfig(&deliveryConfig{
		Rules:      rules,
		subscriber: x.getEndpoint(old.subscriber, &spec.Subscriber, identity, ToSubscriber),
		reply:      x.getEndpoint(old.reply, reply, identity, ToReplyTarget),
		sink:       x.getEndpoint(old.sink, rules.DeadLetterSink, identity, ToDeadLetterSink),
	})
}

// Close closes every connection. No job is running.
func (x *Executor) Close() { x.replaceConfig(&deliveryConfig{}) }

// getEndpoint returns old if it still fits, and otherwise a new endpoint.
func (x *Executor) getEndpoint(old *endpoint, d *model.Destination, identity sender.Identity, stage Stage) *endpoint {
	if d == nil {
		return nil
	}
	if old != nil && old.identity == identity && reflect.DeepEqual(old.Destination, *d) {
		return old
	}
	e := &endpoint{Destination: *d, identity: identity, stage: stage, redactedURL: d.Redacted()}
	if d.Topic != nil {
		e.destination = topicDestination{x, *d.Topic}
	} else {
		e.destination = sender.NewTarget(x.requests, *d, identity, x.options.Sender)
	}
	return e
}

func (x *Executor) replaceConfig(next *deliveryConfig) {
	old := x.config.Swap(next)
	for _, e := range []*endpoint{old.subscriber, old.reply, old.sink} {
		if e != nil && e != next.subscriber && e != next.reply && e != next.sink {
			e.destination.Retire()
		}
	}
}
