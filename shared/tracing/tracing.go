// Package tracing reports each delivery attempt as an OpenTelemetry span.
package tracing

import (
	"context"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"backstop.dev/shared/engine"
	"backstop.dev/shared/event"
)

// Tracer is an engine.Tracer.
type Tracer struct {
	provider *sdktrace.TracerProvider
	tracer   trace.Tracer
}

func newTracer(options ...sdktrace.TracerProviderOption) *Tracer {
	// A batch links to every event's trace, and the default would keep 128.
	limits := sdktrace.NewSpanLimits()
	limits.LinkCountLimit = -1
	if limits.AttributeValueLengthLimit < 0 {
		limits.AttributeValueLengthLimit = 1024
	}
	provider := sdktrace.NewTracerProvider(append(options, sdktrace.WithRawSpanLimits(limits))...)
	return &Tracer{provider, provider.Tracer("backstop.dev/shared/tracing")}
}

// Shutdown exports the spans that are left.
func (t *Tracer) Shutdown(ctx context.Context) error { return t.provider.Shutdown(ctx) }

var operationNames = map[engine.Stage]string{engine.ToSubscriber: "deliver", engine.ToReplyTarget: "reply", engine.ToDeadLetterSink: "dead-letter"}

// Start continues the producer's trace. A batch has many producers, so it starts
// a trace of its own, with a link to each.
func (t *Tracer) Start(a engine.Attempt) engine.Span {
	ctx, options := context.Background(), []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindClient)}
	batch := a.Batch || len(a.Events) != 1
	if batch {
		options = append(options, trace.WithLinks(buildLinks(a.Events)...))
	} else {
		ctx = extractTraceContext(a.Events[0])
	}
	subscription := a.Subscription.Namespace + "/" + a.Subscription.Name
	ctx, s := t.tracer.Start(ctx, operationNames[a.Stage]+" "+subscription, options...)
	if !s.IsRecording() {
		return span{ctx}
	}
	s.SetAttributes(
		attribute.String("messaging.system", "backstop"),
		attribute.String("messaging.operation.name", operationNames[a.Stage]),
		attribute.String("messaging.destination.name", a.Topic.Namespace+"/"+a.Topic.Name),
		attribute.String("messaging.destination.subscription.name", subscription),
		attribute.String("http.request.method", "POST"),
		attribute.String("url.full", a.Destination),
		attribute.Int("backstop.attempt", a.Number),
	)
	if batch {
		s.SetAttributes(attribute.Int("messaging.batch.message_count", len(a.Events)))
	} else {
		s.SetAttributes(newEventAttribute(a.Events[0], "id"), newEventAttribute(a.Events[0], "source"), newEventAttribute(a.Events[0], "type"))
	}
	return span{ctx}
}

func buildLinks(events []*event.Event) (links []trace.Link) {
	for _, e := range events {
		if producer := trace.SpanContextFromContext(extractTraceContext(e)); producer.IsValid() {
			links = append(links, trace.Link{SpanContext: producer, Attributes: []attribute.KeyValue{newEventAttribute(e, "id")}})
		}
	}
	return links
}

// extractTraceContext returns the trace context of e's HTTP headers, or else of its extensions.
func extractTraceContext(e *event.Event) context.Context {
	ctx := context.Background()
	for _, getValue := range []func(string) string{e.Get, e.Header} {
		// A missing or malformed traceparent leaves ctx unchanged.
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": getValue("traceparent"), "tracestate": getValue("tracestate")})
	}
	return ctx
}

// newEventAttribute copies the value, so that a queued span does not retain e's memory.
func newEventAttribute(e *event.Event, name string) attribute.KeyValue {
	return attribute.String("cloudevents.event_"+name, toValidUTF8(e.Get(name)))
}

type span struct{ ctx context.Context }

func (s span) TraceParent() string {
	headers := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(s.ctx, headers)
	return headers.Get("traceparent")
}

func (s span) End(status int, err error) {
	otelSpan := trace.SpanFromContext(s.ctx)
	defer otelSpan.End()
	if status != 0 {
		otelSpan.SetAttributes(attribute.Int("http.response.status_code", status))
	}
	if err != nil {
		otelSpan.SetStatus(codes.Error, toValidUTF8(err.Error()))
	} else if status/100 != 2 {
		otelSpan.SetStatus(codes.Error, "HTTP status "+strconv.Itoa(status))
	}
}

// toValidUTF8 returns a valid copy of text. Protobuf strings must be UTF-8, so one invalid
// byte would fail the whole export.
func toValidUTF8(text string) string { return strings.Clone(strings.ToValidUTF8(text, "\uFFFD")) }
