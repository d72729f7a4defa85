package resolve

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	kn "knative.dev/pkg/apis"
	duck "knative.dev/pkg/apis/duck/v1"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/model"
)

// Services maps the names in destination refs to URLs, for use without a cluster. A key is
// name, namespace/name or name.namespace.
type Services map[string]*url.URL

// ParseServices reads a list of SERVICE=URL.
func ParseServices(pairs []string) (Services, error) {
	services := Services{}
	for _, pair := range pairs {
		name, text, found := strings.Cut(pair, "=")
		// A malformed pair may be a URL with credentials, so the error omits it.
		if !found || name == "" || strings.ContainsAny(name, ":@") {
			return nil, errors.New("expected SERVICE=URL")
		}
		u, _ := kn.ParseURL(text)
		if err := apis.CheckURL(u); err != nil {
			return nil, fmt.Errorf("the address of %s %w", name, err)
		}
		if services[name] != nil {
			return nil, fmt.Errorf("%s is given twice", name)
		}
		services[name] = u.URL()
	}
	return services, nil
}

func (s Services) findURL(namespace, name string) *url.URL {
	for _, key := range []string{namespace + "/" + name, name + "." + namespace, name} {
		if u := s[key]; u != nil {
			return u
		}
	}
	return nil
}

// rewriteServiceURL replaces the scheme and host of u if its host is NAME.NAMESPACE.svc
// and s has an entry for that Service.
func (s Services) rewriteServiceURL(u url.URL) *url.URL {
	if labels := strings.Split(u.Hostname(), "."); len(labels) >= 3 && labels[2] == "svc" {
		if target := s.findURL(labels[1], labels[0]); target != nil {
			u.Scheme, u.Host = target.Scheme, target.Host
		}
	}
	return &u
}

// Static resolves a closed set of resources, such as manifest files hold.
type Static struct {
	Lookup   apis.Lookup
	Services Services
	// Resources are defaulted, and no two have the same Ref.
	Resources []apis.Resource
	// IsInvalid marks the invalid Resources. They are omitted from the model, but references to
	// them are not reported as dangling.
	IsInvalid map[model.Ref]bool
	// Report receives errors and warnings.
	Report func(apis.Resource, *kn.FieldError)

	topics map[model.Ref]*Topic
	// declared maps each Ref that a reference may use to the topic that it resolves to.
	declared map[model.Ref]model.Ref
}

// BuildModel resolves the resources. It omits those for which it reports an error.
func (s *Static) BuildModel(ctx context.Context) *model.Model {
	r := &Resolver{Lookup: s.Lookup, Destination: s.resolveDestination}
	m, topics := &model.Model{}, s.resolveTopics(ctx, r)
	hasInvalidSink := map[*Topic]bool{}
	for _, t := range topics {
		m.Topics = append(m.Topics, t.Model)
		_, errs := r.ResolveDeadLetterSink(t)
		hasInvalidSink[t] = errs != nil
		s.reportErrors(t.Source.Resource, errs)
	}
	children := map[model.Ref]bool{}
	for _, child := range s.Resources {
		ref, path := GetParentRef(child)
		if path == "" {
			continue
		}
		children[apis.RefOf(child)] = true
		parentRef, declared := s.declared[ref]
		parent := s.topics[parentRef]
		switch {
		case ref.Name == "" || ref.Kind == "":
			// Validation has already reported the incomplete reference.
		case !declared:
			s.reportErrors(child, kn.ErrGeneric("there is no "+ref.String(), path))
		case parent == nil || hasInvalidSink[parent] || s.IsInvalid[apis.RefOf(child)]:
			// The parent's or the child's error has already been reported.
		case parent.Model.Broker && apis.RefOf(child).Kind == apis.SubscriptionKind.Kind:
			s.reportErrors(child, kn.ErrGeneric("a Broker takes Triggers, not Subscriptions", "spec.channel.kind"))
		default:
			sub, errs := r.ResolveSubscription(ctx, parent, child)
			if sub != nil {
				parent.Model.Subscriptions = append(parent.Model.Subscriptions, sub)
				errs = errs.Also(CollectWarnings(parent, child, sub))
			}
			s.reportErrors(child, errs)
		}
	}
	s.checkSubscribers(children)
	return m
}

func (s *Static) reportErrors(r apis.Resource, errs *kn.FieldError) {
	if errs != nil {
		s.Report(r, errs)
	}
}

