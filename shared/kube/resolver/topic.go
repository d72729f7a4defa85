package resolver

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	kn "knative.dev/pkg/apis"
	"knative.dev/pkg/kmeta"
	"knative.dev/pkg/network"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/kube/cluster"
	"backstop.dev/shared/kube/policy"
	"backstop.dev/shared/model"
	"backstop.dev/shared/resolve"
)

// PinnedTemplateAnnotation is the status annotation that keeps a channel-based Broker on
// its backend when the default changes.
const PinnedTemplateAnnotation = "backstop.dev/channel-template"

// Topic is a resolved channel or Broker.
type Topic struct {
	*resolve.Topic
	// Err explains why the topic cannot be served. If it is set, Topic may be nil.
	Err error
}

// ServesTopic reports whether the channel or Broker r belongs to this backend.
func (r *Resolver) ServesTopic(ctx context.Context, resource apis.Resource) bool {
	b, ok := resource.(*apis.Broker)
	switch {
	case !ok:
		return resource != nil && resource.GetGroupVersionKind().Kind == r.Kind.Channel
	case r.HasFinalizer(b) || slices.Contains(r.Kind.BrokerClasses, b.Class()):
		return true
	}
	// If Knative's core is installed, it handles the channel-based class.
	if !r.Settings.Snapshot().Standalone || !NeedsBackend(b) {
		return false
	}
	kind, _ := r.ChooseBackend(ctx, b) // the core reports the error
	return kind == r.Kind
}

// NeedsBackend reports whether b is channel-based and has no backend's finalizer yet.
func NeedsBackend(b *apis.Broker) bool {
	return b.Class() == apis.ChannelBasedClass && !HasBackend(b)
}

// HasBackend reports whether b has any backend's finalizer.
func HasBackend(b *apis.Broker) bool {
	return slices.ContainsFunc(b.Finalizers, func(f string) bool { return strings.HasPrefix(f, cluster.FinalizerPrefix) })
}

// ChooseBackend returns the backend that a channel-based Broker's config specifies. It
// skips TopicSettings, which may read Secrets that only that backend's pods can access.
func (r *Resources) ChooseBackend(ctx context.Context, b *apis.Broker) (*apis.Kind, error) {
	config := *r.Settings.Snapshot().Config
	kinds := config.Kinds
	config.Kinds = nil
	for _, kind := range kinds {
		stripped := *kind
		stripped.TopicSettings = nil
		config.Kinds = append(config.Kinds, &stripped)
	}
	lookup := r.Settings.NewLookup(ctx)
	t, errs := (&resolve.Resolver{Lookup: lookup}).ResolveTopic(apis.WithConfig(ctx, &config), b)
	if err := selectError(lookup.Err, errs); err != nil {
		return nil, err
	}
	return kinds.ForBackend(t.Kind.Backend), nil
}

// ResolveTopic resolves a channel or Broker that the backend serves.
func (r *Resolver) ResolveTopic(ctx context.Context, resource apis.Resource) *Topic {
	type inputs struct {
		resource, owner apis.Resource
		settings        *cluster.Snapshot
	}
	settings := r.Settings.Snapshot()
	return memoize(r, apis.RefOf(resource), inputs{resource, r.GetOwner(resource), settings}, func() *Topic {
		resource := r.WithOwnerAnnotations(resource)
		lookup := r.Settings.NewLookup(ctx)
		topicResolver := &resolve.Resolver{Lookup: lookup}
		if b, ok := resource.(*apis.Broker); ok && b.Class() == apis.ChannelBasedClass {
			switch kind, err := r.ChooseBackend(ctx, b); {
			case kind == r.Kind:
			case b.Status.Annotations[PinnedTemplateAnnotation] != "":
				topicResolver.Lookup = pinnedTemplateLookup{lookup, b}
			case err == nil:
				return &Topic{Err: fmt.Errorf("the Broker is stored on %s, but its config now names %s", r.Kind.Backend, kind.Backend)}
			}
		}
		t, errs := topicResolver.ResolveTopic(settings.WithConfig(ctx), resource)
		if err := selectError(lookup.Err, errs); err != nil {
			return &Topic{Err: err}
		}
		return &Topic{Topic: t, Err: validateResource(ctx, settings, resource)}
	})
}

// pinnedTemplateLookup replaces a Broker's config with its PinnedTemplateAnnotation.
type pinnedTemplateLookup struct {
	apis.Lookup
	broker *apis.Broker
}

