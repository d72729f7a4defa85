package config

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	kn "knative.dev/pkg/apis"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/apis/strict"
)

// The names that eventing-natss uses.
const (
	channelConnectionMap = "config-nats"
	brokerConnectionMap  = "config-nats-broker"
	connectionKey        = "eventing-nats"
	brokerDefaultsMap    = "natsjetstream-broker-config"
	brokerConfigKey      = "config"
	// brokerConfigAnnotation holds JSON, or the name of a ConfigMap.
	brokerConfigAnnotation = "natsjetstream.eventing.knative.dev/config"
)

// BrokerConfig is the configuration of a NatsJetStreamBroker.
type BrokerConfig struct {
	Stream   StreamConfig     `json:"stream"`
	Consumer ConsumerTemplate `json:"consumer"`
	Ingress  map[string]any   `json:"ingress"`
	Filter   map[string]any   `json:"filter"`
}

func (c BrokerConfig) validate() *kn.FieldError {
	v := validator{c.Stream.validate().ViaField("stream").Also(c.Consumer.Validate().ViaField("consumer"))}
	v.require(len(c.Ingress) == 0, "ingress", DeploymentUnsupported)
	v.require(len(c.Filter) == 0, "filter", DeploymentUnsupported)
	return v.errs
}

func isInline(annotation string) bool { return strings.HasPrefix(strings.TrimSpace(annotation), "{") }

func parseBrokerConfig(text string) (c BrokerConfig, errs *kn.FieldError) {
	errs = strict.YAML(text, &c)
	return c, errs.Also(c.validate())
}

// ValidateAnnotations checks a Broker's inline configuration.
func ValidateAnnotations(r apis.Resource) *kn.FieldError {
	text := r.GetAnnotations()[brokerConfigAnnotation]
	if !isInline(text) {
		return nil
	}
	_, errs := parseBrokerConfig(text)
	return relocateErrors(errs, "", apis.AnnotationPath(brokerConfigAnnotation))
}

// relocateErrors reports the errors of an embedded document at the field that refers to it.
func relocateErrors(errs *kn.FieldError, prefix, field string) (relocated *kn.FieldError) {
	if errs == nil {
		return nil
	}
	for _, e := range errs.WrappedErrors() {
		relocated = relocated.Also(kn.ErrGeneric(prefix+strings.TrimPrefix(strings.Join(e.Paths, ", ")+": ", ": ")+e.Message, field))
	}
	return relocated
}

func getErrorPrefix(cm *corev1.ConfigMap) string {
	return "ConfigMap " + cm.Namespace + "/" + cm.Name + ": "
}

// FindBrokerConfig returns the first of the Broker's annotation, its
// spec.config, its namespace's default and the cluster's.
func FindBrokerConfig(src apis.TopicSource) (BrokerConfig, *kn.FieldError) {
	referenced, field := src.Config, "spec.config"
	if text := src.Resource.GetAnnotations()[brokerConfigAnnotation]; isInline(text) {
		c, errs := parseBrokerConfig(text)
		return c, relocateErrors(errs, "", apis.AnnotationPath(brokerConfigAnnotation))
	} else if text != "" {
		referenced, field = src.Lookup.ConfigMap(src.Ref.Namespace, text), apis.AnnotationPath(brokerConfigAnnotation)
		if referenced == nil {
			return BrokerConfig{}, kn.ErrGeneric("is neither JSON nor the name of a ConfigMap in the Broker's namespace", field)
		}
	}
	if referenced != nil && referenced.Name != brokerDefaultsMap && referenced.Data[brokerConfigKey] != "" {
		c, errs := parseBrokerConfig(referenced.Data[brokerConfigKey])
		return c, relocateErrors(errs, getErrorPrefix(referenced), field)
	}
	cm := src.Lookup.ConfigMap(src.Ref.Namespace, brokerDefaultsMap)
	if referenced != nil && referenced.Name == brokerDefaultsMap {
		cm = referenced
	}
	cm = cmp.Or(cm, src.Lookup.ConfigMap(apis.System, brokerDefaultsMap))
	if cm == nil {
		return BrokerConfig{}, nil
	}
	var defaults struct {
		ClusterDefault    BrokerConfig            `json:"clusterDefault"`
		NamespaceDefaults map[string]BrokerConfig `json:"namespaceDefaults"`
	}
	errs := strict.YAML(cm.Data[brokerConfigKey], &defaults)
	c, ok := defaults.NamespaceDefaults[src.Ref.Namespace]
	if !ok {
		c = defaults.ClusterDefault
	}
	return c, relocateErrors(errs.Also(c.validate()), getErrorPrefix(cm), kn.CurrentField)
}

