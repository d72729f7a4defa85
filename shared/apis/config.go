package apis

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/eventing/pkg/apis/feature"
	kn "knative.dev/pkg/apis"
	duck "knative.dev/pkg/apis/duck/v1"

	"backstop.dev/shared/apis/strict"
)

// The operator's ConfigMaps.
const (
	FeaturesConfigMap        = "config-features"
	BrokerDefaultsConfigMap  = "config-br-defaults"
	ChannelDefaultsConfigMap = "default-ch-webhook"
	BrokerChannelConfigMap   = "config-br-default-channel"
)

// Config is what defaulting and validation depend on.
type Config struct {
	Kinds    Kinds
	Features feature.Flags

	brokers  scopedDefaults[brokerDefaults]
	channels scopedDefaults[ChannelTemplate]
}

type scopedDefaults[T any] struct {
	ClusterDefault    *T            `json:"clusterDefault"`
	NamespaceDefaults map[string]*T `json:"namespaceDefaults"`
}

// listForNamespace returns the defaults that apply in namespace, the most specific
// first.
func (s scopedDefaults[T]) listForNamespace(namespace string) []*T {
	return slices.DeleteFunc([]*T{s.NamespaceDefaults[namespace], s.ClusterDefault}, func(t *T) bool { return t == nil })
}

func (s scopedDefaults[T]) validate(check func(*T) *kn.FieldError) (errs *kn.FieldError) {
	if s.ClusterDefault != nil {
		errs = check(s.ClusterDefault).ViaField("clusterDefault")
	}
	for _, namespace := range slices.Sorted(maps.Keys(s.NamespaceDefaults)) {
		if entry := s.NamespaceDefaults[namespace]; entry != nil && errs == nil {
			errs = check(entry).ViaFieldKey("namespaceDefaults", namespace)
		}
	}
	return errs
}

type brokerDefaults struct {
	ClassDefaults                    `json:",inline"`
	BrokerClass                      string                    `json:"brokerClass"`
	BrokerClasses                    map[string]*ClassDefaults `json:"brokerClasses"`
	DisallowDifferentNamespaceConfig bool                      `json:"disallowDifferentNamespaceConfig"`
}

// ClassDefaults is the config and delivery that config-br-defaults gives a Broker.
//
// +kubebuilder:object:generate=true
type ClassDefaults struct {
	duck.KReference `json:",inline"`
	Delivery        *DeliverySpec `json:"delivery"`
}

// ConfigFault is an error in one of the operator's ConfigMaps.
type ConfigFault struct {
	ConfigMap *corev1.ConfigMap
	Err       *kn.FieldError
}

// NewConfig returns the configuration that applies with no ConfigMaps.
func NewConfig(kinds Kinds) *Config {
	features, _ := parseFeatures(nil)
	return &Config{Kinds: kinds, Features: features}
}

// LoadConfig reads the operator's ConfigMaps, any of which may be absent. The Config
// is usable even if there are errors, and then omits the invalid settings.
func LoadConfig(ctx context.Context, kinds Kinds, lookup Lookup) (*Config, []ConfigFault) {
	c := NewConfig(kinds)
	// Feature gates apply to the resources that receive a default, not to the default.
	ctx = WithConfig(ctx, NewConfig(kinds))
	var fieldErrors []ConfigFault
	read := func(name string, parse func(data map[string]string) *kn.FieldError) {
		if cm := lookup.ConfigMap(System, name); cm != nil {
			if err := parse(cm.Data); err != nil {
				fieldErrors = append(fieldErrors, ConfigFault{cm, err})
			}
		}
	}
	read(FeaturesConfigMap, func(data map[string]string) (err *kn.FieldError) {
		c.Features, err = parseFeatures(data)
		return err
	})
	read(BrokerDefaultsConfigMap, func(data map[string]string) *kn.FieldError {
		return parseScopedDefaults(data, "default-br-config", &c.brokers, func(d *brokerDefaults) *kn.FieldError {
			errs := d.Delivery.validateFor(ctx, topicRole).ViaField("delivery")
			for class, defaults := range d.BrokerClasses {
				if defaults != nil && errs == nil {
					errs = defaults.Delivery.validateFor(ctx, topicRole).ViaField("delivery").ViaFieldKey("brokerClasses", class)
				}
			}
			return errs
		})
	})
	read(ChannelDefaultsConfigMap, func(data map[string]string) *kn.FieldError {
		return parseScopedDefaults(data, "default-ch-config", &c.channels, func(t *ChannelTemplate) *kn.FieldError { return t.Validate(ctx) })
	})
	return c, fieldErrors
}

func parseScopedDefaults[T any](data map[string]string, key string, into *scopedDefaults[T], check func(*T) *kn.FieldError) *kn.FieldError {
	text, ok := data[key]
	if !ok {
		return kn.ErrMissingField(getDataPath(key))
	}
	var read scopedDefaults[T]
	errs := strict.YAML(text, &read)
	if errs = errs.Also(read.validate(check)); errs == nil {
		*into = read
	}
	return errs.ViaField(getDataPath(key))
}

func getDataPath(key string) string { return "data[" + key + "]" }

// DefaultChannel returns the template of a Channel that has none: the one in
// default-ch-webhook, else the default backend's kind. It is nil with no backend.
func (c *Config) DefaultChannel(namespace string) *ChannelTemplate {
	if templates := c.channels.listForNamespace(namespace); len(templates) > 0 {
		return templates[0].DeepCopy()
	}
	if len(c.Kinds) == 0 {
		return nil
	}
	apiVersion, kind := c.Kinds[0].ChannelKind().ToAPIVersionAndKind()
	return &ChannelTemplate{APIVersion: apiVersion, Kind: kind}
}

func (c *Config) getDefaultClass(namespace string) string {
	for _, d := range c.brokers.listForNamespace(namespace) {
		if d.BrokerClass != "" {
			return d.BrokerClass
		}
	}
	return ChannelBasedClass
}

// getClassDefaults returns the most specific defaults for class, or nil.
func (c *Config) getClassDefaults(namespace, class string) *ClassDefaults {
	for _, d := range c.brokers.listForNamespace(namespace) {
		matchesClass := d.BrokerClass == class || (d.BrokerClass == "" && class == c.getDefaultClass(namespace))
		if matchesClass && d.ClassDefaults != (ClassDefaults{}) {
			return d.DeepCopy()
		}
		if listed := d.BrokerClasses[class]; listed != nil {
			return listed.DeepCopy()
		}
	}
	return nil
}

type configKey struct{}

// WithConfig returns a context for SetDefaults and Validate.
func WithConfig(ctx context.Context, c *Config) context.Context {
	if c.Features.IsEnabled(feature.KReferenceGroup) {
		ctx = duck.KReferenceGroupAllowed(ctx)
	}
	return context.WithValue(feature.ToContext(ctx, c.Features), configKey{}, c)
}

// ConfigFrom returns the context's Config, or one with no backends.
func ConfigFrom(ctx context.Context) *Config {
	if c, ok := ctx.Value(configKey{}).(*Config); ok {
		return c
	}
	return NewConfig(nil)
}
