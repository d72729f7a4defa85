package executor

import (
	"backstop.dev/shared/event"
	"backstop.dev/shared/model"
)

// Stage names the receiver of a request.
type Stage string

// The stages.
const (
	ToSubscriber     Stage = "subscriber"
	ToReplyTarget    Stage = "reply"
	ToDeadLetterSink Stage = "deadLetterSink"
)

// Tracer sees each request.
type Tracer interface {
	// Start returns nil to leave the request untraced.
	Start(Attempt) Span
}

// Attempt describes a request that is about to be made.
type Attempt struct {
	Topic, Subscription model.Ref
	Stage               Stage
	// Destination is a URL without credentials.
	Destination string
	// Events is valid during Start only.
	Events []*event.Event
	Batch  bool
	// Number counts from 1. For a batch, it is that of the first event.
	Number int
}

// Span is one traced request.
type Span interface {
	// TraceParent is sent in place of the event's own, unless it is empty.
	TraceParent() string
	// End gives the response status or, if there was none, the error.
	End(status int, err error)
}
