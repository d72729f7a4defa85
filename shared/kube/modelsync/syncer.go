// Package modelsync builds a dispatcher's model from Kubernetes resources, authorizes its
// ingress requests, and reports which revisions it has applied. It needs the API server
// only to learn of changes, so delivery continues during an outage.
package modelsync

import (
	"cmp"
	"context"
	"crypto/tls"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/dispatcher"
	"backstop.dev/shared/engine"
	"backstop.dev/shared/kube/cluster"
	"backstop.dev/shared/kube/report"
	"backstop.dev/shared/kube/resolver"
	"backstop.dev/shared/model"
	"backstop.dev/shared/trust"
	"backstop.dev/shared/wake"
)

const (
	// recheckPeriod is the interval for polling state that engine.Options.Changed does not
	// signal, such as a lost connection.
	recheckPeriod = 2 * time.Second
	// startupTimeout is the longest that a new replica fails its readiness probe while
	// resources are opening.
	startupTimeout = 30 * time.Second
)

// Syncer keeps an engine's model in sync with one backend's resources.
type Syncer struct {
	resolver   *resolver.Resolver
	guard      *ingressGuard
	volatile   bool
	publisher  report.StatusPublisher
	wakeup     chan struct{}
	modelDirty atomic.Bool
	ready      atomic.Bool
	// closing holds the UIDs of resources that have left the model but are still open.
	closing  sync.Map
	warnings atomic.Pointer[map[model.Ref]string]

	// Run sets engine before it starts watchRetention. Only Run's goroutine uses entries.
	engine  *engine.Engine
	entries map[model.Ref]*resourceEntry
}

// resourceEntry is the state of a resource that has this backend's finalizer.
type resourceEntry struct {
	uid      types.UID
	parent   model.Ref
	deleting bool
	// topic or subscription holds the last version that resolved, which is the one served.
	topic        *resolver.Topic
	subscription *model.Subscription
	// revision is empty if the current spec did not resolve. err then holds the cause, unless
	// the spec only awaits the resolution of its destinations.
	revision string
	err      error
}

// New returns a Syncer, and sets o's Guard, Engine.Changed, and the sender's Token and TLS.
func New(ctx context.Context, backendResolver *resolver.Resolver, o *dispatcher.Options) *Syncer {
	s := &Syncer{resolver: backendResolver, wakeup: make(chan struct{}, 1)}
	_, s.volatile = o.Engine.Backends[backendResolver.Kind.Backend].(backend.Volatile)
	s.warnings.Store(&map[model.Ref]string{})
	s.guard = &ingressGuard{verifier: newTokenVerifier(ctx, backendResolver.Cluster, backendResolver.Settings)}
	o.Guard = s.guard
	o.Engine.Changed = func(model.Ref) { wake.Signal(s.wakeup) }
	o.Engine.Sender.Token = newTokenCache(backendResolver.Cluster).getToken
	o.Engine.Sender.TLS = func(d model.Destination) (*tls.Config, error) {
		return trust.NewDestinationConfig(d.CACerts, backendResolver.Settings.Snapshot().TrustBundles...)
	}
	return s
}

// Handler serves the status stream and the pod's probes. Readiness ignores Engine.Ready,
// because one invalid resource must not remove the pod from its Service.
func (s *Syncer) Handler() http.Handler {
	mux := cluster.NewProbeMux(s.ready.Load)
	mux.Handle("GET "+report.Path, &s.publisher)
	return mux
}

// Run applies each change in the cluster to e until ctx ends.
func (s *Syncer) Run(ctx context.Context, e *engine.Engine) {
	defer s.ready.Store(false)
	s.engine = e
	markDirty := func() {
		s.modelDirty.Store(true)
		wake.Signal(s.wakeup)
	}
	s.resolver.OnChange(func(apis.Resource) { markDirty() })
	s.resolver.OnPolicyChange(func(string) { markDirty() })
	s.resolver.Settings.OnChange(markDirty)
	s.modelDirty.Store(true)
	go s.watchRetention(ctx)
	for startTime := time.Now(); ctx.Err() == nil; {
		passStart := time.Now()
		if s.modelDirty.Swap(false) {
			s.applyModel(ctx)
		}
		opening := s.publishReports()
		if !opening || time.Since(startTime) > startupTimeout {
			s.ready.Store(true)
		}
		// Each pass visits every resource, so sleep in proportion to its cost to batch changes.
		wake.Sleep(ctx, min(4*time.Since(passStart)+5*time.Millisecond, time.Second))
		select {
		case <-s.wakeup:
		case <-time.After(recheckPeriod):
		case <-ctx.Done():
		}
	}
}

