// Package resolver watches a backend's resources in a cluster and resolves them into the
// model. The backend's controller and its dispatchers both use it, so they compute the
// same revision for the same spec.
package resolver

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/kube/cluster"
	"backstop.dev/shared/model"
	"backstop.dev/shared/resolve"
)

// Resolver adds one backend's channel kind to Resources, and resolves its resources.
type Resolver struct {
	*Resources
	Kind            *apis.Kind
	BackendChannels *cluster.Cache[apis.BackendChannel]

	// resolved holds the last result for each resource, by model.Ref.
	resolved sync.Map
}

// WatchBackend starts the informers and waits for them to sync.
func WatchBackend(ctx context.Context, c *cluster.Cluster, kinds apis.Kinds, kind *apis.Kind) (r *Resolver, err error) {
	r = &Resolver{Kind: kind, BackendChannels: cluster.WatchKind[apis.BackendChannel](ctx, c, kind.ChannelKind(), cluster.Scope{})}
	if r.Resources, err = WatchResources(ctx, c, kinds); err != nil {
		return nil, err
	}
	cluster.WaitForSync(ctx, r.BackendChannels.HasSynced)
	r.OnChange(func(resource apis.Resource) {
		if ref := apis.RefOf(resource); r.Get(ref) == nil {
			r.resolved.Delete(ref)
		}
	})
	return r, ctx.Err()
}

// Get returns a resource, or nil.
func (r *Resolver) Get(ref model.Ref) apis.Resource {
	if ref.Kind == r.Kind.Channel {
		return getResource(r.BackendChannels, ref)
	}
	return r.Resources.Get(ref)
}

// OnChange calls handler for each cached resource, and then for each change.
func (r *Resolver) OnChange(handler func(apis.Resource)) {
	r.Resources.OnChange(handler)
	r.BackendChannels.OnChange(func(o *apis.BackendChannel) { handler(o) })
}

// ListResources returns the channels of the backend's kind and every Broker, and then every
// Trigger and Subscription.
func (r *Resolver) ListResources() []apis.Resource {
	return slices.Concat(ListCached(r.BackendChannels), ListCached(r.Brokers), ListCached(r.Triggers), ListCached(r.Subscriptions))
}

// ListCached returns the contents of a cache of resources.
func ListCached[T any](c *cluster.Cache[T]) (all []apis.Resource) {
	for _, object := range c.List() {
		all = append(all, any(object).(apis.Resource))
	}
	return all
}

// HasFinalizer reports whether o has the backend's finalizer. Dispatchers create no
// storage for a resource without it.
func (r *Resolver) HasFinalizer(o metav1.Object) bool {
	return o != nil && slices.Contains(o.GetFinalizers(), cluster.FinalizerName(r.Kind.Backend))
}

// IsTopic reports whether r is a channel or Broker, and not a Subscription or Trigger.
func IsTopic(r apis.Resource) bool {
	_, path := resolve.GetParentRef(r)
	return path == ""
}

// memoize returns the cached result for ref if inputs are unchanged, or else calls
// compute. Informer objects are immutable, so comparing their pointers is sufficient.
func memoize[I comparable, R any](r *Resolver, ref model.Ref, inputs I, compute func() R) R {
	type cacheEntry struct {
		inputs I
		result R
	}
	cached, _ := r.resolved.Load(ref)
	if entry, ok := cached.(cacheEntry); ok && entry.inputs == inputs {
		return entry.result
	}
	result := compute()
	r.resolved.Store(ref, cacheEntry{inputs, result})
	return result
}

// hashRevision returns a short hash of the JSON encoding of values.
func hashRevision(values ...any) string {
	digest := sha256.New()
	_ = json.NewEncoder(digest).Encode(values)
	return hex.EncodeToString(digest.Sum(nil)[:8])
}
