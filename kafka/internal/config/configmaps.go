package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kn "knative.dev/pkg/apis"

	"backstop.dev/shared/apis"
)

const (
	// ExternalTopicAnnotation names a topic that the user owns.
	ExternalTopicAnnotation = "kafka.eventing.knative.dev/external.topic"
	// MaxPartitions bounds the partitions of one resource.
	MaxPartitions = 10_000
	// MaxTopicNameLength is Kafka's limit.
	MaxTopicNameLength = 249
	// RetryTopicPrefix and StateTopicPrefix start the names of the internal topics.
	RetryTopicPrefix = "backstop-retry."
	StateTopicPrefix = "backstop-state."
)

// Knative's ConfigMaps, and its keys in them and in status.annotations.
const (
	brokerConfigMap   = "kafka-broker-config"
	channelConfigMap  = "kafka-channel-config"
	featuresConfigMap = "config-kafka-features"

	serversKey         = "bootstrap.servers"
	secretNameKey      = "auth.secret.ref.name"
	secretNamespaceKey = "auth.secret.ref.namespace"
	partitionsKey      = "default.topic.partitions"
	replicasKey        = "default.topic.replication.factor"
	topicConfigPrefix  = "default.topic.config."

	pinnedTopicKey = "default.topic"
	pinnedGroupKey = "group.id"
)

// ResolveTopic returns the settings of a Broker or, with isChannel, of a KafkaChannel.
func ResolveTopic(src apis.TopicSource, isChannel bool) (Settings, *kn.FieldError) {
	s := Settings{Partitions: 10, Config: map[string]string{}}
	operator := src.Lookup.ConfigMap(apis.System, brokerConfigMap)
	templateKey, pattern := "brokers-topic-template", "knative-broker-{{ .Namespace }}-{{ .Name }}"
	meta := getObjectMeta(src.Resource)
	if isChannel {
		operator = src.Lookup.ConfigMap(apis.System, channelConfigMap)
		templateKey, pattern = "channels-topic-template", "knative-messaging-kafka.{{ .Namespace }}.{{ .Name }}"
		if src.Ref.Kind == apis.BrokerKind.Kind { // Knative's name for a Broker's channel
			meta.Name += "-kne-trigger"
		}
	}
	cm, errs := chooseConfigMap(src, operator)
	if cm != nil {
		errs = errs.Also(s.parseConfigMap(cm))
	}
	// A tenant's ConfigMap that names no cluster gets the operator's.
	if cm != nil && cm.Data[serversKey] == "" && cm.Data[secretNameKey] == "" {
		cm = operator
	}
	if cm != nil {
		var connectionErrors *kn.FieldError
		s.Connection, connectionErrors = resolveConnection(src, cm)
		errs = errs.Also(connectionErrors)
	}

	var err error
	s.Topic, s.External = src.Resource.GetAnnotations()[ExternalTopicAnnotation]
	if !s.External {
		s.Topic = src.Resource.GetStatus().Annotations[pinnedTopicKey]
		if s.Topic == "" {
			s.Topic, err = expandName(src.Lookup, templateKey, pattern, meta)
		}
	}
	if err == nil {
		err = ValidateTopicName(s.Topic)
	}
	return s, errs.Also(ToFieldError(err, "metadata.name"), warnUnsupportedFeatures(src.Lookup))
}

// chooseConfigMap returns the ConfigMap that a Broker names, or else the operator's.
func chooseConfigMap(src apis.TopicSource, operator *corev1.ConfigMap) (*corev1.ConfigMap, *kn.FieldError) {
	switch ref := src.ConfigRef; {
	// The defaults may have given a Broker the ConfigMap of another class.
	case ref == nil || ref.Name == apis.BrokerChannelConfigMap:
	case src.Config != nil:
		return src.Config, nil
	// Brokers exported from a cluster name the stock ConfigMap, which may be absent.
	case ref.Name != brokerConfigMap:
		return nil, kn.ErrGeneric("there is no ConfigMap "+ref.Namespace+"/"+ref.Name, "spec.config")
	}
	return operator, nil
}

// ToFieldError returns err as the error of the field at path, or nil for nil.
func ToFieldError(err error, path string) *kn.FieldError {
	if err == nil {
		return nil
	}
	return kn.ErrGeneric(err.Error(), path)
}

func newKeyError(cm *corev1.ConfigMap, key string, err error) *kn.FieldError {
	if err == nil {
		return nil
	}
	return kn.ErrGeneric(fmt.Sprintf("ConfigMap %s/%s, %s: %v", cm.Namespace, cm.Name, key, err), kn.CurrentField)
}

// parseConfigMap sets the fields that apply to a new topic.
func (s *Settings) parseConfigMap(cm *corev1.ConfigMap) (errs *kn.FieldError) {
	for _, key := range slices.Sorted(maps.Keys(cm.Data)) {
		value := strings.TrimSpace(cm.Data[key])
		parseCount := func(limit int64) int64 {
			n, err := strconv.ParseInt(value, 10, 64)
			if err != nil || n < 1 || n > limit {
				errs = errs.Also(newKeyError(cm, key, fmt.Errorf("expected a number from 1 to %d, got %.40q", limit, value)))
			}
			return n
		}
		switch name, isConfig := strings.CutPrefix(key, topicConfigPrefix); {
		case isConfig:
			s.Config[name] = value
		case key == partitionsKey:
			s.Partitions = int32(parseCount(MaxPartitions))
		case key == replicasKey:
			s.Replicas = int16(parseCount(1<<15 - 1))
		case key != serversKey && key != secretNameKey && key != secretNamespaceKey && !strings.HasPrefix(key, "_"):
			errs = errs.Also(newKeyError(cm, key, errors.New("no such key")))
		}
	}
	return errs
}