func (s *Syncer) applyModel(ctx context.Context) {
	m, entries := &model.Model{}, map[model.Ref]*resourceEntry{}
	topics, rules := map[model.Ref]*model.Topic{}, map[model.Ref]*accessRule{}
	// ListResources returns topics before their children.
	for _, r := range s.resolver.ListResources() {
		if !s.resolver.HasFinalizer(r) {
			continue
		}
		ref, e := apis.RefOf(r), &resourceEntry{uid: r.GetUID(), deleting: cluster.IsDeleting(r)}
		previous := s.entries[ref]
		if previous == nil || previous.uid != e.uid {
			previous = &resourceEntry{}
		}
		entries[ref] = e
		switch {
		case e.deleting:
		case resolver.IsTopic(r):
			security := s.resolver.GetIngressSecurity(ctx, r)
			e.updateTopic(s.resolver.ResolveTopic(ctx, r), previous, security)
			if e.topic != nil {
				t := *e.topic.Model
				t.Paths, t.Hosts = s.resolver.GetRoutes(ref)
				topics[ref] = &t
				rules[ref] = s.guard.compileRule(ref, security)
				m.Topics = append(m.Topics, &t)
			}
		default:
			e.parent = s.resolver.GetParentRef(r)
			if t := topics[e.parent]; t != nil {
				e.updateSubscription(s.resolver.ResolveSubscription(ctx, entries[e.parent].topic, r), previous)
				if e.subscription != nil {
					t.Subscriptions = append(t.Subscriptions, e.subscription)
				}
			}
		}
	}
	sortModel(m)
	s.guard.rules.Store(&rules)
	s.engine.Apply(m)
	for ref, previous := range s.entries {
		if current := entries[ref]; previous.isServed() && (current == nil || current.uid != previous.uid || !current.isServed()) {
			s.releaseResource(ctx, ref, previous)
		}
	}
	s.entries = entries
}

func (e *resourceEntry) isServed() bool { return e.topic != nil || e.subscription != nil }

func (e *resourceEntry) updateTopic(t *resolver.Topic, previous *resourceEntry, security resolver.IngressSecurity) {
	e.topic, e.err = previous.topic, t.Err
	if t.Err == nil {
		e.topic, e.revision = t, t.ComputeRevision(security)
	}
}

func (e *resourceEntry) updateSubscription(resolved *resolver.Subscription, previous *resourceEntry) {
	e.subscription = previous.subscription
	switch {
	case resolved.Err == nil:
		e.subscription, e.revision = resolved.Model, resolved.Revision
	case resolved.Model == nil:
		e.err = resolved.Err
	case previous.subscription != nil && resolved.Model.Control.Paused:
		// A pause does not wait for destinations to resolve.
		paused := *previous.subscription
		paused.Control.Paused = true
		e.subscription = &paused
	}
}

// releaseResource keeps e.uid in s.closing until the engine has closed the resource. A
// volatile backend's data is removed here. The controller removes durable storage, after
// every replica has reported Released.
func (s *Syncer) releaseResource(ctx context.Context, ref model.Ref, e *resourceEntry) {
	orphan := engine.Orphan{Backend: s.resolver.Kind.Backend, Stored: backend.Stored{Topic: ref}}
	if e.subscription != nil {
		orphan.Stored = backend.Stored{Topic: e.parent, Subscription: &ref}
	}
	release := s.engine.WaitReleased
	if s.volatile {
		release = s.engine.RemoveOrphan
	}
	s.closing.Store(e.uid, true)
	go func() {
		_ = release(ctx, orphan) // fails if the name is in use again, or the topic was removed first
		s.closing.Delete(e.uid)
		wake.Signal(s.wakeup)
	}()
}

// sortModel makes listings deterministic, because informer caches are unordered.
func sortModel(m *model.Model) {
	compareRefs := func(a, b model.Ref) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
	}
	slices.SortFunc(m.Topics, func(a, b *model.Topic) int { return compareRefs(a.Ref, b.Ref) })
	for _, t := range m.Topics {
		slices.SortFunc(t.Subscriptions, func(a, b *model.Subscription) int { return compareRefs(a.Ref, b.Ref) })
	}
}
