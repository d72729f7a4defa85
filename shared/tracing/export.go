package tracing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/time/rate"
)

// New returns a Tracer that exports over OTLP to endpoint or, if that is empty, as the
// standard OTEL_ variables specify. It returns nil if tracing is not enabled.
func New(ctx context.Context, endpoint, version string, log *slog.Logger) (*Tracer, error) {
	if enabled, err := isTracingEnabled(endpoint); !enabled {
		return nil, err
	}
	// A collector that is down would otherwise be logged every few seconds.
	logLimiter := &rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		logLimiter.Do(func() { log.Warn("cannot export traces", "error", err) })
	}))
	exporter, err := newExporter(ctx, endpoint)
	if err != nil {
		return nil, err
	}
	service, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "backstop"), attribute.String("service.version", version)),
		resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	return newTracer(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service)), nil
}

func getOTLPVariable(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}

func isTracingEnabled(endpoint string) (bool, error) {
	switch exporter := os.Getenv("OTEL_TRACES_EXPORTER"); {
	case endpoint != "":
		return true, nil
	case exporter == "none" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"):
		return false, nil
	case exporter != "" && exporter != "otlp":
		return false, fmt.Errorf("OTEL_TRACES_EXPORTER: %q is not otlp or none", exporter)
	default:
		return exporter == "otlp" || getOTLPVariable("ENDPOINT") != "", nil
	}
}

func newExporter(ctx context.Context, endpoint string) (sdktrace.SpanExporter, error) {
	// Given an invalid URL, the exporters would log it with its credentials and use their default.
	u, err := url.Parse(cmp.Or(endpoint, getOTLPVariable("ENDPOINT"), "http://localhost"))
	if err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("the OTLP endpoint must be a URL such as http://127.0.0.1:4318, with any credentials in OTEL_EXPORTER_OTLP_HEADERS")
	}
	var httpOptions []otlptracehttp.Option
	var grpcOptions []otlptracegrpc.Option
	if endpoint != "" {
		grpcOptions = append(grpcOptions, otlptracegrpc.WithEndpointURL(endpoint))
		u.Path = strings.TrimSuffix(strings.TrimSuffix(u.Path, "/"), "/v1/traces") + "/v1/traces"
		httpOptions = append(httpOptions, otlptracehttp.WithEndpointURL(u.String()))
	}
	switch protocol := getOTLPVariable("PROTOCOL"); protocol {
	case "", "http/protobuf":
		return otlptracehttp.New(ctx, httpOptions...)
	case "grpc":
		return otlptracegrpc.New(ctx, grpcOptions...)
	default:
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL: %q is not http/protobuf or grpc", protocol)
	}
}
