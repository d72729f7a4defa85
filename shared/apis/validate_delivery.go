package apis

import (
	"context"
	"fmt"
	"slices"
	"time"

	eventingduck "knative.dev/eventing/pkg/apis/duck/v1"
	kn "knative.dev/pkg/apis"

	"backstop.dev/shared/backoff"
	"backstop.dev/shared/model"
)

// Upper limits of delivery fields.
const (
	MaxBatchSize   = 10_000
	MaxConcurrency = 100_000
)

// role specifies which kind-specific fields are allowed.
type role int

const (
	topicRole role = iota
	subscriptionRole
)

// Validate checks the values of the fields, with paths from delivery. It
// replaces Knative's, whose durations lose milliseconds. Gates and the
// kind-specific fields are checked with the whole resource.
func (d *DeliverySpec) Validate(ctx context.Context) *kn.FieldError {
	if d == nil {
		return nil
	}
	var rate *kn.FieldError
	if d.RateLimit != nil && *d.RateLimit < 0 {
		rate = kn.ErrGeneric(fmt.Sprintf("must not be negative, got %v", *d.RateLimit), "rateLimit")
	}
	return rate.Also(
		validateDestination(ctx, d.DeadLetterSink).ViaField("deadLetterSink"),
		validateRange("retry", d.Retry, 0, 1<<31-1),
		validateEnum("backoffPolicy", d.BackoffPolicy, eventingduck.BackoffPolicyExponential, eventingduck.BackoffPolicyLinear),
		validateMinimumDuration("backoffDelay", d.BackoffDelay, 0),
		validateMinimumDuration("timeout", d.Timeout, time.Nanosecond),
		validateMinimumDuration("retryAfterMax", d.RetryAfterMax, 0),
		validateEnum("format", d.Format, eventingduck.DeliveryFormatBinary, eventingduck.DeliveryFormatJson),
		validateMinimumDuration("backoffMax", d.BackoffMax, time.Nanosecond),
		validateRange("backoffJitter", d.BackoffJitter, 0, 100),
		validatePosition("startPosition", d.StartPosition),
		validatePosition("endPosition", d.EndPosition),
		validateMinimumDuration("ttl", d.TTL, time.Nanosecond),
		validateMinimumDuration("deduplicationWindow", d.DeduplicationWindow, 0),
		validateRange("maxBatchSize", d.MaxBatchSize, 1, MaxBatchSize),
		validateMinimumDuration("maxBatchWait", d.MaxBatchWait, 0),
		validateEnum("order", d.Order, model.Unordered, model.Keyed, model.Ordered),
		validateRange("maxConcurrency", d.MaxConcurrency, 1, MaxConcurrency),
	)
}

// validateFor also checks that each field is valid for the kind and its gate is enabled.
func (d *DeliverySpec) validateFor(ctx context.Context, r role) *kn.FieldError {
	errs := d.Validate(ctx)
	for _, f := range deliveryFields {
		switch {
		case !f.isSet(d):
		case r == topicRole && (f.name == "startPosition" || f.name == "endPosition"):
			errs = errs.Also(kn.ErrGeneric("belongs on a Subscription or Trigger", f.name))
		case r == subscriptionRole && f.name == "deduplicationWindow":
			errs = errs.Also(kn.ErrGeneric("belongs on a Channel or Broker", f.name))
		default:
			errs = errs.Also(checkGate(ctx, f))
		}
	}
	return errs
}

// validateDelivery checks a resource's delivery in both forms.
func validateDelivery(ctx context.Context, resource Resource, r role) *kn.FieldError {
	errs := resource.GetDelivery().validateFor(ctx, r).ViaField("spec", "delivery")
	for _, a := range ConfigFrom(ctx).Kinds.deliveryAnnotations(resource.GetAnnotations()) {
		if a.errorMessage != "" {
			errs = errs.Also(a.newError(a.errorMessage))
		}
		for _, err := range a.spec.validateFor(ctx, r).WrappedErrors() {
			errs = errs.Also(a.newError(err.Message).At(err.Level))
		}
	}
	return errs
}

func validateRange(name string, value *int32, minimum, maximum int32) *kn.FieldError {
	if value == nil || (*value >= minimum && *value <= maximum) {
		return nil
	}
	return kn.ErrGeneric(fmt.Sprintf("must be from %d to %d, got %d", minimum, maximum, *value), name)
}

func validateEnum[T ~string](name string, value *T, allowed ...T) *kn.FieldError {
	if value == nil || slices.Contains(allowed, *value) {
		return nil
	}
	return kn.ErrGeneric(fmt.Sprintf("must be one of %v, got %q", allowed, *value), name)
}

func validateMinimumDuration(name string, text *string, minimum time.Duration) *kn.FieldError {
	if text == nil {
		return nil
	}
	switch d, err := backoff.ParseDuration(*text); {
	case err != nil:
		return kn.ErrGeneric(err.Error(), name)
	case d >= minimum:
		return nil
	case minimum > 0:
		return kn.ErrGeneric("must be positive, got "+*text, name)
	default:
		return kn.ErrGeneric("must not be negative, got "+*text, name)
	}
}

func validatePosition(name string, text *Position) *kn.FieldError {
	if text == nil {
		return nil
	}
	if _, err := model.ParsePosition(string(*text)); err != nil {
		return kn.ErrGeneric(err.Error(), name)
	}
	return nil
}
