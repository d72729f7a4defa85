package apis

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kn "knative.dev/pkg/apis"
	duck "knative.dev/pkg/apis/duck/v1"
)

// SetDefaults gives a reference to a dead letter sink its resource's namespace.
func (d *DeliverySpec) SetDefaults(ctx context.Context) {
	if d != nil {
		d.DeadLetterSink.SetDefaults(ctx)
	}
}

// SetDefaults fills in the class, config and delivery from config-br-defaults.
func (b *Broker) SetDefaults(ctx context.Context) {
	ctx, config := kn.WithinParent(ctx, b.ObjectMeta), ConfigFrom(ctx)
	stored, updating := kn.GetBaseline(ctx).(*Broker)
	if updating {
		// These cannot change, so newer defaults must not apply to them.
		setDefaultAnnotation(&b.ObjectMeta, BrokerClassAnnotation, stored.Class())
		if b.Spec.Config == nil {
			b.Spec.Config = stored.Spec.Config.DeepCopy()
		}
	}
	setDefaultAnnotation(&b.ObjectMeta, BrokerClassAnnotation, config.getDefaultClass(b.Namespace))
	if defaults := config.getClassDefaults(b.Namespace, b.Class()); defaults != nil {
		if !updating && b.Spec.Config == nil && defaults.KReference != (duck.KReference{}) {
			b.Spec.Config = &defaults.KReference
		}
		if defaults.Delivery != nil {
			declared := config.Kinds.Declared(b.Spec.Delivery, b.Annotations)
			if declared.Spec.SetsPolicy() {
				defaults.Delivery.DeadLetterSink = nil
			}
			b.Spec.Delivery = Inherit(declared, Declared{Spec: defaults.Delivery}).Spec
		}
	}
	if b.Spec.Config != nil {
		b.Spec.Config.SetDefaults(ctx)
	}
	b.Spec.Delivery.SetDefaults(ctx)
}

// Class returns the Broker's class.
func (b *Broker) Class() string { return b.Annotations[BrokerClassAnnotation] }

// SetDefaults fills in the Broker's label and the namespaces of references.
func (t *Trigger) SetDefaults(ctx context.Context) {
	ctx = kn.WithinParent(ctx, t.ObjectMeta)
	if name := t.BrokerName(); name != "" {
		metav1.SetMetaDataLabel(&t.ObjectMeta, brokerLabel, name)
	}
	t.Spec.Subscriber.SetDefaults(ctx)
	t.Spec.Delivery.SetDefaults(ctx)
}

// BrokerName returns the name of the Trigger's Broker, from either field.
func (t *Trigger) BrokerName() string {
	if t.Spec.BrokerRef != nil {
		return t.Spec.BrokerRef.Name
	}
	return t.Spec.Broker
}

// SetDefaults fills in the template and the namespaces of references.
func (c *Channel) SetDefaults(ctx context.Context) {
	ctx = kn.WithinParent(ctx, c.ObjectMeta)
	setDefaultAnnotation(&c.ObjectMeta, subscribableAnnotation, "v1")
	if stored, ok := kn.GetBaseline(ctx).(*Channel); ok && c.Spec.ChannelTemplate == nil {
		c.Spec.ChannelTemplate = stored.Spec.ChannelTemplate.DeepCopy()
	}
	if c.Spec.ChannelTemplate == nil {
		c.Spec.ChannelTemplate = ConfigFrom(ctx).DefaultChannel(c.Namespace)
	}
	c.Spec.Delivery.SetDefaults(ctx)
}

// SetDefaults fills in the backend's own fields and the namespaces of references.
func (c *BackendChannel) SetDefaults(ctx context.Context) {
	ctx = kn.WithinParent(ctx, c.ObjectMeta)
	setDefaultAnnotation(&c.ObjectMeta, subscribableAnnotation, "v1")
	c.Spec.Delivery.SetDefaults(ctx)
	kind := ConfigFrom(ctx).Kinds.ForChannel(c.GroupVersionKind())
	if kind == nil {
		return
	}
	// Invalid fields stay as they were written, for Validate to report.
	if options, errs := kind.Options(ctx, &c.Spec); errs == nil {
		if fields, err := marshalFields(options); err == nil && len(fields) > 0 {
			c.Spec.Options = fields
		}
	}
}

// SetDefaults fills in the namespaces of references.
func (s *Subscription) SetDefaults(ctx context.Context) {
	ctx = kn.WithinParent(ctx, s.ObjectMeta)
	s.Spec.Subscriber.SetDefaults(ctx)
	s.Spec.Reply.SetDefaults(ctx)
	s.Spec.Delivery.SetDefaults(ctx)
}

func setDefaultAnnotation(meta *metav1.ObjectMeta, key, value string) {
	if meta.Annotations[key] == "" && value != "" {
		metav1.SetMetaDataAnnotation(meta, key, value)
	}
}
