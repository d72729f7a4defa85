package controller

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kn "knative.dev/pkg/apis"
	duck "knative.dev/pkg/apis/duck/v1"

	"backstop.dev/shared/kube/cluster"
)

// oidcLabel is the label that Knative sets on the ServiceAccounts of Triggers and Subscriptions.
const oidcLabel = "eventing.knative.dev/oidc"

// ensureServiceAccount creates the ServiceAccount that a Trigger or Subscription
// authenticates as. Kubernetes garbage-collects it with its owner.
func (l *reconcileLoop) ensureServiceAccount(ctx context.Context, o cluster.Object) (*duck.AuthStatus, kn.Condition) {
	if !l.Settings.Snapshot().Security.OIDC {
		return nil, trueCondition(identityCreated)
	}
	name, accounts := cluster.FormatServiceAccountName(o), l.Core.ServiceAccounts(o.GetNamespace())
	account, err := accounts.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		account, err = accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{oidcLabel: "enabled"}, OwnerReferences: cluster.NewOwnerReferences(o),
		}}, metav1.CreateOptions{})
	}
	switch {
	case apierrors.IsForbidden(err):
		err = fmt.Errorf("authentication-oidc needs deploy/oidc to be applied: %w", err)
	case err == nil && !metav1.IsControlledBy(account, o):
		err = fmt.Errorf("the ServiceAccount %s has another owner", name)
	case err == nil:
		return &duck.AuthStatus{ServiceAccountName: &name}, trueCondition(identityCreated)
	}
	l.schedulePoll(o)
	return nil, conditionFromError(err, identityCreated, "NoServiceAccount")
}
