package apis

import (
	"context"
	"crypto/x509"
	"errors"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/api/equality"
	kn "knative.dev/pkg/apis"
	duck "knative.dev/pkg/apis/duck/v1"

	"backstop.dev/shared/filter"
)

// Validate checks a defaulted Broker. A class that no backend has is allowed,
// since a cluster may hold other implementations.
func (b *Broker) Validate(ctx context.Context) *kn.FieldError {
	config := ConfigFrom(ctx)
	errs := validateDelivery(ctx, b, topicRole).Also(config.Kinds.ForClass(b.Class()).validateAnnotations(b))
	if b.Class() == "" {
		errs = errs.Also(kn.ErrMissingField(AnnotationPath(BrokerClassAnnotation)))
	}
	stored, updating := kn.GetBaseline(ctx).(*Broker)
	if updating {
		errs = errs.Also(
			validateImmutable(AnnotationPath(BrokerClassAnnotation), stored.Class(), b.Class()),
			validateImmutable("spec.config", stored.Spec.Config, b.Spec.Config),
		)
	}
	if b.Spec.Config != nil {
		if !updating && slices.ContainsFunc(config.brokers.listForNamespace(b.Namespace), func(d *brokerDefaults) bool { return d.DisallowDifferentNamespaceConfig }) {
			ctx = kn.WithinParent(ctx, b.ObjectMeta)
		}
		errs = errs.Also(b.Spec.Config.Validate(ctx).ViaField("spec", "config"))
	}
	return errs
}

// Validate checks a defaulted Trigger.
func (t *Trigger) Validate(ctx context.Context) *kn.FieldError {
	_, errs := t.Filter()
	switch ref := t.Spec.BrokerRef; {
	case ref == nil && t.Spec.Broker == "":
		errs = errs.Also(kn.ErrMissingField("spec.broker"))
	case ref != nil && t.Spec.Broker != "":
		errs = errs.Also(kn.ErrMultipleOneOf("spec.broker", "spec.brokerRef"))
	case ref != nil:
		errs = errs.Also(validateParent(ctx, ref).Also(validateEnum("kind", &ref.Kind, BrokerKind.Kind)).ViaField("spec", "brokerRef"))
	}
	if stored, ok := kn.GetBaseline(ctx).(*Trigger); ok {
		errs = errs.Also(validateImmutable("spec.broker", stored.BrokerName(), t.BrokerName()))
	}
	return errs.Also(
		validateDestination(ctx, &t.Spec.Subscriber).ViaField("spec", "subscriber"),
		validateDelivery(ctx, t, subscriptionRole),
	)
}

// Filter compiles the Trigger's filters.
func (t *Trigger) Filter() (*filter.Filter, *kn.FieldError) {
	compiled, err := filter.Compile(getValueOrDefault(t.Spec.Filter, TriggerFilter{}).Attributes, t.Spec.Filters)
	if filterError, ok := errors.AsType[*filter.Error](err); ok {
		return nil, kn.ErrGeneric(filterError.Message, "spec."+filterError.Path)
	}
	if err != nil {
		return nil, kn.ErrGeneric(err.Error(), "spec.filters")
	}
	return compiled, nil
}

// Validate checks a defaulted Channel.
func (c *Channel) Validate(ctx context.Context) *kn.FieldError {
	errs := validateDelivery(ctx, c, topicRole)
	if len(c.Spec.Subscribers) > 0 {
		errs = errs.Also(kn.ErrDisallowedFields("spec.subscribers"))
	}
	if stored, ok := kn.GetBaseline(ctx).(*Channel); ok {
		return errs.Also(validateImmutable("spec.channelTemplate", stored.Spec.ChannelTemplate, c.Spec.ChannelTemplate))
	}
	if c.Spec.ChannelTemplate == nil {
		return errs.Also(kn.ErrMissingField("spec.channelTemplate"))
	}
	return errs.Also(
		c.Spec.ChannelTemplate.Validate(ctx).ViaField("spec", "channelTemplate"),
		ConfigFrom(ctx).Kinds.ForChannel(c.Spec.ChannelTemplate.GroupVersionKind()).validateAnnotations(c),
	)
}

// Validate checks a new template. A kind that no backend has is allowed, since
// a cluster may hold other implementations.
func (t *ChannelTemplate) Validate(ctx context.Context) *kn.FieldError {
	errs := t.getDelivery().validateFor(ctx, topicRole).ViaField("spec", "delivery")
	if t.APIVersion == "" {
		errs = errs.Also(kn.ErrMissingField("apiVersion"))
	}
	if t.Kind == "" {
		errs = errs.Also(kn.ErrMissingField("kind"))
	}
	if t.Spec != nil && len(t.Spec.Subscribers) > 0 {
		errs = errs.Also(kn.ErrDisallowedFields("spec.subscribers"))
	}
	if kind := ConfigFrom(ctx).Kinds.ForChannel(t.GroupVersionKind()); kind != nil {
		errs = errs.Also(kind.validateOptions(ctx, t.Spec, t.Spec).ViaField("spec"))
	}
	return errs
}

