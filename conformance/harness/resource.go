package harness

import "maps"

// Fields is a JSON object.
type Fields = map[string]any

// Resource is a Kubernetes object. It marshals to the JSON that kubectl takes.
type Resource struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   Metadata          `json:"metadata"`
	Spec       Fields            `json:"spec,omitempty"`
	Data       map[string]string `json:"data,omitempty"`
}

// Metadata is the part of an object's metadata that the suite uses.
type Metadata struct {
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// Generation is left to the harness.
	Generation int64 `json:"generation,omitempty"`
}

// String identifies the resource.
func (r Resource) String() string {
	return r.Kind + " " + r.Metadata.Namespace + "/" + r.Metadata.Name
}

// BrokerOfClass returns a template for Profile.Broker.
func BrokerOfClass(class string) Resource {
	broker := Resource{APIVersion: "eventing.knative.dev/v1", Kind: "Broker"}
	return broker.Annotated("eventing.knative.dev/broker.class", class)
}

// Named returns a copy of r with another name.
func (r Resource) Named(namespace, name string) Resource {
	r.Metadata.Namespace, r.Metadata.Name = namespace, name
	return r
}

// With returns a copy of r with the given fields of its spec replaced. A nil
// value removes one.
func (r Resource) With(spec Fields) Resource {
	r.Spec = mergeFields(r.Spec, spec)
	return r
}

// WithDelivery is With for the fields of spec.delivery.
func (r Resource) WithDelivery(delivery Fields) Resource {
	current, _ := r.Spec["delivery"].(Fields)
	delivery = mergeFields(current, delivery)
	if len(delivery) == 0 {
		return r.With(Fields{"delivery": nil})
	}
	return r.With(Fields{"delivery": delivery})
}

// Annotated returns a copy of r with one more annotation.
func (r Resource) Annotated(key, value string) Resource {
	annotations := map[string]string{}
	maps.Copy(annotations, r.Metadata.Annotations)
	annotations[key] = value
	r.Metadata.Annotations = annotations
	return r
}

// Subscriber returns a Trigger of the Broker r, or a Subscription of the
// Channel r, that delivers to the given destination.
func (r Resource) Subscriber(name string, destination Fields) Resource {
	s := Resource{APIVersion: "eventing.knative.dev/v1", Kind: "Trigger", Spec: Fields{"broker": r.Metadata.Name}}
	if r.Kind != "Broker" {
		s = Resource{APIVersion: "messaging.knative.dev/v1", Kind: "Subscription", Spec: Fields{"channel": r.buildReference()}}
	}
	return s.Named(r.Metadata.Namespace, name).With(Fields{"subscriber": destination})
}

func (r Resource) buildReference() Fields {
	return Fields{"apiVersion": r.APIVersion, "kind": r.Kind, "name": r.Metadata.Name}
}

// mergeFields returns base with overrides applied. A nil value removes its field.
func mergeFields(base, overrides Fields) Fields {
	merged := Fields{}
	maps.Copy(merged, base)
	maps.Copy(merged, overrides)
	maps.DeleteFunc(merged, func(_ string, value any) bool { return value == nil })
	return merged
}
