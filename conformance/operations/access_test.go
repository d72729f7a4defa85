package operations

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	traces "go.opentelemetry.io/proto/otlp/trace/v1"

	"backstop.dev/shared/admin"
)

var binaryEventHeaders = []string{"Ce-Specversion: 1.0", "Ce-Id: 1", "Ce-Source: s", "Ce-Type: t"}

func TestIngressCanRequireATokenAndTLS(t *testing.T) {
	// Its certificate is for 127.0.0.1, and its client trusts that.
	certificateServer := httptest.NewTLSServer(nil)
	defer certificateServer.Close()
	key, err := x509.MarshalPKCS8PrivateKey(certificateServer.TLS.Certificates[0].PrivateKey)
	requireNoError(t, err)
	dir := t.TempDir()
	writeFile := func(name string, content []byte) string {
		requireNoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		return filepath.Join(dir, name)
	}
	d := startDispatcher(t, []string{
		"--tls-cert", writeFile("cert", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificateServer.Certificate().Raw})),
		"--tls-key", writeFile("key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		"--ingress-token-file", writeFile("token", []byte("open-sesame\n")),
	}, ordersBroker)
	url := strings.Replace(d.ingress, "http", "https", 1) + "/shop/orders"
	for authorization, expected := range map[string]int{"": 401, "Bearer ": 401, "Bearer open": 401, "Basic open-sesame": 401, "Bearer open-sesame": 202, "bearer open-sesame": 202} {
		if got, text := sendRequest(t, certificateServer.Client(), http.MethodPost, url, "", append(binaryEventHeaders, "Authorization: "+authorization)...); got != expected {
			t.Errorf("%q got %d, expected %d: %s", authorization, got, expected, text)
		}
	}
	if response, err := http.Post(d.ingress+"/shop/orders", "text/plain", nil); err == nil {
		response.Body.Close()
		t.Errorf("plain HTTP got %s", response.Status)
	}
	if topic, err := d.client.GetTopic(t.Context(), getRef(ordersBroker)); err != nil || topic.Counts.Accepted != 2 {
		t.Errorf("accepted %d events, expected 2: %v", topic.Counts.Accepted, err)
	}
}

func TestCredentialsAreNeverExposed(t *testing.T) {
	const password, query, token = "hunter2-password", "hunter2-signature", "hunter2-token"
	withSecrets := func(url string) string {
		return strings.Replace(url, "//", "//user:"+password+"@", 1) + "/hook?sig=" + query
	}
	// It echoes the request, as a framework's debug page does.
	echo := startSubscriber(t, func(w http.ResponseWriter, r *http.Request) {
		dump, _ := httputil.DumpRequest(r, false) // it reads no body
		respondWith(http.StatusBadRequest, string(dump))(w, r)
	})
	var deadLetter atomic.Pointer[string]
	sink := startSubscriber(t, func(_ http.ResponseWriter, r *http.Request) {
		data, _ := base64.StdEncoding.DecodeString(r.Header.Get("Ce-Knativeerrordata")) // the result is checked below
		deadLetter.Store(new(fmt.Sprint(r.Header, string(data))))
	})
	parking := newTrigger("parking", withSecrets(echo), fields{"deadLetterSink": fields{"uri": withSecrets("http://127.0.0.1:1")}})
	receiver := &otlpReceiver{}
	d := startDispatcher(t, []string{"--log-level", "debug", "--log-format", "json", "--admin-token", token, "--ingress-token", token, "--otlp-endpoint", startSubscriber(t, receiver.ServeHTTP)},
		ordersBroker, parking, newTrigger("dead-lettering", withSecrets(echo), fields{"deadLetterSink": fields{"uri": sink}}))
	d.client.Token = token
	d.sendEvents("--header", "Authorization: Bearer "+token)
	d.waitForParked(parking, 1)
	d.waitUntil("the dead letter", func() bool { return deadLetter.Load() != nil })

	seen := map[string]string{"the dead letter": *deadLetter.Load()}
	const subscription = "/api/v1/subscriptions/Trigger/shop/parking"
	for _, path := range []string{"/metrics", "/api/v1/topics", subscription, subscription + "/parked", subscription + "/parked/1"} {
		var status int
		if status, seen[path] = sendRequest(t, http.DefaultClient, http.MethodGet, d.admin+path, "", "Authorization: Bearer "+token); status != http.StatusOK {
			t.Fatalf("%s: %d", path, status)
		}
	}
	d.stop()
	seen["the log"], seen["the traces"] = d.readLog(), fmt.Sprint(receiver.findSpans(func(*traces.Span) bool { return true }))
	for location, text := range seen {
		if strings.Contains(text, "hunter2") || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte("user:"+password))) {
			t.Errorf("%s has a credential: %s", location, text)
		}
		if location != "/metrics" && !strings.Contains(text, "/hook") {
			t.Errorf("%s does not name the destination: %s", location, text)
		}
	}
}

func TestAnOutageIsLoggedAsASummary(t *testing.T) {
	bad := newTrigger("bad", startSubscriber(t, respondWith(http.StatusServiceUnavailable, "")), fields{"retry": 2, "backoffDelay": "PT0.01S"})
	d := startDispatcher(t, []string{"--log-format", "json"}, ordersBroker, bad)
	d.sendEvents("--count", "1000", "--mode", "batch")
	d.waitForStatus(bad, "3,000 failures", func(status admin.Subscription) bool { return status.Counts.Failed == 3000 })
	log := d.readLog()
	for line := range strings.Lines(log) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
	if strings.Count(log, "\n") > 6 || !strings.Contains(log, `"subscription":"Trigger shop/bad"`) {
		t.Error("expected at most 6 log lines, one of which names the subscription")
	}
}

func TestAStoppingDispatcherIsAliveButNotReady(t *testing.T) {
	release := make(chan struct{})
	slow := newTrigger("slow", startSubscriber(t, func(http.ResponseWriter, *http.Request) { <-release }), nil)
	defer close(release)
	d := startDispatcher(t, []string{"--shutdown-timeout", "10m"}, ordersBroker, slow)
	d.sendEvents()
	d.waitForStatus(slow, "a request", func(status admin.Subscription) bool { return status.InFlight == 1 })
	requireNoError(t, d.process.Signal(syscall.SIGTERM))
	d.waitUntil("the end of readiness", func() bool {
		status, _ := sendRequest(t, http.DefaultClient, http.MethodGet, d.admin+"/readyz", "")
		return status == http.StatusServiceUnavailable
	})
	if status, _ := sendRequest(t, http.DefaultClient, http.MethodGet, d.admin+"/healthz", ""); status != http.StatusOK {
		t.Errorf("/healthz returned %d", status)
	}
}

func TestAdminServerClosesSlowConnections(t *testing.T) {
	if testing.Short() {
		t.Skip("-short skips a wait of ten seconds")
	}
	t.Parallel()
	d := startDispatcher(t, nil, ordersBroker)
	conn, err := net.Dial("tcp", d.client.Address)
	requireNoError(t, err)
	defer conn.Close()
	requireNoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.WriteString(conn, "GET /healthz HTTP/1.1\r\nHost: local")
	requireNoError(t, err)
	if _, err := io.ReadAll(conn); err != nil {
		t.Errorf("the connection stayed open: %v", err)
	}
}
