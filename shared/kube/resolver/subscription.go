package resolver

import (
	"context"
	"errors"
	"slices"

	eventingduck "knative.dev/eventing/pkg/apis/duck/v1"
	kn "knative.dev/pkg/apis"
	duck "knative.dev/pkg/apis/duck/v1"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/kube/cluster"
	"backstop.dev/shared/model"
	"backstop.dev/shared/resolve"
)

// ErrUnresolved means that a controller has yet to resolve the destinations of
// a resource's current spec.
var ErrUnresolved = errors.New("its destinations are not resolved yet")

// Subscription is a resolved Subscription or Trigger.
type Subscription struct {
	// Model is set where Err is nil. With ErrUnresolved, it lacks destinations.
	Model *model.Subscription
	// Revision identifies Model.
	Revision string
	Err      error
}

// ResolveSubscription resolves a child of parent. It reads the destinations that a
// controller wrote to the Trigger's status or to the channel's spec.subscribers.
func (r *Resolver) ResolveSubscription(ctx context.Context, parent *Topic, child apis.Resource) *Subscription {
	type inputs struct {
		parent       *Topic
		child, owner apis.Resource
	}
	return memoize(r, apis.RefOf(child), inputs{parent, child, r.GetOwner(child)}, func() *Subscription {
		return r.buildSubscription(ctx, parent, child)
	})
}

func (r *Resolver) buildSubscription(ctx context.Context, parent *Topic, child apis.Resource) *Subscription {
	settings, lookup := r.Settings.Snapshot(), r.Settings.NewLookup(ctx)
	child = r.WithOwnerAnnotations(child)
	if err := validateResource(ctx, settings, child); err != nil {
		return &Subscription{Err: err}
	}
	skipDestination := func(duck.Destination) (model.Destination, *kn.FieldError) { return model.Destination{}, nil }
	subscription, errs := (&resolve.Resolver{Lookup: lookup, Destination: skipDestination}).ResolveSubscription(settings.WithConfig(ctx), parent.Topic, child)
	if err := selectError(lookup.Err, errs); err != nil {
		return &Subscription{Err: err}
	}
	// Write access to status.auth must not allow sending as another ServiceAccount.
	if subscription.ServiceAccount != cluster.FormatServiceAccountName(child) {
		subscription.ServiceAccount = ""
	}
	resolved, upToDate := getResolvedAddresses(parent, child)
	setAddress := func(d *model.Destination, url *kn.URL, caCerts, audience *string) {
		if d == nil {
			return
		}
		upToDate = upToDate && url != nil
		d.URL = url.String()
		if caCerts != nil {
			d.CACerts = *caCerts
		}
		if audience != nil && settings.Security.OIDC {
			d.Audience = *audience
		}
	}
	setAddress(&subscription.Subscriber, resolved.SubscriberURI, resolved.SubscriberCACerts, resolved.SubscriberAudience)
	setAddress(subscription.Reply, resolved.ReplyURI, resolved.ReplyCACerts, resolved.ReplyAudience)
	setAddress(subscription.Delivery.DeadLetterSink, resolved.DeadLetterSinkURI, resolved.DeadLetterSinkCACerts, resolved.DeadLetterSinkAudience)
	if !upToDate {
		return &Subscription{Model: subscription, Err: ErrUnresolved}
	}
	return &Subscription{Model: subscription, Revision: hashRevision(subscription.UID, subscription.Generation, subscription.Subscriber, subscription.Reply, subscription.Delivery, subscription.Control, subscription.ServiceAccount)}
}

// getResolvedAddresses returns child's destinations, and whether they were resolved for
// its current generation.
func getResolvedAddresses(parent *Topic, child apis.Resource) (resolved apis.PhysicalSubscription, upToDate bool) {
	if t, ok := child.(*apis.Trigger); ok {
		resolved.SubscriberAddress, resolved.DeliveryStatus = t.Status.SubscriberAddress, t.Status.DeliveryStatus
		return resolved, t.Status.ObservedGeneration == t.Generation
	}
	channel, ok := parent.Source.Resource.(*apis.BackendChannel)
	if !ok {
		return resolved, false
	}
	entries := channel.Spec.Subscribers
	i := slices.IndexFunc(entries, func(e apis.SubscriberSpec) bool { return e.UID == child.GetUID() })
	if i < 0 {
		return resolved, false
	}
	entry := entries[i]
	resolved.SubscriberAddress, resolved.ReplyAddress = entry.SubscriberAddress, entry.ReplyAddress
	if entry.Delivery != nil && entry.Delivery.DeadLetterSink != nil {
		sink := entry.Delivery.DeadLetterSink
		resolved.DeliveryStatus = eventingduck.DeliveryStatus{DeadLetterSinkURI: sink.URI, DeadLetterSinkCACerts: sink.CACerts, DeadLetterSinkAudience: sink.Audience}
	}
	return resolved, entry.Generation == child.GetGeneration()
}
