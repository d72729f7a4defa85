package cluster

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/eventing/pkg/apis/feature"

	"backstop.dev/shared/apis"
)

// trustBundleLabel marks the operator's ConfigMaps that hold certificates to trust.
const trustBundleLabel = "networking.knative.dev/trust-bundle"

// Settings watches the operator's ConfigMaps, and polls the other ConfigMaps and Secrets
// that resources reference.
type Settings struct {
	cluster            *Cluster
	kinds              apis.Kinds
	operatorConfigMaps *Cache[corev1.ConfigMap]
	poller             objectPoller
	current            atomic.Pointer[Snapshot]

	mu           sync.Mutex
	listeners    []func()
	configErrors []apis.ConfigError
}

// Snapshot is an immutable copy of the settings. Every change creates a new one, so its
// pointer can be a cache key for results that depend on settings.
type Snapshot struct {
	// Config lists the installed backends first, so the default is one of them.
	Config *apis.Config
	// Installed holds the backends whose directory in deploy/ has been applied.
	Installed apis.Kinds
	// Standalone is true if Backstop's core is installed instead of Knative's.
	Standalone bool
	Security   Security
	// TrustBundles holds PEM certificates.
	TrustBundles []string

	certificates sync.Map
}

// Security holds the TLS and OIDC settings of config-features.
type Security struct {
	// TLS enables HTTPS. Strict also rejects plain HTTP.
	TLS, Strict bool
	OIDC        bool
	// DefaultMode authorizes producers of a topic that no EventPolicy applies to.
	DefaultMode feature.Flag
	// DiscoveryURL is oidc-discovery-base-url, or empty for the cluster's own issuer.
	DiscoveryURL string
}

// parseSecurity parses each key independently. An unrecognized value is treated as the
// strictest one, so that a typo cannot disable a protection.
func parseSecurity(data map[string]string) Security {
	matchesAny := func(key string, values ...feature.Flag) bool {
		return slices.ContainsFunc(values, func(v feature.Flag) bool { return strings.EqualFold(strings.TrimSpace(data[key]), string(v)) })
	}
	s := Security{
		TLS:         !matchesAny(feature.TransportEncryption, "", feature.Disabled),
		Strict:      !matchesAny(feature.TransportEncryption, "", feature.Disabled, feature.Permissive),
		OIDC:        !matchesAny(feature.OIDCAuthentication, "", feature.Disabled),
		DefaultMode: feature.AuthorizationDenyAll,
	}
	if matchesAny(feature.AuthorizationDefaultMode, "", feature.AuthorizationAllowSameNamespace) {
		s.DefaultMode = feature.AuthorizationAllowSameNamespace
	} else if matchesAny(feature.AuthorizationDefaultMode, feature.AuthorizationAllowAll) {
		s.DefaultMode = feature.AuthorizationAllowAll
	}
	if !matchesAny(feature.OIDCDiscoveryBaseURL, "", feature.DefaultOIDCDiscoveryBaseURL) {
		s.DiscoveryURL = strings.TrimSpace(data[feature.OIDCDiscoveryBaseURL])
	}
	return s
}

// WatchSettings returns once the operator's ConfigMaps have been read.
func WatchSettings(ctx context.Context, c *Cluster, kinds apis.Kinds) (*Settings, error) {
	s := &Settings{cluster: c, kinds: kinds}
	s.operatorConfigMaps = WatchKind[corev1.ConfigMap](ctx, c, corev1.SchemeGroupVersion.WithKind("ConfigMap"), Scope{Namespace: c.Namespace})
	if !WaitForSync(ctx, s.operatorConfigMaps.HasSynced) {
		return nil, ctx.Err()
	}
	s.reloadSnapshot(ctx)
	s.operatorConfigMaps.OnChange(func(*corev1.ConfigMap) { s.reloadSnapshot(ctx) })
	go s.poller.runPolling(ctx, func() { s.reloadSnapshot(ctx) })
	return s, nil
}

// Snapshot returns the current settings.
func (s *Settings) Snapshot() *Snapshot { return s.current.Load() }

// OnChange calls listener after each change, with s.mu held. listener must not block.
func (s *Settings) OnChange(listener func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(s.listeners, listener)
}

func (s *Settings) reloadSnapshot(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lookup := s.NewLookup(ctx)
	next := &Snapshot{Standalone: lookup.ConfigMap(apis.System, FormatMarkerName(Core)) != nil}
	var notInstalled apis.Kinds
	for _, kind := range s.kinds {
		if lookup.ConfigMap(apis.System, FormatMarkerName(kind.Backend)) != nil {
			next.Installed = append(next.Installed, kind)
		} else {
			notInstalled = append(notInstalled, kind)
		}
	}
	var configErrors []apis.ConfigError
	next.Config, configErrors = apis.LoadConfig(ctx, slices.Concat(next.Installed, notInstalled), lookup)
	var features map[string]string
	if cm := lookup.ConfigMap(apis.System, apis.FeaturesConfigMap); cm != nil {
		features = cm.Data
	}
	next.Security = parseSecurity(features)
	for _, cm := range s.operatorConfigMaps.ListInNamespace(s.cluster.Namespace) {
		if cm.Labels[trustBundleLabel] == "true" {
			for _, text := range cm.Data {
				next.TrustBundles = append(next.TrustBundles, text)
			}
			for _, data := range cm.BinaryData {
				next.TrustBundles = append(next.TrustBundles, string(data))
			}
		}
	}
	previous := s.current.Swap(next)
	if previous == nil || !reflect.DeepEqual(configErrors, s.configErrors) {
		for _, configError := range configErrors {
			s.cluster.Log.Error("part of a ConfigMap is ignored", "name", configError.ConfigMap.Name, "error", configError.Err)
		}
	}
	s.configErrors = configErrors
	for _, listener := range s.listeners {
		listener()
	}
}

// WithConfig returns ctx with s.Config, for defaulting, validation and resolution.
func (s *Snapshot) WithConfig(ctx context.Context) context.Context {
	return apis.WithConfig(ctx, s.Config)
}
