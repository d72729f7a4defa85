package controller

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	kn "knative.dev/pkg/apis"
	duck "knative.dev/pkg/apis/duck/v1"

	"backstop.dev/shared/kube/cluster"
	"backstop.dev/shared/kube/report"
)

// Condition types. Those that Knative also defines have Knative's names.
const (
	addressable         kn.ConditionType = "Addressable"
	addedToChannel      kn.ConditionType = "AddedToChannel"
	backingChannelReady kn.ConditionType = "BackingChannelReady"
	brokerReady         kn.ConditionType = "BrokerReady"
	channelReady        kn.ConditionType = "ChannelReady"
	configParsed        kn.ConditionType = "ConfigParsed"
	dependencyReady     kn.ConditionType = "DependencyReady"
	dispatcherReady     kn.ConditionType = "DispatcherReady"
	enabled             kn.ConditionType = "Enabled"
	identityCreated     kn.ConditionType = "OIDCIdentityCreated"
	oidcEnabled         kn.ConditionType = "AuthenticationEnabled"
	policiesReady       kn.ConditionType = "EventPoliciesReady"
	referencesResolved  kn.ConditionType = "ReferencesResolved"
	sinkResolved        kn.ConditionType = "DeadLetterSinkResolved"
	subjectsResolved    kn.ConditionType = "SubjectsResolved"
	subscriberResolved  kn.ConditionType = "SubscriberResolved"
	subscriptionReady   kn.ConditionType = "SubscriptionReady"

	annotationsApplied kn.ConditionType = "AnnotationsApplied"
	eventsRetained     kn.ConditionType = "EventsRetained"
	startApplied       kn.ConditionType = "StartPositionApplied"
)

// informationalTypes are the conditions that do not affect Ready.
var informationalTypes = []kn.ConditionType{annotationsApplied, eventsRetained, startApplied}

func trueCondition(t kn.ConditionType) kn.Condition {
	return kn.Condition{Type: t, Status: corev1.ConditionTrue}
}

func falseCondition(t kn.ConditionType, reason, message string) kn.Condition {
	return kn.Condition{Type: t, Status: corev1.ConditionFalse, Reason: reason, Message: message}
}

func unknownCondition(t kn.ConditionType, reason, message string) kn.Condition {
	return kn.Condition{Type: t, Status: corev1.ConditionUnknown, Reason: reason, Message: message}
}

func conditionFromError(err error, t kn.ConditionType, reason string) kn.Condition {
	if err != nil {
		return falseCondition(t, reason, err.Error())
	}
	return trueCondition(t)
}

// conditionFromReady returns a condition of type t that mirrors the Ready condition in
// another resource's status.
func conditionFromReady(t kn.ConditionType, description string, generation int64, status *duck.Status) kn.Condition {
	ready := status.GetCondition(kn.ConditionReady)
	switch {
	case ready == nil || generation > status.ObservedGeneration:
		return unknownCondition(t, "NotReconciled", description+" has not been reconciled yet")
	case ready.IsTrue():
		return trueCondition(t)
	}
	return falseCondition(t, strings.TrimSuffix(string(t), "Ready")+"NotReady", description+" is not ready: "+ready.Message)
}

func conditionFromReplicas(t kn.ConditionType, status report.AggregateStatus) kn.Condition {
	switch status.State {
	case report.Applied:
		return trueCondition(t)
	case report.Failing:
		return falseCondition(t, "DispatcherFailing", status.Message)
	case report.Unavailable:
		return falseCondition(t, "DispatcherUnavailable", status.Message)
	}
	return unknownCondition(t, "Applying", status.Message)
}

// setConditions replaces status.Conditions and derives Ready from them. If several are
// False, Ready takes the reason of the first.
func setConditions(status *duck.Status, o cluster.Object, conditions ...kn.Condition) {
	var requiredTypes []kn.ConditionType
	for _, c := range conditions {
		if !slices.Contains(informationalTypes, c.Type) {
			requiredTypes = append(requiredTypes, c.Type)
		}
	}
	before := duck.Status{Conditions: status.Conditions}
	status.Conditions, status.ObservedGeneration = nil, o.GetGeneration()
	set := kn.NewLivingConditionSet(requiredTypes...).Manage(status)
	for _, c := range conditions {
		if slices.Contains(informationalTypes, c.Type) {
			c.Severity = kn.ConditionSeverityInfo
			if !c.IsTrue() {
				c.Severity = kn.ConditionSeverityWarning
			}
			set.SetCondition(c)
		} else if c.IsTrue() {
			set.MarkTrue(c.Type)
		}
	}
	for _, c := range slices.Backward(conditions) {
		if c.IsFalse() && slices.Contains(requiredTypes, c.Type) {
			set.MarkFalse(c.Type, c.Reason, "%s", c.Message)
		} else if c.IsUnknown() {
			set.MarkUnknown(c.Type, c.Reason, "%s", c.Message)
		}
	}
	for i, c := range status.Conditions {
		if old := before.GetCondition(c.Type); old != nil && old.Status == c.Status {
			status.Conditions[i].LastTransitionTime = old.LastTransitionTime
		}
	}
}

// writeStatus updates the status subresource, unless after equals before.
func writeStatus[S any](ctx context.Context, c *cluster.Cluster, o cluster.Object, before, after *S) error {
	if equality.Semantic.DeepEqual(before, after) {
		return nil
	}
	return c.ReplaceField(ctx, o, "/status", after, "status")
}

// An entry of a channel's status.subscribers holds only one condition status and a
// message. The backend controller encodes the other conditions in that message, one per
// line, and the core controller decodes them.
var encodedConditionPattern = regexp.MustCompile(`(?m)^(\w+)=(True|False|Unknown) \((\w*)\): (.*)$`)

func encodeConditions(conditions []kn.Condition) string {
	var lines []string
	for _, c := range conditions {
		if c.Message != "" {
			lines = append(lines, fmt.Sprintf("%s=%s (%s): %s", c.Type, c.Status, c.Reason, strings.ReplaceAll(c.Message, "\n", "; ")))
		}
	}
	return strings.Join(lines, "\n")
}

func decodeConditions(message string) (conditions []kn.Condition) {
	for _, m := range encodedConditionPattern.FindAllStringSubmatch(message, -1) {
		conditions = append(conditions, kn.Condition{Type: kn.ConditionType(m[1]), Status: corev1.ConditionStatus(m[2]), Reason: m[3], Message: m[4]})
	}
	return conditions
}

// formatAnnotations returns the message of the AnnotationsApplied condition. Editing an
// annotation does not increment the generation, so observedGeneration cannot show that the
// edit has been applied.
func formatAnnotations(annotations map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		pairs = append(pairs, fmt.Sprintf("%s=%q", key, annotations[key]))
	}
	return strings.Join(pairs, " ")
}

func findCondition(conditions []kn.Condition, t kn.ConditionType) *kn.Condition {
	return (&duck.Status{Conditions: conditions}).GetCondition(t)
}
