package controller

import (
	"cmp"
	"context"
	"fmt"

	eventingduck "knative.dev/eventing/pkg/apis/duck/v1"
	kn "knative.dev/pkg/apis"
	duck "knative.dev/pkg/apis/duck/v1"

	"backstop.dev/shared/kube/cluster"
	"backstop.dev/shared/kube/policy"
	"backstop.dev/shared/kube/resolver"
)

func (c *coreController) reconcilePolicy(ctx context.Context, p *policy.EventPolicy) error {
	if p == nil {
		return nil
	}
	status := policy.Status{Status: *p.Status.DeepCopy()}
	authentication := trueCondition(oidcEnabled)
	if !c.Settings.Snapshot().Security.OIDC {
		authentication = falseCondition(oidcEnabled, "OIDCDisabled", "authentication-oidc is disabled, so the policy protects nothing")
	}
	subjects, err := c.resolveSubjects(ctx, p)
	status.From = subjects
	setConditions(&status.Status, p, authentication, conditionFromError(err, subjectsResolved, "SubjectsNotResolved"))
	return writeStatus(ctx, c.Cluster, p, &p.Status, &status)
}

func (c *coreController) resolveSubjects(ctx context.Context, p *policy.EventPolicy) (subjects []string, err error) {
	if errs := p.Validate(ctx); errs != nil {
		return nil, errs
	}
	for _, from := range p.Spec.From {
		if from.Ref == nil {
			subjects = append(subjects, *from.Sub)
			continue
		}
		ref := *from.Ref
		ref.Namespace = cmp.Or(ref.Namespace, p.Namespace)
		var sender duck.AuthenticatableType
		if err := c.fetchReference(ctx, ref, &sender, p); err != nil {
			return nil, err
		}
		auth := cmp.Or(sender.Status.Auth, &duck.AuthStatus{})
		accounts := auth.ServiceAccountNames
		if auth.ServiceAccountName != nil {
			accounts = append(accounts, *auth.ServiceAccountName)
		}
		if len(accounts) == 0 {
			return nil, fmt.Errorf("%s %s/%s has no ServiceAccount in status.auth", ref.Kind, ref.Namespace, ref.Name)
		}
		for _, account := range accounts {
			subjects = append(subjects, cluster.FormatSubject(ref.Namespace, account))
		}
	}
	return subjects, nil
}

// buildPolicyStatus lists the topic's ready EventPolicies, and returns EventPoliciesReady.
func buildPolicyStatus(security resolver.IngressSecurity) (status eventingduck.AppliedEventPoliciesStatus, condition kn.Condition) {
	condition = trueCondition(policiesReady)
	for _, eventPolicy := range security.Policies {
		if eventPolicy.IsReady() {
			status.Policies = append(status.Policies, eventingduck.AppliedEventPolicyRef{APIVersion: policy.Kind.GroupVersion().String(), Name: eventPolicy.Name})
		} else if security.OIDC {
			condition = falseCondition(policiesReady, "EventPoliciesNotReady", "the EventPolicy "+eventPolicy.Name+" is not ready, and allows nothing")
		}
	}
	return status, condition
}