func (p pinnedTemplateLookup) ConfigMap(namespace, name string) *corev1.ConfigMap {
	if ref := p.broker.Spec.Config; name == apis.BrokerChannelConfigMap || ref != nil && ref.Namespace == namespace && ref.Name == name {
		return &corev1.ConfigMap{Data: map[string]string{"channel-template-spec": p.broker.Status.Annotations[PinnedTemplateAnnotation]}}
	}
	return p.Lookup.ConfigMap(namespace, name)
}

// FormatChannelTemplate returns the value for PinnedTemplateAnnotation.
func (t *Topic) FormatChannelTemplate() string {
	apiVersion, kind := t.Kind.ChannelKind().ToAPIVersionAndKind()
	text, _ := json.Marshal(cluster.Fields{"apiVersion": apiVersion, "kind": kind, "spec": t.Source.Options}) // Options was decoded from JSON
	return string(text)
}

// validateResource validates r, which may not have passed through Backstop's webhook. It
// validates r as an update of itself, so that r keeps fields whose feature gates have
// since been disabled.
func validateResource(ctx context.Context, settings *cluster.Snapshot, r apis.Resource) error {
	if c, ok := r.(*apis.BackendChannel); ok {
		// An invalid Subscription must not make its channel invalid.
		stripped := *c
		stripped.Spec.Subscribers = nil
		r = &stripped
	}
	return selectError(cluster.GetDecodeError(r), r.Validate(kn.WithinUpdate(settings.WithConfig(ctx), r)))
}

func selectError(err error, errs *kn.FieldError) error {
	errs = errs.Filter(kn.ErrorLevel)
	if err == nil && errs != nil {
		return errs
	}
	return err
}

// GetServiceName returns the name of a channel's Service. It is empty for a Broker, and if
// the name would not be a valid DNS label.
func (r *Resolver) GetServiceName(topic model.Ref) string {
	name := kmeta.ChildName(topic.Name, r.Kind.HostSuffix)
	if topic.Kind != r.Kind.Channel || len(validation.IsDNS1035Label(name)) > 0 {
		return ""
	}
	return name
}

// GetRoutes returns a topic's ingress paths and hosts. If a Broker and a channel have the
// same name, the Broker gets the short path.
func (r *Resolver) GetRoutes(topic model.Ref) (paths, hosts []string) {
	paths = []string{resolve.FormatLongPath(topic)}
	if b := r.Brokers.Get(topic.Namespace, topic.Name); topic.Kind == apis.BrokerKind.Kind || b == nil || !r.HasFinalizer(b) {
		paths = append(paths, resolve.FormatShortPath(topic))
	}
	if name := r.GetServiceName(topic); name != "" {
		short := name + "." + topic.Namespace
		hosts = []string{short, short + ".svc", network.GetServiceHostname(name, topic.Namespace)}
	}
	return paths, hosts
}

// IngressSecurity holds the requirements on a topic's producers. Its JSON is hashed into
// the revision, which the controller and dispatchers compare even when their releases
// differ, so its JSON names must not change.
type IngressSecurity struct {
	cluster.Security
	// HasCertificate is true if an HTTPS certificate is loaded. CACerts is its issuer.
	HasCertificate bool    `json:"Certified"`
	CACerts        *string `json:"Authority"`
	Audience       string
	Access         policy.Access
	Policies       []*policy.EventPolicy `json:"-"`
}

// GetIngressSecurity returns topic's current requirements. The EventPolicies of a generic
// Channel also apply to its backing channel.
func (r *Resolver) GetIngressSecurity(ctx context.Context, topic apis.Resource) IngressSecurity {
	certificate := r.Settings.GetServerCertificate(ctx, r.Kind.Backend)
	security := IngressSecurity{Security: r.Settings.Snapshot().Security, HasCertificate: certificate.Err == nil, CACerts: certificate.CACerts}
	objects := []cluster.Object{topic}
	if owner, ok := r.GetOwner(topic).(*apis.Channel); ok {
		objects = append(objects, owner)
	}
	security.Policies = policy.SelectApplicable(r.Policies.ListInNamespace(topic.GetNamespace()), objects...)
	if security.OIDC {
		security.Audience, security.Access = cluster.FormatAudience(topic), policy.NewAccess(security.Policies, topic.GetNamespace(), security.DefaultMode)
	}
	return security
}

// ComputeRevision returns a hash of what every dispatcher must have applied for the topic
// to be Ready. It excludes the backend's settings, which may hold credentials.
func (t *Topic) ComputeRevision(security IngressSecurity) string {
	return hashRevision(t.Model.UID, t.Delivery, t.Source.Options, security)
}
