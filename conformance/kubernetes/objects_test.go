package kubernetes_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	kn "knative.dev/pkg/apis"
	duck "knative.dev/pkg/apis/duck/v1"

	"backstop.dev/conformance"
)

type (
	resource = conformance.Resource
	fields   = conformance.Fields
)

func (e *environment) getClient(r resource) dynamic.ResourceInterface {
	plural, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(r.APIVersion, r.Kind))
	return e.Dynamic.Resource(plural).Namespace(r.Metadata.Namespace)
}

// applyResource is server-side apply.
func (e *environment) applyResource(ctx context.Context, r resource, dryRun ...string) (*unstructured.Unstructured, error) {
	body, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	return e.getClient(r).Patch(ctx, r.Metadata.Name, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: "test", Force: new(true), DryRun: dryRun})
}

func (e *environment) createNamespace(ctx context.Context, name string) error {
	_, err := e.Kube.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	return err
}

// deleteAndWait deletes resources, and waits for their finalizers.
func (e *environment) deleteAndWait(ctx context.Context, resources ...resource) error {
	for _, r := range resources {
		if err := e.getClient(r).Delete(ctx, r.Metadata.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	for _, r := range resources {
		if err := pollUntil(ctx, func() error { return e.checkAbsent(ctx, r) }); err != nil {
			return err
		}
	}
	return nil
}

func (e *environment) checkAbsent(ctx context.Context, r resource) error {
	o, err := e.getObject(ctx, r)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return errors.Join(fmt.Errorf("%s still exists, with the finalizers %v", r, o.Finalizers), err)
}

// object is a stored resource of any kind.
type object struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		duck.Status
		duck.AddressStatus
	}
	content fields
}

func decodeObject(u *unstructured.Unstructured) (o object, err error) {
	data, err := u.MarshalJSON()
	if err == nil {
		o.content, err = u.Object, json.Unmarshal(data, &o)
	}
	return o, err
}

func (e *environment) getObject(ctx context.Context, r resource) (object, error) {
	u, err := e.getClient(r).Get(ctx, r.Metadata.Name, metav1.GetOptions{})
	if err != nil {
		return object{}, err
	}
	return decodeObject(u)
}

// getField returns the value at a dotted path as text, or "". It takes the first of a list.
func (o object) getField(path string) string {
	var value any = o.content
	for name := range strings.SplitSeq(path, ".") {
		if list, ok := value.([]any); ok && len(list) > 0 {
			value = list[0]
		}
		parent, _ := value.(fields)
		if value = parent[name]; value == nil {
			return ""
		}
	}
	return fmt.Sprint(value)
}

// checkCondition checks a condition of the current generation, given as Type=Status or Type=Status:Reason.
func (o object) checkCondition(expected string) error {
	for _, c := range o.Status.Conditions {
		if got := fmt.Sprintf("%s=%s", c.Type, c.Status); o.Status.ObservedGeneration == o.Generation && (expected == got || expected == got+":"+c.Reason) {
			return nil
		}
	}
	return fmt.Errorf("%s/%s at generation %d lacks %s: %s", o.Namespace, o.Name, o.Generation, expected, o.getField("status"))
}

// checkInEffect returns nil if o is Ready or only paused, and has applied its annotations.
func (o object) checkInEffect() error {
	if o.checkCondition("Enabled=False") == nil && !slices.ContainsFunc(o.Status.Conditions, func(c kn.Condition) bool {
		return !c.IsTrue() && c.Severity == kn.ConditionSeverityError && c.Type != "Enabled" && c.Type != kn.ConditionReady
	}) || o.checkCondition("Ready=True") == nil {
		return o.checkAnnotationsApplied()
	}
	return o.checkCondition("Ready=True")
}

func (o object) checkAnnotationsApplied() error {
	if o.Status.GetCondition("Enabled") == nil {
		return nil // only the status of a Trigger, or of a Subscription on Backstop's core, reports them
	}
	var expected []string
	for _, key := range slices.Sorted(maps.Keys(o.Annotations)) {
		if strings.Contains(key, "delivery.") {
			expected = append(expected, fmt.Sprintf("%s=%q", key, o.Annotations[key]))
		}
	}
	if applied := cmp.Or(o.Status.GetCondition("AnnotationsApplied"), &kn.Condition{}).Message; applied != strings.Join(expected, " ") {
		return fmt.Errorf("%s/%s has applied %q, expected %v", o.Namespace, o.Name, applied, expected)
	}
	return nil
}
