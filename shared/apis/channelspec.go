package apis

import (
	"context"
	"encoding/json"
	"maps"

	kn "knative.dev/pkg/apis"

	"backstop.dev/shared/apis/strict"
)

// BackendChannelSpec is the spec of a backend's channel kind. In JSON the
// backend's own fields are inlined with the shared ones.
//
// +kubebuilder:object:generate=true
type BackendChannelSpec struct {
	ChannelableSpec `json:",inline"`
	// Options holds the backend's own fields. [Kind.Options] decodes them.
	Options map[string]json.RawMessage `json:"-"`
}

// KeepsUnknownFields implements [strict.Open].
func (*BackendChannelSpec) KeepsUnknownFields() {}

// UnmarshalJSON implements [json.Unmarshaler].
func (s *BackendChannelSpec) UnmarshalJSON(data []byte) error {
	*s = BackendChannelSpec{}
	if err := json.Unmarshal(data, &s.Options); err != nil {
		return err
	}
	delete(s.Options, "delivery")
	delete(s.Options, "subscribers")
	if len(s.Options) == 0 {
		s.Options = nil
	}
	return json.Unmarshal(data, &s.ChannelableSpec)
}

// MarshalJSON implements [json.Marshaler].
func (s BackendChannelSpec) MarshalJSON() ([]byte, error) {
	fields, err := marshalFields(s.ChannelableSpec)
	if err != nil {
		return nil, err
	}
	maps.Copy(fields, s.Options)
	return json.Marshal(fields)
}

func marshalFields(value any) (fields map[string]json.RawMessage, err error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(data, &fields)
	return fields, err
}

// ChannelOptions is a pointer to a struct of a channel kind's own spec fields.
// Validate gives paths from spec, without "spec". On an update, Knative's
// GetBaseline returns the stored ChannelOptions, to check immutable fields.
type ChannelOptions interface {
	kn.Defaultable
	kn.Validatable
}

type noOptions struct{}

func (*noOptions) SetDefaults(context.Context)             {}
func (*noOptions) Validate(context.Context) *kn.FieldError { return nil }

// Options decodes and defaults the kind's own fields of spec, which may be nil.
func (k *Kind) Options(ctx context.Context, spec *BackendChannelSpec) (ChannelOptions, *kn.FieldError) {
	var options ChannelOptions = &noOptions{}
	if k.NewOptions != nil {
		options = k.NewOptions()
	}
	var errs *kn.FieldError
	if spec != nil && len(spec.Options) > 0 {
		data, err := json.Marshal(spec.Options)
		if err != nil {
			return options, kn.ErrGeneric(err.Error(), kn.CurrentField)
		}
		errs = strict.JSON(data, options)
	}
	options.SetDefaults(ctx)
	return options, errs
}

// validateOptions checks the kind's own fields against the stored ones, if any.
func (k *Kind) validateOptions(ctx context.Context, spec, stored *BackendChannelSpec) *kn.FieldError {
	options, errs := k.Options(ctx, spec)
	if kn.IsInUpdate(ctx) {
		before, _ := k.Options(ctx, stored)
		ctx = kn.WithinUpdate(ctx, before)
	}
	return errs.Also(options.Validate(ctx))
}
