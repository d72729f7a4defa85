package apis

import (
	"time"

	eventingduck "knative.dev/eventing/pkg/apis/duck/v1"

	"backstop.dev/shared/backoff"
	"backstop.dev/shared/model"
)

// Inherit returns the delivery that applies to a child of parent. A child whose
// spec has any of Knative's fields overrides those in its parent's spec, except
// deadLetterSink. Every other field, and every annotation, applies on its own.
// The result shares the values of its fields with the arguments.
func Inherit(child, parent Declared) Declared {
	overridesPolicy := child.Spec.SetsPolicy()
	result := Declared{Spec: &DeliverySpec{}, Annotated: &DeliverySpec{}}
	unset := func(f deliveryField) bool { return !f.isSet(result.Spec) && !f.isSet(result.Annotated) }
	result.Spec.copyUnsetFields(child.Spec, unset)
	result.Annotated.copyUnsetFields(child.Annotated, unset)
	result.Spec.copyUnsetFields(parent.Spec, func(f deliveryField) bool {
		return unset(f) && (!overridesPolicy || !f.isKnativeField || f.name == "deadLetterSink")
	})
	result.Annotated.copyUnsetFields(parent.Annotated, func(f deliveryField) bool { return unset(f) && !f.isSet(parent.Spec) })
	return result
}

// Merged returns both forms as one spec. A field overrides its annotation.
func (d Declared) Merged() *DeliverySpec {
	merged := &DeliverySpec{}
	for _, from := range []*DeliverySpec{d.Spec, d.Annotated} {
		merged.copyUnsetFields(from, func(deliveryField) bool { return true })
	}
	return merged
}

// Policy returns a valid declaration with every default filled in, but with no
// DeadLetterSink, which has to be resolved. An empty order is unordered.
func (d Declared) Policy(defaultOrder model.Order) model.Delivery {
	p, spec := model.DefaultDelivery(), d.Merged()
	if d.Spec.SetsPolicy() {
		p.Backoff.Retries = int(getValueOrDefault(spec.Retry, 0))
	}
	if spec.BackoffPolicy != nil {
		p.Backoff.Policy = backoff.Policy(*spec.BackoffPolicy)
	}
	p.Backoff.Delay = parseDurationOrDefault(spec.BackoffDelay, p.Backoff.Delay)
	p.Backoff.Max = parseDurationOrDefault(spec.BackoffMax, 0)
	p.Backoff.Jitter = int(getValueOrDefault(spec.BackoffJitter, 0))
	p.Backoff.RetryAfterMax = parseDurationOrDefault(spec.RetryAfterMax, 0)
	p.Timeout = parseDurationOrDefault(spec.Timeout, p.Timeout)
	p.Structured = getValueOrDefault(spec.Format, "") == eventingduck.DeliveryFormatJson
	p.TTL = parseDurationOrDefault(spec.TTL, 0)
	p.MaxBatchWait = parseDurationOrDefault(spec.MaxBatchWait, p.MaxBatchWait)
	p.RateLimit = getValueOrDefault(spec.RateLimit, 0)
	if spec.MaxBatchSize != nil {
		p.MaxBatchSize = int(*spec.MaxBatchSize)
	}
	if spec.MaxConcurrency != nil {
		p.MaxConcurrency = int(*spec.MaxConcurrency)
	}
	if order := getValueOrDefault(spec.Order, defaultOrder); order != "" {
		p.Order = order
	}
	return p
}

// Control returns the pause and replay settings.
func (d Declared) Control() model.Control {
	spec := d.Merged()
	return model.Control{
		Paused: !getValueOrDefault(spec.Enabled, true),
		Start:  string(getValueOrDefault(spec.StartPosition, "")),
		End:    string(getValueOrDefault(spec.EndPosition, "")),
	}
}

// Deduplication returns the deduplicationWindow, or zero for none.
func (d Declared) Deduplication() time.Duration {
	return parseDurationOrDefault(d.Merged().DeduplicationWindow, 0)
}

func getValueOrDefault[T any](value *T, fallback T) T {
	if value == nil {
		return fallback
	}
	return *value
}

func parseDurationOrDefault(text *string, fallback time.Duration) time.Duration {
	if text == nil {
		return fallback
	}
	d, err := backoff.ParseDuration(*text)
	if err != nil {
		return fallback
	}
	return d
}
