// Package config holds the settings of the JetStream backend, and reads them from
// resources and ConfigMaps in the forms that eventing-natss defined.
package config

import (
	"cmp"

	"github.com/nats-io/nats.go/jetstream"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Settings is a topic's model.Topic.Settings. The zero value has every default.
type Settings struct {
	Connection Connection
	Stream     Stream
	Consumer   ConsumerTemplate
}

// Stream is spec.stream of a NatsJetStreamChannel.
type Stream struct {
	// OverrideName names the event stream, which may exist already.
	OverrideName string `json:"overrideName,omitempty"`
	// Config configures the event stream.
	Config StreamConfig `json:"config,omitzero"`
}

// StreamConfig configures the event stream. Zero fields keep their defaults.
type StreamConfig struct {
	// AdditionalSubjects are NATS subjects on which others publish events.
	AdditionalSubjects []string `json:"additionalSubjects,omitempty"`
	// Retention is Limits, the default, or Interest, which keeps no history.
	Retention string `json:"retention,omitempty"`
	// MaxConsumers limits the stream's consumers. A subscription has one, and more for a while after a replay.
	MaxConsumers int `json:"maxConsumers,omitempty"`
	// MaxMsgs limits the stored events, owed ones included.
	MaxMsgs int64 `json:"maxMsgs,omitempty"`
	// MaxBytes limits the stored bytes, owed events included.
	MaxBytes int64 `json:"maxBytes,omitempty"`
	// Discard says what gives way at a limit: Old events, the default, or New ones.
	Discard string `json:"discard,omitempty"`
	// MaxAge, such as 24h, removes events even if they are owed.
	MaxAge metav1.Duration `json:"maxAge,omitzero"`
	// MaxMsgSize limits the bytes of one event.
	MaxMsgSize int32 `json:"maxMsgSize,omitempty"`
	// Storage is File, the default, or Memory.
	Storage string `json:"storage,omitempty"`
	// Replicas is the number of servers that hold the stream, from 1 to 5.
	Replicas int `json:"replicas,omitempty"`
	// NoAck can only be false.
	NoAck bool `json:"noAck,omitempty"`
	// DuplicateWindow, such as 2m, stands in for delivery.deduplicationWindow.
	DuplicateWindow metav1.Duration `json:"duplicateWindow,omitzero"`
	// Placement chooses the stream's servers.
	Placement *Placement `json:"placement,omitempty"`
	// Mirror makes the stream a read-only copy of another.
	Mirror *StreamSource `json:"mirror,omitempty"`
	// Sources are streams whose messages are copied in.
	Sources []StreamSource `json:"sources,omitempty"`
}

// Placement chooses the servers of a stream.
type Placement struct {
	Cluster string   `json:"cluster,omitempty"`
	Tags    []string `json:"tags,omitempty"`
}

// StreamSource is another stream whose messages are copied in.
type StreamSource struct {
	Name string `json:"name"`
	// OptStartSeq is the first sequence to read.
	OptStartSeq uint64 `json:"optStartSeq,omitempty"`
	// OptStartTime is the time from which to read.
	OptStartTime *metav1.Time `json:"optStartTime,omitempty"`
	// FilterSubject limits the NATS subjects that are read.
	FilterSubject string `json:"filterSubject,omitempty"`
}

// ConsumerTemplate configures the consumer of each subscription.
type ConsumerTemplate struct {
	// DeliverPolicy says where a new subscription starts: New, the default, All,
	// Last, ByStartSequence or ByStartTime.
	DeliverPolicy string `json:"deliverPolicy,omitempty"`
	// OptStartSeq is the first sequence to read.
	OptStartSeq uint64 `json:"optStartSeq,omitempty"`
	// OptStartTime is the time from which to read.
	OptStartTime *metav1.Time `json:"optStartTime,omitempty"`
	// AckWait is how long after a replica's death its events come back.
	AckWait metav1.Duration `json:"ackWait,omitzero"`
	// MaxDeliver can only be -1. Set delivery.retry.
	MaxDeliver int `json:"maxDeliver,omitempty"`
	// FilterSubject limits the NATS subjects that are read.
	FilterSubject string `json:"filterSubject,omitempty"`
	// ReplayPolicy is Instant, the default, or Original.
	ReplayPolicy string `json:"replayPolicy,omitempty"`
	// RateLimitBPS is not supported. Set delivery.rateLimit.
	RateLimitBPS uint64 `json:"rateLimitBPS,omitempty"`
	// SampleFrequency is the percentage of acks that the server reports.
	SampleFrequency string `json:"sampleFrequency,omitempty"`
	// MaxAckPending limits the events that all replicas hold at once.
	MaxAckPending int `json:"maxAckPending,omitempty"`
	// ConsumerType can only be Pull.
	ConsumerType string `json:"consumerType,omitempty"`
	// FetchMaxWait is how long an idle pull stays open.
	FetchMaxWait metav1.Duration `json:"fetchMaxWait,omitzero"`
	// FetchBatchSize limits the events in one pull.
	FetchBatchSize int `json:"fetchBatchSize,omitempty"`
}

// The values of ConsumerTemplate.DeliverPolicy and ReplayPolicy.
const (
	DeliverAll        = "All"
	DeliverLast       = "Last"
	DeliverNew        = "New"
	DeliverBySequence = "ByStartSequence"
	DeliverByTime     = "ByStartTime"
	ReplayOriginal    = "Original"
)

var (
	retentionPolicies = map[string]jetstream.RetentionPolicy{"Limits": jetstream.LimitsPolicy, "Interest": jetstream.InterestPolicy}
	discardPolicies   = map[string]jetstream.DiscardPolicy{"Old": jetstream.DiscardOld, "New": jetstream.DiscardNew}
	storageTypes      = map[string]jetstream.StorageType{"File": jetstream.FileStorage, "Memory": jetstream.MemoryStorage}
)

// ApplyTo overwrites the fields of c that s sets.
func (s StreamConfig) ApplyTo(c *jetstream.StreamConfig) {
	c.Subjects = append(c.Subjects, s.AdditionalSubjects...)
	c.MaxConsumers, c.Replicas = cmp.Or(max(s.MaxConsumers, 0), c.MaxConsumers), cmp.Or(s.Replicas, c.Replicas)
	c.MaxMsgs, c.MaxBytes = cmp.Or(s.MaxMsgs, c.MaxMsgs), cmp.Or(s.MaxBytes, c.MaxBytes)
	c.MaxAge, c.MaxMsgSize = cmp.Or(s.MaxAge.Duration, c.MaxAge), cmp.Or(s.MaxMsgSize, c.MaxMsgSize)
	setEnum(&c.Retention, retentionPolicies, s.Retention)
	setEnum(&c.Discard, discardPolicies, s.Discard)
	setEnum(&c.Storage, storageTypes, s.Storage)
	if s.Placement != nil {
		c.Placement = &jetstream.Placement{Cluster: s.Placement.Cluster, Tags: s.Placement.Tags}
	}
	if s.Mirror != nil {
		c.Mirror = s.Mirror.toNative()
	}
	if s.Sources != nil {
		c.Sources = nil
	}
	for _, source := range s.Sources {
		c.Sources = append(c.Sources, source.toNative())
	}
}

func setEnum[T any](field *T, values map[string]T, name string) {
	if value, ok := values[name]; ok {
		*field = value
	}
}

func (s StreamSource) toNative() *jetstream.StreamSource {
	source := &jetstream.StreamSource{Name: s.Name, OptStartSeq: s.OptStartSeq, FilterSubject: s.FilterSubject}
	if s.OptStartTime != nil {
		source.OptStartTime = &s.OptStartTime.Time
	}
	return source
}
