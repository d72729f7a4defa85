package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"backstop.dev/shared/admin"
)

// testDispatcher is a running serve command. The subscriber of its Trigger shop/billing
// responds with the HTTP status in each event's subject, until healthy is set.
type testDispatcher struct {
	*testing.T
	manifest, subscriber, ingress, admin string
	healthy                              atomic.Bool
	requests                             atomic.Int64
}

const controlSequences = "\x1b[2J\x1b]0;title\a\u009b31m\u202e\r"

func startDispatcher(t *testing.T, extraManifests string, flags ...string) *testDispatcher {
	d := &testDispatcher{T: t, manifest: filepath.Join(t.TempDir(), "shop.yaml")}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d.requests.Add(1)
		if status, err := strconv.Atoi(r.Header.Get("Ce-Subject")); err == nil && !d.healthy.Load() {
			http.Error(w, "no"+controlSequences, status)
		}
	}))
	t.Cleanup(server.Close)
	d.subscriber = server.URL
	d.writeManifest(d.formatTrigger("shop", "billing") + extraManifests)
	log, _ := startCommand(t, append(flags, "serve", "-f", d.manifest, "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--data-dir", t.TempDir(), "--shutdown-timeout", "1s")...)
	d.ingress, d.admin = "http://"+log.waitForMatch(t, `listen=(\S+) `)+"/shop/orders", log.waitForMatch(t, `admin=(\S+) `)
	d.waitForOutput("get trigger/shop/billing", "State: +active")
	return d
}

func formatBroker(namespace string) string {
	return fmt.Sprintf("---\n{apiVersion: eventing.knative.dev/v1, kind: Broker, metadata: {namespace: %s, name: orders, annotations: {eventing.knative.dev/broker.class: InMemory}}}\n", namespace)
}

func formatTrigger(namespace, name, url string) string {
	return fmt.Sprintf("---\n{apiVersion: eventing.knative.dev/v1, kind: Trigger, metadata: {namespace: %s, name: %s}, spec: {broker: orders, subscriber: {uri: '%s'}, delivery: {retry: 0}}}\n", namespace, name, url)
}

func (d *testDispatcher) formatTrigger(namespace, name string) string {
	return formatTrigger(namespace, name, d.subscriber)
}

func (d *testDispatcher) writeManifest(resources string) {
	if err := os.WriteFile(d.manifest+".new", []byte(formatBroker("shop")+resources), 0o600); err != nil {
		d.Fatal(err)
	}
	if err := os.Rename(d.manifest+".new", d.manifest); err != nil {
		d.Fatal(err)
	}
}

func (d *testDispatcher) runAdminCommand(stdin, line string) (string, int) {
	return runCommand(d.T, stdin, append(strings.Fields(line), "--admin", d.admin)...)
}

func (d *testDispatcher) assertExit(status int, stdin, line, pattern string) string {
	d.Helper()
	out, actual := d.runAdminCommand(stdin, line)
	if actual != status || !regexp.MustCompile(pattern).MatchString(out) {
		d.Fatalf("%s: expected exit %d and %s, got %d and:\n%.4000s", line, status, pattern, actual, out)
	}
	return out
}

func (d *testDispatcher) assertOutput(line, pattern string) string {
	d.Helper()
	return d.assertExit(0, "", line, pattern)
}

func (d *testDispatcher) assertError(line, pattern string) {
	d.Helper()
	d.assertExit(1, "", line, pattern)
}

func (d *testDispatcher) waitForOutput(line, pattern string) {
	d.Helper()
	for deadline := time.Now().Add(50 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if out, _ := d.runAdminCommand("", line); regexp.MustCompile(pattern).MatchString(out) {
			return
		}
	}
	d.assertOutput(line, pattern)
}

func (d *testDispatcher) parkEvents(n int, status, eventType string) {
	d.Helper()
	mustSend(d.T, d.ingress, "--mode", "batch", "-n", strconv.Itoa(n), "--subject", status, "-t", eventType)
}

func (d *testDispatcher) listParked(flags string) (page admin.ParkedPage) {
	d.Helper()
	if err := json.NewDecoder(strings.NewReader(d.assertOutput("dead list billing -o json "+flags, ""))).Decode(&page); err != nil {
		d.Fatal(err)
	}
	return page
}

