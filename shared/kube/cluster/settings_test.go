package cluster

import (
	"testing"

	"knative.dev/eventing/pkg/apis/feature"
)

func TestParseSecurityFailsClosed(t *testing.T) {
	for name, c := range map[string]struct {
		data     map[string]string
		expected Security
	}{
		"empty": {nil, Security{DefaultMode: feature.AuthorizationAllowSameNamespace}},
		"Knative's defaults": {
			map[string]string{"transport-encryption": "disabled", "authentication-oidc": "disabled", "default-authorization-mode": "allow-same-namespace"},
			Security{DefaultMode: feature.AuthorizationAllowSameNamespace},
		},
		"mixed case": {
			map[string]string{"transport-encryption": " PERMISSIVE\n", "authentication-oidc": "Enabled", "default-authorization-mode": "Allow-All"},
			Security{TLS: true, OIDC: true, DefaultMode: feature.AuthorizationAllowAll},
		},
		"mistyped": {
			map[string]string{"transport-encryption": "stict", "authentication-oidc": "on", "default-authorization-mode": "allow"},
			Security{TLS: true, Strict: true, OIDC: true, DefaultMode: feature.AuthorizationDenyAll},
		},
	} {
		if actual := parseSecurity(c.data); actual != c.expected {
			t.Errorf("%s: got %+v, expected %+v", name, actual, c.expected)
		}
	}
}