type secretRef struct {
	Secret struct {
		Name string `json:"name"`
		Key  string `json:"key"`
	} `json:"secret"`
}

type connectionConfig struct {
	URL      string `json:"url"`
	ConnOpts struct {
		MaxReconnects                  int    `json:"maxReconnects"`
		RetryOnFailedConnect           *bool  `json:"retryOnFailedConnect"`
		ReconnectWaitMilliseconds      uint32 `json:"reconnectWaitMilliseconds"`
		ReconnectJitterMilliseconds    uint32 `json:"reconnectJitterMilliseconds"`
		ReconnectJitterTLSMilliseconds uint32 `json:"reconnectJitterTLSMilliseconds"`
	} `json:"connOpts"`
	Auth struct {
		CredentialFile secretRef `json:"credentialFile"`
		TLS            secretRef `json:"tls"`
	} `json:"auth"`
	TLS struct {
		secretRef
		CABundle []byte `json:"caBundle"`
	} `json:"tls"`
}

// FindConnection reads the operator's ConfigMap, and the Secrets that it names.
func FindConnection(src apis.TopicSource) (Connection, *kn.FieldError) {
	cm := src.Lookup.ConfigMap(apis.System, channelConnectionMap)
	if src.Options == nil {
		cm = cmp.Or(src.Lookup.ConfigMap(apis.System, brokerConnectionMap), cm)
	}
	if cm == nil {
		return Connection{}, nil
	}
	var config connectionConfig
	v := validator{strict.YAML(cm.Data[connectionKey], &config)}
	readSecret := func(field string, ref secretRef, key string) string {
		if ref.Secret.Name == "" {
			return ""
		}
		secret, errs := src.Secret(cm, "", ref.Secret.Name)
		if errs != nil {
			v.errs = v.errs.Also(errs.ViaField(field))
			return ""
		}
		v.require(len(secret.Data[key]) > 0, field, "Secret "+secret.Name+" has no key "+key)
		return string(secret.Data[key])
	}
	auth, options := config.Auth, config.ConnOpts
	c := Connection{
		URL:             config.URL,
		Credentials:     readSecret("auth.credentialFile", auth.CredentialFile, cmp.Or(auth.CredentialFile.Secret.Key, "nats.creds")),
		Certificate:     readSecret("auth.tls", auth.TLS, corev1.TLSCertKey),
		Key:             readSecret("auth.tls", auth.TLS, corev1.TLSPrivateKeyKey),
		CA:              string(config.TLS.CABundle) + readSecret("tls", config.TLS.secretRef, cmp.Or(config.TLS.Secret.Key, "ca.crt")),
		QuickReconnects: options.MaxReconnects,
		ReconnectWait:   time.Duration(options.ReconnectWaitMilliseconds) * time.Millisecond,
		ReconnectJitter: time.Duration(options.ReconnectJitterMilliseconds) * time.Millisecond,
	}
	if c.CA != "" || c.Certificate != "" || strings.HasPrefix(c.URL, "tls:") {
		c.ReconnectJitter = time.Duration(options.ReconnectJitterTLSMilliseconds) * time.Millisecond
	}
	v.require(options.RetryOnFailedConnect == nil || *options.RetryOnFailedConnect, "connOpts.retryOnFailedConnect", "can only be true: Backstop always tries again")
	if err := c.Validate(); err != nil && v.errs == nil {
		v.require(false, kn.CurrentField, err.Error())
	}
	return c, relocateErrors(v.errs, getErrorPrefix(cm), kn.CurrentField)
}
