package manifest_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"backstop.dev/shared/apis/apistest"
	"backstop.dev/shared/backoff"
	"backstop.dev/shared/manifest"
	"backstop.dev/shared/model"
	"backstop.dev/shared/resolve"
)

const channel = `apiVersion: messaging.knative.dev/v1
kind: Channel
metadata:
  name: orders
`

const subscription = `apiVersion: messaging.knative.dev/v1
kind: Subscription
metadata:
  name: billing
spec:
  channel: {apiVersion: messaging.knative.dev/v1, kind: Channel, name: orders}
  subscriber:
    ref: {apiVersion: v1, kind: Service, name: billing}
`

const capped = `  delivery:
    retry: 100
    backoffPolicy: exponential
    backoffDelay: PT1S
    backoffMax: PT10M
`

// validManifest has backoffMax on line 18.
const validManifest = channel + "---\n" + subscription + capped

const gateOff = `---
{apiVersion: v1, kind: ConfigMap, metadata: {name: config-features, namespace: knative-eventing}, data: {delivery-backoff-max: disabled}}
`

func newLoader(t testing.TB) *manifest.Loader {
	services, err := resolve.ParseServices([]string{"billing=http://127.0.0.1:9090/in/", "bank/billing=https://127.0.0.1:9091"})
	if err != nil {
		t.Fatal(err)
	}
	return &manifest.Loader{Kinds: apistest.Kinds, Services: services}
}

func files(text string) []manifest.File {
	return []manifest.File{{Name: "app.yaml", Data: []byte(text)}}
}

func load(t testing.TB, text string) *manifest.Result {
	return newLoader(t).Load(t.Context(), files(text))
}

func mustLoad(t testing.TB, text string) *model.Model {
	t.Helper()
	result := load(t, text)
	if result.Model == nil {
		t.Fatalf("rejected: %v", result.Diagnostics)
	}
	return result.Model
}

func TestACappedPolicyWorksSetDirectlyOrInherited(t *testing.T) {
	broker := strings.NewReplacer("messaging", "eventing", "Channel", "Broker").Replace(channel)
	const trigger = `apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata: {name: billing}
spec:
  broker: orders
  subscriber: {ref: {apiVersion: v1, kind: Service, name: billing}}
`
	expected := backoff.Schedule{Retries: 100, Policy: backoff.Exponential, Delay: time.Second, Max: 10 * time.Minute}
	for _, text := range []string{
		validManifest, channel + "spec:\n" + capped + "---\n" + subscription,
		broker + "---\n" + trigger + capped, trigger + "---\n" + broker + "spec:\n" + capped,
	} {
		s := mustLoad(t, text).Topics[0].Subscriptions[0]
		if s.Delivery.Backoff != expected || s.Subscriber.URL != "http://127.0.0.1:9090/in/" {
			t.Errorf("got %+v to %s from\n%s", s.Delivery.Backoff, s.Subscriber.URL, text)
		}
	}
}

