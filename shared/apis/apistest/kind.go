// Package apistest has resource kinds for tests of code that names no backend.
package apistest

import (
	"context"

	kn "knative.dev/pkg/apis"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/model"
)

// Options are a DiskChannel's own fields.
type Options struct {
	// Shards is positive and immutable. The default is 1.
	Shards int32 `json:"shards,omitempty"`
}

// SetDefaults implements [apis.ChannelOptions].
func (o *Options) SetDefaults(context.Context) {
	if o.Shards == 0 {
		o.Shards = 1
	}
}

// Validate implements [apis.ChannelOptions].
func (o *Options) Validate(ctx context.Context) *kn.FieldError {
	if stored, ok := kn.GetBaseline(ctx).(*Options); ok && *stored != *o {
		return kn.ErrGeneric("is immutable", "shards")
	}
	if o.Shards < 1 {
		return kn.ErrGeneric("must be positive", "shards")
	}
	return nil
}

// Kinds has a bare backend, the default, and one with everything that a Kind
// offers. The second's topic settings are its Options or, for a Broker with a
// ConfigMap, the password in the Secret that the key "secret" names. Its
// subscription settings are those of the topic.
var Kinds = apis.Kinds{
	{Backend: "plain", Channel: "PlainChannel", Versions: []string{"v1"}, BrokerClasses: []string{"Plain"}},
	{
		Backend: "disk", Channel: "DiskChannel", Versions: []string{"v1beta1", "v1"}, BrokerClasses: []string{"Disk"},
		NewOptions:          func() apis.ChannelOptions { return &Options{} },
		ChannelOrder:        model.Keyed,
		DeliveryAnnotations: map[string]string{"disk.example.com/order": "order"},
		TopicSettings: func(s apis.TopicSource) (any, *kn.FieldError) {
			if s.Config == nil {
				return s.Options, nil
			}
			secret, err := s.Secret(s.Config, s.Config.Data["namespace"], s.Config.Data["secret"])
			if err != nil {
				return nil, err.ViaField("spec", "config")
			}
			return string(secret.Data["password"]), nil
		},
		SubscriptionSettings: func(s apis.SubscriptionSource) (any, *kn.FieldError) { return s.TopicSettings, nil },
	},
}
