package controller

import (
	"context"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	eventingduck "knative.dev/eventing/pkg/apis/duck/v1"
	kn "knative.dev/pkg/apis"
	knduck "knative.dev/pkg/apis/duck"
	duck "knative.dev/pkg/apis/duck/v1"
	knaddressable "knative.dev/pkg/client/injection/ducks/duck/v1/addressable"
	knresolver "knative.dev/pkg/resolver"
	"knative.dev/pkg/tracker"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/kube/cluster"
)

// destinationResolver wraps Knative's resolver, which watches each referenced kind and
// enqueues the referrer when its target changes.
type destinationResolver struct {
	cluster  *cluster.Cluster
	resolver *knresolver.URIResolver
}

func newDestinationResolver(ctx context.Context, c *cluster.Cluster, t tracker.Interface) *destinationResolver {
	factory := &knduck.TypedInformerFactory{Client: c.Dynamic, Type: &duck.AddressableType{}, StopChannel: ctx.Done()}
	return &destinationResolver{c, knresolver.NewURIResolverFromTracker(context.WithValue(ctx, knaddressable.Key{}, factory), t)}
}

// resolveDestination returns the address of d, or an empty one if d is nil or on error.
func (l *reconcileLoop) resolveDestination(ctx context.Context, d *duck.Destination, referrer cluster.Object) (duck.Addressable, error) {
	if d == nil {
		return duck.Addressable{}, nil
	}
	d = d.DeepCopy()
	d.SetDefaults(kn.WithinParent(ctx, metav1.ObjectMeta{Namespace: referrer.GetNamespace()}))
	address, err := l.destinations.resolveAddress(ctx, d, referrer)
	if err != nil {
		// No watch covers a kind that is not installed or not readable yet, so poll.
		l.schedulePoll(referrer)
		return duck.Addressable{}, err
	}
	return *address, nil
}

func (r *destinationResolver) resolveAddress(ctx context.Context, d *duck.Destination, referrer cluster.Object) (*duck.Addressable, error) {
	if d.Ref != nil && d.Ref.APIVersion == "" {
		var group metav1.APIGroup
		body, err := r.cluster.Core.RESTClient().Get().AbsPath("/apis", d.Ref.Group).DoRaw(ctx)
		if err == nil {
			err = json.Unmarshal(body, &group)
		}
		if err != nil {
			return nil, fmt.Errorf("finding the version of the group %s: %w", d.Ref.Group, err)
		}
		d.Ref.APIVersion = group.PreferredVersion.GroupVersion
	}
	address, err := r.resolver.AddressableFromDestinationV1(ctx, *d, toTrackerObject(referrer))
	if err != nil {
		return nil, err
	}
	if err := apis.CheckURL(address.URL); err != nil {
		return nil, fmt.Errorf("the address %w", err)
	}
	return address, nil
}

// resolveDeadLetterSink resolves the dead letter sink of a delivery, if it has one.
func (l *reconcileLoop) resolveDeadLetterSink(ctx context.Context, delivery *apis.DeliverySpec, referrer cluster.Object) (eventingduck.DeliveryStatus, error) {
	a, err := l.resolveDestination(ctx, delivery.DeadLetterSink, referrer)
	return eventingduck.NewDeliveryStatusFromAddressable(&a), err
}

func toSubscriberAddress(a duck.Addressable) apis.SubscriberAddress {
	return apis.SubscriberAddress{SubscriberURI: a.URL, SubscriberCACerts: a.CACerts, SubscriberAudience: a.Audience}
}

// getDeclaredDelivery returns the delivery settings in r's spec and annotations.
func (l *reconcileLoop) getDeclaredDelivery(r apis.Resource) apis.Declared {
	return l.Settings.Snapshot().Config.Kinds.Declared(r.GetDelivery(), r.GetAnnotations())
}
