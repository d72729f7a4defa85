package modelsync

import (
	"context"
	"crypto/tls"
)

// NewServerTLSConfig returns the HTTPS listener's configuration. Each handshake uses the
// backend's current Secret, and fails if that is missing or transport-encryption is
// disabled.
func (s *Syncer) NewServerTLSConfig(ctx context.Context) *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		c := s.resolver.Settings.GetServerCertificate(ctx, s.resolver.Kind.Backend)
		return &c.KeyPair, c.Err
	}}
}