func (t *ChannelTemplate) getDelivery() *DeliverySpec {
	if t == nil || t.Spec == nil {
		return nil
	}
	return t.Spec.Delivery
}

// Validate checks a defaulted channel. Its subscribers were gated as Subscriptions.
func (c *BackendChannel) Validate(ctx context.Context) *kn.FieldError {
	kind := ConfigFrom(ctx).Kinds.ForChannel(c.GroupVersionKind())
	if kind == nil {
		return kn.ErrGeneric("no backend has the kind "+c.APIVersion+" "+c.Kind, "kind")
	}
	var before *BackendChannelSpec
	if stored, ok := kn.GetBaseline(ctx).(*BackendChannel); ok {
		before = &stored.Spec
	}
	errs := validateDelivery(ctx, c, topicRole).Also(
		kind.validateOptions(ctx, &c.Spec, before).ViaField("spec"),
		kind.validateAnnotations(c),
	)
	for i, subscriber := range c.Spec.Subscribers {
		if err := subscriber.Delivery.Validate(ctx); err != nil {
			return errs.Also(err.ViaField("delivery").ViaFieldIndex("spec.subscribers", i))
		}
	}
	return errs
}

// Validate checks a defaulted Subscription.
func (s *Subscription) Validate(ctx context.Context) *kn.FieldError {
	errs := validateDelivery(ctx, s, subscriptionRole).Also(
		validateDestination(ctx, s.Spec.Subscriber).ViaField("spec", "subscriber"),
		validateDestination(ctx, s.Reply()).ViaField("spec", "reply"),
	)
	if s.Spec.Channel == (duck.KReference{}) {
		errs = errs.Also(kn.ErrMissingField("spec.channel"))
	} else {
		errs = errs.Also(validateParent(ctx, &s.Spec.Channel).ViaField("spec", "channel"))
	}
	if s.Spec.Subscriber == nil {
		errs = errs.Also(kn.ErrMissingField("spec.subscriber"))
	}
	if stored, ok := kn.GetBaseline(ctx).(*Subscription); ok {
		errs = errs.Also(validateImmutable("spec.channel", stored.Spec.Channel, s.Spec.Channel))
	}
	return errs
}

// Reply returns spec.reply, or nil where it is absent or empty.
func (s *Subscription) Reply() *duck.Destination {
	if s.Spec.Reply == nil || *s.Spec.Reply == (duck.Destination{}) {
		return nil
	}
	return s.Spec.Reply
}

func (k *Kind) validateAnnotations(r Resource) *kn.FieldError {
	if k == nil || k.ValidateAnnotations == nil {
		return nil
	}
	return k.ValidateAnnotations(r)
}

// validateParent checks a reference to a Channel or Broker of the same namespace.
func validateParent(ctx context.Context, ref *duck.KReference) *kn.FieldError {
	errs := ref.Validate(ctx)
	if ref.Namespace != "" {
		errs = errs.Also(kn.ErrGeneric("must be left out: it is always the resource's own namespace", "namespace"))
	}
	return errs
}

// validateDestination is stricter than Knative's check, which looks at only one
// of ref, uri and CACerts, and takes any scheme.
func validateDestination(ctx context.Context, d *duck.Destination) (errs *kn.FieldError) {
	switch {
	case d == nil:
		return nil
	case d.Ref != nil:
		errs = d.Ref.Validate(ctx).ViaField("ref")
		if d.URI != nil && (d.URI.Scheme != "" || d.URI.Host != "") {
			errs = errs.Also(kn.ErrGeneric("must be relative where there is a ref", "uri"))
		}
	case d.URI == nil:
		errs = kn.ErrGeneric("needs a ref or a uri", kn.CurrentField)
	default:
		if err := CheckURL(d.URI); err != nil {
			errs = kn.ErrGeneric(err.Error(), "uri")
		}
	}
	if d.CACerts != nil && !x509.NewCertPool().AppendCertsFromPEM([]byte(*d.CACerts)) {
		errs = errs.Also(kn.ErrGeneric("holds no PEM certificate", "CACerts"))
	}
	return errs
}

// CheckURL reports why events cannot be sent to a URL. It never quotes the URL,
// which may hold credentials.
func CheckURL(u *kn.URL) error {
	if u == nil || (u.Scheme != "http" && u.Scheme != "https") || u.URL().Hostname() == "" {
		return errors.New("must be an absolute http or https URL")
	}
	if port := u.URL().Port(); port != "" {
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return errors.New("must have a port from 1 to 65535")
		}
	}
	return nil
}

func validateImmutable(path string, before, after any) *kn.FieldError {
	if equality.Semantic.DeepEqual(before, after) {
		return nil
	}
	return kn.ErrGeneric("is immutable", path)
}
