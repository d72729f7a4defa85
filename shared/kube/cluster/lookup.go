package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/wake"
)

const (
	// resyncPeriod is the longest interval between calls to the OnChange listeners.
	resyncPeriod = 10 * time.Minute
	// refreshPeriod is the interval at which polled objects are fetched again.
	refreshPeriod = 5 * time.Second
	fetchTimeout  = 5 * time.Second
)

// ErrLookup means that fetching an object failed, so its existence is unknown.
var ErrLookup = errors.New("cannot read")

// Lookup is an apis.Lookup for one operation. That interface returns nil both for a
// missing object and for a failed fetch, so results are valid only if Err is nil.
type Lookup struct {
	ctx      context.Context
	settings *Settings
	Err      error
}

// NewLookup returns a new Lookup, which is not for concurrent use.
func (s *Settings) NewLookup(ctx context.Context) *Lookup { return &Lookup{ctx: ctx, settings: s} }

// IsOperator implements apis.Lookup.
func (l *Lookup) IsOperator(namespace string) bool {
	return namespace == apis.System || namespace == l.settings.cluster.Namespace
}

// ConfigMap implements apis.Lookup.
func (l *Lookup) ConfigMap(namespace, name string) *corev1.ConfigMap {
	c := l.settings.cluster
	if l.IsOperator(namespace) {
		return l.settings.operatorConfigMaps.Get(c.Namespace, name)
	}
	return getPolledObject(l, "ConfigMap "+namespace+"/"+name, name, c.Core.ConfigMaps(namespace).Get)
}

// Secret implements apis.Lookup.
func (l *Lookup) Secret(namespace, name string) *corev1.Secret {
	c := l.settings.cluster
	if namespace == apis.System {
		namespace = c.Namespace
	}
	return getPolledObject(l, "Secret "+namespace+"/"+name, name, c.Core.Secrets(namespace).Get)
}

// objectPoller caches ConfigMaps and Secrets that are fetched by name and polled. Watching
// them would require permission to list every Secret in the cluster.
type objectPoller struct {
	entries sync.Map
}

type polledObject struct {
	get          func(context.Context) (metav1.Object, error)
	lastUsedUnix atomic.Int64

	initialFetch sync.Once
	result       atomic.Pointer[fetchResult]
}

type fetchResult struct {
	object metav1.Object // nil if the object does not exist
	err    error
}

func (r *fetchResult) getVersion() string {
	if r.object == nil {
		return fmt.Sprint(r.err != nil)
	}
	return r.object.GetResourceVersion()
}

func getPolledObject[T any, P ObjectPointer[T]](l *Lookup, key, name string, get func(context.Context, string, metav1.GetOptions) (P, error)) P {
	found, _ := l.settings.poller.entries.LoadOrStore(key, &polledObject{
		get: func(ctx context.Context) (metav1.Object, error) { return get(ctx, name, metav1.GetOptions{}) },
	})
	polled := found.(*polledObject)
	polled.lastUsedUnix.Store(time.Now().Unix())
	polled.initialFetch.Do(func() { polled.result.Store(polled.fetchObject(l.ctx)) })
	r := polled.result.Load()
	if r.err != nil {
		l.Err = errors.Join(l.Err, fmt.Errorf("%w %s: %w", ErrLookup, key, r.err))
	}
	object, _ := r.object.(P)
	return object
}

func (o *polledObject) fetchObject(ctx context.Context) *fetchResult {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	switch object, err := o.get(ctx); {
	case err == nil:
		return &fetchResult{object: object}
	case apierrors.IsNotFound(err):
		return &fetchResult{}
	default:
		return &fetchResult{err: err}
	}
}

// runPolling calls onChange when a polled object changes, and at least once per
// resyncPeriod. Listeners then repeat their lookups, which updates lastUsedUnix, so
// refreshObjects evicts only objects that are no longer referenced.
func (p *objectPoller) runPolling(ctx context.Context, onChange func()) {
	for lastResync := time.Now(); wake.Sleep(ctx, refreshPeriod); {
		if p.refreshObjects(ctx) || time.Since(lastResync) > resyncPeriod {
			lastResync = time.Now()
			onChange()
		}
	}
}

func (p *objectPoller) refreshObjects(ctx context.Context) (changed bool) {
	for key, value := range p.entries.Range {
		polled := value.(*polledObject)
		previous := polled.result.Load()
		switch {
		case previous == nil:
		case time.Since(time.Unix(polled.lastUsedUnix.Load(), 0)) > 2*resyncPeriod:
			p.entries.Delete(key)
		default:
			// After a failed fetch, the previous result stays in use.
			if next := polled.fetchObject(ctx); next.err == nil && next.getVersion() != previous.getVersion() {
				polled.result.Store(next)
				changed = true
			}
		}
	}
	return changed
}