func resolveConnection(src apis.TopicSource, cm *corev1.ConfigMap) (c Connection, errs *kn.FieldError) {
	if servers := strings.TrimSpace(cm.Data[serversKey]); servers != "" {
		brokers, err := ParseBrokers(servers)
		c.Brokers, errs = strings.Join(brokers, ","), newKeyError(cm, serversKey, err)
	}
	name := strings.TrimSpace(cm.Data[secretNameKey])
	if name == "" {
		return c, errs
	}
	secret, missing := src.Secret(cm, strings.TrimSpace(cm.Data[secretNamespaceKey]), name)
	if missing != nil {
		return c, errs.Also(missing)
	}
	if err := c.parseSecret(secret.Data); err != nil {
		errs = errs.Also(kn.ErrGeneric(fmt.Sprintf("Secret %s/%s: %v", secret.Namespace, secret.Name, err), kn.CurrentField))
	}
	return c, errs
}

// parseSecret accepts both of Knative's Secret formats.
func (c *Connection) parseSecret(secret map[string][]byte) error {
	getText := func(key string) string { return strings.TrimSpace(string(secret[key])) }
	parseBool := func(key string) (bool, error) {
		value, err := strconv.ParseBool(cmp.Or(getText(key), "false"))
		if err != nil {
			return false, fmt.Errorf("%s must be true or false", key)
		}
		return value, nil
	}
	skip, skipError := parseBool("user.skip")
	enabled, enabledError := parseBool("tls.enabled")
	if err := errors.Join(skipError, enabledError); err != nil {
		return err
	}
	user, sasl := cmp.Or(string(secret["user"]), string(secret["username"])), false
	switch protocol := getText("protocol"); protocol {
	case "": // the older format, which channels use
		c.TLS, sasl = enabled || getText("ca.crt") != "" || getText("user.crt") != "", user != "" || len(secret["password"]) > 0
	case "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL":
		c.TLS, sasl = strings.HasSuffix(protocol, "SSL"), strings.HasPrefix(protocol, "SASL")
	default:
		return errors.New("protocol must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")
	}
	if c.TLS {
		c.CA = getText("ca.crt")
		if !skip {
			c.Certificate, c.Key = getText("user.crt"), getText("user.key")
		}
	}
	if sasl {
		c.Mechanism = cmp.Or(getText("sasl.mechanism"), getText("saslType"), getText("sasltype"), "PLAIN")
		c.User, c.Password = user, string(secret["password"])
	}
	_, err := c.NewSaramaConfig()
	return err
}

// ResolveSubscription returns the SubscriptionSettings of a Subscription or Trigger.
func ResolveSubscription(src apis.SubscriptionSource) (any, *kn.FieldError) {
	meta := getObjectMeta(src.Object)
	group := src.StatusAnnotations[pinnedGroupKey]
	var err error
	switch {
	case group != "":
	case src.Subscription.Kind == apis.TriggerKind.Kind:
		group, err = expandName(src.Topic.Lookup, "triggers-consumergroup-template", "knative-trigger-{{ .Namespace }}-{{ .Name }}", meta)
	default:
		group = "kafka." + meta.Namespace + "." + src.Topic.Ref.Name + "." + cmp.Or(string(meta.UID), meta.Name)
	}
	if err == nil && group == "" {
		err = errors.New("the name of the consumer group is empty")
	}
	return SubscriptionSettings{Group: group}, ToFieldError(err, "metadata.name")
}

func getObjectMeta(o metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: o.GetName(), Namespace: o.GetNamespace(), UID: o.GetUID(), Labels: o.GetLabels(), Annotations: o.GetAnnotations()}
}

// expandName generates a name from the operator's template for key, or else from pattern.
func expandName(lookup apis.Lookup, key, pattern string, meta metav1.ObjectMeta) (string, error) {
	if cm := lookup.ConfigMap(apis.System, featuresConfigMap); cm != nil {
		pattern = cmp.Or(cm.Data[key], cm.Data[strings.ReplaceAll(key, "-", ".")], pattern)
	}
	var name strings.Builder
	parsed, err := template.New(key).Option("missingkey=error").Parse(pattern)
	if err == nil {
		err = parsed.Execute(&name, meta)
	}
	if err != nil {
		return "", fmt.Errorf("ConfigMap %s: %w", featuresConfigMap, err)
	}
	return strings.TrimSpace(name.String()), nil
}

// warnUnsupportedFeatures warns of settings that only Knative's data plane has.
func warnUnsupportedFeatures(lookup apis.Lookup) (warnings *kn.FieldError) {
	cm := lookup.ConfigMap(apis.System, featuresConfigMap)
	if cm == nil {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(cm.Data)) {
		if strings.EqualFold(cm.Data[key], "enabled") {
			warnings = warnings.Also(newKeyError(cm, key, errors.New("this feature is not supported, and has no effect")).At(kn.WarningLevel))
		}
	}
	return warnings
}

var topicNamePattern = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// ValidateTopicName refuses invalid names and those of internal topics.
func ValidateTopicName(name string) error {
	switch {
	case !topicNamePattern.MatchString(name) || name == "." || name == "..":
		return fmt.Errorf("%.300q is not a Kafka topic name: expected up to %d letters, digits, dots, dashes and underscores", name, MaxTopicNameLength)
	case strings.HasPrefix(name, RetryTopicPrefix) || strings.HasPrefix(name, StateTopicPrefix) || strings.HasPrefix(name, "__"):
		return fmt.Errorf("the topic %s is one of Backstop's or Kafka's own", name)
	}
	return nil
}