func TestPauseResumeAndReplay(t *testing.T) {
	t.Parallel()
	d := startDispatcher(t, "")
	d.assertOutput("pause billing", "Trigger shop/billing is paused")
	mustSend(t, d.ingress, "-n", "10")
	d.assertOutput("get billing", `(?s)10 in the backlog.*Enabled +False +Paused.*Ready +False +Paused.*History:.*false \(paused\)`)
	d.assertOutput("get", `shop/billing +Trigger +orders +paused +0 +10 +0 +0`)
	d.assertOutput("replay billing --from 8", "(?s)3 stored events.*may have been skipped.*It is paused")
	d.assertOutput("replay billing --from 1h --wait=false", "10 stored events")
	d.assertOutput("resume shop/billing", "is resumed")
	d.waitForOutput("get billing", "0 in the backlog.*\n.* 10 delivered")

	d.assertOutput("replay billing --from 3 --to 6", "(?s)4 stored events from 3 to 6.*caught up.*It stops at 6")
	if actual := d.requests.Load(); actual != 14 {
		t.Errorf("%d requests after the window, expected 14", actual)
	}
	d.assertOutput("get billing", "(?s)State: +ended.*End position: +6")
	d.assertOutput("resume billing", "no longer stops at 6, with 4 events to deliver")
	d.waitForOutput("get billing", "18 delivered")
	d.assertOutput("resume billing", "was not paused")
	d.assertOutput("pause billing -o json", `"paused": true`)

	d.assertError("replay billing", "give --from")
	d.assertError("replay billing --from soon", `"soon" is not a position.*an age such as 2h`)
	d.assertError("replay billing --from 1h --to 2h", "is after the end")
	d.assertError("replay billing --from +2h", "is in the future")
}

func TestNameResolution(t *testing.T) {
	t.Parallel()
	const unreachableURL = "http://127.0.0.1:1"
	d := startDispatcher(t, formatBroker("default")+formatBroker("lab")+formatTrigger("shop", "orders", unreachableURL)+
		formatTrigger("lab", "billing", unreachableURL)+formatTrigger("lab", "audit", unreachableURL)+formatTrigger("default", "audit", unreachableURL))
	d.assertError("pause billing", "names 2 resources(?s).*trigger/shop/billing")
	d.assertOutput("get audit", "Name: +Trigger default/audit")
	d.assertOutput("get trigger/audit", "Name: +Trigger default/audit")
	d.assertError("get shop/orders", "(?s)broker/shop/orders.*trigger/shop/orders")
	d.assertOutput("get Broker/shop/orders -o json", `"backend": "inmemory"`)
	d.waitForOutput("pause shop/orders", "Trigger shop/orders is paused")
	d.assertError("pause lab/orders", "Broker lab/orders is not a Subscription or Trigger")
	d.assertError("pause /audit", "no Subscription or Trigger is named")
	d.assertError("pause a b", "usage: backstop pause NAME")
	d.assertError("get -o yaml", "expected text or json")
	if out, _ := runCommand(t, "", "__complete", "pause", "--admin", d.admin, ""); !strings.Contains(out, "lab/audit\nlab/billing\nshop/billing\nshop/orders\n") {
		t.Errorf("completions:\n%s", out)
	}
}

func TestParkedEventsArePagedFilteredRedrivenAndPurged(t *testing.T) {
	t.Parallel()
	d := startDispatcher(t, "")
	d.assertOutput("dead list billing", "No events are parked")
	d.parkEvents(150, "503", "order.created")
	d.waitForOutput("get billing", "150 parked")
	between := time.Now().Format(time.RFC3339Nano)
	d.parkEvents(20, "422", "order.refunded")
	d.parkEvents(5, "500", "user.created")
	d.waitForOutput("get billing", "175 parked")

	first := d.listParked("")
	if rest := d.listParked("--after " + first.Next); len(first.Items) != 100 || len(rest.Items) != 75 || rest.Next != "" {
		t.Errorf("pages of %d and %d, and then %q", len(first.Items), len(rest.Items), rest.Next)
	}
	for flags, expected := range map[string]int{
		"": 175, "--status 503": 150, "--status 5xx": 155, "--status none": 0, "--type order.*": 170, "--type order": 0, "--reason refused": 20,
		"--since " + between: 25, "--until " + between: 150, "--since 1h --status 5xx --type user.created": 5,
	} {
		if actual := len(d.listParked("--all " + flags).Items); actual != expected {
			t.Errorf("%s lists %d, expected %d", flags, actual, expected)
		}
	}
	d.assertOutput("dead list billing --limit 2", `(?s)ID +FAILED.*exhausted +1 +503 no.*--after 2 `)
	d.assertError("dead list billing --status 5", "is not a status")
	d.assertError("dead list billing --reason tired", "is not a reason")
	d.assertError("dead show billing 999", "no parked event has the ID 999")
	d.assertError("dead redrive billing", "give either IDs")
	d.assertError("dead purge billing 1 --all", "give either IDs")
	d.assertError("dead purge billing --all --yes --type=", "--type is empty")
	response, err := http.Post("http://"+d.admin+"/api/v1/subscriptions/Trigger/shop/billing/purge", "application/json", strings.NewReader(`{"all": true, "filter": {"typ": "x"}}`))
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	if response.StatusCode != http.StatusBadRequest {
		t.Errorf("a misspelt filter got %s", response.Status)
	}

	d.assertError("dead purge billing --all", "Delete 175 parked events(?s).*nothing was deleted")
	d.assertExit(1, "n\n", "dead purge billing --all", "nothing was deleted")
	d.assertExit(0, "y\n", "dead purge billing --type user.created", "Delete 5 parked events(?s).*Purged 5 parked events")
	d.assertOutput("dead redrive billing --all", "Redrove 170 parked events")
	d.waitForOutput("get billing", "0 in the backlog, 0 waiting to be retried, 170 parked\n.*345 failed attempts")

	d.healthy.Store(true)
	id := d.listParked("--status 503").Items[0].ID
	d.assertError("dead redrive billing "+id+" "+id+" 9999", "(?s)Redrove 1 parked event of.*no parked event has the ID 9999")
	d.assertOutput("dead redrive billing --status 422 -o json", `"count": 20`)
	d.waitForOutput("get billing", "149 parked\n.* 21 delivered")
	d.assertOutput("dead purge billing --all -y", "Purged 149")
}

