package operations

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"backstop.dev/conformance"
	"backstop.dev/conformance/serve"
	"backstop.dev/shared/admin"
)

// envScreenshots names the output directory for screenshots of the console.
const envScreenshots = "BACKSTOP_TEST_SCREENSHOTS"

// injectionPayload, unless escaped, runs a script in a page and changes a terminal's colour and title.
const injectionPayload = `<img src=x onerror="document.title='owned'"><script>document.title='owned'</script>` + "\x1b[31m\x1b]0;owned\a\u202e"

// runBrowserScenario runs one of the scenarios in console.js.
func (d *dispatcher) runBrowserScenario(scenario, url string, args ...string) {
	d.Helper()
	chromium := findTool(d.T, "chromium", "chromium-browser", "google-chrome", "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome")
	ctx, cancel := context.WithTimeout(d.Context(), 4*time.Minute)
	defer cancel()
	screenshotDirectory := cmp.Or(os.Getenv(envScreenshots), d.TempDir())
	d.Log(runCommand(d.T, exec.CommandContext(ctx, findTool(d.T, "node"), append([]string{filepath.Join("testdata", "console.js"), chromium, screenshotDirectory, scenario, url}, args...)...)))
}

func TestConsoleFindsPausesAndRedrives(t *testing.T) {
	var recovered atomic.Bool
	var redriven atomic.Int64
	recoveryURL := startSubscriber(t, func(http.ResponseWriter, *http.Request) { recovered.Store(true) })
	billing := newTrigger("billing", startSubscriber(t, func(w http.ResponseWriter, r *http.Request) {
		if !recovered.Load() {
			respondWith(http.StatusUnprocessableEntity, "ledger closed "+injectionPayload)(w, r)
		} else if r.Header.Get("Ce-Id") == injectionID {
			redriven.Add(1)
		}
	}), nil)
	resources := []conformance.Resource{ordersBroker}
	healthy := startSubscriber(t, respondWith(http.StatusAccepted, ""))
	for i := range 999 {
		if i == 700 {
			resources = append(resources, billing)
		}
		resources = append(resources, newTrigger(fmt.Sprintf("tenant-%03d", i), healthy, nil).With(fields{"filter": fields{"attributes": fields{"tenant": fmt.Sprint(i)}}}))
	}
	d := startDispatcher(t, nil, resources...)
	d.sendEvents("--id", injectionID, "--type", "<b>bold</b>", "--data", injectionPayload, "--content-type", "text/html")
	d.waitForParked(billing, 1)
	d.sendEvents("--id", "plain-{n}", "--count", "19")
	d.waitForParked(billing, 20)

	d.runBrowserScenario("incident", d.admin, recoveryURL)

	// Once redriven, and once replayed.
	d.waitUntil("two deliveries of the injection event", func() bool { return redriven.Load() == 2 })
	d.waitForStatus(billing, "the history", func(status admin.Subscription) bool { return len(status.History) == 3 && status.Stored.Parked == 0 })
}

const injectionID = "<i>order</i>"

func TestConsoleRejectsCrossOriginRequests(t *testing.T) {
	billing := newTrigger("billing", startSubscriber(t, respondWith(http.StatusAccepted, "")), nil)
	d := startDispatcher(t, nil, ordersBroker, billing)
	d.runBrowserScenario("foreign", d.admin, startSubscriber(t, respondWith(http.StatusOK, "<!doctype html><title>Another origin</title>")))
	if status, err := d.client.GetSubscription(t.Context(), getRef(billing)); err != nil || status.Paused {
		t.Errorf("another origin's page left it paused: %v, %v", status.Paused, err)
	}
}

func TestConsoleAcceptsTokenAsPassword(t *testing.T) {
	d := startDispatcher(t, []string{"--admin-token", "open-sesame"}, ordersBroker, newTrigger("billing", startSubscriber(t, respondWith(http.StatusAccepted, "")), nil))
	d.runBrowserScenario("token", d.admin, "open-sesame")
}

// This scenario produces docs/console.png.
func TestConsoleShowsAnOutageInLightAndDark(t *testing.T) {
	healthy := startSubscriber(t, respondWith(http.StatusAccepted, ""))
	billing := newTrigger("billing", startSubscriber(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Ce-Type") == "order.refunded" {
			respondWith(http.StatusUnprocessableEntity, `{"error": "unknown currency XTS"}`)(w, r)
		} else {
			respondWith(http.StatusServiceUnavailable, `{"error": "ledger database is read-only during failover"}`)(w, r)
		}
	})+"/billing", fields{"retry": 100, "backoffDelay": "PT4S", "backoffMax": "PT10M"})
	signups := serve.InMemoryChannel.Named("accounts", "signups")
	d := startDispatcher(t, nil, ordersBroker, billing, signups,
		newTrigger("audit", healthy+"/audit", nil), newTrigger("shipping", healthy+"/shipping", nil), newTrigger("search-index", healthy+"/index", nil),
		newTrigger("warehouse-export", healthy+"/export", fields{"enabled": false}),
		signups.Subscriber("welcome-mail", fields{"uri": healthy + "/mail"}), signups.Subscriber("crm-sync", fields{"uri": healthy + "/crm"}))
	d.sendEvents("--id", "refund-104{n}", "--type", "order.refunded", "--count", "3", "--data", `{"order": 7731, "amount": "19.90", "currency": "XTS"}`)
	d.waitForParked(billing, 3)

	ctx, stop := context.WithCancel(t.Context())
	var producers sync.WaitGroup
	defer producers.Wait()
	defer stop()
	for path, interval := range map[string]string{"/shop/orders": "20ms", "/accounts/signups": "150ms"} {
		send := exec.CommandContext(ctx, getBinary(t), "send", d.ingress+path, "--id", "order-{n}", "--type", "order.created", "--count", "10000", "--interval", interval)
		producers.Go(func() { _ = send.Run() }) // cancelling ctx kills it
	}
	d.runBrowserScenario("outage", d.admin)
}
