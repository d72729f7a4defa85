package controller

import (
	"context"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/kube/cluster"
	"backstop.dev/shared/kube/report"
	"backstop.dev/shared/kube/resolver"
	"backstop.dev/shared/model"
)

// backendController reconciles one backend's channels and Brokers, and their Triggers and
// Subscriptions. It never writes a Subscription's status; the core does.
type backendController struct {
	*reconcileLoop
	resolver *resolver.Resolver
	storage  backend.Backend
	replicas *report.StatusCollector
	services *cluster.Cache[corev1.Service]
	// lastValidTopics maps a topic's UID to its last valid *model.Topic. Deleting a namespace
	// can remove the ConfigMap and Secret before the topic is finalized.
	lastValidTopics sync.Map
}

// RunBackend runs a backend's controller until ctx ends. Dispatchers create what
// is stored; the controller uses storage only to remove it.
func RunBackend(ctx context.Context, backendResolver *resolver.Resolver, storage backend.Backend, onStarted func()) error {
	c := &backendController{reconcileLoop: newReconcileLoop(ctx, backendResolver.Resources, backendResolver.Kind.Backend), resolver: backendResolver, storage: storage}
	c.reconcile = c.reconcileResource
	c.resync = func() { c.enqueueAll(backendResolver.ListResources()) }
	c.replicas = &report.StatusCollector{OnChange: c.enqueueWithChannel, OnChangeAll: c.resync, Log: backendResolver.Log}
	if !c.watchDispatchers(ctx) {
		return ctx.Err()
	}
	backendResolver.OnChange(c.handleResourceChange)
	backendResolver.OnPolicyChange(func(namespace string) {
		for _, b := range backendResolver.Brokers.ListInNamespace(namespace) {
			c.enqueue(apis.RefOf(b))
		}
		for _, channel := range backendResolver.BackendChannels.ListInNamespace(namespace) {
			c.enqueue(apis.RefOf(channel))
		}
	})
	c.watchServices(ctx)
	onStarted()
	return c.run(ctx)
}

func (c *backendController) watchDispatchers(ctx context.Context) bool {
	scope := cluster.Scope{Namespace: c.Namespace, Labels: cluster.FormatSelector(c.resolver.Kind.Backend, cluster.Dispatcher)}
	pods := cluster.WatchKind[corev1.Pod](ctx, c.Cluster, corev1.SchemeGroupVersion.WithKind("Pod"), scope)
	updatePods := func(*corev1.Pod) {
		var running []report.Pod
		for _, pod := range pods.List() {
			if pod.Status.Phase == corev1.PodRunning && pod.Status.PodIP != "" {
				running = append(running, report.Pod{Name: pod.Name, Address: cluster.FormatPodAddress(pod, cluster.StatusPort), Serving: cluster.IsServing(pod)})
			}
		}
		c.replicas.SetPods(ctx, running)
	}
	if !cluster.WaitForSync(ctx, pods.HasSynced) {
		return false
	}
	updatePods(nil)
	pods.OnChange(updatePods)
	return true
}

func (c *backendController) handleResourceChange(r apis.Resource) {
	ref := apis.RefOf(r)
	backing := model.Ref{Kind: c.resolver.Kind.Channel, Namespace: ref.Namespace, Name: ref.Name}
	switch r.(type) {
	case *apis.Channel:
		ref = backing
	case *apis.Trigger:
		if !c.Settings.Snapshot().Standalone {
			c.enqueueOwnedSubscriptions(r)
		}
	}
	c.enqueueWithChannel(ref)
	if resolver.IsTopic(r) {
		c.enqueueAll(c.ListChildren(ref))
	} else if ref.Kind == apis.SubscriptionKind.Kind {
		c.enqueue(c.GetParentRef(r))
	}
}

// enqueueOwnedSubscriptions enqueues the Subscription that Knative's channel-based Broker
// created for trigger.
func (c *backendController) enqueueOwnedSubscriptions(trigger apis.Resource) {
	for _, s := range c.Subscriptions.ListInNamespace(trigger.GetNamespace()) {
		if metav1.IsControlledBy(s, trigger) {
			c.enqueueWithChannel(apis.RefOf(s))
		}
	}
}

// enqueueWithChannel enqueues ref and, for a Subscription, its channel, whose
// status.subscribers reports the Subscription's state.
func (c *backendController) enqueueWithChannel(ref model.Ref) {
	c.enqueue(ref)
	if s, ok := c.Get(ref).(*apis.Subscription); ok {
		c.enqueue(c.GetParentRef(s))
	}
}

func (c *backendController) reconcileResource(ctx context.Context, ref model.Ref) error {
	switch r := c.resolver.Get(ref); {
	case r == nil:
		return nil
	case !resolver.IsTopic(r):
		return c.reconcileChild(ctx, r)
	case !c.resolver.ServesTopic(ctx, r):
		return nil
	case cluster.IsDeleting(r):
		return c.finalizeResource(ctx, r, r)
	case !c.resolver.HasFinalizer(r):
		return c.setBackendFinalizer(ctx, r, true)
	default:
		return c.reconcileTopic(ctx, r)
	}
}

func (c *backendController) setBackendFinalizer(ctx context.Context, r apis.Resource, present bool) error {
	if c.resolver.HasFinalizer(r) == present {
		return nil
	}
	return c.SetFinalizer(ctx, r, cluster.FinalizerName(c.resolver.Kind.Backend), present)
}

// finalizeResource deletes the storage of r (topic itself, or one of its children) and
// removes the finalizer. It waits until every dispatcher has released r, because one that
// still has r open could recreate the storage.
func (c *backendController) finalizeResource(ctx context.Context, topic, r apis.Resource) error {
	ref := apis.RefOf(r)
	if !c.resolver.HasFinalizer(r) || !c.replicas.IsReleased(ref, r.GetUID()) {
		return nil
	}
	stored := backend.Stored{Topic: apis.RefOf(topic)}
	if r != topic {
		stored.Subscription = &ref
	}
	if err := c.removeStorage(ctx, topic, stored); err != nil {
		c.recordEvent(r, corev1.EventTypeWarning, "RemovalFailed", err.Error())
		return err
	}
	err := c.setBackendFinalizer(ctx, r, false)
	if err == nil {
		c.lastValidTopics.Delete(r.GetUID())
	}
	return err
}

func (c *backendController) removeStorage(ctx context.Context, topic apis.Resource, stored backend.Stored) error {
	remover, ok := c.storage.(backend.Remover)
	if !ok {
		return c.storage.Remove(ctx, stored)
	}
	t := c.resolveTopic(ctx, topic)
	if last, ok := c.lastValidTopics.Load(topic.GetUID()); ok {
		return remover.RemoveFrom(ctx, last.(*model.Topic), stored.Subscription)
	}
	if errors.Is(t.Err, cluster.ErrLookup) {
		return t.Err
	}
	// The server cannot be determined, and retrying would block the deletion indefinitely.
	c.recordEvent(topic, corev1.EventTypeWarning, "StorageLeft", "the stored events were not deleted: "+t.Err.Error())
	c.Log.Warn("the stored events were not deleted", "topic", stored.Topic.String(), "error", t.Err)
	return nil
}

func (c *backendController) resolveTopic(ctx context.Context, r apis.Resource) *resolver.Topic {
	t := c.resolver.ResolveTopic(ctx, r)
	if t.Err == nil {
		c.lastValidTopics.Store(r.GetUID(), t.Model)
	}
	return t
}
