package apis

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kn "knative.dev/pkg/apis"
	duck "knative.dev/pkg/apis/duck/v1"

	"backstop.dev/shared/model"
)

// Kind registers a backend in the API: its channel kind, its Broker classes and the
// functions that convert those to its own settings. Any function may be nil. Errors
// have paths from the root of the resource, such as spec.config.
type Kind struct {
	// Backend becomes model.Topic.Backend.
	Backend string
	// Channel is the name of the channel kind in [MessagingGroup].
	Channel string
	// Versions are that kind's API versions, the stored one first. They share one schema.
	Versions []string
	// NewOptions returns the zero value of that kind's own spec fields.
	NewOptions func() ChannelOptions
	// HostSuffix follows a channel's name in the name of its Service on Kubernetes.
	HostSuffix string
	// BrokerClasses are the values of [BrokerClassAnnotation] that mean this backend.
	BrokerClasses []string
	// ChannelOrder is the default order on the channel kind. Empty is unordered.
	ChannelOrder model.Order
	// DeliveryAnnotations maps the backend's own annotations to the delivery
	// fields that they set. They work on every backend.
	DeliveryAnnotations map[string]string
	// ValidateAnnotations checks the backend's other annotations on one of its
	// channels or Brokers, at admission. See [AnnotationPath].
	ValidateAnnotations func(Resource) *kn.FieldError
	// TopicSettings returns model.Topic.Settings.
	TopicSettings func(TopicSource) (any, *kn.FieldError)
	// SubscriptionSettings returns model.Subscription.Settings. It may also
	// reject what the backend does not support, such as a form of position.
	SubscriptionSettings func(SubscriptionSource) (any, *kn.FieldError)
	// DescribeWaits describes to a user, in a sentence or two, how the backend implements a schedule.
	DescribeWaits func(model.Delivery) string
}

// TopicSource is the input of Kind.TopicSettings.
type TopicSource struct {
	Ref model.Ref
	// Resource is the Broker, Channel or BackendChannel.
	Resource Resource
	// Options is what NewOptions returns, filled in and defaulted. It is nil for
	// a Broker of one of the backend's own classes, and set for one that is
	// stored as the backend's channel kind.
	Options ChannelOptions
	// ConfigRef is spec.config of a Broker of the backend's own class, or nil.
	// Config is the ConfigMap that it names, or nil if it does not exist.
	ConfigRef *duck.KReference
	Config    *corev1.ConfigMap
	Lookup    Lookup
}

// Secret returns a Secret that a ConfigMap names; an empty namespace is the
// ConfigMap's. Only the operator's ConfigMaps may name a Secret outside the
// topic's namespace.
func (s TopicSource) Secret(namedBy *corev1.ConfigMap, namespace, name string) (*corev1.Secret, *kn.FieldError) {
	if namespace == "" {
		namespace = namedBy.Namespace
	}
	subject := "ConfigMap " + namedBy.Namespace + "/" + namedBy.Name + " names Secret " + namespace + "/" + name
	if namespace != s.Ref.Namespace && !s.Lookup.IsOperator(namedBy.Namespace) {
		return nil, kn.ErrGeneric(subject+", which is in another namespace", kn.CurrentField)
	}
	secret := s.Lookup.Secret(namespace, name)
	if secret == nil {
		return nil, kn.ErrGeneric(subject+", which does not exist", kn.CurrentField)
	}
	return secret, nil
}

// SubscriptionSource is the input of Kind.SubscriptionSettings.
type SubscriptionSource struct {
	// Object has the metadata of the Subscription or Trigger.
	Object metav1.Object
	// StatusAnnotations are its status.annotations, where names are pinned.
	StatusAnnotations map[string]string
	// Subscription is complete but for its Settings.
	Subscription *model.Subscription
	// Topic is its Channel or Broker, and TopicSettings the result of Kind.TopicSettings.
	Topic         TopicSource
	TopicSettings any
}

// System is the namespace in which a [Lookup] finds the operator's ConfigMaps,
// whatever that namespace is called.
const System = ""

// Lookup finds ConfigMaps and Secrets, in manifests or in a cluster. It returns
// nil for one that does not exist. Results must not be changed.
type Lookup interface {
	ConfigMap(namespace, name string) *corev1.ConfigMap
	// Secret has stringData merged into Data.
	Secret(namespace, name string) *corev1.Secret
	// IsOperator reports whether only the operator writes to the namespace.
	IsOperator(namespace string) bool
}

// ChannelKind returns the stored version of the backend's channel kind.
func (k *Kind) ChannelKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: MessagingGroup, Version: k.Versions[0], Kind: k.Channel}
}

// Kinds are the backends that a process knows. The first is the default.
type Kinds []*Kind

// ForChannel returns the backend that has a channel kind, or nil.
func (ks Kinds) ForChannel(gvk schema.GroupVersionKind) *Kind {
	return ks.findKind(func(k *Kind) bool {
		return gvk.Group == MessagingGroup && gvk.Kind == k.Channel && slices.Contains(k.Versions, gvk.Version)
	})
}

// ForClass returns the backend that has a Broker class, or nil.
func (ks Kinds) ForClass(class string) *Kind {
	return ks.findKind(func(k *Kind) bool { return slices.Contains(k.BrokerClasses, class) })
}

// ForBackend returns the backend with a name, or nil.
func (ks Kinds) ForBackend(name string) *Kind {
	return ks.findKind(func(k *Kind) bool { return k.Backend == name })
}

func (ks Kinds) findKind(match func(*Kind) bool) *Kind {
	if i := slices.IndexFunc(ks, match); i >= 0 {
		return ks[i]
	}
	return nil
}

// GroupVersionKinds lists every kind for which [Kinds.New] returns a resource.
func (ks Kinds) GroupVersionKinds() []schema.GroupVersionKind {
	all := []schema.GroupVersionKind{BrokerKind, TriggerKind, ChannelKind, SubscriptionKind}
	for _, k := range ks {
		for _, version := range k.Versions {
			all = append(all, schema.GroupVersionKind{Group: MessagingGroup, Version: version, Kind: k.Channel})
		}
	}
	return all
}

// New returns an empty resource of a kind, or nil if the kind is not served.
func (ks Kinds) New(gvk schema.GroupVersionKind) Resource {
	var r Resource
	switch {
	case gvk == BrokerKind:
		r = &Broker{}
	case gvk == TriggerKind:
		r = &Trigger{}
	case gvk == ChannelKind:
		r = &Channel{}
	case gvk == SubscriptionKind:
		r = &Subscription{}
	case ks.ForChannel(gvk) != nil:
		r = &BackendChannel{}
	default:
		return nil
	}
	r.GetObjectKind().SetGroupVersionKind(gvk)
	return r
}

// RefOf names a resource.
func RefOf(r Resource) model.Ref {
	return model.Ref{Kind: r.GetGroupVersionKind().Kind, Namespace: r.GetNamespace(), Name: r.GetName()}
}
