package apis

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"

	eventingduck "knative.dev/eventing/pkg/apis/duck/v1"

	"backstop.dev/shared/model"
)

// DeliverySpec is Knative's, with Backstop's fields. Durations are ISO 8601.
// Every field is a pointer, so that unset differs from zero.
//
// +kubebuilder:object:generate=true
type DeliverySpec struct {
	eventingduck.DeliverySpec `json:",inline"`

	// BackoffMax caps computed waits.
	BackoffMax *string `json:"backoffMax,omitempty"`
	// BackoffJitter is the percentage by which a computed wait may be shortened at random.
	BackoffJitter *int32 `json:"backoffJitter,omitempty"`
	// Enabled pauses delivery when false.
	Enabled *bool `json:"enabled,omitempty"`
	// StartPosition seeks a Subscription or Trigger to a position, once.
	StartPosition *Position `json:"startPosition,omitempty"`
	// EndPosition is the last position that a Subscription or Trigger sends.
	EndPosition *Position `json:"endPosition,omitempty"`
	// TTL is the time from acceptance after which an event expires.
	TTL *string `json:"ttl,omitempty"`
	// DeduplicationWindow is how long a Channel or Broker remembers a source and id.
	DeduplicationWindow *string `json:"deduplicationWindow,omitempty"`
	// MaxBatchSize is the maximum number of events in one request.
	MaxBatchSize *int32 `json:"maxBatchSize,omitempty"`
	// MaxBatchWait is how long a batch waits to fill.
	MaxBatchWait *string `json:"maxBatchWait,omitempty"`
	// Order is unordered, keyed or ordered.
	Order *model.Order `json:"order,omitempty"`
	// MaxConcurrency is the maximum number of requests in flight, per replica.
	MaxConcurrency *int32 `json:"maxConcurrency,omitempty"`
	// RateLimit is the maximum number of requests per second, per replica.
	RateLimit *float64 `json:"rateLimit,omitempty"`
}

// Position is text for model.ParsePosition. A stream sequence may be written as a number.
type Position string

// UnmarshalJSON implements [json.Unmarshaler].
func (p *Position) UnmarshalJSON(data []byte) error {
	var number json.Number
	if json.Unmarshal(data, (*string)(p)) == nil {
		return nil
	}
	if json.Unmarshal(data, &number) != nil {
		return errors.New("expected a position: a string or a sequence number")
	}
	*p = Position(number)
	return nil
}

// deliveryField gives access to one field of DeliverySpec, so that inheritance,
// annotations and gates are each written once for all fields.
type deliveryField struct {
	name  string
	index []int
	// isKnativeField is true for the fields that are inherited as one policy.
	isKnativeField bool
	// annotatable is true for the fields that a stock webhook does not know.
	annotatable bool
}

var deliveryFields = func() (fields []deliveryField) {
	for _, f := range reflect.VisibleFields(reflect.TypeFor[DeliverySpec]()) {
		if !f.Anonymous {
			name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			isBackstopField := len(f.Index) == 1
			fields = append(fields, deliveryField{name: name, index: f.Index, isKnativeField: !isBackstopField || name == "backoffMax", annotatable: isBackstopField})
		}
	}
	return fields
}()

func (f deliveryField) getValue(d *DeliverySpec) reflect.Value {
	return reflect.ValueOf(d).Elem().FieldByIndex(f.index)
}

func (f deliveryField) isSet(d *DeliverySpec) bool { return d != nil && !f.getValue(d).IsNil() }

// SetsPolicy reports whether d has any of Knative's fields or backoffMax, and so
// overrides those of its parent.
func (d *DeliverySpec) SetsPolicy() bool {
	return slices.ContainsFunc(deliveryFields, func(f deliveryField) bool { return f.isKnativeField && f.isSet(d) })
}

// copyUnsetFields copies to d each field that from sets, that d does not set and that
// shouldCopy accepts.
func (d *DeliverySpec) copyUnsetFields(from *DeliverySpec, shouldCopy func(deliveryField) bool) {
	for _, f := range deliveryFields {
		if f.isSet(from) && !f.isSet(d) && shouldCopy(f) {
			f.getValue(d).Set(f.getValue(from))
		}
	}
}
