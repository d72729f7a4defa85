package policy_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/eventing/pkg/apis/feature"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/apis/strict"
	"backstop.dev/shared/event"
	"backstop.dev/shared/kube/policy"
)

func parsePolicy(t *testing.T, text string) *policy.EventPolicy {
	t.Helper()
	p := &policy.EventPolicy{}
	if err := strict.YAML(text, p); err != nil {
		t.Fatal(err)
	}
	return p
}

const brokers = "apiVersion: eventing.knative.dev/v1, kind: Broker"

func TestValidateReportsFieldPaths(t *testing.T) {
	for spec, expected := range map[string]string{
		"to: [{}]": "needs exactly one: spec.to[0].ref",
		"to: [{ref: {" + brokers + ", name: a, namespace: b}}]":                             "spec.to[0].ref.namespace",
		"to: [{ref: {name: a}}]":                                                            "needs apiVersion, kind and name",
		"to: [{selector: {matchLabels: {a: b}}}]":                                           "needs apiVersion and kind",
		"to: [{selector: {" + brokers + ", matchExpressions: [{key: a, operator: Near}]}}]": "spec.to[0].selector",
		"from: [{sub: ''}]":                                                                 "needs exactly one: spec.from[0].ref",
		"from: [{sub: 'a*b'}]":                                                              "only at its end",
		"filters: [{cesql: '= ='}]":                                                         "spec.filters",
	} {
		if err := parsePolicy(t, "spec: {"+spec+"}").Validate(t.Context()); !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: got %v, expected %q", spec, err, expected)
		}
	}
}

func TestSelectApplicable(t *testing.T) {
	orders := &apis.Broker{ObjectMeta: metav1.ObjectMeta{Name: "orders", Labels: map[string]string{"tier": "gold"}}}
	for to, expected := range map[string]bool{
		"":                                       true,
		"{ref: {" + brokers + ", name: orders}}": true,
		"{ref: {" + brokers + ", name: other}}":  false,
		"{ref: {apiVersion: messaging.knative.dev/v1, kind: Channel, name: orders}}":  false,
		"{selector: {" + brokers + ", matchLabels: {tier: gold}}}":                    true,
		"{selector: {" + brokers + ", matchLabels: {tier: tin}}}":                     false,
		"{selector: {" + brokers + ", matchExpressions: [{key: a, operator: Near}]}}": true,
	} {
		if actual := policy.SelectApplicable([]*policy.EventPolicy{parsePolicy(t, "spec: {to: ["+to+"]}")}, orders); (len(actual) == 1) != expected {
			t.Errorf("%s: %d policies apply", to, len(actual))
		}
	}
}

func TestAuthorization(t *testing.T) {
	const ready, producer = "conditions: [{type: Ready, status: 'True'}]", "system:serviceaccount:shop:till"
	var b event.Builder
	for name, value := range map[string]string{"specversion": "1.0", "id": "1", "source": "/till", "type": "order"} {
		b.Set(name, value)
	}
	order, err := b.Build(nil)
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		policy, subject string
		mode            feature.Flag
		expected        bool
	}{
		"its own namespace":                {"", producer, feature.AuthorizationAllowSameNamespace, true},
		"a namespace with the same prefix": {"", "system:serviceaccount:shops:till", feature.AuthorizationAllowSameNamespace, false},
		"anyone":                           {"", "external-user", feature.AuthorizationAllowAll, true},
		"nobody":                           {"", producer, feature.AuthorizationDenyAll, false},
		"a listed subject":                 {"status: {from: ['" + producer + "'], " + ready + "}", producer, feature.AuthorizationDenyAll, true},
		"a subject with the same prefix":   {"status: {from: ['" + producer + "'], " + ready + "}", producer + "2", feature.AuthorizationAllowAll, false},
		"a policy that is not ready":       {"status: {from: ['*']}", producer, feature.AuthorizationAllowAll, false},
		"a policy that has been edited":    {"metadata: {generation: 2}\nstatus: {observedGeneration: 1, from: ['*'], " + ready + "}", producer, feature.AuthorizationAllowAll, false},
		"an event that matches":            {"spec: {filters: [{exact: {type: order}}]}\nstatus: {from: ['*'], " + ready + "}", producer, feature.AuthorizationDenyAll, true},
		"an event that does not":           {"spec: {filters: [{exact: {type: refund}}]}\nstatus: {from: ['*'], " + ready + "}", producer, feature.AuthorizationAllowAll, false},
		"an invalid filter":                {"spec: {filters: [{cesql: '= ='}]}\nstatus: {from: ['*'], " + ready + "}", producer, feature.AuthorizationAllowAll, false},
	} {
		var policies []*policy.EventPolicy
		if c.policy != "" {
			policies = append(policies, parsePolicy(t, c.policy))
		}
		allowEvent := policy.NewAccess(policies, "shop", c.mode).Compile()(c.subject)
		if actual := allowEvent != nil && allowEvent(order); actual != c.expected {
			t.Errorf("%s: allowed is %t", name, actual)
		}
	}
}
