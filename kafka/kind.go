package kafka

import (
	"cmp"
	"context"
	"math"
	"strconv"
	"time"

	kn "knative.dev/pkg/apis"

	"backstop.dev/kafka/internal/config"
	"backstop.dev/kafka/internal/tier"
	"backstop.dev/shared/apis"
	"backstop.dev/shared/backoff"
	"backstop.dev/shared/model"
)

const orderAnnotation = "kafka.eventing.knative.dev/delivery.order"

// Kind is the KafkaChannel and the Broker class Kafka.
var Kind = &apis.Kind{
	Backend:             "kafka",
	Channel:             "KafkaChannel",
	Versions:            []string{"v1beta1", "v1"},
	NewOptions:          func() apis.ChannelOptions { return &ChannelOptions{} },
	HostSuffix:          "-kn-channel",
	BrokerClasses:       []string{"Kafka"},
	ChannelOrder:        model.Keyed,
	DeliveryAnnotations: map[string]string{orderAnnotation: "order"},
	ValidateAnnotations: func(r apis.Resource) *kn.FieldError {
		if topic, set := r.GetAnnotations()[config.ExternalTopicAnnotation]; set {
			return config.ToFieldError(config.ValidateTopicName(topic), apis.AnnotationPath(config.ExternalTopicAnnotation))
		}
		return nil
	},
	TopicSettings:        resolveTopicSettings,
	SubscriptionSettings: config.ResolveSubscription,
	DescribeWaits:        describeWaits,
}

// ChannelOptions are a KafkaChannel's own fields. None can change.
type ChannelOptions struct {
	// NumPartitions is the topic's number of partitions.
	NumPartitions int32 `json:"numPartitions,omitempty"`
	// ReplicationFactor is the topic's. Unset, it is three, or as many as there are brokers.
	ReplicationFactor int16 `json:"replicationFactor,omitempty"`
	// RetentionDuration is how long the topic keeps events, in ISO 8601.
	RetentionDuration string `json:"retentionDuration,omitempty"`
}

// SetDefaults implements apis.ChannelOptions.
func (o *ChannelOptions) SetDefaults(context.Context) {
	if o.NumPartitions == 0 {
		o.NumPartitions = 1
	}
	if o.RetentionDuration == "" {
		o.RetentionDuration = "PT168H"
	}
}

// Validate implements apis.ChannelOptions.
func (o *ChannelOptions) Validate(ctx context.Context) (errs *kn.FieldError) {
	if o.NumPartitions < 1 || o.NumPartitions > config.MaxPartitions {
		errs = errs.Also(kn.ErrOutOfBoundsValue(o.NumPartitions, 1, config.MaxPartitions, "numPartitions"))
	}
	if o.ReplicationFactor < 0 {
		errs = errs.Also(kn.ErrOutOfBoundsValue(o.ReplicationFactor, 1, math.MaxInt16, "replicationFactor"))
	}
	if retention, err := backoff.ParseDuration(o.RetentionDuration); err != nil {
		errs = errs.Also(config.ToFieldError(err, "retentionDuration"))
	} else if retention < time.Millisecond {
		errs = errs.Also(kn.ErrGeneric("must be positive", "retentionDuration"))
	}
	if baseline, ok := kn.GetBaseline(ctx).(*ChannelOptions); ok {
		for field, changed := range map[string]bool{
			"numPartitions":     baseline.NumPartitions != o.NumPartitions,
			"replicationFactor": baseline.ReplicationFactor != o.ReplicationFactor,
			"retentionDuration": baseline.RetentionDuration != o.RetentionDuration,
		} {
			if changed {
				errs = errs.Also(kn.ErrGeneric("cannot change: it applies when the topic is created", field))
			}
		}
	}
	return errs
}

func resolveTopicSettings(src apis.TopicSource) (any, *kn.FieldError) {
	options, isChannel := src.Options.(*ChannelOptions)
	s, errs := config.ResolveTopic(src, isChannel)
	if isChannel {
		retention, _ := backoff.ParseDuration(options.RetentionDuration) // Validate has checked it
		s.Partitions, s.Replicas = options.NumPartitions, cmp.Or(options.ReplicationFactor, s.Replicas)
		s.Config["retention.ms"] = strconv.FormatInt(retention.Milliseconds(), 10)
	}
	return s, errs
}

func describeWaits(d model.Delivery) string {
	text := "A waiting event is a record in the retry topic, with its attempt and due time."
	if wait := d.Backoff.Wait(d.Backoff.Retries); d.Backoff.Retries > 0 {
		text += " The last wait " + tier.DescribeRoute(wait) + "."
	}
	if d.Order != model.Unordered {
		text += " An event that must keep its order waits in place instead, with its attempt and due time in the state topic."
	}
	return text
}
