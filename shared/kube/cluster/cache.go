package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"backstop.dev/shared/apis/strict"
)

// decodeErrorAnnotation holds the error from decoding an object into its Go type. It is
// set only on the cached copy.
const decodeErrorAnnotation = "backstop.dev/unreadable"

// GetDecodeError returns the error that left a cached object partly decoded, or nil.
// Without an admission webhook, Knative's schemas accept any value in some fields.
func GetDecodeError(o metav1.Object) error {
	if text := o.GetAnnotations()[decodeErrorAnnotation]; text != "" {
		return fmt.Errorf("the resource cannot be read: %s", text)
	}
	return nil
}

// ObjectPointer is a pointer to a Kubernetes object of type T.
type ObjectPointer[T any] interface {
	*T
	metav1.Object
}

// Cache holds every object of one kind. Callers must not modify the objects.
type Cache[T any] struct {
	informer cache.SharedIndexInformer
}

// Scope limits a Cache to a namespace and a label selector. The zero value selects all.
type Scope struct {
	Namespace, Labels string
}

// WatchKind starts a Cache that is updated until ctx ends. It retries while the API server
// is unreachable or does not serve gvk.
func WatchKind[T any, P ObjectPointer[T]](ctx context.Context, c *Cluster, gvk schema.GroupVersionKind, scope Scope) *Cache[T] {
	client := c.Dynamic.Resource(GetAPIResource(gvk)).Namespace(scope.Namespace)
	informer := cache.NewSharedIndexInformerWithOptions(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			o.LabelSelector = scope.Labels
			return client.List(ctx, o)
		},
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			o.LabelSelector = scope.Labels
			return client.Watch(ctx, o)
		},
	}, &unstructured.Unstructured{}, cache.SharedIndexInformerOptions{
		ObjectDescription: gvk.Kind,
		Indexers:          cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc},
	})
	_ = informer.SetTransform(decodeObject[T, P]) // fails only after the informer has started
	go informer.RunWithContext(ctx)
	return &Cache[T]{informer}
}

func decodeObject[T any, P ObjectPointer[T]](raw any) (any, error) {
	u, ok := raw.(*unstructured.Unstructured)
	if !ok {
		return raw, nil
	}
	u.SetManagedFields(nil)
	data, err := u.MarshalJSON()
	if err != nil {
		return nil, err
	}
	// MarshalJSON sorts keys, so metadata is decoded before any error in spec.
	object := P(new(T))
	if err := json.Unmarshal(data, object); err != nil {
		object.SetAnnotations(map[string]string{decodeErrorAnnotation: strict.Explain(err)})
	}
	return object, nil
}

// HasSynced reports whether the initial list has been loaded.
func (c *Cache[T]) HasSynced() bool { return c.informer.HasSynced() }

// Get returns an object, or nil.
func (c *Cache[T]) Get(namespace, name string) *T {
	item, _, _ := c.informer.GetStore().GetByKey(namespace + "/" + name) // the in-memory store returns no errors
	object, _ := item.(*T)
	return object
}

// List returns every object, in unspecified order.
func (c *Cache[T]) List() []*T { return convertItems[T](c.informer.GetStore().List()) }

// ListInNamespace returns the objects of a namespace, sorted by name.
func (c *Cache[T]) ListInNamespace(namespace string) []*T {
	items, _ := c.informer.GetIndexer().ByIndex(cache.NamespaceIndex, namespace) // the index exists
	slices.SortFunc(items, func(a, b any) int { return cmp.Compare(a.(metav1.Object).GetName(), b.(metav1.Object).GetName()) })
	return convertItems[T](items)
}

func convertItems[T any](items []any) []*T {
	objects := make([]*T, len(items))
	for i, item := range items {
		objects[i] = item.(*T)
	}
	return objects
}

// OnChange calls handler for each cached object, and then for each add, update and delete.
func (c *Cache[T]) OnChange(handler func(*T)) {
	notify := func(item any) {
		if tombstone, ok := item.(cache.DeletedFinalStateUnknown); ok {
			item = tombstone.Obj
		}
		if object, ok := item.(*T); ok {
			handler(object)
		}
	}
	// It fails only once the informer has stopped.
	_, _ = c.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(_, item any) { notify(item) },
	})
}

// WaitForSync blocks until every cache has synced. It returns false if ctx ends first.
func WaitForSync(ctx context.Context, synced ...cache.InformerSynced) bool {
	return cache.WaitForCacheSync(ctx.Done(), synced...)
}