func TestEveryCommandEscapesControlCharacters(t *testing.T) {
	t.Parallel()
	d := startDispatcher(t, "")
	const attribute = "<b>\u202e"
	mustSend(t, d.ingress, "--subject", "400", "--id", attribute, "-t", attribute, "-d", controlSequences+"\nID: forged")
	d.waitForOutput("get billing", "1 parked")
	for _, line := range []string{"get", "get billing", "dead list billing", "dead show billing 1", "dead show billing --all"} {
		for _, format := range []string{"text", "json"} {
			out := d.assertOutput(line+" -o "+format, `no\\(x1b|u001b)\[2J`)
			if strings.ContainsAny(out, "\x1b\a\u009b\u202e\r") || strings.Contains(out, "\nID: forged") || format == "json" && !json.Valid([]byte(out)) {
				t.Errorf("%s -o %s: %q", line, format, out)
			}
		}
	}
	if out := d.assertOutput("dead show billing 1 --data", ""); out != controlSequences+"\nID: forged" {
		t.Errorf("the data is %q", out)
	}
}

func TestCommandsReportConnectionErrors(t *testing.T) {
	t.Parallel()
	log, _ := startCommand(t, "serve", "-f", "../../examples/broker.yaml", "--resolve", "billing=http://127.0.0.1:1,audit=http://127.0.0.1:1",
		"--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--data-dir", t.TempDir(), "--admin-token", "open-sesame")
	d := &testDispatcher{T: t, admin: log.waitForMatch(t, `admin=(\S+) `)}
	d.assertError("get", "the admin token is missing or wrong")
	d.assertOutput("get --admin-token open-sesame", "default/billing")
	d.assertError("get --admin-token-file "+os.DevNull, "not empty")
	d.admin = log.waitForMatch(t, `listen=(\S+) `)
	d.assertError("get", "is not an admin address")
	d.admin = "http://user:hunter2@127.0.0.1:1"
	d.assertError("get", `^backstop: cannot reach a dispatcher at 127.0.0.1:1: dial tcp [^@]*$`)
}

func TestVersionAndCompletion(t *testing.T) {
	for line, expected := range map[string]string{"version": "backstop " + buildVersion(), "completion bash": "__start_backstop", "completion zsh": "#compdef backstop"} {
		if out, status := runCommand(t, "", strings.Fields(line)...); status != 0 || !strings.Contains(out, expected) {
			t.Errorf("%s: exit %d:\n%.200s", line, status, out)
		}
	}
}

func TestCommandsReportAnUnavailableBackend(t *testing.T) {
	t.Parallel()
	manifest := filepath.Join(t.TempDir(), "durable.yaml")
	resources := strings.Replace(formatBroker("shop"), "InMemory", "NatsJetStreamBroker", 1) + formatTrigger("shop", "billing", "http://127.0.0.1:1")
	if err := os.WriteFile(manifest, []byte(resources), 0o600); err != nil {
		t.Fatal(err)
	}
	log, _ := startCommand(t, "serve", "-f", manifest, "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--nats-url", "nats://user:hunter2@127.0.0.1:1")
	d := &testDispatcher{T: t, admin: log.waitForMatch(t, `admin=(\S+) `)}
	d.waitForOutput("get", `unavailable +0 +\? +\? +\? +cannot connect`)
	output := d.assertOutput("get billing", `Enabled +Unknown.*\n +Ready +False +Unavailable`)
	d.assertError("pause billing", "cannot connect")
	d.assertError("dead list billing", "cannot connect")
	d.assertError("purge", "the list is incomplete")
	if all := output + log.String(); strings.Contains(all, "hunter2") {
		t.Errorf("the password is shown:\n%s", all)
	}
}

func TestDeliveriesToTheAdminAddressAreRejected(t *testing.T) {
	t.Parallel()
	d := startDispatcher(t, "")
	pause := "http://" + d.admin + "/api/v1/subscriptions/Trigger/shop/billing/pause"
	d.writeManifest(d.formatTrigger("shop", "billing") + formatBroker("lab") + formatTrigger("lab", "caller", pause))
	d.waitForOutput("get caller", "State: +active")
	mustSend(t, strings.Replace(d.ingress, "/shop/", "/lab/", 1))
	d.waitForOutput("get caller", "1 parked|1 delivered")
	d.assertOutput("get billing", "State: +active")
	d.assertOutput("dead list caller", "refused +1 +403")
}
