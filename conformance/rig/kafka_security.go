package rig

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/IBM/sarama"
)

// KafkaSecurity describes a node's other listeners.
type KafkaSecurity struct {
	// TLS requires no client certificate, and MutualTLS requires one. SASL and
	// SASLTLS accept PLAIN and both SCRAM mechanisms.
	TLS, MutualTLS, SASL, SASLTLS string
	// CA, Certificate and Key are PEM. The last two are a client's.
	CA, Certificate, Key string
	User, Password       string
}

// secureListeners holds what to add to a node's lists of listeners, and to its properties.
type secureListeners struct{ addresses, protocols, config string }

func newKafkaSecurity() (s *KafkaSecurity, l secureListeners, err error) {
	s = &KafkaSecurity{User: "backstop", Password: rand.Text()}
	for _, listener := range []struct {
		name, protocol string
		address        *string
	}{{"TLS", "SSL", &s.TLS}, {"MUTUAL", "SSL", &s.MutualTLS}, {"SASL", "SASL_PLAINTEXT", &s.SASL}, {"SASLTLS", "SASL_SSL", &s.SASLTLS}} {
		if *listener.address, err = FreeAddress(); err != nil {
			return nil, l, err
		}
		l.addresses += "," + listener.name + "://" + *listener.address
		l.protocols += "," + listener.name + ":" + listener.protocol
	}
	authority, err := issueKafkaCertificate("authority", nil)
	if err != nil {
		return nil, l, err
	}
	server, err1 := issueKafkaCertificate("server", authority)
	client, err2 := issueKafkaCertificate("client", authority)
	if err := errors.Join(err1, err2); err != nil {
		return nil, l, err
	}
	s.CA, s.Certificate, s.Key = authority.certificatePEM, client.certificatePEM, client.keyPEM
	escapeNewlines := strings.NewReplacer("\n", `\n`).Replace
	l.config = fmt.Sprintf(`ssl.keystore.type=PEM
ssl.truststore.type=PEM
ssl.keystore.certificate.chain=%s
ssl.keystore.key=%s
ssl.truststore.certificates=%s
listener.name.mutual.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
`, escapeNewlines(server.certificatePEM), escapeNewlines(server.keyPEM), escapeNewlines(s.CA))
	for _, name := range []string{"sasl", "sasltls"} {
		l.config += fmt.Sprintf(`listener.name.%s.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_%s="%s";
listener.name.%[1]s.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.%[1]s.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
`, name, s.User, s.Password)
	}
	return s, l, nil
}

type kafkaCertificate struct {
	template               *x509.Certificate
	key                    *ecdsa.PrivateKey
	certificatePEM, keyPEM string
}

// issueKafkaCertificate returns a self-signed CA certificate if authority is nil.
func issueKafkaCertificate(name string, authority *kafkaCertificate) (*kafkaCertificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	c := &kafkaCertificate{key: key, template: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		BasicConstraintsValid: true, IsCA: authority == nil,
	}}
	if authority == nil {
		authority = c
	}
	certificate, err1 := x509.CreateCertificate(rand.Reader, c.template, authority.template, key.Public(), authority.key)
	private, err2 := x509.MarshalPKCS8PrivateKey(key)
	c.certificatePEM = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
	c.keyPEM = string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
	return c, errors.Join(err1, err2)
}

// addUser stores the SCRAM credentials, and waits until the broker has them.
func (k *Kafka) addUser(ctx context.Context) error {
	s := k.Security
	return k.Admin(func(admin sarama.ClusterAdmin) error {
		for _, mechanism := range []sarama.ScramMechanismType{sarama.SCRAM_MECHANISM_SHA_256, sarama.SCRAM_MECHANISM_SHA_512} {
			results, err := admin.UpsertUserScramCredentials([]sarama.AlterUserScramCredentialsUpsert{
				{Name: s.User, Mechanism: mechanism, Iterations: 4096, Salt: []byte(rand.Text()), Password: []byte(s.Password)},
			})
			if err != nil {
				return err
			}
			if code := results[0].ErrorCode; code != sarama.ErrNoError {
				return fmt.Errorf("adding a SCRAM user: %w", code)
			}
		}
		return waitUntil(ctx, func(context.Context) bool {
			users, err := admin.DescribeUserScramCredentials([]string{s.User})
			return err == nil && len(users) == 1 && len(users[0].CredentialInfos) == 2
		})
	})
}
