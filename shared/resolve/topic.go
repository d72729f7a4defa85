// Package resolve converts defaulted, valid resources into the model that the data plane
// serves. [Resolver.ResolveTopic] and [Resolver.ResolveSubscription] take one resource at
// a time, as informers deliver them; [Static] takes a complete set.
package resolve

import (
	"context"
	"fmt"
	"strings"

	kn "knative.dev/pkg/apis"
	duck "knative.dev/pkg/apis/duck/v1"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/apis/strict"
	"backstop.dev/shared/model"
)

// Resolver resolves one resource at a time. The context of each call carries
// an apis.Config. Errors have paths from the root of the resource.
type Resolver struct {
	Lookup apis.Lookup
	// Destination resolves a destination, and returns error paths relative to it. A ref always
	// has its namespace set.
	Destination func(duck.Destination) (model.Destination, *kn.FieldError)
}

// Topic is a resolved Channel or Broker with what its children inherit.
type Topic struct {
	// Model has both of its Paths, and no Hosts or Subscriptions.
	Model    *model.Topic
	Kind     *apis.Kind
	Source   apis.TopicSource
	Delivery apis.Declared
}

// FormatShortPath returns a topic's usual ingress path, /NAMESPACE/NAME.
func FormatShortPath(ref model.Ref) string { return "/" + ref.Namespace + "/" + ref.Name }

// FormatLongPath returns /KIND/NAMESPACE/NAME, which is unique across kinds.
func FormatLongPath(ref model.Ref) string {
	return "/" + strings.ToLower(ref.Kind) + FormatShortPath(ref)
}

// ResolveTopic resolves a Broker, Channel or BackendChannel.
func (r *Resolver) ResolveTopic(ctx context.Context, resource apis.Resource) (*Topic, *kn.FieldError) {
	kinds, ref := apis.ConfigFrom(ctx).Kinds, apis.RefOf(resource)
	t := &Topic{
		Model:    &model.Topic{Ref: ref, UID: string(resource.GetUID()), Paths: []string{FormatShortPath(ref), FormatLongPath(ref)}},
		Source:   apis.TopicSource{Ref: ref, Resource: resource, Lookup: r.Lookup},
		Delivery: kinds.Declared(resource.GetDelivery(), resource.GetAnnotations()),
	}
	var errs *kn.FieldError
	switch resource := resource.(type) {
	case *apis.Broker:
		t.Model.Broker = true
		errs = r.resolveBroker(ctx, t, resource)
	case *apis.Channel:
		errs = t.assignBackend(ctx, resource.Spec.ChannelTemplate).ViaField("spec", "channelTemplate")
	case *apis.BackendChannel:
		errs = t.assignBackend(ctx, &apis.ChannelTemplate{TypeMeta: resource.TypeMeta, Spec: &apis.BackendChannelSpec{Options: resource.Spec.Options}})
	default:
		errs = kn.ErrGeneric("is not a Channel or Broker", "kind")
	}
	if errs != nil {
		return nil, errs
	}
	t.Model.Backend, t.Model.Deduplication = t.Kind.Backend, t.Delivery.Deduplication()
	if t.Kind.TopicSettings != nil {
		t.Model.Settings, errs = t.Kind.TopicSettings(t.Source)
		if errs.Filter(kn.ErrorLevel) != nil {
			return nil, errs
		}
	}
	return t, errs
}

// getDefaultOrder returns the order of a child that sets none.
func (t *Topic) getDefaultOrder() model.Order {
	if t.Source.Options == nil {
		return model.Unordered
	}
	return t.Kind.ChannelOrder
}

// assignBackend sets t.Kind and t.Source.Options from the template, and merges its delivery.
func (t *Topic) assignBackend(ctx context.Context, template *apis.ChannelTemplate) (errs *kn.FieldError) {
	kinds := apis.ConfigFrom(ctx).Kinds
	if template == nil {
		return kn.ErrMissingField(kn.CurrentField)
	}
	t.Kind = kinds.ForChannel(template.GroupVersionKind())
	if t.Kind == nil {
		var known []string
		for _, k := range kinds {
			known = append(known, k.ChannelKind().GroupVersion().String()+" "+k.Channel)
		}
		return kn.ErrGeneric(fmt.Sprintf("no backend has the kind %s %s; there are %s", template.APIVersion, template.Kind, strings.Join(known, ", ")), "kind")
	}
	if template.Spec != nil {
		t.Delivery = apis.Inherit(t.Delivery, apis.Declared{Spec: template.Spec.Delivery})
	}
	t.Source.Options, errs = t.Kind.Options(ctx, template.Spec)
	return errs.ViaField("spec")
}

func (r *Resolver) resolveBroker(ctx context.Context, t *Topic, b *apis.Broker) *kn.FieldError {
	config, ref := apis.ConfigFrom(ctx), b.Spec.Config
	if ref != nil && ref.Kind != "ConfigMap" {
		return kn.ErrGeneric("must be ConfigMap", "spec.config.kind")
	}
	if b.Class() == apis.ChannelBasedClass {
		template, errs := r.getBrokerChannelTemplate(ctx, b)
		if errs == nil {
			errs = t.assignBackend(ctx, template)
		}
		if errs != nil {
			return kn.ErrGeneric("the Broker's channel: "+errs.Error(), "spec.config")
		}
		return nil
	}
	t.Kind = config.Kinds.ForClass(b.Class())
	if t.Kind == nil {
		classes := []string{apis.ChannelBasedClass}
		for _, k := range config.Kinds {
			classes = append(classes, k.BrokerClasses...)
		}
		return kn.ErrGeneric(fmt.Sprintf("must be one of %v, got %q", classes, b.Class()), apis.AnnotationPath(apis.BrokerClassAnnotation))
	}
	if ref != nil {
		t.Source.ConfigRef, t.Source.Config = ref, r.Lookup.ConfigMap(ref.Namespace, ref.Name)
	}
	return nil
}

// getBrokerChannelTemplate returns the template of the channel that stores a channel-based Broker.
func (r *Resolver) getBrokerChannelTemplate(ctx context.Context, b *apis.Broker) (*apis.ChannelTemplate, *kn.FieldError) {
	const key = "channel-template-spec"
	cm := r.Lookup.ConfigMap(apis.System, apis.BrokerChannelConfigMap)
	if ref := b.Spec.Config; ref != nil {
		// Brokers exported from a cluster name Knative's default ConfigMap, which may be absent.
		if named := r.Lookup.ConfigMap(ref.Namespace, ref.Name); named != nil {
			cm = named
		} else if ref.Name != apis.BrokerChannelConfigMap {
			return nil, kn.ErrGeneric("no such ConfigMap", ref.Namespace+"/"+ref.Name)
		}
	}
	if cm == nil {
		return apis.ConfigFrom(ctx).DefaultChannel(b.Namespace), nil
	}
	fieldPath := fmt.Sprintf("ConfigMap %s/%s data[%s]", cm.Namespace, cm.Name, key)
	text, ok := cm.Data[key]
	if !ok {
		return nil, kn.ErrMissingField(fieldPath)
	}
	template := &apis.ChannelTemplate{}
	errs := strict.YAML(text, template)
	// Ignore feature gates: disabling one must not invalidate an existing Broker.
	ungated := apis.WithConfig(ctx, apis.NewConfig(apis.ConfigFrom(ctx).Kinds))
	return template, errs.Also(template.Validate(ungated)).ViaField(fieldPath)
}
