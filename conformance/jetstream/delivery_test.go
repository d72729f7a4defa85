package jetstream_test

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"backstop.dev/conformance"
	"backstop.dev/conformance/rig"
	"backstop.dev/conformance/serve"
)

func TestASlowSubscriberGetsEachEventOnce(t *testing.T) {
	t.Parallel()
	n := startNATS(t, rig.NATSOptions{})
	// The first outlasts both the backoff and the lease, while the rest queue.
	f := newFixture(t, func(event, _ int) int {
		time.Sleep(map[bool]time.Duration{true: 7 * time.Second, false: 100 * time.Millisecond}[event == 0])
		return http.StatusAccepted
	}, "--nats-url", n.URL)
	f.applyTrigger("t", fields{"retry": 1, "backoffDelay": "PT1S", "maxConcurrency": 1})
	events := f.sendEvents(20)
	f.waitForAttempts(subscriber, 1, events...)
	f.waitForAttempts(subscriber, 1, f.sendEvents(1)...)
	f.assertAttemptCount(subscriber, 1, events...)
	f.assertAttemptCount(deadLetters, 0, events...)
}

func TestASecondProcessOnTheDataDirectoryIsRefused(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	f := newFixture(t, acceptAll, "--data-dir", dir)
	f.applyTrigger("t", nil)
	binary, err := serve.Binary()
	requireNoError(t, err)
	manifest := filepath.Join(t.TempDir(), "broker.json")
	requireNoError(t, serve.WriteManifest(manifest, []conformance.Resource{f.broker}))
	output, err := exec.CommandContext(f.newTimeoutContext(), binary, "serve", "-f", manifest, "--data-dir", dir, "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0").CombinedOutput()
	if err == nil || !strings.Contains(string(output), "another process is using the data directory") {
		t.Errorf("got %v: %s", err, output)
	}
	f.waitForAttempts(subscriber, 1, f.sendEvents(1)...)
}
