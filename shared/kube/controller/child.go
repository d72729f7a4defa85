package controller

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	kn "knative.dev/pkg/apis"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/engine"
	"backstop.dev/shared/kube/cluster"
	"backstop.dev/shared/kube/report"
	"backstop.dev/shared/kube/resolver"
	"backstop.dev/shared/model"
)

const (
	// appliedStartAnnotation holds the startPosition that was last applied and removed, so
	// that the same value is recognized when a manifest is reapplied.
	appliedStartAnnotation = "backstop.dev/applied-start-position"
	startAnnotation        = apis.AnnotationPrefix + "startPosition"
	maxHistoryEntries      = 32
)

// dispatchStatus is the state of a Trigger or Subscription across the dispatchers.
type dispatchStatus struct {
	report.AggregateStatus
	model *model.Subscription
	// conditions[0] reports whether every dispatcher has applied the current revision.
	conditions []kn.Condition
}

func (c *backendController) getDispatchStatus(ctx context.Context, parent *resolver.Topic, child apis.Resource, readyType kn.ConditionType) dispatchStatus {
	withoutDelivery := func(dispatch dispatchStatus, condition kn.Condition) dispatchStatus {
		dispatch.conditions = []kn.Condition{condition, unknownCondition(enabled, condition.Reason, condition.Message)}
		return dispatch
	}
	dispatch := dispatchStatus{AggregateStatus: report.AggregateStatus{State: report.Applying}}
	if parent.Err != nil {
		return withoutDelivery(dispatch, falseCondition(readyType, "ConfigFaulty", parent.Err.Error()))
	}
	s := c.resolver.ResolveSubscription(ctx, parent, child)
	dispatch.model = s.Model
	switch {
	case errors.Is(s.Err, resolver.ErrUnresolved):
		return withoutDelivery(dispatch, unknownCondition(readyType, "Resolving", s.Err.Error()))
	case s.Err != nil:
		return withoutDelivery(dispatch, falseCondition(readyType, "SpecFaulty", s.Err.Error()))
	}
	dispatch.AggregateStatus = c.replicas.GetStatus(s.Model.Ref, child.GetUID(), s.Revision)
	// Ignore a replica that has not reported yet if another has applied this revision.
	if dispatch.State == report.AwaitingReport && dispatch.Revision != "" {
		dispatch.State = report.Applied
	}
	if dispatch.State != report.Applied {
		return withoutDelivery(dispatch, conditionFromReplicas(readyType, dispatch.AggregateStatus))
	}
	dispatch.conditions = append([]kn.Condition{trueCondition(readyType)}, buildControlConditions(dispatch.Report, s.Model.Control, child)...)
	if annotations := formatAnnotations(c.GetDeliveryAnnotations(child)); annotations != "" {
		applied := trueCondition(annotationsApplied)
		applied.Message = annotations
		dispatch.conditions = append(dispatch.conditions, applied)
	}
	return dispatch
}

func buildControlConditions(r report.Report, control model.Control, child apis.Resource) []kn.Condition {
	conditions := []kn.Condition{trueCondition(enabled)}
	switch {
	case r.Blocked:
		conditions[0] = falseCondition(enabled, "PositionsRefused", r.Problem)
	case r.Paused:
		conditions[0] = falseCondition(enabled, "Paused", "delivery is paused, and events accumulate")
	}
	switch {
	case r.Problem != "":
		conditions = append(conditions, falseCondition(startApplied, "PositionsRefused", r.Problem))
	case control.Start != "" && control.Start == child.GetAnnotations()[appliedStartAnnotation]:
		conditions = append(conditions, falseCondition(startApplied, "AlreadyApplied", "the startPosition "+control.Start+" has been applied already, and is not applied again"))
	}
	if r.Warning != "" {
		conditions = append(conditions, falseCondition(eventsRetained, "RetentionNear", r.Warning))
	}
	return conditions
}

