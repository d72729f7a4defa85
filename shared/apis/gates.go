package apis

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"knative.dev/eventing/pkg/apis/feature"
	kn "knative.dev/pkg/apis"

	"backstop.dev/shared/apis/strict"
)

// deliveryBackoffMax is the key in config-features that gates backoffMax.
const deliveryBackoffMax = "delivery-backoff-max"

// gateByField maps delivery fields to their keys in config-features. All are on by default.
var gateByField = map[string]string{
	"backoffMax":    deliveryBackoffMax,
	"retryAfterMax": feature.DeliveryRetryAfter,
	"timeout":       feature.DeliveryTimeout,
}

// parseFeatures reads the data of config-features, which may be nil.
func parseFeatures(data map[string]string) (feature.Flags, *kn.FieldError) {
	names := slices.Sorted(maps.Values(gateByField))
	values := map[string]string{}
	for _, gate := range names {
		values[gate] = string(feature.Enabled)
	}
	var fieldErrors []*kn.FieldError
	for key, value := range data {
		value = strings.TrimSpace(value)
		isValidValue := slices.Contains([]string{"enabled", "disabled", "allowed"}, strings.ToLower(value))
		errorMessage := ""
		if slices.Contains(names, key) {
			if !isValidValue {
				errorMessage = fmt.Sprintf("must be enabled or disabled, got %q", value)
			}
		} else if hint := strict.Suggest(key, names); hint != "" {
			errorMessage = "unknown gate" + hint
		}
		if errorMessage == "" {
			values[key] = value
		} else if len(fieldErrors) < strict.MaxErrors {
			fieldErrors = append(fieldErrors, kn.ErrGeneric(errorMessage, getDataPath(key)))
		}
	}
	flags, err := feature.NewFlagsConfigFromMap(values)
	if err != nil {
		fieldErrors = append(fieldErrors, kn.ErrGeneric(err.Error(), "data"))
	}
	return flags, (*kn.FieldError)(nil).Also(fieldErrors...)
}

type storedKey struct{}

// WithStored gives Validate the previous version of a resource for feature gates only;
// Knative's WithinUpdate would also enforce immutable fields. A gated field that is
// kept this way causes a warning.
func WithStored(ctx context.Context, stored Resource) context.Context {
	return context.WithValue(ctx, storedKey{}, stored)
}

// checkGate rejects a field whose gate is off, unless the stored resource has it.
func checkGate(ctx context.Context, f deliveryField) *kn.FieldError {
	config := ConfigFrom(ctx)
	gate := gateByField[f.name]
	if !config.Features.IsDisabled(gate) {
		return nil
	}
	usesField := func(previous any) bool {
		if c, ok := previous.(*Channel); ok && f.isSet(c.Spec.ChannelTemplate.getDelivery()) {
			return true
		}
		r, ok := previous.(Resource)
		return ok && f.isSet(config.Kinds.Declared(r.GetDelivery(), r.GetAnnotations()).Merged())
	}
	message := gate + " is disabled in " + FeaturesConfigMap
	switch {
	case usesField(kn.GetBaseline(ctx)):
		return nil
	case usesField(ctx.Value(storedKey{})):
		return kn.ErrGeneric(message+": the field stays in effect, but the next start will reject it", f.name).At(kn.WarningLevel)
	default:
		return kn.ErrGeneric("not allowed: "+message, f.name)
	}
}
