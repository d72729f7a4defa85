package tracing

import (
	"log/slog"
	"strings"
	"testing"
)

func TestTracingIsDisabledUnlessConfigured(t *testing.T) {
	const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1"
	for variables, expected := range map[string]string{
		"":       "off",
		endpoint: "on",
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://127.0.0.1:1/v1/traces": "on",
		endpoint + " OTEL_SDK_DISABLED=TRUE":                              "off",
		endpoint + " OTEL_TRACES_EXPORTER=none":                           "off",
		endpoint + " OTEL_EXPORTER_OTLP_PROTOCOL=http/json":               "is not http/protobuf or grpc",
		"OTEL_TRACES_EXPORTER=zipkin":                                     "is not otlp or none",
		"OTEL_EXPORTER_OTLP_ENDPOINT=127.0.0.1:4318":                      "must be a URL",
		"OTEL_EXPORTER_OTLP_ENDPOINT=http://u:hunter2@127.0.0.1:1":        "must be a URL",
	} {
		t.Run("", func(t *testing.T) {
			for _, name := range []string{"OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_TRACES_EXPORTER"} {
				t.Setenv(name, "")
			}
			for variable := range strings.FieldsSeq(variables) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(name, value)
			}
			actual := "off"
			if tracer, err := New(t.Context(), "", "test", slog.New(slog.DiscardHandler)); err != nil {
				actual = err.Error()
			} else if tracer != nil && tracer.Shutdown(t.Context()) == nil {
				actual = "on"
			}
			if !strings.Contains(actual, expected) || len(expected) <= 3 && actual != expected || strings.Contains(actual, "hunter2") {
				t.Errorf("%s: got %q, expected %q", variables, actual, expected)
			}
		})
	}
}
