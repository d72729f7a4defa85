// Package trust builds TLS client configurations from PEM text.
package trust

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
)

// NewClientConfig returns a configuration that trusts ca instead of the system's CAs, and presents
// certificate. ca may be empty, and so may certificate and key.
func NewClientConfig(ca, certificate, key string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if ca != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(ca)) {
			return nil, errors.New("the CA holds no PEM certificate")
		}
	}
	if certificate != "" || key != "" {
		pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
		if err != nil {
			return nil, fmt.Errorf("the client certificate and its key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// NewDestinationConfig returns a configuration that trusts the system's CAs, caCerts and bundles.
func NewDestinationConfig(caCerts string, bundles ...string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if caCerts == "" && len(bundles) == 0 {
		return config, nil
	}
	var err error
	if config.RootCAs, err = x509.SystemCertPool(); err != nil {
		return nil, err
	}
	for _, bundle := range bundles {
		config.RootCAs.AppendCertsFromPEM([]byte(bundle)) // a bundle's ConfigMap may hold other formats too
	}
	if caCerts != "" && !config.RootCAs.AppendCertsFromPEM([]byte(caCerts)) {
		return nil, errors.New("CACerts holds no PEM certificate")
	}
	return config, nil
}
