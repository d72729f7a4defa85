package controller

import (
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kn "knative.dev/pkg/apis"
	duck "knative.dev/pkg/apis/duck/v1"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/kube/cluster"
	"backstop.dev/shared/kube/policy"
	"backstop.dev/shared/kube/resolver"
)

// dependencyAnnotation names, in JSON, a resource that must be Ready for a Trigger to be.
const dependencyAnnotation = "knative.dev/dependency"

func (c *backendController) reconcileTrigger(ctx context.Context, t *apis.Trigger, broker apis.Resource, parent *resolver.Topic, dispatch dispatchStatus) error {
	inherited := c.getDeclaredDelivery(broker)
	if parent.Topic != nil {
		inherited = parent.Delivery
	}
	status := apis.TriggerStatus{Status: *t.Status.Status.DeepCopy()}
	subscriber, subscriberErr := c.resolveDestination(ctx, &t.Spec.Subscriber, t)
	sink, sinkErr := c.resolveDeadLetterSink(ctx, apis.Inherit(c.getDeclaredDelivery(t), inherited).Spec, t)
	auth, identity := c.ensureServiceAccount(ctx, t)
	status.SubscriberAddress, status.DeliveryStatus, status.Auth = toSubscriberAddress(subscriber), sink, auth
	if !haveSameAddresses(status, t.Status) && dispatch.conditions[0].IsTrue() {
		// The dispatchers still use the previous addresses.
		dispatch.conditions[0] = unknownCondition(subscriptionReady, "Applying", "a destination has changed")
	}
	if dispatch.model != nil {
		if p, ok := dispatch.model.Settings.(backend.Pinner); ok {
			pinAnnotations(&status.Status, p.GetPinnedNames())
		}
	}
	setConditions(&status.Status, t, append([]kn.Condition{
		conditionFromReady(brokerReady, "the Broker", broker.GetGeneration(), broker.GetStatus()),
		conditionFromError(subscriberErr, subscriberResolved, "SubscriberResolveFailed"),
		conditionFromError(sinkErr, sinkResolved, "DeadLetterSinkResolveFailed"),
		identity, c.checkDependency(ctx, t),
	}, dispatch.conditions...)...)
	return writeStatus(ctx, c.Cluster, t, &t.Status, &status)
}

func haveSameAddresses(a, b apis.TriggerStatus) bool {
	a.Status, b.Status = duck.Status{}, duck.Status{}
	return equality.Semantic.DeepEqual(a, b)
}

// markBrokerMissing sets BrokerReady=False, unless it is already False. A Trigger without
// a Broker has no class, so other controllers may set the same condition with another
// message, and overwriting theirs would cause an update loop.
func (c *backendController) markBrokerMissing(ctx context.Context, t *apis.Trigger) error {
	// An Enabled condition is left from when this backend served the Trigger, and must be cleared.
	alreadyMarked := t.Status.ObservedGeneration == t.Generation && t.Status.GetCondition(brokerReady).IsFalse() && t.Status.GetCondition(enabled) == nil
	if alreadyMarked || cluster.IsDeleting(t) {
		return nil
	}
	if t.Spec.BrokerRef != nil && t.Spec.BrokerRef.Namespace != "" && t.Spec.BrokerRef.Namespace != t.Namespace {
		return nil // another controller handles cross-namespace Brokers
	}
	status := apis.TriggerStatus{Status: *t.Status.Status.DeepCopy()}
	setConditions(&status.Status, t, falseCondition(brokerReady, "BrokerDoesNotExist", fmt.Sprintf("the Broker %q does not exist", t.BrokerName())))
	return writeStatus(ctx, c.Cluster, t, &t.Status, &status)
}

func (c *backendController) checkDependency(ctx context.Context, t *apis.Trigger) kn.Condition {
	text, ok := t.Annotations[dependencyAnnotation]
	if !ok {
		return trueCondition(dependencyReady)
	}
	var ref policy.Reference
	if err := json.Unmarshal([]byte(text), &ref); err != nil {
		return falseCondition(dependencyReady, "DependencyFaulty", dependencyAnnotation+": "+err.Error())
	}
	ref.Namespace = t.Namespace
	var dependency duck.KResource
	if err := c.fetchReference(ctx, ref, &dependency, t); err != nil {
		return falseCondition(dependencyReady, "DependencyDoesNotExist", err.Error())
	}
	return conditionFromReady(dependencyReady, ref.Kind+" "+ref.Name, dependency.Generation, &dependency.Status)
}

// fetchReference decodes a resource of any kind into the duck type target, and schedules a
// poll of referrer.
func (l *reconcileLoop) fetchReference(ctx context.Context, ref policy.Reference, target any, referrer cluster.Object) error {
	l.schedulePoll(referrer)
	found, err := l.Dynamic.Resource(cluster.GetAPIResource(ref.GroupVersionKind())).Namespace(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(found.Object, target)
}
