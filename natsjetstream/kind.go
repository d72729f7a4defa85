package natsjetstream

import (
	"context"

	kn "knative.dev/pkg/apis"

	"backstop.dev/natsjetstream/internal/config"
	"backstop.dev/shared/apis"
)

// Kind is the NatsJetStreamChannel and the Broker class NatsJetStreamBroker.
var Kind = &apis.Kind{
	Backend:             "natsjetstream",
	Channel:             "NatsJetStreamChannel",
	Versions:            []string{"v1alpha1"},
	NewOptions:          func() apis.ChannelOptions { return &ChannelOptions{} },
	HostSuffix:          "-kn-jsm-channel",
	BrokerClasses:       []string{"NatsJetStreamBroker"},
	ValidateAnnotations: config.ValidateAnnotations,
	TopicSettings:       getTopicSettings,
	DescribeWaits:       describeWaits,
}

// ChannelOptions are a NatsJetStreamChannel's own spec fields.
type ChannelOptions struct {
	// Stream configures the stream that stores the events.
	Stream config.Stream `json:"stream,omitzero"`
	// ConsumerConfigTemplate configures the consumer of each subscription.
	ConsumerConfigTemplate config.ConsumerTemplate `json:"consumerConfigTemplate,omitzero"`
	// DeploymentSpecTemplate is not supported.
	DeploymentSpecTemplate map[string]any `json:"deploymentSpecTemplate,omitempty"`
}

// SetDefaults implements apis.ChannelOptions. An unset field stays unset, so
// that it changes nothing in a stream that exists.
func (*ChannelOptions) SetDefaults(context.Context) {}

// Validate implements apis.ChannelOptions.
func (o *ChannelOptions) Validate(ctx context.Context) *kn.FieldError {
	var stored *config.Stream
	if baseline, ok := kn.GetBaseline(ctx).(*ChannelOptions); ok {
		stored = &baseline.Stream
	}
	errs := o.Stream.Validate(stored).ViaField("stream").Also(o.ConsumerConfigTemplate.Validate().ViaField("consumerConfigTemplate"))
	if len(o.DeploymentSpecTemplate) > 0 {
		return errs.Also(kn.ErrGeneric(config.DeploymentUnsupported, "deploymentSpecTemplate"))
	}
	return errs
}

func getTopicSettings(src apis.TopicSource) (any, *kn.FieldError) {
	connection, errs := config.FindConnection(src)
	if options, ok := src.Options.(*ChannelOptions); ok {
		return config.Settings{Connection: connection, Stream: options.Stream, Consumer: options.ConsumerConfigTemplate}, errs
	}
	broker, brokerErrs := config.FindBrokerConfig(src)
	return config.Settings{Connection: connection, Stream: config.Stream{Config: broker.Stream}, Consumer: broker.Consumer}, brokerErrs.Also(errs)
}