func (s *Static) resolveTopics(ctx context.Context, r *Resolver) (topics []*Topic) {
	s.topics, s.declared = map[model.Ref]*Topic{}, map[model.Ref]model.Ref{}
	for _, resource := range s.Resources {
		if _, path := GetParentRef(resource); path != "" {
			continue
		}
		ref := apis.RefOf(resource)
		s.declared[ref] = ref
		if s.IsInvalid[ref] {
			continue
		}
		t, errs := r.ResolveTopic(ctx, resource)
		if t != nil {
			s.topics[ref] = t
			topics = append(topics, t)
		}
		s.reportErrors(resource, errs)
	}
	// On Kubernetes a Channel has a backing channel of the same name, so accept refs to that too.
	for _, t := range topics {
		backing := model.Ref{Kind: t.Kind.Channel, Namespace: t.Model.Namespace, Name: t.Model.Name}
		if _, exists := s.declared[backing]; !exists && t.Model.Kind == apis.ChannelKind.Kind {
			s.declared[backing] = t.Model.Ref
		}
	}
	s.resolvePathConflicts(topics)
	return topics
}

// resolvePathConflicts gives a short path that several topics share to the kind that sorts
// first: Broker, whose Knative address has this form, then Channel. The others keep only
// their LongPath.
func (s *Static) resolvePathConflicts(topics []*Topic) {
	owners := map[string]model.Ref{}
	for _, t := range topics {
		path := FormatShortPath(t.Model.Ref)
		if owner, exists := owners[path]; !exists || t.Model.Kind < owner.Kind {
			owners[path] = t.Model.Ref
		}
	}
	for _, t := range topics {
		if path := FormatShortPath(t.Model.Ref); owners[path] != t.Model.Ref {
			t.Model.Paths = []string{FormatLongPath(t.Model.Ref)}
			s.reportErrors(t.Source.Resource, newWarning("metadata.name", "%s is the address of %s; post to %s", path, owners[path], t.Model.Paths[0]))
		}
	}
}

// checkSubscribers rejects entries of spec.subscribers that name no Subscription, because
// nothing would deliver to them. Manifests exported from a cluster have one entry for each
// Subscription.
func (s *Static) checkSubscribers(children map[model.Ref]bool) {
	for _, resource := range s.Resources {
		c, ok := resource.(*apis.BackendChannel)
		if !ok {
			continue
		}
		i := slices.IndexFunc(c.Spec.Subscribers, func(entry apis.SubscriberSpec) bool {
			return entry.Name == nil || !children[model.Ref{Kind: apis.SubscriptionKind.Kind, Namespace: c.Namespace, Name: *entry.Name}]
		})
		if i >= 0 {
			s.reportErrors(c, kn.ErrGeneric("names no Subscription: write one instead", fmt.Sprintf("spec.subscribers[%d]", i)))
		}
	}
}

func (s *Static) resolveDestination(d duck.Destination) (resolved model.Destination, errs *kn.FieldError) {
	if d.Audience != nil && *d.Audience != "" {
		return resolved, kn.ErrGeneric("needs a Kubernetes cluster to issue tokens", "audience")
	}
	if d.CACerts != nil {
		resolved.CACerts = *d.CACerts
	}
	if d.Ref == nil {
		resolved.URL = s.Services.rewriteServiceURL(*d.URI.URL()).String()
		return resolved, nil
	}
	ref := model.Ref{Kind: d.Ref.Kind, Namespace: d.Ref.Namespace, Name: d.Ref.Name}
	group := schema.FromAPIVersionAndKind(d.Ref.APIVersion, ref.Kind).Group
	if d.Ref.APIVersion == "" {
		group = d.Ref.Group
	}
	isKnativeGroup := group == apis.EventingGroup || group == apis.MessagingGroup
	if topic, ok := s.declared[ref]; ok && isKnativeGroup {
		if d.URI != nil {
			return resolved, kn.ErrGeneric("has no meaning beside a ref to "+ref.String(), "uri")
		}
		resolved.Topic, resolved.URL = &topic, "http://localhost"+FormatLongPath(topic)
		return resolved, nil
	}
	base := s.Services.findURL(ref.Namespace, ref.Name)
	if base == nil && ref.Kind == "Service" {
		base = &url.URL{Scheme: "http", Host: ref.Name}
	}
	if base == nil {
		return resolved, kn.ErrGeneric(fmt.Sprintf("there is no %s; if it runs elsewhere, give --resolve %s=URL", ref, ref.Name), "ref.name")
	}
	if d.URI != nil {
		base = base.ResolveReference(d.URI.URL())
	}
	resolved.URL = base.String()
	return resolved, nil
}