func (c *backendController) reconcileChild(ctx context.Context, child apis.Resource) error {
	parent := c.resolver.Get(c.GetParentRef(child))
	trigger, isTrigger := child.(*apis.Trigger)
	_, parentIsBroker := parent.(*apis.Broker)
	parentDeleted := parent == nil || cluster.IsDeleting(parent)
	switch {
	case parentDeleted && isTrigger && !c.resolver.HasFinalizer(child):
		return c.markBrokerMissing(ctx, trigger)
	case parentDeleted || isTrigger != parentIsBroker || !c.resolver.ServesTopic(ctx, parent):
		// There is nothing to delete: finalizing a topic also deletes its children's storage.
		return c.setBackendFinalizer(ctx, child, false)
	case cluster.IsDeleting(child):
		return c.finalizeResource(ctx, parent, child)
	case !c.resolver.HasFinalizer(child):
		return c.setBackendFinalizer(ctx, child, true)
	}
	t := c.resolveTopic(ctx, parent)
	dispatch := c.getDispatchStatus(ctx, t, child, subscriptionReady)
	if dispatch.State == report.AwaitingReport {
		return nil
	}
	patched, err := c.recordControlHistory(ctx, child, dispatch)
	if patched {
		return err
	}
	if isTrigger {
		return c.reconcileTrigger(ctx, trigger, parent, t, dispatch)
	}
	// Knative's core does not copy these conditions to the Subscription, so emit them as Events.
	for _, condition := range dispatch.conditions {
		if condition.IsFalse() && condition.Type != enabled && !c.Settings.Snapshot().Standalone {
			c.recordEvent(child, corev1.EventTypeWarning, condition.Reason, condition.Message)
		}
	}
	return nil
}

// recordControlHistory appends new entries to the history annotation, and removes a
// startPosition that has been applied.
func (c *backendController) recordControlHistory(ctx context.Context, child apis.Resource, dispatch dispatchStatus) (patched bool, err error) {
	if dispatch.State != report.Applied {
		return false, nil
	}
	annotations, declared := cluster.Fields{}, c.getDeclaredDelivery(child)
	var spec cluster.Fields
	history, added := mergeHistory(child.GetAnnotations()[cluster.HistoryAnnotation], dispatch.History)
	if len(added) > 0 {
		annotations[cluster.HistoryAnnotation] = history
	}
	if start := declared.Control().Start; start != "" && start == dispatch.StartApplied && start != child.GetAnnotations()[appliedStartAnnotation] {
		annotations[appliedStartAnnotation], annotations[startAnnotation] = start, nil
		if declared.Spec != nil && declared.Spec.StartPosition != nil {
			spec = cluster.Fields{"delivery": cluster.Fields{"startPosition": nil}}
		}
	}
	if len(annotations) == 0 {
		return false, nil
	}
	if err := c.MergePatch(ctx, child, cluster.Fields{"annotations": annotations}, spec); err != nil {
		return true, err
	}
	for _, entry := range added {
		reason, message := describeHistoryEntry(entry)
		c.recordEvent(child, corev1.EventTypeNormal, reason, message)
	}
	return true, nil
}

// mergeHistory appends the reported entries that annotation lacks, and returns the new
// annotation and those entries. The annotation persists across restarts, which an
// in-memory dispatcher's history does not.
func mergeHistory(annotation string, reported []engine.HistoryEntry) (string, []engine.HistoryEntry) {
	var history []engine.HistoryEntry
	if json.Unmarshal([]byte(annotation), &history) != nil {
		history = nil
	}
	added := reported
	for i, entry := range slices.Backward(reported) {
		if slices.ContainsFunc(history, func(recorded engine.HistoryEntry) bool { return isSameEntry(recorded, entry) }) {
			added = reported[i+1:]
			break
		}
	}
	history = append(history, added...)
	text, _ := json.Marshal(history[max(0, len(history)-maxHistoryEntries):]) // a HistoryEntry always encodes
	return string(text), added
}

func isSameEntry(a, b engine.HistoryEntry) bool {
	return a.Timestamp.Equal(b.Timestamp) && a.Type == b.Type && a.Position == b.Position && (a.Value != nil && *a.Value) == (b.Value != nil && *b.Value)
}

func describeHistoryEntry(e engine.HistoryEntry) (reason, message string) {
	switch {
	case e.Value != nil && *e.Value:
		return "Resumed", "Delivery is resumed"
	case e.Value != nil:
		return "Paused", "Delivery is paused, and events accumulate"
	case e.Type == "start":
		return "Replaying", "Delivery has moved to " + e.Position
	case e.Position == "":
		return "EndRemoved", "Delivery has no end position"
	}
	return "EndSet", "Delivery stops after " + e.Position
}
