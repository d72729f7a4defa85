// Package cluster provides access to a Kubernetes cluster: API clients, informer caches,
// the operator's settings, and the patch operations that controllers share.
package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"knative.dev/pkg/system"
)

// Cluster holds the clients.
type Cluster struct {
	Dynamic dynamic.Interface
	// Only two typed clients: the full clientset would add megabytes to the binary.
	Core         corev1.CoreV1Interface
	Coordination coordinationv1.CoordinationV1Interface
	// Namespace contains Backstop's pods and the operator's ConfigMaps.
	Namespace string
	Log       *slog.Logger
}

// New creates the clients. It does no I/O.
func New(config *rest.Config, log *slog.Logger) (*Cluster, error) {
	c := &Cluster{Namespace: os.Getenv(system.NamespaceEnvKey), Log: log}
	if c.Namespace == "" {
		return nil, fmt.Errorf("set %s to the namespace in which Backstop is installed", system.NamespaceEnvKey)
	}
	config = rest.CopyConfig(config)
	// No client-side rate limit: the worker count bounds the load, and the API server applies
	// priority and fairness.
	config.QPS = -1
	var dynamicErr, coreErr, coordinationErr error
	c.Dynamic, dynamicErr = dynamic.NewForConfig(config)
	c.Core, coreErr = corev1.NewForConfig(config)
	c.Coordination, coordinationErr = coordinationv1.NewForConfig(config)
	return c, errors.Join(dynamicErr, coreErr, coordinationErr)
}

// GetAPIResource returns the API resource that corresponds to gvk.
func GetAPIResource(gvk schema.GroupVersionKind) schema.GroupVersionResource {
	plural, _ := meta.UnsafeGuessKindToResource(gvk)
	return plural
}

// Object is a Kubernetes object that reports its GroupVersionKind.
type Object interface {
	metav1.Object
	GetGroupVersionKind() schema.GroupVersionKind
}

// Fields is a JSON object.
type Fields = map[string]any

// MergePatch applies a JSON merge patch to o's metadata and spec, and fails with a
// conflict if o's resourceVersion is stale. A nil value removes a field. Fields that the
// patch omits are preserved.
func (c *Cluster) MergePatch(ctx context.Context, o Object, metadata, spec Fields) error {
	if metadata == nil {
		metadata = Fields{}
	}
	metadata["resourceVersion"] = o.GetResourceVersion()
	patch := Fields{"metadata": metadata}
	if spec != nil {
		patch["spec"] = spec
	}
	return c.sendPatch(ctx, o, types.MergePatchType, patch)
}

// ReplaceField sets the value at a JSON pointer, and fails with a conflict if o's
// resourceVersion is stale.
func (c *Cluster) ReplaceField(ctx context.Context, o Object, pointer string, value any, subresource ...string) error {
	return c.sendPatch(ctx, o, types.JSONPatchType, []Fields{
		{"op": "replace", "path": "/metadata/resourceVersion", "value": o.GetResourceVersion()},
		{"op": "add", "path": pointer, "value": value},
	}, subresource...)
}

// SetFinalizer adds or removes a finalizer.
func (c *Cluster) SetFinalizer(ctx context.Context, o Object, name string, present bool) error {
	finalizers := slices.DeleteFunc(slices.Clone(o.GetFinalizers()), func(f string) bool { return f == name })
	if present {
		finalizers = append(finalizers, name)
	}
	return c.MergePatch(ctx, o, Fields{"finalizers": finalizers}, nil)
}

func (c *Cluster) sendPatch(ctx context.Context, o Object, patchType types.PatchType, patch any, subresource ...string) error {
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	client := c.Dynamic.Resource(GetAPIResource(o.GetGroupVersionKind())).Namespace(o.GetNamespace())
	_, err = client.Patch(ctx, o.GetName(), patchType, body, metav1.PatchOptions{}, subresource...)
	return err
}

// IsDeleting reports whether o has a deletionTimestamp.
func IsDeleting(o metav1.Object) bool { return o.GetDeletionTimestamp() != nil }

// NewOwnerReferences returns the references that make o the controller of another object.
func NewOwnerReferences(o Object) []metav1.OwnerReference {
	apiVersion, kind := o.GetGroupVersionKind().ToAPIVersionAndKind()
	return []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: o.GetName(), UID: o.GetUID(), Controller: new(true)}}
}
