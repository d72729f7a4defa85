package resolver

import (
	"context"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/kube/cluster"
	"backstop.dev/shared/kube/policy"
	"backstop.dev/shared/model"
	"backstop.dev/shared/resolve"
)

// Resources caches the kinds that are not specific to a backend.
type Resources struct {
	*cluster.Cluster
	Settings      *cluster.Settings
	Brokers       *cluster.Cache[apis.Broker]
	Triggers      *cluster.Cache[apis.Trigger]
	Channels      *cluster.Cache[apis.Channel]
	Subscriptions *cluster.Cache[apis.Subscription]
	Policies      *cluster.Cache[policy.EventPolicy]
}

// WatchResources starts the informers and waits for them to sync.
func WatchResources(ctx context.Context, c *cluster.Cluster, kinds apis.Kinds) (r *Resources, err error) {
	r = &Resources{
		Cluster:       c,
		Brokers:       cluster.WatchKind[apis.Broker](ctx, c, apis.BrokerKind, cluster.Scope{}),
		Triggers:      cluster.WatchKind[apis.Trigger](ctx, c, apis.TriggerKind, cluster.Scope{}),
		Channels:      cluster.WatchKind[apis.Channel](ctx, c, apis.ChannelKind, cluster.Scope{}),
		Subscriptions: cluster.WatchKind[apis.Subscription](ctx, c, apis.SubscriptionKind, cluster.Scope{}),
		Policies:      cluster.WatchKind[policy.EventPolicy](ctx, c, policy.Kind, cluster.Scope{}),
	}
	if r.Settings, err = cluster.WatchSettings(ctx, c, kinds); err != nil {
		return nil, err
	}
	cluster.WaitForSync(ctx, r.Brokers.HasSynced, r.Triggers.HasSynced, r.Channels.HasSynced, r.Subscriptions.HasSynced, r.Policies.HasSynced)
	return r, ctx.Err()
}

// Get returns a resource, or nil.
func (r *Resources) Get(ref model.Ref) apis.Resource {
	switch ref.Kind {
	case apis.BrokerKind.Kind:
		return getResource(r.Brokers, ref)
	case apis.TriggerKind.Kind:
		return getResource(r.Triggers, ref)
	case apis.ChannelKind.Kind:
		return getResource(r.Channels, ref)
	case apis.SubscriptionKind.Kind:
		return getResource(r.Subscriptions, ref)
	}
	return nil
}

func getResource[T any](c *cluster.Cache[T], ref model.Ref) apis.Resource {
	if object := c.Get(ref.Namespace, ref.Name); object != nil {
		return any(object).(apis.Resource)
	}
	return nil
}

// OnChange calls handler for each cached resource, and then for each change.
func (r *Resources) OnChange(handler func(apis.Resource)) {
	r.Brokers.OnChange(func(o *apis.Broker) { handler(o) })
	r.Triggers.OnChange(func(o *apis.Trigger) { handler(o) })
	r.Channels.OnChange(func(o *apis.Channel) { handler(o) })
	r.Subscriptions.OnChange(func(o *apis.Subscription) { handler(o) })
}

// OnPolicyChange calls handler with the namespace of each EventPolicy that changes.
func (r *Resources) OnPolicyChange(handler func(namespace string)) {
	r.Policies.OnChange(func(p *policy.EventPolicy) { handler(p.Namespace) })
}

// GetParentRef returns the Broker of a Trigger, or the channel of a Subscription. For a
// generic Channel it returns the backing channel.
func (r *Resources) GetParentRef(child apis.Resource) model.Ref {
	ref, _ := resolve.GetParentRef(child)
	if c, ok := r.Get(ref).(*apis.Channel); ok && c.Spec.ChannelTemplate != nil {
		ref.Kind = c.Spec.ChannelTemplate.Kind
	}
	return ref
}

// ListChildren returns the Triggers or Subscriptions of topic, sorted by name.
func (r *Resources) ListChildren(topic model.Ref) (children []apis.Resource) {
	addChild := func(child apis.Resource) {
		if r.GetParentRef(child) == topic {
			children = append(children, child)
		}
	}
	if topic.Kind == apis.BrokerKind.Kind {
		for _, t := range r.Triggers.ListInNamespace(topic.Namespace) {
			addChild(t)
		}
		return children
	}
	for _, s := range r.Subscriptions.ListInNamespace(topic.Namespace) {
		addChild(s)
	}
	return children
}

// GetOwner returns the Channel, Broker or Trigger that controls resource, or nil.
func (r *Resources) GetOwner(resource apis.Resource) apis.Resource {
	if ref := metav1.GetControllerOfNoCopy(resource); ref != nil {
		if owner := r.Get(model.Ref{Kind: ref.Kind, Namespace: resource.GetNamespace(), Name: ref.Name}); owner != nil && owner.GetUID() == ref.UID {
			return owner
		}
	}
	return nil
}

// WithOwnerAnnotations returns resource with its owner's delivery annotations added, in a
// copy. Core controllers do not propagate those annotations.
func (r *Resources) WithOwnerAnnotations(resource apis.Resource) apis.Resource {
	owner := r.GetOwner(resource)
	if owner == nil {
		return resource
	}
	annotations := r.GetDeliveryAnnotations(owner)
	maps.Copy(annotations, resource.GetAnnotations())
	resource = resource.DeepCopyObject().(apis.Resource)
	resource.SetAnnotations(annotations)
	return resource
}

// GetDeliveryAnnotations returns the annotations that set delivery fields.
func (r *Resources) GetDeliveryAnnotations(o metav1.Object) map[string]string {
	found := map[string]string{}
	for key, value := range o.GetAnnotations() {
		isDefinedBy := func(k *apis.Kind) bool { return k.DeliveryAnnotations[key] != "" }
		if strings.HasPrefix(key, apis.AnnotationPrefix) || slices.ContainsFunc(r.Settings.Snapshot().Config.Kinds, isDefinedBy) {
			found[key] = value
		}
	}
	return found
}
