package apis_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/apis/apistest"
	"backstop.dev/shared/apis/strict"
	"backstop.dev/shared/backoff"
	"backstop.dev/shared/model"
)

// parseDeclared reads delivery fields, with annotations by their short names under "@".
func parseDeclared(t *testing.T, text string) apis.Declared {
	t.Helper()
	var both struct {
		apis.DeliverySpec
		Annotations map[string]string `json:"@"`
	}
	if err := strict.YAML("{"+text+"}", &both); err != nil {
		t.Fatal(err)
	}
	annotations := map[string]string{}
	for name, value := range both.Annotations {
		annotations[apis.AnnotationPrefix+name] = value
	}
	return apistest.Kinds.Declared(&both.DeliverySpec, annotations)
}

func TestInheritance(t *testing.T) {
	const parent = `retry: 100, backoffDelay: PT1S, backoffMax: PT10M, timeout: PT5S, ttl: PT1H, deadLetterSink: {uri: "http://127.0.0.1"}`
	const independentFields = `ttl: PT1H, deadLetterSink: {uri: "http://127.0.0.1"}`
	for name, c := range map[string]struct{ parent, child, expected string }{
		"an empty child inherits everything":        {parent, ``, parent},
		"a Knative field overrides the policy":      {parent, `retry: 3`, `retry: 3, ` + independentFields},
		"backoffMax overrides the policy":           {parent, `backoffMax: PT1S`, `backoffMax: PT1S, ` + independentFields},
		"a child's sink wins":                       {parent, `deadLetterSink: {uri: "http://[::1]"}`, `ttl: PT1H, deadLetterSink: {uri: "http://[::1]"}`},
		"pausing overrides nothing":                 {parent, `enabled: false`, parent + `, enabled: false`},
		"an annotation overrides nothing":           {`retry: 7, backoffMax: PT10M`, `"@": {backoffMax: PT1S}`, `retry: 7, backoffMax: PT1S`},
		"a parent's annotation is inherited":        {`retry: 7, "@": {backoffMax: PT1S}`, `retry: 3`, `retry: 3, backoffMax: PT1S`},
		"an overridden annotation is not inherited": {`backoffMax: PT2S, "@": {backoffMax: PT1S}`, `retry: 3`, `retry: 3`},
		"a field wins over its annotation":          {``, `order: keyed, "@": {order: ordered}`, `order: keyed`},
		"a child may run under a paused one":        {`enabled: false`, `"@": {enabled: "True"}`, `enabled: true`},
	} {
		got := apis.Inherit(parseDeclared(t, c.child), parseDeclared(t, c.parent)).Merged()
		if diff := cmp.Diff(parseDeclared(t, c.expected).Spec, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestOnlyAKnativeFieldOverridesTheDefaultRetries(t *testing.T) {
	for text, expected := range map[string]int{``: 10, `enabled: false, ttl: PT1S`: 10, `"@": {backoffMax: PT1S}`: 10, `timeout: PT1S`: 0, `retry: 0`: 0} {
		for _, d := range []apis.Declared{apis.Inherit(parseDeclared(t, text), apis.Declared{}), apis.Inherit(apis.Declared{}, parseDeclared(t, text))} {
			if s := d.Policy("").Backoff; s.Retries != expected || s.Policy != backoff.Exponential || s.Delay != 200*time.Millisecond {
				t.Errorf("{%s} gives %+v, expected %d retries", text, s, expected)
			}
		}
	}
}

func TestEveryFieldReachesTheModelInBothForms(t *testing.T) {
	const knative = `retry: 4, backoffPolicy: linear, backoffDelay: PT0.025S, timeout: PT2S, retryAfterMax: PT3S, format: json, `
	expected := model.Delivery{
		Backoff: backoff.Schedule{Retries: 4, Policy: backoff.Linear, Delay: 25 * time.Millisecond, Max: 4 * time.Second, Jitter: 20, RetryAfterMax: 3 * time.Second},
		Timeout: 2 * time.Second, Structured: true, TTL: 5 * time.Second, MaxBatchSize: 50, MaxBatchWait: 7 * time.Second,
		Order: model.Ordered, MaxConcurrency: 8, RateLimit: 0.5,
	}
	for _, own := range []string{
		`backoffMax: PT4S, backoffJitter: 20, enabled: false, startPosition: 42, endPosition: latest, ttl: PT5S,
			deduplicationWindow: PT6S, maxBatchSize: 50, maxBatchWait: PT7S, order: ordered, maxConcurrency: 8, rateLimit: 0.5`,
		`"@": {backoffMax: PT4S, backoffJitter: "20", enabled: "false", startPosition: "42", endPosition: latest, ttl: PT5S,
			deduplicationWindow: PT6S, maxBatchSize: "50", maxBatchWait: PT7S, order: ORDERED, maxConcurrency: "8", rateLimit: "0.5"}`,
	} {
		d := parseDeclared(t, knative+own)
		if diff := cmp.Diff(expected, d.Policy(model.Keyed)); diff != "" {
			t.Error(diff)
		}
		if d.Control() != (model.Control{Paused: true, Start: "42", End: "latest"}) || d.Deduplication() != 6*time.Second {
			t.Errorf("got %+v and a window of %v", d.Control(), d.Deduplication())
		}
	}
}
