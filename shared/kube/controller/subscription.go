package controller

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	eventingduck "knative.dev/eventing/pkg/apis/duck/v1"
	kn "knative.dev/pkg/apis"
	duck "knative.dev/pkg/apis/duck/v1"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/kube/cluster"
)

// reconcileSubscription writes the resolved destinations to s.Status. reconcileSubscribers
// then copies those of all Subscriptions to the channel in one patch.
func (c *coreController) reconcileSubscription(ctx context.Context, s *apis.Subscription) error {
	channel, synced, err := c.getBackendChannel(c.GetParentRef(s))
	if !synced {
		return nil
	}
	if channel == nil && (err == nil || s.Spec.Channel.Kind == apis.ChannelKind.Kind && c.Channels.Get(s.Namespace, s.Spec.Channel.Name) == nil) {
		err = fmt.Errorf("the %s %q does not exist", s.Spec.Channel.Kind, s.Spec.Channel.Name)
	}
	status := apis.SubscriptionStatus{Status: *s.GetStatus().DeepCopy()}
	if err != nil {
		setConditions(&status.Status, s, conditionFromError(err, channelReady, "ChannelDoesNotExist"))
		return writeStatus(ctx, c.Cluster, s, &s.Status, &status)
	}
	subscriber, subscriberErr := c.resolveDestination(ctx, s.Spec.Subscriber, s)
	reply, replyErr := c.resolveDestination(ctx, s.Reply(), s)
	sink, sinkErr := c.resolveDeadLetterSink(ctx, c.getEffectiveDelivery(s, channel), s)
	status.PhysicalSubscription = apis.PhysicalSubscription{
		SubscriberAddress: toSubscriberAddress(subscriber), DeliveryStatus: sink,
		ReplyAddress: apis.ReplyAddress{ReplyURI: reply.URL, ReplyCACerts: reply.CACerts, ReplyAudience: reply.Audience},
	}
	resolved := trueCondition(referencesResolved)
	switch {
	case subscriberErr != nil:
		resolved = falseCondition(referencesResolved, "SubscriberResolveFailed", "spec.subscriber: "+subscriberErr.Error())
	case replyErr != nil:
		resolved = falseCondition(referencesResolved, "ReplyResolveFailed", "spec.reply: "+replyErr.Error())
	case sinkErr != nil:
		resolved = falseCondition(referencesResolved, "DeadLetterSinkResolveFailed", "the dead letter sink: "+sinkErr.Error())
	}
	var identity kn.Condition
	status.Auth, identity = c.ensureServiceAccount(ctx, s)
	added, desired := unknownCondition(addedToChannel, "Adding", "the channel does not list it yet"), c.buildSubscriberSpec(s, &status, channel)
	if slices.ContainsFunc(channel.Spec.Subscribers, func(e apis.SubscriberSpec) bool { return equality.Semantic.DeepEqual(e, desired) }) {
		added = trueCondition(addedToChannel)
	}
	setConditions(&status.Status, s, append([]kn.Condition{resolved, identity, added}, c.getConditionsFromChannel(s, channel)...)...)
	return writeStatus(ctx, c.Cluster, s, &s.Status, &status)
}

// getConditionsFromChannel returns ChannelReady, Enabled and any other condition encoded
// in s's entry of channel.Status.Subscribers.
func (c *coreController) getConditionsFromChannel(s *apis.Subscription, channel *apis.BackendChannel) []kn.Condition {
	ready := conditionFromReady(channelReady, "the channel", 0, &channel.Status.Status)
	i := slices.IndexFunc(channel.Status.Subscribers, func(e eventingduck.SubscriberStatus) bool {
		return e.UID == s.UID && e.ObservedGeneration == s.Generation
	})
	var conditions []kn.Condition
	if i >= 0 {
		conditions = decodeConditions(channel.Status.Subscribers[i].Message)
	}
	appliedAnnotations := ""
	if applied := findCondition(conditions, annotationsApplied); applied != nil {
		appliedAnnotations = applied.Message
	}
	switch reported := findCondition(conditions, channelReady); {
	case !ready.IsTrue():
	case reported != nil:
		ready = *reported
	case i < 0 || channel.Status.Subscribers[i].Ready != corev1.ConditionTrue || appliedAnnotations != formatAnnotations(c.GetDeliveryAnnotations(s)) || c.isChannelStatusStale(s, channel):
		ready = unknownCondition(channelReady, "Applying", "the dispatcher is applying it")
	case findCondition(conditions, enabled) == nil:
		return append(conditions, ready, trueCondition(enabled))
	default:
		return append(conditions, ready)
	}
	return []kn.Condition{ready, unknownCondition(enabled, ready.Reason, ready.Message)}
}

// isChannelStatusStale reports whether channel's status predates its spec.subscribers
// while s is not ChannelReady. Such a status must not make s ready.
func (*coreController) isChannelStatusStale(s *apis.Subscription, channel *apis.BackendChannel) bool {
	return channel.Status.ObservedGeneration < channel.Generation && !s.Status.GetCondition(channelReady).IsTrue()
}

// getEffectiveDelivery merges the delivery fields and annotations of s and channel.
func (c *coreController) getEffectiveDelivery(s *apis.Subscription, channel *apis.BackendChannel) *apis.DeliverySpec {
	return apis.Inherit(c.getDeclaredDelivery(s), c.getDeclaredDelivery(c.WithOwnerAnnotations(channel))).Merged()
}

func (c *coreController) buildSubscriberSpec(s *apis.Subscription, status *apis.SubscriptionStatus, channel *apis.BackendChannel) apis.SubscriberSpec {
	addresses, delivery := status.PhysicalSubscription, c.getEffectiveDelivery(s, channel)
	delivery.DeadLetterSink, delivery.DeduplicationWindow = nil, nil
	if addresses.DeadLetterSinkURI != nil {
		delivery.DeadLetterSink = &duck.Destination{URI: addresses.DeadLetterSinkURI, CACerts: addresses.DeadLetterSinkCACerts, Audience: addresses.DeadLetterSinkAudience}
	}
	if *delivery == (apis.DeliverySpec{}) {
		delivery = nil
	}
	return apis.SubscriberSpec{
		Name: &s.Name, UID: s.UID, Generation: s.Generation,
		SubscriberAddress: addresses.SubscriberAddress, ReplyAddress: addresses.ReplyAddress, Delivery: delivery, Auth: status.Auth,
	}
}

// reconcileSubscribers writes a channel's spec.subscribers. A Subscription whose
// destinations no longer resolve keeps its entry, and so its events.
func (c *coreController) reconcileSubscribers(ctx context.Context, channel *apis.BackendChannel) error {
	desired := []apis.SubscriberSpec{}
	for _, child := range c.ListChildren(apis.RefOf(channel)) {
		s := child.(*apis.Subscription)
		i := slices.IndexFunc(channel.Spec.Subscribers, func(e apis.SubscriberSpec) bool { return e.UID == s.UID })
		switch {
		case cluster.IsDeleting(s):
		case s.Status.ObservedGeneration == s.Generation && s.Status.GetCondition(referencesResolved).IsTrue():
			desired = append(desired, c.buildSubscriberSpec(s, &s.Status, channel))
		case i >= 0:
			desired = append(desired, channel.Spec.Subscribers[i])
		}
	}
	if cluster.IsDeleting(channel) || equality.Semantic.DeepEqual(channel.Spec.Subscribers, desired) {
		return nil
	}
	return c.MergePatch(ctx, channel, nil, cluster.Fields{"subscribers": desired})
}
