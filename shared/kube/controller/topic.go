package controller

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	eventingduck "knative.dev/eventing/pkg/apis/duck/v1"
	kn "knative.dev/pkg/apis"
	duck "knative.dev/pkg/apis/duck/v1"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/kube/report"
	"backstop.dev/shared/kube/resolver"
)

func pinAnnotations(status *duck.Status, names map[string]string) {
	if len(names) > 0 {
		pinned := maps.Clone(names)
		maps.Copy(pinned, status.Annotations)
		status.Annotations = pinned
	}
}

func (c *backendController) reconcileTopic(ctx context.Context, r apis.Resource) error {
	t, security := c.resolveTopic(ctx, r), c.resolver.GetIngressSecurity(ctx, r)
	status := apis.BrokerStatus{Status: *r.GetStatus().DeepCopy()}
	dispatcherCondition := unknownCondition(dispatcherReady, "ConfigFaulty", "the configuration cannot be used")
	if t.Err == nil {
		replicaStatus := c.replicas.GetStatus(apis.RefOf(r), r.GetUID(), t.ComputeRevision(security))
		if replicaStatus.State == report.AwaitingReport {
			return nil
		}
		dispatcherCondition = conditionFromReplicas(dispatcherReady, replicaStatus)
		if p, ok := t.Model.Settings.(backend.Pinner); ok {
			pinAnnotations(&status.Status, p.GetPinnedNames())
		}
	}
	delivery := c.getDeclaredDelivery(r)
	if t.Topic != nil {
		delivery = t.Delivery
	}
	var addressErr, sinkErr error
	var policies kn.Condition
	status.AddressStatus, addressErr = c.reconcileAddresses(ctx, r, security)
	status.DeliveryStatus, sinkErr = c.resolveDeadLetterSink(ctx, delivery.Merged(), r)
	status.AppliedEventPoliciesStatus, policies = buildPolicyStatus(security)
	setConditions(&status.Status, r,
		conditionFromError(t.Err, configParsed, "ConfigFaulty"), conditionFromError(addressErr, addressable, "NoAddress"),
		conditionFromError(sinkErr, sinkResolved, "DeadLetterSinkResolveFailed"), policies, dispatcherCondition)

	if b, ok := r.(*apis.Broker); ok {
		if t.Err == nil && b.Class() == apis.ChannelBasedClass {
			pinAnnotations(&status.Status, map[string]string{resolver.PinnedTemplateAnnotation: t.FormatChannelTemplate()})
		}
		return writeStatus(ctx, c.Cluster, r, &b.Status, &status)
	}
	channel := r.(*apis.BackendChannel)
	next := eventingduck.ChannelableStatus{
		Status: status.Status, AddressStatus: status.AddressStatus,
		DeliveryStatus: status.DeliveryStatus, AppliedEventPoliciesStatus: status.AppliedEventPoliciesStatus,
	}
	for _, entry := range channel.Spec.Subscribers {
		next.Subscribers = append(next.Subscribers, c.buildSubscriberStatus(ctx, channel, t, entry))
	}
	return writeStatus(ctx, c.Cluster, r, &channel.Status, &next)
}

// buildSubscriberStatus reports a paused subscriber as ready, because Knative's core would
// show any other value as a channel failure.
func (c *backendController) buildSubscriberStatus(ctx context.Context, channel *apis.BackendChannel, t *resolver.Topic, entry apis.SubscriberSpec) eventingduck.SubscriberStatus {
	status := eventingduck.SubscriberStatus{UID: entry.UID, ObservedGeneration: entry.Generation, Ready: corev1.ConditionUnknown}
	var s *apis.Subscription
	if entry.Name != nil {
		s = c.Subscriptions.Get(channel.Namespace, *entry.Name)
	}
	if s == nil || s.UID != entry.UID {
		status.Message = "there is no such Subscription"
		return status
	}
	dispatch := c.getDispatchStatus(ctx, t, s, channelReady)
	status.Ready, status.Message = dispatch.conditions[0].Status, encodeConditions(dispatch.conditions)
	return status
}
