// Package apis holds Knative Eventing's resources, extended with Backstop's delivery
// fields, and implements their defaulting, validation, feature gates and inheritance
// for both manifest files and the admission webhook.
//
// SetDefaults and Validate read a [Config] from their context. An update also
// carries Knative's baseline, by which a stored resource keeps a gated field.
package apis

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	eventingduck "knative.dev/eventing/pkg/apis/duck/v1"
	kn "knative.dev/pkg/apis"
	duck "knative.dev/pkg/apis/duck/v1"

	"backstop.dev/shared/filter"
)

// Knative's API groups.
const (
	EventingGroup  = "eventing.knative.dev"
	MessagingGroup = "messaging.knative.dev"
)

// The kinds that do not belong to a backend.
var (
	BrokerKind       = schema.GroupVersionKind{Group: EventingGroup, Version: "v1", Kind: "Broker"}
	TriggerKind      = schema.GroupVersionKind{Group: EventingGroup, Version: "v1", Kind: "Trigger"}
	ChannelKind      = schema.GroupVersionKind{Group: MessagingGroup, Version: "v1", Kind: "Channel"}
	SubscriptionKind = schema.GroupVersionKind{Group: MessagingGroup, Version: "v1", Kind: "Subscription"}
)

// Knative's labels, annotations and classes.
const (
	BrokerClassAnnotation  = "eventing.knative.dev/broker.class"
	subscribableAnnotation = "messaging.knative.dev/subscribable"
	brokerLabel            = "eventing.knative.dev/broker"
	// ChannelBasedClass is the class of a Broker that is stored as some kind of channel.
	ChannelBasedClass = "MTChannelBasedBroker"
)

// Resource is a Broker, Trigger, Channel, BackendChannel or Subscription.
type Resource interface {
	metav1.Object
	runtime.Object
	kn.Defaultable
	kn.Validatable
	GetGroupVersionKind() schema.GroupVersionKind
	GetStatus() *duck.Status
	// GetDelivery returns spec.delivery, which may be nil.
	GetDelivery() *DeliverySpec
}

// Broker is a log of events that Triggers select from.
//
// +kubebuilder:object:generate=true
// +kubebuilder:object:root=true
type Broker struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	Spec              BrokerSpec   `json:"spec,omitzero"`
	Status            BrokerStatus `json:"status,omitzero"`
}

// BrokerSpec is the desired state of a Broker.
//
// +kubebuilder:object:generate=true
type BrokerSpec struct {
	// Config names the ConfigMap that configures how the Broker is stored.
	Config *duck.KReference `json:"config,omitempty"`
	// Delivery is inherited by the Broker's Triggers.
	Delivery *DeliverySpec `json:"delivery,omitempty"`
}

// BrokerStatus is the observed state of a Broker.
//
// +kubebuilder:object:generate=true
type BrokerStatus struct {
	duck.Status                             `json:",inline"`
	duck.AddressStatus                      `json:",inline"`
	eventingduck.DeliveryStatus             `json:",inline"`
	eventingduck.AppliedEventPoliciesStatus `json:",inline"`
}

// Trigger sends those of a Broker's events that match to a subscriber.
//
// +kubebuilder:object:generate=true
// +kubebuilder:object:root=true
type Trigger struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	Spec              TriggerSpec   `json:"spec,omitzero"`
	Status            TriggerStatus `json:"status,omitzero"`
}

// TriggerSpec is the desired state of a Trigger.
//
// +kubebuilder:object:generate=true
type TriggerSpec struct {
	// Broker names a Broker in the Trigger's namespace.
	Broker string `json:"broker,omitempty"`
	// BrokerRef is an alternative to broker.
	BrokerRef *duck.KReference `json:"brokerRef,omitempty"`
	// Filter is used only if filters is empty.
	Filter *TriggerFilter `json:"filter,omitempty"`
	// Filters must all match.
	Filters []filter.Expression `json:"filters,omitempty"`
	// Subscriber receives the events.
	Subscriber duck.Destination `json:"subscriber"`
	// Delivery configures how events are sent and retried.
	Delivery *DeliverySpec `json:"delivery,omitempty"`
}

// TriggerFilter matches events by their attributes.
//
// +kubebuilder:object:generate=true
type TriggerFilter struct {
	// Attributes must all be present and equal. An empty value accepts any.
	Attributes map[string]string `json:"attributes,omitempty"`
}

// SubscriberAddress is a resolved subscriber.
//
// +kubebuilder:object:generate=true
type SubscriberAddress struct {
	// SubscriberURI is the resolved URL of the subscriber.
	SubscriberURI *kn.URL `json:"subscriberUri,omitempty"`
	// SubscriberCACerts are the PEM certificates to trust for the subscriber.
	SubscriberCACerts *string `json:"subscriberCACerts,omitempty"`
	// SubscriberAudience is the token audience that the subscriber requires.
	SubscriberAudience *string `json:"subscriberAudience,omitempty"`
}

