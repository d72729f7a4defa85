package resolve

import (
	"context"

	kn "knative.dev/pkg/apis"
	duck "knative.dev/pkg/apis/duck/v1"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/model"
)

// GetParentRef returns the Channel or Broker that a Subscription or Trigger names,
// and the path of the field that names it. Other kinds have an empty path.
func GetParentRef(child apis.Resource) (ref model.Ref, path string) {
	switch child := child.(type) {
	case *apis.Subscription:
		return model.Ref{Kind: child.Spec.Channel.Kind, Namespace: child.Namespace, Name: child.Spec.Channel.Name}, "spec.channel.name"
	case *apis.Trigger:
		path = "spec.broker"
		if child.Spec.BrokerRef != nil {
			path = "spec.brokerRef.name"
		}
		return model.Ref{Kind: apis.BrokerKind.Kind, Namespace: child.Namespace, Name: child.BrokerName()}, path
	default:
		return model.Ref{}, ""
	}
}

// ResolveSubscription resolves a Subscription or Trigger of parent. It does not add it to parent.
func (r *Resolver) ResolveSubscription(ctx context.Context, parent *Topic, child apis.Resource) (*model.Subscription, *kn.FieldError) {
	declared := apis.ConfigFrom(ctx).Kinds.Declared(child.GetDelivery(), child.GetAnnotations())
	delivery := apis.Inherit(declared, parent.Delivery)
	s := &model.Subscription{
		Ref:        apis.RefOf(child),
		UID:        string(child.GetUID()),
		Generation: child.GetGeneration(),
		Delivery:   delivery.Policy(parent.getDefaultOrder()),
		Control:    delivery.Control(),
	}
	var (
		subscriber, reply *duck.Destination
		auth              *duck.AuthStatus
		errs              *kn.FieldError
	)
	switch child := child.(type) {
	case *apis.Subscription:
		subscriber, reply, auth = child.Spec.Subscriber, child.Reply(), child.Status.Auth
	case *apis.Trigger:
		subscriber, auth = &child.Spec.Subscriber, child.Status.Auth
		s.Filter, errs = child.Filter()
	}
	if subscriber == nil {
		return nil, kn.ErrMissingField("spec.subscriber")
	}
	if auth != nil && auth.ServiceAccountName != nil {
		s.ServiceAccount = *auth.ServiceAccountName
	}
	resolveField := func(d *duck.Destination, path string) *model.Destination {
		resolved, err := r.resolveOptional(d, s.Namespace)
		errs = errs.Also(err.ViaField(path))
		return resolved
	}
	s.Subscriber = *resolveField(subscriber, "spec.subscriber")
	s.Reply = resolveField(reply, "spec.reply")
	s.Delivery.DeadLetterSink = resolveField(delivery.Spec.DeadLetterSink, deadLetterSinkPath)
	if errs != nil {
		return nil, errs
	}
	if buildSettings := parent.Kind.SubscriptionSettings; buildSettings != nil {
		s.Settings, errs = buildSettings(apis.SubscriptionSource{
			Object: child, StatusAnnotations: child.GetStatus().Annotations,
			Subscription: s, Topic: parent.Source, TopicSettings: parent.Model.Settings,
		})
	}
	if errs.Filter(kn.ErrorLevel) != nil {
		return nil, errs
	}
	return s, errs
}

const deadLetterSinkPath = "spec.delivery.deadLetterSink"

// ResolveDeadLetterSink resolves the topic's own sink. It is nil where there is none.
func (r *Resolver) ResolveDeadLetterSink(t *Topic) (*model.Destination, *kn.FieldError) {
	sink, errs := r.resolveOptional(t.Delivery.Merged().DeadLetterSink, t.Model.Namespace)
	return sink, errs.ViaField(deadLetterSinkPath)
}

func (r *Resolver) resolveOptional(d *duck.Destination, namespace string) (*model.Destination, *kn.FieldError) {
	if d == nil {
		return nil, nil
	}
	if d.Ref != nil && d.Ref.Namespace == "" {
		d = d.DeepCopy()
		d.Ref.Namespace = namespace
	}
	resolved, errs := r.Destination(*d)
	return &resolved, errs
}
