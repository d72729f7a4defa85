package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kn "knative.dev/pkg/apis"
	duck "knative.dev/pkg/apis/duck/v1"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/kube/cluster"
)

// reconcileChannel creates and updates the backing channel of a generic Channel, and
// copies its status.
func (c *coreController) reconcileChannel(ctx context.Context, channel *apis.Channel) error {
	if channel.Spec.ChannelTemplate == nil {
		return nil // the webhook defaults the template
	}
	desired := c.buildBackingChannel(channel)
	backing, synced, err := c.getBackendChannel(apis.RefOf(desired))
	switch {
	case !synced:
		return nil
	case err != nil:
	case backing == nil:
		if err = c.createResource(ctx, desired); err == nil || apierrors.IsAlreadyExists(err) {
			return nil
		}
		c.schedulePoll(channel)
	case !metav1.IsControlledBy(backing, channel):
		err = fmt.Errorf("%s exists and has another owner", apis.RefOf(backing))
	case !equality.Semantic.DeepEqual(backing.Spec.Delivery, desired.Spec.Delivery):
		return c.ReplaceField(ctx, backing, "/spec/delivery", desired.Spec.Delivery)
	}
	var status apis.ChannelStatus
	conditions := []kn.Condition{conditionFromError(err, backingChannelReady, "ChannelFailure")}
	if err == nil {
		status.ChannelableStatus = *backing.Status.DeepCopy()
		status.Subscribers = nil
		status.Channel = &duck.KReference{APIVersion: desired.APIVersion, Kind: desired.Kind, Namespace: desired.Namespace, Name: desired.Name}
		conditions[0] = conditionFromReady(backingChannelReady, "the "+desired.Kind, backing.Generation, &backing.Status.Status)
		if backing.Status.ObservedGeneration < backing.Generation && channel.Status.ObservedGeneration == channel.Generation {
			return nil // only backing.Spec.Subscribers has changed
		}
		for _, t := range []kn.ConditionType{addressable, sinkResolved, policiesReady} {
			if condition := backing.Status.GetCondition(t); condition != nil {
				conditions = append(conditions, *condition)
			}
		}
	}
	status.Status = *channel.Status.Status.DeepCopy()
	setConditions(&status.Status, channel, conditions...)
	return writeStatus(ctx, c.Cluster, channel, &channel.Status, &status)
}

// buildBackingChannel returns the desired backing channel. It omits the delivery
// annotations, which the resolver reads from the owning Channel.
func (c *coreController) buildBackingChannel(channel *apis.Channel) *apis.BackendChannel {
	template, deliveryAnnotations := channel.Spec.ChannelTemplate, c.GetDeliveryAnnotations(channel)
	backing := &apis.BackendChannel{TypeMeta: template.TypeMeta, ObjectMeta: metav1.ObjectMeta{
		Namespace: channel.Namespace, Name: channel.Name, OwnerReferences: cluster.NewOwnerReferences(channel), Annotations: maps.Clone(channel.Annotations),
	}}
	maps.DeleteFunc(backing.Annotations, func(key, _ string) bool {
		_, isDelivery := deliveryAnnotations[key]
		return isDelivery || key == corev1.LastAppliedConfigAnnotation
	})
	if template.Spec != nil {
		backing.Spec = *template.Spec
	}
	backing.Spec.Delivery = apis.Inherit(c.getDeclaredDelivery(channel), apis.Declared{Spec: backing.Spec.Delivery}).Spec.DeepCopy()
	backing.Spec.Delivery.SetDefaults(kn.WithinParent(context.Background(), channel.ObjectMeta))
	return backing
}

func (c *coreController) createResource(ctx context.Context, r apis.Resource) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	var object unstructured.Unstructured
	if err := object.UnmarshalJSON(data); err != nil {
		return err
	}
	_, err = c.Dynamic.Resource(cluster.GetAPIResource(r.GetGroupVersionKind())).Namespace(r.GetNamespace()).Create(ctx, &object, metav1.CreateOptions{})
	return err
}
