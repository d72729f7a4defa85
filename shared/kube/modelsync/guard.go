package modelsync

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync/atomic"

	"backstop.dev/shared/event"
	"backstop.dev/shared/ingress"
	"backstop.dev/shared/kube/policy"
	"backstop.dev/shared/kube/resolver"
	"backstop.dev/shared/model"
)

// ingressGuard enforces each topic's TLS, OIDC and EventPolicy requirements.
type ingressGuard struct {
	verifier *tokenVerifier
	// rules is stored before Engine.Apply, so that every routable topic has a rule.
	rules atomic.Pointer[map[model.Ref]*accessRule]
}

type accessRule struct {
	resolver.IngressSecurity
	authorize policy.Authorizer
}

// compileRule returns the topic's current rule if security is unchanged, or else a new one.
func (g *ingressGuard) compileRule(topic model.Ref, security resolver.IngressSecurity) *accessRule {
	if previous := g.findRule(topic); previous != nil && reflect.DeepEqual(previous.IngressSecurity, security) {
		return previous
	}
	return &accessRule{security, security.Access.Compile()}
}

func (g *ingressGuard) findRule(topic model.Ref) *accessRule {
	if rules := g.rules.Load(); rules != nil {
		return (*rules)[topic]
	}
	return nil
}

// Admit implements ingress.Guard.
func (g *ingressGuard) Admit(ctx context.Context, t *model.Topic, authorization string, secure bool) (func(*event.Event) bool, error) {
	r := g.findRule(t.Ref)
	switch {
	case r == nil:
		return nil, errors.New("the topic is being removed")
	case r.Strict && !secure:
		return nil, fmt.Errorf("%w: transport-encryption is strict, so use the https address", ingress.ErrForbidden)
	case !r.OIDC:
		return nil, nil
	}
	scheme, token, _ := strings.Cut(authorization, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, fmt.Errorf("%w: send a bearer token for the audience %s", ingress.ErrUnauthenticated, r.Audience)
	}
	subject, err := g.verifier.authenticateToken(ctx, strings.TrimSpace(token), r.Audience)
	if err != nil {
		return nil, err
	}
	allowEvent := r.authorize(subject)
	if allowEvent == nil {
		return nil, fmt.Errorf("%w: neither an EventPolicy nor default-authorization-mode lets %s send here", ingress.ErrForbidden, subject)
	}
	return allowEvent, nil
}
