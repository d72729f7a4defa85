package cases

import (
	"maps"
	"strconv"
	"time"

	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/testenv"
)

const (
	annotationPrefix = "delivery.backstop.dev/"
	// longWait is longer than any case runs.
	longWait = "PT30M"
)

// Fragments of spec.delivery.
var (
	paused       = fields{"enabled": false}
	enabled      = fields{"enabled": true}
	keyedOrder   = fields{"order": "keyed"}
	deduplicated = fields{"deduplicationWindow": "PT10M"}
)

// retryAtInterval returns a spec.delivery with retryCount retries, each after wait.
func retryAtInterval(retryCount int, wait time.Duration) fields {
	return fields{"retry": retryCount, "backoffPolicy": "exponential", "backoffDelay": formatDuration(wait), "backoffMax": formatDuration(wait)}
}

// retryQuickly returns a spec.delivery with short waits that uses only Knative's own fields.
func retryQuickly(retryCount int) fields {
	return fields{"retry": retryCount, "backoffPolicy": "linear", "backoffDelay": "PT0.1S"}
}

func enableBatching(maxSize int, maxWait string) fields {
	return fields{"maxBatchSize": maxSize, "maxBatchWait": maxWait}
}

func addDeadLetterSink(delivery fields, sink *testenv.Endpoint) fields {
	return mergeFields(delivery, fields{"deadLetterSink": sink.AsDestination()})
}

// referTo returns the Knative destination that refers to r.
func referTo(r harness.Resource) fields {
	return fields{"ref": fields{"apiVersion": r.APIVersion, "kind": r.Kind, "name": r.Metadata.Name}}
}

// filterByAttributes returns a Trigger spec with spec.filter.
func filterByAttributes(attributes fields) fields {
	return fields{"filter": fields{"attributes": attributes}}
}

func filterByType(eventType string) fields { return filterByAttributes(fields{"type": eventType}) }

// filterByExpressions returns a Trigger spec with spec.filters.
func filterByExpressions(expressions ...fields) fields { return fields{"filters": expressions} }

// matchExact returns an expression for spec.filters.
func matchExact(name, value string) fields { return fields{"exact": fields{name: value}} }

func mergeFields(base, overrides fields) fields {
	merged := fields{}
	maps.Copy(merged, base)
	maps.Copy(merged, overrides)
	return merged
}

// formatDuration formats d as ISO 8601.
func formatDuration(d time.Duration) string {
	return "PT" + strconv.FormatFloat(d.Seconds(), 'f', -1, 64) + "S"
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// toDurations converts numbers of seconds.
func toDurations(seconds ...float64) []time.Duration {
	durations := make([]time.Duration, len(seconds))
	for i, value := range seconds {
		durations[i] = time.Duration(value * float64(time.Second))
	}
	return durations
}
