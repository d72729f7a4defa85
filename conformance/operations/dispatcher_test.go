package operations

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"backstop.dev/conformance"
	"backstop.dev/conformance/serve"
	"backstop.dev/shared/admin"
	"backstop.dev/shared/model"
)

const repositoryRoot = "../.."

type fields = conformance.Fields

var ordersBroker = conformance.BrokerOfClass("InMemory").Named("shop", "orders")

func newTrigger(name, url string, delivery fields) conformance.Resource {
	return ordersBroker.Subscriber(name, fields{"uri": url}).WithDelivery(delivery)
}

func getRef(r conformance.Resource) model.Ref {
	return model.Ref{Kind: r.Kind, Namespace: r.Metadata.Namespace, Name: r.Metadata.Name}
}

// dispatcher is a running `backstop serve`.
type dispatcher struct {
	*testing.T
	process        *serve.Process
	log            string
	ingress, admin string
	client         *admin.Client
}

func startDispatcher(t *testing.T, flags []string, resources ...conformance.Resource) *dispatcher {
	t.Helper()
	dir := t.TempDir()
	manifest := filepath.Join(dir, "resources.json")
	requireNoError(t, serve.WriteManifest(manifest, resources))
	d := &dispatcher{T: t, log: filepath.Join(dir, "log")}
	args := []string{"serve", "-f", manifest, "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--data-dir", filepath.Join(dir, "data")}
	var err error
	d.process, err = serve.StartProcess(d.log, exec.Command(getBinary(t), append(args, flags...)...))
	requireNoError(t, err)
	t.Cleanup(func() {
		_ = d.process.Close() // it may have been stopped
		if t.Failed() {
			t.Log(d.readLog())
		}
	})
	addresses := regexp.MustCompile(`listen\W+([\d.:]+)\W+admin\W+([\d.:]+)`)
	d.waitUntil("its addresses", func() bool { return addresses.MatchString(d.readLog()) })
	found := addresses.FindStringSubmatch(d.readLog())
	d.ingress, d.admin, d.client = "http://"+found[1], "http://"+found[2], &admin.Client{Address: found[2]}
	d.waitUntil("readiness", func() bool {
		status, _ := sendRequest(t, http.DefaultClient, http.MethodGet, d.admin+"/readyz", "")
		return status == http.StatusOK
	})
	return d
}

func (d *dispatcher) readLog() string {
	text, err := os.ReadFile(d.log)
	requireNoError(d.T, err)
	return string(text)
}

func (d *dispatcher) waitUntil(description string, isDone func() bool) {
	d.Helper()
	for deadline := time.Now().Add(time.Minute); !isDone(); time.Sleep(10 * time.Millisecond) {
		requireNoError(d.T, d.process.Check())
		if time.Now().After(deadline) {
			d.Fatalf("timed out waiting for %s", description)
		}
	}
}

func (d *dispatcher) waitForStatus(r conformance.Resource, description string, matches func(admin.Subscription) bool) {
	d.Helper()
	d.waitUntil(description, func() bool {
		status, err := d.client.GetSubscription(d.Context(), getRef(r))
		requireNoError(d.T, err)
		return status.Stored != nil && matches(status)
	})
}

func (d *dispatcher) waitForParked(r conformance.Resource, n int64) {
	d.Helper()
	d.waitForStatus(r, "parked events", func(status admin.Subscription) bool { return status.Stored.Parked == n })
}

func (d *dispatcher) stop() {
	d.Helper()
	ctx, cancel := context.WithTimeout(d.Context(), time.Minute)
	defer cancel()
	requireNoError(d.T, d.process.Stop(ctx))
}

// sendEvents posts events to ordersBroker with `backstop send`.
func (d *dispatcher) sendEvents(flags ...string) {
	d.Helper()
	runCommand(d.T, exec.Command(getBinary(d.T), append([]string{"send", d.ingress + "/shop/orders"}, flags...)...))
}

func getBinary(t *testing.T) string {
	path, err := serve.Binary()
	requireNoError(t, err)
	return path
}

// findTool finds a program that `make test-tools` installs, by any of its names.
func findTool(t *testing.T, names ...string) string {
	t.Helper()
	if testing.Short() {
		t.Skipf("-short skips what needs %s", names[0])
	}
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Fatalf("%s is missing: run make test-tools, or see docs/operations.md", names[0])
	return ""
}

func runCommand(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	text, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, text)
	}
	return string(text)
}

// sendRequest takes headers as "Name: value".
func sendRequest(t *testing.T, client *http.Client, method, url, body string, headers ...string) (int, string) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	requireNoError(t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	response, err := client.Do(r)
	requireNoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	requireNoError(t, err)
	return response.StatusCode, string(text)
}

func startSubscriber(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func respondWith(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body) // only the connection can fail
	}
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