// ReplyAddress is a resolved reply target.
//
// +kubebuilder:object:generate=true
type ReplyAddress struct {
	// ReplyURI is the resolved URL of the reply target.
	ReplyURI *kn.URL `json:"replyUri,omitempty"`
	// ReplyCACerts are the PEM certificates to trust for the reply target.
	ReplyCACerts *string `json:"replyCACerts,omitempty"`
	// ReplyAudience is the token audience that the reply target requires.
	ReplyAudience *string `json:"replyAudience,omitempty"`
}

// TriggerStatus is the observed state of a Trigger.
//
// +kubebuilder:object:generate=true
type TriggerStatus struct {
	duck.Status                 `json:",inline"`
	SubscriberAddress           `json:",inline"`
	eventingduck.DeliveryStatus `json:",inline"`
	// Auth is the identity that is presented to destinations.
	Auth *duck.AuthStatus `json:"auth,omitempty"`
}

// Channel is a log of events, stored as the kind that its template names.
//
// +kubebuilder:object:generate=true
// +kubebuilder:object:root=true
type Channel struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	Spec              ChannelSpec   `json:"spec,omitzero"`
	Status            ChannelStatus `json:"status,omitzero"`
}

// ChannelSpec is the desired state of a Channel.
//
// +kubebuilder:object:generate=true
type ChannelSpec struct {
	// ChannelTemplate names the kind that stores the Channel.
	ChannelTemplate *ChannelTemplate `json:"channelTemplate,omitempty"`
	ChannelableSpec `json:",inline"`
}

// ChannelTemplate is a backend's channel kind and a spec for it.
//
// +kubebuilder:object:generate=true
type ChannelTemplate struct {
	metav1.TypeMeta `json:",inline"`
	Spec            *BackendChannelSpec `json:"spec,omitempty"`
}

// ChannelableSpec has the spec fields that all channel kinds share.
//
// +kubebuilder:object:generate=true
type ChannelableSpec struct {
	// Subscribers is written by the controller, from Subscriptions.
	Subscribers []SubscriberSpec `json:"subscribers,omitempty"`
	// Delivery is inherited by the channel's Subscriptions.
	Delivery *DeliverySpec `json:"delivery,omitempty"`
}

// SubscriberSpec is a resolved Subscription, as its channel holds it.
//
// +kubebuilder:object:generate=true
type SubscriberSpec struct {
	// Name is the name of the Subscription.
	Name *string `json:"name,omitempty"`
	// UID is the UID of the Subscription.
	UID types.UID `json:"uid,omitempty"`
	// Generation is the generation of the Subscription.
	Generation        int64 `json:"generation,omitempty"`
	SubscriberAddress `json:",inline"`
	ReplyAddress      `json:",inline"`
	// Delivery configures how events are sent and retried.
	Delivery *DeliverySpec `json:"delivery,omitempty"`
	// Auth is the identity that is presented to destinations.
	Auth *duck.AuthStatus `json:"auth,omitempty"`
}

// ChannelStatus is the observed state of a Channel.
//
// +kubebuilder:object:generate=true
type ChannelStatus struct {
	eventingduck.ChannelableStatus `json:",inline"`
	// Channel is the backend's channel that stores this one.
	Channel *duck.KReference `json:"channel,omitempty"`
}

// BackendChannel is the Go type of every backend's channel kind. Its TypeMeta
// identifies the kind, and so must be set.
//
// +kubebuilder:object:generate=true
// +kubebuilder:object:root=true
type BackendChannel struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	Spec              BackendChannelSpec             `json:"spec,omitzero"`
	Status            eventingduck.ChannelableStatus `json:"status,omitzero"`
}

// Subscription sends all of a channel's events to a subscriber.
//
// +kubebuilder:object:generate=true
// +kubebuilder:object:root=true
type Subscription struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	Spec              SubscriptionSpec   `json:"spec"`
	Status            SubscriptionStatus `json:"status,omitzero"`
}

// SubscriptionSpec is the desired state of a Subscription.
//
// +kubebuilder:object:generate=true
type SubscriptionSpec struct {
	// Channel is in the Subscription's namespace.
	Channel duck.KReference `json:"channel"`
	// Subscriber receives the events.
	Subscriber *duck.Destination `json:"subscriber,omitempty"`
	// Reply receives the subscriber's replies. Without it they are discarded.
	Reply *duck.Destination `json:"reply,omitempty"`
	// Delivery configures how events are sent and retried.
	Delivery *DeliverySpec `json:"delivery,omitempty"`
}

// SubscriptionStatus is the observed state of a Subscription.
//
// +kubebuilder:object:generate=true
type SubscriptionStatus struct {
	duck.Status          `json:",inline"`
	PhysicalSubscription PhysicalSubscription `json:"physicalSubscription,omitzero"`
	// Auth is the identity that is presented to destinations.
	Auth *duck.AuthStatus `json:"auth,omitempty"`
}

// PhysicalSubscription holds a Subscription's resolved destinations.
//
// +kubebuilder:object:generate=true
type PhysicalSubscription struct {
	SubscriberAddress           `json:",inline"`
	ReplyAddress                `json:",inline"`
	eventingduck.DeliveryStatus `json:",inline"`
}
