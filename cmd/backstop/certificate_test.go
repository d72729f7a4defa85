package main

import (
	"crypto/tls"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	certificates "knative.dev/pkg/webhook/certificates/resources"
)

func TestServeReloadsARotatedCertificate(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writeFile := func(name string, content []byte) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	issueCertificate := func(name string) (key, certificate []byte) {
		key, certificate, _, err := certificates.CreateCerts(t.Context(), name, "shop", time.Now().Add(time.Hour))
		if err != nil {
			t.Fatal(err)
		}
		return key, certificate
	}
	key, certificate := issueCertificate("first")
	log, _ := startCommand(t, "serve", "-f", writeFile("app.yaml", []byte(formatBroker("shop"))), "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0",
		"--tls-cert", writeFile("cert", certificate), "--tls-key", writeFile("key", key))
	address := log.waitForMatch(t, `listen=(\S+) `)
	servesCertificate := func(name string) bool {
		conn, err := tls.Dial("tcp", address, &tls.Config{InsecureSkipVerify: true})
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		return slices.Contains(conn.ConnectionState().PeerCertificates[0].DNSNames, name)
	}

	key, certificate = issueCertificate("second")
	writeFile("cert", certificate)
	log.waitForMatch(t, "keeping the previous one")
	if !servesCertificate("first") {
		t.Error("a certificate without its key replaced the previous one")
	}
	writeFile("key", key)
	log.waitForMatch(t, "certificate reloaded")
	if !servesCertificate("second") {
		t.Error("the new certificate is not served")
	}
}
