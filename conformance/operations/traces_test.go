package operations

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	traces "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"backstop.dev/shared/admin"
)

// otlpReceiver takes spans over either of OTLP's transports.
type otlpReceiver struct {
	collector.UnimplementedTraceServiceServer
	mu    sync.Mutex
	spans []*traces.Span
}

func (o *otlpReceiver) Export(_ context.Context, r *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, resource := range r.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			o.spans = append(o.spans, scope.Spans...)
		}
	}
	return &collector.ExportTraceServiceResponse{}, nil
}

func (o *otlpReceiver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var export collector.ExportTraceServiceRequest
	if body, err := io.ReadAll(r.Body); err != nil || r.URL.Path != "/v1/traces" || proto.Unmarshal(body, &export) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	_, _ = o.Export(r.Context(), &export) // it cannot fail
}

func (o *otlpReceiver) findSpans(matches func(*traces.Span) bool) []*traces.Span {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(o.spans), func(span *traces.Span) bool { return !matches(span) })
}

func getIntAttribute(span *traces.Span, key string) int64 {
	for _, a := range span.Attributes {
		if a.Key == key {
			return a.Value.GetIntValue()
		}
	}
	return -1
}

func formatTraceParent(trace, span []byte) string { return fmt.Sprintf("00-%x-%x-01", trace, span) }

func TestTraceWithRetryAndBatchIsComplete(t *testing.T) {
	t.Run("HTTP by flag", func(t *testing.T) {
		receiver := &otlpReceiver{}
		checkTraces(t, receiver, "--otlp-endpoint", startSubscriber(t, receiver.ServeHTTP))
	})
	t.Run("gRPC by variables", func(t *testing.T) {
		receiver, server := &otlpReceiver{}, grpc.NewServer()
		collector.RegisterTraceServiceServer(server, receiver)
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		requireNoError(t, err)
		go func() { _ = server.Serve(listener) }() // it ends with Stop
		defer server.Stop()
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://"+listener.Addr().String())
		t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
		checkTraces(t, receiver)
	})
}

func checkTraces(t *testing.T, receiver *otlpReceiver, flags ...string) {
	// More than the 128 links that the SDK keeps by default.
	const events = 200
	var seen sync.Map
	startFailOnceSubscriber := func() string {
		var failed atomic.Bool
		return startSubscriber(t, func(w http.ResponseWriter, r *http.Request) {
			seen.Store(r.Header.Get("Traceparent"), true)
			if !failed.Swap(true) {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		})
	}
	single := newTrigger("single", startFailOnceSubscriber(), fields{"retry": 1}).With(fields{"filter": fields{"attributes": fields{"id": "1"}}})
	batched := newTrigger("batched", startFailOnceSubscriber(), fields{"retry": 1, "maxBatchSize": events, "maxBatchWait": "PT10M"})
	d := startDispatcher(t, flags, ordersBroker, single, batched)
	formatProducerParent := func(n int) string { return fmt.Sprintf("00-%032x-00f067aa0ba902b7-01", n) }
	d.sendEvents("--id", "1", "--header", "traceparent: "+formatProducerParent(1))
	var batch []string
	for n := 2; n <= events; n++ {
		batch = append(batch, fmt.Sprintf(`{"specversion":"1.0","id":"%d","source":"s","type":"t","traceparent":%q}`, n, formatProducerParent(n)))
	}
	sendRequest(t, http.DefaultClient, http.MethodPost, d.ingress+"/shop/orders", "["+strings.Join(batch, ",")+"]", "Content-Type: application/cloudevents-batch+json")
	d.waitForStatus(single, "the retry", func(status admin.Subscription) bool { return status.Counts.Delivered == 1 })
	d.waitForStatus(batched, "the batch", func(status admin.Subscription) bool { return status.Counts.Delivered == events })
	d.stop()

	for _, name := range []string{"single", "batched"} {
		spans := receiver.findSpans(func(span *traces.Span) bool { return span.Name == "deliver shop/"+name })
		if len(spans) != 2 {
			t.Fatalf("%s has %d spans, expected one for each of 2 attempts", name, len(spans))
		}
		for i, span := range spans {
			failed := span.Status.GetCode() == traces.Status_STATUS_CODE_ERROR
			if getIntAttribute(span, "backstop.attempt") != int64(i+1) || getIntAttribute(span, "http.response.status_code") != []int64{503, 200}[i] || failed != (i == 0) {
				t.Errorf("attempt %d of %s is %v", i+1, name, span)
			}
			if _, ok := seen.Load(formatTraceParent(span.TraceId, span.SpanId)); !ok {
				t.Errorf("%s was not sent the span %s as its parent", name, hex.EncodeToString(span.SpanId))
			}
			linked := map[string]bool{}
			for _, link := range span.Links {
				linked[formatTraceParent(link.TraceId, link.SpanId)] = true
			}
			for n := 1; n <= events && name == "batched"; n++ {
				if !linked[formatProducerParent(n)] {
					t.Fatalf("attempt %d of the batch has no link to event %d", i+1, n)
				}
			}
			if name == "single" && formatTraceParent(span.TraceId, span.ParentSpanId) != formatProducerParent(1) {
				t.Errorf("attempt %d does not continue the producer's trace: %v", i+1, span)
			}
		}
	}
}