func toJSON(t *testing.T, text string) string {
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestEquivalentEncodingsLoadTheSameModel(t *testing.T) {
	item := func(text string) string {
		return "- " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n  ") + "\n"
	}
	wide := []byte{}
	for _, unit := range utf16.Encode([]rune("\ufeff" + validManifest)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	first, second := toJSON(t, channel), toJSON(t, subscription+capped)
	expected := mustLoad(t, validManifest)
	for name, text := range map[string]string{
		"byte-order mark":  "\ufeff" + validManifest,
		"UTF-16":           string(wide),
		"CRLF":             strings.ReplaceAll(validManifest, "\n", "\r\n"),
		"comments":         "# top\n" + strings.ReplaceAll(validManifest, "\n", " # note\n"),
		"empty documents":  "---\n---\n# nothing\n---\nnull\n---\n" + validManifest + "...\n---\n",
		"no final newline": strings.TrimSpace(validManifest),
		"List":             "apiVersion: v1\nkind: List\nmetadata: {resourceVersion: ''}\nitems:\n" + item(channel) + item(subscription+capped),
		"typed list":       "apiVersion: messaging.knative.dev/v1\nkind: ChannelList\nitems: [{metadata: {name: orders}}]\n---\n" + subscription + capped,
		"JSON stream":      "\ufeff" + first + "\r\n\t" + second,
		"JSON List":        `{"apiVersion": "v1", "kind": "List", "items": [` + first + "," + second + "]}",
		"JSON as YAML":     first + "\n---\n" + second,
		"JSON escapes":     strings.Replace(first, `"metadata":{`, `"metadata":{"annotations":{"a":"\ud83d\ude42\/"},`, 1) + second,
		"anchors":          strings.Replace(validManifest, "    retry: 100\n", "    <<: [&a {retry: 100, backoffMax: PT1S}, *a]\n", 1),
		"YAML 1.1 boolean": validManifest + "    enabled: yes\n",
		"a cluster export": strings.Replace(validManifest, "metadata:\n", "status: {address: {url: 'http://x'}, newer: 1}\nmetadata:\n  creationTimestamp: 2030-01-01T00:00:00Z\n", 1),
		"other kinds":      validManifest + "---\n{apiVersion: apps/v1, kind: Deployment, spec: 1}\n---\n{apiVersion: operators.coreos.com/v1alpha1, kind: Subscription}\n",
	} {
		result := load(t, text)
		if diff := cmp.Diff(expected, result.Model); diff != "" || len(result.Diagnostics) != result.Count(manifest.Skipped) {
			t.Errorf("%s: %v\n%s", name, result.Diagnostics, diff)
		}
	}
}

// assertDiagnostics compares result.Diagnostics with the starts of their lines, after the file's name.
func assertDiagnostics(t *testing.T, result *manifest.Result, expected ...string) {
	t.Helper()
	ok := len(result.Diagnostics) == len(expected) && (result.Model == nil) == (result.Count(manifest.Error) > 0)
	for i := 0; ok && i < len(expected); i++ {
		ok = strings.HasPrefix(result.Diagnostics[i].String(), "app.yaml:"+expected[i])
	}
	if !ok {
		t.Errorf("got  %q\nexpected %q", result.Diagnostics, expected)
	}
}

func TestErrorsHaveFileLineAndField(t *testing.T) {
	const at = "error: Subscription default/billing: "
	for _, c := range []struct{ from, to, expected string }{
		{"PT10M", "PT0S", "18: " + at + "spec.delivery.backoffMax: must be positive"},
		{"PT10M", "-PT1S", "18: " + at + "spec.delivery.backoffMax: must be positive"},
		{"PT10M", "10m", "18: " + at + `spec.delivery.backoffMax: "10m" is not an ISO 8601 duration: write PT10M`},
		{"PT10M", "600", "18: " + at + "spec.delivery.backoffMax: expected a string"},
		{"PT10M\n", "PT10M\n" + gateOff, "18: " + at + "spec.delivery.backoffMax: not allowed: delivery-backoff-max is disabled"},
		{"backoffMax", "backofMax", "18: " + at + "spec.delivery.backofMax: unknown field; did you mean backoffMax?"},
		{"retry: 100", "retry: 2147483648", "15: " + at + "spec.delivery.retry: expected an integer up to 2147483647"},
		{"retry: 100", "retry: .inf", "15: error: .inf is not a finite number"},
		{"backoffMax", "retry", `18: error: "retry" is set twice`},
		{"    retry", "\tretry", "15: error: not YAML"},
		{"apiVersion", "@apiVersion", "1: error: not YAML"},
		{"PT10M", "caf\xe9", "18: error: not UTF-8"},
		{"PT10M", "{{ .Values.cap }}", "18: error: a key must be text"},
		{"  name: billing\n", "  name: billing\n  annotations:\n    delivery.backstop.dev/tll: PT1S\n", "11: " + at + "metadata.annotations[delivery.backstop.dev/tll]: unknown delivery field; did you mean ttl?"},
		{"  name: billing\n", "  name: ../billing\n", "9: error: Subscription default/../billing: metadata.name: Invalid value"},
		{"  name: billing\n", "  labels: {}\n", "8: error: Subscription: metadata.name: is required"},
		{"name: orders}", "name: order}", "11: " + at + "spec.channel.name: there is no Channel default/order"},
		{"{apiVersion: v1, kind: Service, name: billing}", "billing", "13: " + at + "spec.subscriber.ref: expected a mapping"},
		{"kind: Subscription", "kind: Subscriptions", "7: error: Subscriptions default/billing: kind: unknown kind; did you mean Subscription?"},
		{"v1\nkind: Channel", "v1beta1\nkind: Channel", "1: error: Channel default/orders: apiVersion: must be messaging.knative.dev/v1"},
		{"kind: Channel\n", "", "1: error: kind: is required"},
		{"---\n", "---\n" + channel + "---\n", "9: error: Channel default/orders: metadata.name: already defined at app.yaml:1"},
		{"---\n", "--- {apiVersion: v1, kind: Lists}\n---\n", "5: error: Lists: kind: unknown kind; did you mean List?"},
		{"kind: Channel\n", "kind: Ｃhannel\n", "2: error: Ｃhannel default/orders: kind: unknown kind"},
		{"---\n", "---\njust text\n---\n", "6: error: expected a resource"},
		{"backoffMax", `"\e[2J"`, "18: " + at + `spec.delivery.\x1b[2J: unknown field`},
	} {
		text := strings.Replace(validManifest, c.from, c.to, 1)
		assertDiagnostics(t, load(t, text), c.expected)
		assertDiagnostics(t, load(t, "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")), c.expected)
	}
}

func TestAMalformedURLIsNotRepeated(t *testing.T) {
	for _, uri := range []string{"http://user:hunter2/x@127.0.0.1", "http://user:hunter2%@127.0.0.1"} {
		result := load(t, strings.Replace(validManifest, "ref: {apiVersion: v1, kind: Service, name: billing}", "uri: "+uri, 1))
		assertDiagnostics(t, result, "13: error: Subscription default/billing: spec.subscriber.uri: ")
		if text := fmt.Sprint(result.Diagnostics); strings.Contains(text, "hunter2") {
			t.Errorf("the password is shown: %s", text)
		}
	}
}

func TestEveryErrorIsReportedAtOnce(t *testing.T) {
	text := strings.NewReplacer("name: orders}", "name: other}", "100", "many", "exponential", "fast", "backoffDelay", "delay", "PT10M", "PT0S").Replace(validManifest)
	assertDiagnostics(t, load(t, text), "11: error", "15: error", "16: error", "17: error", "18: error")
}

func TestErrorsInJSONHaveLines(t *testing.T) {
	const text = "{\"apiVersion\": \"v1\", \"kind\": \"List\", \"items\": [\n{\"apiVersion\": \"eventing.knative.dev/v1\", \"kind\": \"Broker\",\n" +
		"\"metadata\": {\"name\": \"b\"}, \"spec\": {\"delivery\":\n{\"backoffMax\": \"PT0S\"}}}]}"
	assertDiagnostics(t, load(t, text), "4: error: Broker default/b: spec.delivery.backoffMax")
	cut := newLoader(t).Load(t.Context(), []manifest.File{{Name: "app.json", Data: []byte(text[:len(text)-3])}})
	if got := fmt.Sprint(cut.Diagnostics); !strings.HasPrefix(got, "[app.json:4: error: not JSON") {
		t.Errorf("got %s", got)
	}
}

func TestARunningResourceKeepsItsFieldWhenTheGateIsDisabled(t *testing.T) {
	loader := newLoader(t)
	assertDiagnostics(t, loader.Load(t.Context(), files(validManifest)))
	result := loader.Load(t.Context(), files(strings.Replace(validManifest, "100", "99", 1)+gateOff))
	assertDiagnostics(t, result, "18: warning")
	if s := result.Model.Topics[0].Subscriptions[0].Delivery.Backoff; s.Max != 10*time.Minute || s.Retries != 99 {
		t.Errorf("got %+v", s)
	}
	assertDiagnostics(t, loader.Load(t.Context(), files(strings.Replace(validManifest, "name: billing\n", "name: newcomer\n", 1)+gateOff)), "18: error")
}

func TestUnsupportedFeaturesAreRejected(t *testing.T) {
	for _, setting := range []string{"authentication-oidc: enabled", "transport-encryption: strict", "delivery-backoff-max: disable", "delivery-backof-max: disabled"} {
		key, _, _ := strings.Cut(setting, ":")
		assertDiagnostics(t, load(t, strings.Replace(gateOff, "delivery-backoff-max: disabled", setting, 1)), "2: error: ConfigMap knative-eventing/config-features: data["+key+"]")
	}
}

func TestAliasesAndNestingAreBounded(t *testing.T) {
	aliasBomb := "a0: &a0 [" + strings.Repeat("x", 1000) + "]\n"
	for i := range 20 {
		aliasBomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	assertDiagnostics(t, load(t, aliasBomb), "1: error: aliases expand past the size limit")
	assertDiagnostics(t, load(t, "a: &a [*a]"), "1: error: nested more than")
	assertDiagnostics(t, load(t, `{"a":`+strings.Repeat("[", 5000)+strings.Repeat("]", 5000)+"}"), "1: error: nested more than")
}

func generateResources(n int) string {
	var text strings.Builder
	text.WriteString(channel)
	for i := range n - 1 {
		text.WriteString("---\n" + strings.Replace(subscription, "billing", fmt.Sprint("s", i), 1) + capped)
	}
	return text.String()
}

func TestAllocationsGrowLinearly(t *testing.T) {
	allocations := func(text string) float64 { return testing.AllocsPerRun(1, func() { load(t, text) }) }
	for _, ceiling := range []string{"PT10M", "invalid"} {
		small, large := strings.ReplaceAll(generateResources(100), "PT10M", ceiling), strings.ReplaceAll(generateResources(1000), "PT10M", ceiling)
		if ratio := allocations(large) / allocations(small); ratio > 12 {
			t.Errorf("%s: ten times the resources take %.1f times the allocations", ceiling, ratio)
		}
	}
}

func BenchmarkLoad10000Resources(b *testing.B) {
	text := generateResources(10_000)
	for b.Loop() {
		mustLoad(b, text)
	}
}

func FuzzLoad(f *testing.F) {
	for _, seed := range []string{validManifest, validManifest + gateOff, sameNameTopics, brokerOnDisks, `{"kind": "List", "apiVersion": "v1", "items": [null, {}]}`, "a: &a {<<: *a}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		result := load(t, text)
		if (result.Model == nil) != (result.Count(manifest.Error) > 0) {
			t.Errorf("the model is %v with diagnostics %v", result.Model, result.Diagnostics)
		}
	})
}
