package operations

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"backstop.dev/shared/admin"
)

const monitoringDirectory = repositoryRoot + "/deploy/monitoring/"

func scrapeAfterTraffic(t *testing.T, events int) string {
	good := newTrigger("good", startSubscriber(t, respondWith(http.StatusAccepted, "")), nil)
	bad := newTrigger("bad", startSubscriber(t, respondWith(http.StatusBadGateway, "")), fields{"retry": 1, "backoffDelay": "PT0.01S"})
	d := startDispatcher(t, nil, ordersBroker, good, bad, newTrigger("paused", "http://127.0.0.1:1", fields{"enabled": false}))
	d.sendEvents("--count", fmt.Sprint(events), "--type", "type-{n}", "--source", "/source-{n}")
	d.waitForParked(bad, int64(events))
	d.waitForStatus(good, "deliveries", func(status admin.Subscription) bool { return status.Counts.Delivered == uint64(events) })
	_, text := sendRequest(t, http.DefaultClient, http.MethodGet, d.admin+"/metrics", "")
	return text
}

func TestMetricsCountExactlyAndDoNotGrowWithEvents(t *testing.T) {
	few, many := scrapeAfterTraffic(t, 1), scrapeAfterTraffic(t, 50)
	if a, b := strings.Count(few, "\n"), strings.Count(many, "\n"); a != b {
		t.Errorf("%d lines after one event, and %d after 50", a, b)
	}
	for _, expected := range []string{
		`backstop_ingress_requests_total{http_response_status_code="202"} 50`,
		`backstop_topic_events_total{.*name="orders".*result="accepted"} 50`,
		`backstop_delivered_events_total{.*name="good".*} 50`,
		`backstop_failed_attempts_total{.*name="bad".*} 100`,
		`backstop_given_up_events_total{reason="exhausted".*name="bad".*} 50`,
		`backstop_parked_events{.*name="bad".*} 50`,
		`backstop_subscription_failing{.*name="bad".*} 1`,
		`backstop_subscription_paused{.*name="paused".*} 1`,
		`backstop_backlog_events{.*name="paused".*} 50`,
		`kn_eventing_dispatch_duration_seconds_count{kn_broker_name="orders".*name="bad".*class="5xx"} 100`,
	} {
		if !regexp.MustCompile("(?m)^" + expected + "$").MatchString(many) {
			t.Errorf("no line matches %s", expected)
		}
	}
}

func TestPromtoolAcceptsMetricsRulesAndDashboard(t *testing.T) {
	promtool, scraped := findTool(t, "promtool"), scrapeAfterTraffic(t, 1)
	lint := exec.Command(promtool, "check", "metrics")
	lint.Stdin = strings.NewReader(scraped)
	runCommand(t, lint)
	runCommand(t, exec.Command(promtool, "check", "rules", monitoringDirectory+"alerts.yaml"))
	runCommand(t, exec.Command(promtool, "test", "rules", "testdata/alerts_test.yaml"))

	// promtool parses the dashboard's queries if they are given as rules.
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	requireNoError(t, json.Unmarshal([]byte(readFile(t, monitoringDirectory+"dashboard.json")), &dashboard))
	var rules []fields
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules = append(rules, fields{"record": fmt.Sprint("query", len(rules)), "expr": strings.ReplaceAll(target.Expr, "$__rate_interval", "1m")})
		}
	}
	encoded, err := json.Marshal(fields{"groups": []fields{{"name": "dashboard", "rules": rules}}})
	requireNoError(t, err)
	path := filepath.Join(t.TempDir(), "rules.yaml")
	requireNoError(t, os.WriteFile(path, encoded, 0o600))
	if text := runCommand(t, exec.Command(promtool, "check", "rules", path)); len(rules) == 0 {
		t.Errorf("the dashboard has no query: %s", text)
	}
}

func TestRulesDashboardAndManualNameRealMetrics(t *testing.T) {
	scraped, manual := scrapeAfterTraffic(t, 1), readFile(t, repositoryRoot+"/docs/operations.md")
	for _, name := range regexp.MustCompile(`\b(backstop|kn_eventing)_[a-z_]+`).FindAllString(readFile(t, monitoringDirectory+"alerts.yaml")+readFile(t, monitoringDirectory+"dashboard.json"), -1) {
		if !strings.Contains(scraped, "\n"+name+"{") {
			t.Errorf("%s is used, and not exported", name)
		}
	}
	for _, family := range regexp.MustCompile(`# TYPE ((?:backstop|kn)_\w+)`).FindAllStringSubmatch(scraped, -1) {
		if !strings.Contains(manual, "`"+family[1]+"`") {
			t.Errorf("%s is not in the manual", family[1])
		}
	}
}

func readFile(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	requireNoError(t, err)
	return string(text)
}
