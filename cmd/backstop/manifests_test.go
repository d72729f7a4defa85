package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"backstop.dev/shared/manifest"
)

// formatBrokerWithDelivery returns a Broker with a delivery, on line 4, and a Trigger that inherits it.
func formatBrokerWithDelivery(delivery string) string {
	return `apiVersion: eventing.knative.dev/v1
kind: Broker
metadata: {name: orders, annotations: {eventing.knative.dev/broker.class: InMemory}}
spec: {delivery: {` + delivery + `}}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata: {name: billing}
spec:
  broker: orders
  subscriber: {ref: {apiVersion: v1, kind: Service, name: billing}}
`
}

func TestValidate(t *testing.T) {
	for _, c := range []struct {
		delivery, flag string
		status         int
		expected       string
	}{
		{"retry: 100, backoffMax: PT10M", "--strict", 0, "Valid: 2 resources, 0 warnings.\n"},
		{"backoffMax: PT0S", "-R", 1, "stdin:4: error: Broker default/orders: spec.delivery.backoffMax: must be positive, got PT0S\nNot valid: 1 error, 0 warnings.\n"},
		{"retry: 100", "-R", 0, "stdin:9: warning: Trigger default/billing: spec.delivery: waits grow past a day"},
		{"retry: 100", "--strict", 1, "Valid: 2 resources, 1 warning.\n"},
	} {
		if out, status := runCommand(t, formatBrokerWithDelivery(c.delivery), "validate", c.flag, "-f", "-"); status != c.status || !strings.Contains(out, c.expected) {
			t.Errorf("%s %s: exit %d:\n%s", c.delivery, c.flag, status, out)
		}
	}
	out, _ := runCommand(t, formatBrokerWithDelivery("retries: 1"), "validate", "-f", "-", "-o", "json")
	var diagnostics []manifest.Diagnostic
	if err := json.Unmarshal([]byte(out), &diagnostics); err != nil || len(diagnostics) != 1 || diagnostics[0].Line != 4 || diagnostics[0].Field != "spec.delivery.retries" {
		t.Errorf("%v: %s", err, out)
	}
}

func TestValidateReportsUnsupportedInMemorySettings(t *testing.T) {
	text := strings.Replace(formatBrokerWithDelivery(""), "InMemory}", `InMemory, messaging.knative.dev/async-handler: "false"}`, 1)
	if out, status := runCommand(t, text, "validate", "-f", "-"); status != 1 || !strings.Contains(out, "async-handler]: can only be") {
		t.Errorf("exit %d:\n%s", status, out)
	}
	text = strings.Replace(formatBrokerWithDelivery(""), "delivery: {}", "config: {apiVersion: v1, kind: ConfigMap, name: c}", 1)
	if out, status := runCommand(t, text, "validate", "-f", "-"); status != 0 || !strings.Contains(out, "spec.config: has no effect") {
		t.Errorf("exit %d:\n%s", status, out)
	}
}

func TestSchedule(t *testing.T) {
	for delivery, fragments := range map[string][]string{
		"retry: 100, backoffDelay: PT1S, backoffMax: PT10M": {
			"Trigger default/billing", "10 8m 32s 17m 3s 8m 32s 17m 3s 11 10m 27m 3s 17m 4s 34m 7s", "... 100 10m 15h 17m 3s over 292 years", "Backend inmemory:",
		},
		"retry: 2147483647, backoffPolicy: linear, backoffDelay: PT1S, backoffMax: PT1H, ttl: PT10S": {
			"1 0s 0s 0s 0s 2 1s 1s 1s 1s", "... 3601 1h 75d 30m 1h 75d 30m ... 2147483647 1h over 292 years 68y 35d 3h", "before retry 5.",
		},
		"retry: 2, backoffDelay: PT0.025S": {"RETRY WAIT TOTAL 1 25ms 25ms 2 50ms 75ms The"},
		"retry: 0":                         {"No retries"},
	} {
		out, status := runCommand(t, formatBrokerWithDelivery(delivery), "schedule", "-f", "-")
		for _, expected := range fragments {
			if status != 0 || strings.Count(out, "\n") > 50 || !strings.Contains(strings.Join(strings.Fields(out), " "), expected) {
				t.Errorf("exit %d, expected %q in:\n%s", status, expected, out)
			}
		}
	}
	if out, _ := runCommand(t, "", "schedule", "--retry", "500", "--backoff-max", "1s", "--all"); strings.Contains(out, "...") || strings.Count(out, "\n") < 500 {
		t.Errorf("--all left out rows:\n%s", out)
	}
}

func TestServeAppliesValidEditsAndRejectsInvalidOnes(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writeManifest := func(text string) {
		if err := os.WriteFile(filepath.Join(dir, "app.yaml"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	const policy = "retry: 100, backoffPolicy: exponential, backoffDelay: PT1S, backoffMax: PT10M"
	sink, subscriber, _ := startSink(t, "--fail-first", "1")
	writeManifest(formatBrokerWithDelivery(policy) + "---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}}")
	serve, _ := startCommand(t, "serve", "-f", dir, "--resolve", "billing="+subscriber, "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0")
	ingress := fmt.Sprintf("http://%s/default/orders", serve.waitForMatch(t, `listen=(\S+) `))
	serve.waitForMatch(t, "skipped: Deployment default/web")

	writeManifest(formatBrokerWithDelivery("backoffMax: PT0S"))
	serve.waitForMatch(t, `(?s)app.yaml:4: error.*edit rejected`)
	mustSend(t, ingress, "--id", "first")
	sink.waitForMatch(t, `202  attempt 2 +\+[1-9][0-9.]*s .* id=first`)

	writeManifest(strings.Replace(formatBrokerWithDelivery(policy), "subscriber: {", "subscriber: {uri: /moved, ", 1))
	for n := 0; !strings.Contains(sink.String(), "/moved"); n++ {
		mustSend(t, ingress, "--id", fmt.Sprint("probe", n))
		sink.waitForMatch(t, fmt.Sprintf(`202 .* id=probe%d\n`, n))
	}
}
