package apis

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	duck "knative.dev/pkg/apis/duck/v1"
)

// GetGroupVersionKind implements [Resource].
func (*Broker) GetGroupVersionKind() schema.GroupVersionKind { return BrokerKind }

// GetStatus implements [Resource].
func (b *Broker) GetStatus() *duck.Status { return &b.Status.Status }

// GetDelivery implements [Resource].
func (b *Broker) GetDelivery() *DeliverySpec { return b.Spec.Delivery }

// GetGroupVersionKind implements [Resource].
func (*Trigger) GetGroupVersionKind() schema.GroupVersionKind { return TriggerKind }

// GetStatus implements [Resource].
func (t *Trigger) GetStatus() *duck.Status { return &t.Status.Status }

// GetDelivery implements [Resource].
func (t *Trigger) GetDelivery() *DeliverySpec { return t.Spec.Delivery }

// GetGroupVersionKind implements [Resource].
func (*Channel) GetGroupVersionKind() schema.GroupVersionKind { return ChannelKind }

// GetStatus implements [Resource].
func (c *Channel) GetStatus() *duck.Status { return &c.Status.Status }

// GetDelivery implements [Resource].
func (c *Channel) GetDelivery() *DeliverySpec { return c.Spec.Delivery }

// GetGroupVersionKind implements [Resource].
func (c *BackendChannel) GetGroupVersionKind() schema.GroupVersionKind { return c.GroupVersionKind() }

// GetStatus implements [Resource].
func (c *BackendChannel) GetStatus() *duck.Status { return &c.Status.Status }

// GetDelivery implements [Resource].
func (c *BackendChannel) GetDelivery() *DeliverySpec { return c.Spec.Delivery }

// GetGroupVersionKind implements [Resource].
func (*Subscription) GetGroupVersionKind() schema.GroupVersionKind { return SubscriptionKind }

// GetStatus implements [Resource].
func (s *Subscription) GetStatus() *duck.Status { return &s.Status.Status }

// GetDelivery implements [Resource].
func (s *Subscription) GetDelivery() *DeliverySpec { return s.Spec.Delivery }
