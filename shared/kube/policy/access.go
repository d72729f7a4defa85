package policy

import (
	"slices"
	"strings"

	"knative.dev/eventing/pkg/apis/feature"

	"backstop.dev/shared/event"
	"backstop.dev/shared/filter"
	"backstop.dev/shared/kube/cluster"
)

// Access lists the grants of one Channel or Broker. An empty list denies every request.
type Access []Grant

// Grant allows Subjects to send the events that match Filters.
type Grant struct {
	Subjects []string
	Filters  []filter.Expression
}

// NewAccess returns the grants of policies, or of mode if policies is empty. A policy that
// is not ready grants nothing, but still overrides mode.
func NewAccess(policies []*EventPolicy, namespace string, mode feature.Flag) (access Access) {
	for _, p := range policies {
		if p.IsReady() {
			access = append(access, Grant{Subjects: p.Status.From, Filters: p.Spec.Filters})
		}
	}
	switch {
	case len(policies) > 0:
	case mode == feature.AuthorizationAllowAll:
		return Access{{Subjects: []string{"*"}}}
	case mode == feature.AuthorizationAllowSameNamespace:
		return Access{{Subjects: []string{cluster.FormatSubject(namespace, "*")}}}
	}
	return access
}

func (g Grant) matchesSubject(subject string) bool {
	return slices.ContainsFunc(g.Subjects, func(allowed string) bool {
		prefix, isWildcard := strings.CutSuffix(allowed, "*")
		return allowed == subject || isWildcard && strings.HasPrefix(subject, prefix)
	})
}

// Authorizer returns a predicate for the events that subject may send, or nil if no grant
// matches subject.
type Authorizer func(subject string) func(*event.Event) bool

// Compile compiles the filters. A grant with an invalid filter allows nothing.
func (a Access) Compile() Authorizer {
	filters := make([]*filter.Filter, len(a))
	compileErrors := make([]error, len(a))
	for i, g := range a {
		filters[i], compileErrors[i] = filter.Compile(nil, g.Filters)
	}
	return func(subject string) func(*event.Event) bool {
		var subjectFilters []*filter.Filter
		for i, g := range a {
			if compileErrors[i] == nil && g.matchesSubject(subject) {
				subjectFilters = append(subjectFilters, filters[i])
			}
		}
		if len(subjectFilters) == 0 {
			return nil
		}
		return func(e *event.Event) bool {
			return slices.ContainsFunc(subjectFilters, func(f *filter.Filter) bool { return f.Match(e) })
		}
	}
}
