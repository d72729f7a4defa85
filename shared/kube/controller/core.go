package controller

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/kube/cluster"
	"backstop.dev/shared/kube/policy"
	"backstop.dev/shared/kube/resolver"
	"backstop.dev/shared/model"
)

// coreController replaces Knative's reconcilers for Channels, Subscriptions and
// EventPolicies, and supports all of Backstop's delivery fields.
type coreController struct {
	*reconcileLoop
	// channelWatches holds a channelWatch for each installed backend's channel kind.
	channelWatches sync.Map
}

type channelWatch struct {
	*cluster.Cache[apis.BackendChannel]
	stop context.CancelFunc
}

// RunCore runs the core's controller until ctx ends.
func RunCore(ctx context.Context, r *resolver.Resources, onStarted func()) error {
	c := &coreController{reconcileLoop: newReconcileLoop(ctx, r, cluster.Core)}
	c.reconcile = c.reconcileResource
	c.resync = func() {
		c.enqueueAll(slices.Concat(resolver.ListCached(r.Channels), resolver.ListCached(r.Subscriptions), resolver.ListCached(r.Brokers)))
		for _, p := range r.Policies.List() {
			c.enqueue(toRef(p))
		}
		for _, channels := range c.channelWatches.Range {
			c.enqueueAll(resolver.ListCached(channels.(channelWatch).Cache))
		}
	}
	var watchMutex sync.Mutex
	updateWatches := func() {
		watchMutex.Lock()
		defer watchMutex.Unlock()
		c.updateChannelWatches(ctx)
	}
	r.Settings.OnChange(updateWatches)
	updateWatches()
	r.OnChange(c.handleResourceChange)
	r.Policies.OnChange(func(p *policy.EventPolicy) { c.enqueue(toRef(p)) })
	onStarted()
	return c.run(ctx)
}

// updateChannelWatches starts a watch for each installed backend's channel kind, and stops
// the watches of uninstalled backends.
func (c *coreController) updateChannelWatches(ctx context.Context) {
	settings := c.Settings.Snapshot()
	for _, kind := range settings.Config.Kinds {
		watch, watched := c.channelWatches.Load(kind.Channel)
		switch installed := slices.Contains(settings.Installed, kind); {
		case watched && !installed:
			watch.(channelWatch).stop()
			c.channelWatches.Delete(kind.Channel)
		case installed && !watched:
			watchCtx, stop := context.WithCancel(ctx)
			channels := cluster.WatchKind[apis.BackendChannel](watchCtx, c.Cluster, kind.ChannelKind(), cluster.Scope{})
			c.channelWatches.Store(kind.Channel, channelWatch{channels, stop})
			channels.OnChange(func(channel *apis.BackendChannel) { c.handleResourceChange(channel) })
			go func() {
				if cluster.WaitForSync(watchCtx, channels.HasSynced) {
					c.resync()
				}
			}()
		}
	}
}

// getBackendChannel returns the cached channel. A nil channel means that it does not exist
// only if synced is true.
func (c *coreController) getBackendChannel(ref model.Ref) (channel *apis.BackendChannel, synced bool, err error) {
	watch, ok := c.channelWatches.Load(ref.Kind)
	if !ok {
		return nil, true, fmt.Errorf("no installed backend has the kind %s", ref.Kind)
	}
	channels := watch.(channelWatch)
	synced = channels.HasSynced()
	return channels.Get(ref.Namespace, ref.Name), synced, nil
}

func (c *coreController) handleResourceChange(r apis.Resource) {
	ref := apis.RefOf(r)
	switch r := r.(type) {
	case *apis.Trigger:
		return
	case *apis.Subscription:
		c.enqueue(c.GetParentRef(r))
	case *apis.Channel, *apis.BackendChannel:
		c.enqueue(model.Ref{Kind: apis.ChannelKind.Kind, Namespace: ref.Namespace, Name: ref.Name})
		for _, s := range c.Subscriptions.ListInNamespace(ref.Namespace) {
			if s.Spec.Channel.Name == ref.Name {
				c.enqueue(apis.RefOf(s))
			}
		}
	}
	c.enqueue(ref)
}

func (c *coreController) reconcileResource(ctx context.Context, ref model.Ref) error {
	if ref.Kind == policy.Kind.Kind {
		return c.reconcilePolicy(ctx, c.Policies.Get(ref.Namespace, ref.Name))
	}
	r := c.Get(ref)
	if r != nil && cluster.IsDeleting(r) {
		return nil
	}
	switch r := r.(type) {
	case *apis.Channel:
		return c.reconcileChannel(ctx, r)
	case *apis.Subscription:
		return c.reconcileSubscription(ctx, r)
	case *apis.Broker:
		return c.reportMissingBackend(ctx, r)
	}
	if channel, _, _ := c.getBackendChannel(ref); channel != nil {
		return c.reconcileSubscribers(ctx, channel)
	}
	return nil
}

// reportMissingBackend sets ConfigParsed=False on a Broker whose backend is not installed
// or cannot be determined.
func (c *coreController) reportMissingBackend(ctx context.Context, b *apis.Broker) (err error) {
	settings := c.Settings.Snapshot()
	kind := settings.Config.Kinds.ForClass(b.Class())
	if resolver.NeedsBackend(b) {
		kind, err = c.ChooseBackend(ctx, b)
	}
	if kind != nil && !slices.Contains(settings.Installed, kind) {
		err = fmt.Errorf("the %s backend is not installed", kind.Backend)
	}
	if err == nil || resolver.HasBackend(b) {
		return nil
	}
	status := apis.BrokerStatus{Status: *b.Status.Status.DeepCopy()}
	setConditions(&status.Status, b, conditionFromError(err, configParsed, "NoBackend"))
	return writeStatus(ctx, c.Cluster, b, &b.Status, &status)
}
