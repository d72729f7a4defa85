// Package policy defines Knative's EventPolicy, and uses it to authorize the producers of
// a Channel or Broker.
package policy

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kn "knative.dev/pkg/apis"
	duck "knative.dev/pkg/apis/duck/v1"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/filter"
	"backstop.dev/shared/kube/cluster"
)

// Kind is that of an EventPolicy.
var Kind = schema.GroupVersionKind{Group: apis.EventingGroup, Version: "v1alpha1", Kind: "EventPolicy"}

// EventPolicy says who may send events to Channels and Brokers of its namespace.
type EventPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	Spec              Spec   `json:"spec,omitzero"`
	Status            Status `json:"status,omitzero"`
}

// Spec is what an EventPolicy allows.
type Spec struct {
	// To selects the resources that the policy protects. Empty is all in the namespace.
	To []Target `json:"to,omitempty"`
	// From lists the senders that are allowed.
	From []Sender `json:"from,omitempty"`
	// Filters must all match an event for it to be allowed.
	Filters []filter.Expression `json:"filters,omitempty"`
}

// Target has either a ref or a selector.
type Target struct {
	// Ref names one resource in the policy's namespace.
	Ref *Reference `json:"ref,omitempty"`
	// Selector selects resources of one kind by their labels.
	Selector *Selector `json:"selector,omitempty"`
}

// Selector selects resources of one kind by their labels.
type Selector struct {
	metav1.TypeMeta      `json:",inline"`
	metav1.LabelSelector `json:",inline"`
}

// Sender has either a ref or a sub.
type Sender struct {
	// Ref names a resource whose status.auth names its ServiceAccounts.
	Ref *Reference `json:"ref,omitempty"`
	// Sub is the subject of a token. A * at its end matches any rest.
	Sub *string `json:"sub,omitempty"`
}

// Reference names a resource.
type Reference struct {
	metav1.TypeMeta `json:",inline"`
	// Name is the resource's name.
	Name string `json:"name"`
	// Namespace is the policy's own by default. Only a sender may give one.
	Namespace string `json:"namespace,omitempty"`
}

// Status is what an EventPolicy comes to.
type Status struct {
	duck.Status `json:",inline"`
	// From lists the subjects that are allowed.
	From []string `json:"from,omitempty"`
}

// GetGroupVersionKind implements cluster.Object.
func (*EventPolicy) GetGroupVersionKind() schema.GroupVersionKind { return Kind }

// Validate checks the spec.
func (p *EventPolicy) Validate(context.Context) (errs *kn.FieldError) {
	for i, to := range p.Spec.To {
		errs = errs.Also(to.validate().ViaFieldIndex("to", i))
	}
	for i, from := range p.Spec.From {
		errs = errs.Also(from.validate().ViaFieldIndex("from", i))
	}
	if _, err := filter.Compile(nil, p.Spec.Filters); err != nil {
		errs = errs.Also(kn.ErrGeneric(err.Error(), "filters"))
	}
	return errs.ViaField("spec")
}

func (t Target) validate() *kn.FieldError {
	switch {
	case (t.Ref == nil) == (t.Selector == nil):
		return kn.ErrGeneric("needs exactly one", "ref", "selector")
	case t.Ref != nil && t.Ref.Namespace != "":
		return kn.ErrDisallowedFields("ref.namespace")
	case t.Ref != nil:
		return t.Ref.validate()
	case t.Selector.APIVersion == "" || t.Selector.Kind == "":
		return kn.ErrGeneric("needs apiVersion and kind", "selector")
	}
	if _, err := metav1.LabelSelectorAsSelector(&t.Selector.LabelSelector); err != nil {
		return kn.ErrGeneric(err.Error(), "selector")
	}
	return nil
}

func (s Sender) validate() *kn.FieldError {
	switch {
	case (s.Ref == nil) == (s.Sub == nil || *s.Sub == ""):
		return kn.ErrGeneric("needs exactly one", "ref", "sub")
	case s.Ref != nil:
		return s.Ref.validate()
	case strings.Contains(strings.TrimSuffix(*s.Sub, "*"), "*"):
		return kn.ErrGeneric("may have a * only at its end", "sub")
	}
	return nil
}

func (r *Reference) validate() *kn.FieldError {
	if r.APIVersion == "" || r.Kind == "" || r.Name == "" {
		return kn.ErrGeneric("needs apiVersion, kind and name", "ref")
	}
	return nil
}

// IsReady reports whether status.from was computed from the current spec.
func (p *EventPolicy) IsReady() bool {
	return cluster.GetDecodeError(p) == nil && p.Status.ObservedGeneration == p.Generation && p.Status.GetCondition(kn.ConditionReady).IsTrue()
}

// appliesTo reports whether the policy selects o, which must be in its namespace. An
// invalid selector matches, so that the policy fails closed.
func (p *EventPolicy) appliesTo(o cluster.Object) bool {
	gvk := o.GetGroupVersionKind()
	isSameKind := func(t metav1.TypeMeta) bool {
		return strings.EqualFold(t.GroupVersionKind().Group, gvk.Group) && strings.EqualFold(t.Kind, gvk.Kind)
	}
	return len(p.Spec.To) == 0 || slices.ContainsFunc(p.Spec.To, func(to Target) bool {
		if to.Selector != nil && isSameKind(to.Selector.TypeMeta) {
			selector, err := metav1.LabelSelectorAsSelector(&to.Selector.LabelSelector)
			return err != nil || selector.Matches(labels.Set(o.GetLabels()))
		}
		return to.Ref != nil && isSameKind(to.Ref.TypeMeta) && strings.EqualFold(to.Ref.Name, o.GetName())
	})
}

// SelectApplicable returns the policies that apply to any of objects. All must be in one namespace.
func SelectApplicable(policies []*EventPolicy, objects ...cluster.Object) []*EventPolicy {
	return slices.DeleteFunc(slices.Clone(policies), func(p *EventPolicy) bool { return !slices.ContainsFunc(objects, p.appliesTo) })
}
