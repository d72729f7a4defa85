// Package controller contains the reconcilers: the backend controller, which every backend
// shares, and the core controller, which replaces Knative's.
package controller

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	kncontroller "knative.dev/pkg/controller"
	"knative.dev/pkg/leaderelection"
	"knative.dev/pkg/logging"
	"knative.dev/pkg/reconciler"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/kube/cluster"
	"backstop.dev/shared/kube/resolver"
	"backstop.dev/shared/model"
)

const (
	workerCount      = 16
	reconcileTimeout = time.Minute
	// pollPeriod is the interval between reconciles of a resource with an unwatched dependency.
	pollPeriod = 10 * time.Second
)

// reconcileLoop is one work queue for resources of all kinds, under one lease.
type reconcileLoop struct {
	reconciler.LeaderAwareFuncs
	*resolver.Resources
	name         string
	queue        *kncontroller.Impl
	destinations *destinationResolver
	recorder     record.EventRecorder

	reconcile func(context.Context, model.Ref) error
	// resync enqueues every resource.
	resync func()
}

func newReconcileLoop(ctx context.Context, r *resolver.Resources, part string) *reconcileLoop {
	l := &reconcileLoop{Resources: r, name: cluster.FormatComponentName(part, cluster.Controller)}
	l.queue = kncontroller.NewContext(ctx, l, kncontroller.ControllerOptions{
		WorkQueueName: l.name,
		Logger:        zap.NewNop().Sugar(), // Reconcile logs
		RateLimiter:   workqueue.NewTypedItemExponentialFailureRateLimiter[any](20*time.Millisecond, 10*time.Second),
	})
	l.destinations = newDestinationResolver(ctx, r.Cluster, l.queue.Tracker)
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&typedcore.EventSinkImpl{Interface: r.Core.Events("")})
	l.recorder = broadcaster.NewRecorder(runtime.NewScheme(), corev1.EventSource{Component: l.name})
	return l
}

// run reconciles while this process holds the lease, until ctx ends.
func (l *reconcileLoop) run(ctx context.Context) error {
	l.PromoteFunc = func(reconciler.Bucket, func(reconciler.Bucket, types.NamespacedName)) error {
		l.Log.Info("leading", "lease", l.name)
		l.resync()
		return nil
	}
	l.Settings.OnChange(l.resync)
	ctx = leaderelection.WithStandardLeaderElectorBuilder(logging.WithLogger(ctx, zap.NewNop().Sugar()), electionClients{cluster: l.Cluster}, leaderelection.ComponentConfig{
		Buckets: 1, LeaseName: func(uint32) string { return l.name },
		LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second,
	})
	return l.queue.RunContext(ctx, workerCount)
}

// electionClients is the part of a clientset that leader election uses.
type electionClients struct {
	kubernetes.Interface
	cluster *cluster.Cluster
}

func (e electionClients) CoreV1() typedcore.CoreV1Interface { return e.cluster.Core }

func (e electionClients) CoordinationV1() coordination.CoordinationV1Interface {
	return e.cluster.Coordination
}

// toQueueKey prefixes the name with the kind, because the keys of Knative's queue and
// tracker have no kind.
func toQueueKey(ref model.Ref) types.NamespacedName {
	return types.NamespacedName{Namespace: ref.Namespace, Name: ref.Kind + "/" + ref.Name}
}

func toRef(o cluster.Object) model.Ref {
	return model.Ref{Kind: o.GetGroupVersionKind().Kind, Namespace: o.GetNamespace(), Name: o.GetName()}
}

func (l *reconcileLoop) enqueue(ref model.Ref) { l.queue.EnqueueKey(toQueueKey(ref)) }

func (l *reconcileLoop) enqueueAll(resources []apis.Resource) {
	for _, r := range resources {
		l.enqueue(apis.RefOf(r))
	}
}

// schedulePoll enqueues o after pollPeriod, to recheck a dependency that is not watched.
func (l *reconcileLoop) schedulePoll(o cluster.Object) {
	l.queue.EnqueueKeyAfter(toQueueKey(toRef(o)), pollPeriod)
}

// Reconcile implements Knative's Reconciler.
func (l *reconcileLoop) Reconcile(ctx context.Context, key string) error {
	parts := strings.SplitN(key, "/", 3)
	ref := model.Ref{Namespace: parts[0], Kind: parts[1], Name: parts[2]}
	if !l.IsLeaderFor(toQueueKey(ref)) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	err := l.reconcile(ctx, ref)
	level := slog.LevelWarn
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		level = slog.LevelDebug // the informer cache is stale
	}
	if err != nil {
		l.Log.Log(ctx, level, "cannot reconcile; trying again", "resource", ref.String(), "error", err)
	}
	return err
}

func (l *reconcileLoop) recordEvent(o cluster.Object, eventType, reason, message string) {
	apiVersion, kind := o.GetGroupVersionKind().ToAPIVersionAndKind()
	l.recorder.Event(&corev1.ObjectReference{APIVersion: apiVersion, Kind: kind, Namespace: o.GetNamespace(), Name: o.GetName(), UID: o.GetUID()}, eventType, reason, message)
}

// toTrackerObject returns an object named after o's queue key. The tracker enqueues the
// namespace and name of the object that it is given.
func toTrackerObject(o cluster.Object) *metav1.PartialObjectMetadata {
	key := toQueueKey(toRef(o))
	return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
}
