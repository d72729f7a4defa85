package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"backstop.dev/shared/apis"
)

// ServerCertificate is a dispatcher's HTTPS key pair, or the error from loading it.
type ServerCertificate struct {
	KeyPair tls.Certificate
	// CACerts is the PEM of the issuing CA. It is nil if the Secret has no ca.crt.
	CACerts *string
	Err     error
}

// GetServerCertificate loads the backend's TLS Secret, once for each Snapshot.
func (s *Settings) GetServerCertificate(ctx context.Context, backend string) *ServerCertificate {
	snapshot := s.Snapshot()
	cached, ok := snapshot.certificates.Load(backend)
	if !ok {
		c := &ServerCertificate{Err: errors.New("transport-encryption is disabled")}
		if snapshot.Security.TLS {
			c.Err = c.loadFromSecret(s.NewLookup(ctx), s.cluster.Namespace, FormatServerSecretName(backend))
		}
		cached, _ = snapshot.certificates.LoadOrStore(backend, c)
	}
	return cached.(*ServerCertificate)
}

func (c *ServerCertificate) loadFromSecret(lookup *Lookup, namespace, name string) (err error) {
	secret := lookup.Secret(apis.System, name)
	if secret == nil {
		return cmp.Or(lookup.Err, fmt.Errorf("transport-encryption needs the Secret %s/%s", namespace, name))
	}
	if c.KeyPair, err = tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey]); err != nil {
		return fmt.Errorf("the Secret %s/%s: %w", namespace, name, err)
	}
	if caCerts := secret.Data["ca.crt"]; len(caCerts) > 0 {
		c.CACerts = new(string(caCerts))
	}
	return nil
}
