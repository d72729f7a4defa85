package jetstream_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"backstop.dev/conformance/rig"
)

// createCertificate returns a self-signed certificate, for both server and client.
func createCertificate(t *testing.T) (certificate, key []byte) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	requireNoError(t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	requireNoError(t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(private)
	requireNoError(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret})
}

// newOperator returns a server's configuration, and a user's .creds for it.
func newOperator(t *testing.T) (config string, creds []byte) {
	createKeyPair := func(create func() (nkeys.KeyPair, error)) (nkeys.KeyPair, string) {
		key, err := create()
		requireNoError(t, err)
		public, err := key.PublicKey()
		requireNoError(t, err)
		return key, public
	}
	signClaims := func(claims jwt.Claims, by nkeys.KeyPair) string {
		token, err := claims.Encode(by)
		requireNoError(t, err)
		return token
	}
	operator, operatorID := createKeyPair(nkeys.CreateOperator)
	_, systemID := createKeyPair(nkeys.CreateAccount)
	account, accountID := createKeyPair(nkeys.CreateAccount)
	user, userID := createKeyPair(nkeys.CreateUser)
	claims := jwt.NewAccountClaims(accountID)
	claims.Limits.JetStreamLimits = jwt.JetStreamLimits{DiskStorage: -1, Streams: -1, Consumer: -1}
	seed, err := user.Seed()
	requireNoError(t, err)
	creds, err = jwt.FormatUserConfig(signClaims(jwt.NewUserClaims(userID), account), seed)
	requireNoError(t, err)
	return fmt.Sprintf("operator: %q\nsystem_account: %q\nresolver: MEMORY\nresolver_preload {\n%s: %q\n%s: %q\n}\n",
		signClaims(jwt.NewOperatorClaims(operatorID), operator), systemID,
		systemID, signClaims(jwt.NewAccountClaims(systemID), operator), accountID, signClaims(claims, operator)), creds
}

func TestCredentialsAndMutualTLS(t *testing.T) {
	t.Parallel()
	certificate, key := createCertificate(t)
	config, creds := newOperator(t)
	files, dir := map[string][]byte{"cert": certificate, "key": key, "creds": creds}, t.TempDir()
	for name, content := range files {
		requireNoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	getPath := func(name string) string { return filepath.Join(dir, name) }
	n := startNATS(t, rig.NATSOptions{
		Config: config + "tls {\ncert_file: cert\nkey_file: key\nca_file: cert\nverify: true\n}", Files: files,
		Connect: []nats.Option{nats.UserCredentials(getPath("creds")), nats.RootCAs(getPath("cert")), nats.ClientCert(getPath("cert"), getPath("key"))},
	})
	withTLS := []string{"--nats-url", n.URL, "--nats-ca", getPath("cert"), "--nats-cert", getPath("cert"), "--nats-key", getPath("key")}

	f := newFixture(t, acceptAll, append(withTLS, "--nats-creds", getPath("creds"))...)
	f.applyTrigger("t", nil)
	f.waitForAttempts(subscriber, 1, f.sendEvents(1)...)

	for cause, flags := range map[string][]string{"Authorization Violation": withTLS, "unknown authority": withTLS[:2]} {
		f := newFixture(t, acceptAll, flags...)
		requireNoError(t, f.Apply(t.Context(), f.broker))
		f.waitUntil("the log to say "+cause, func() bool { return strings.Contains(f.Logs(), cause) })
	}
}
