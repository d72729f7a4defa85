package strict_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kn "knative.dev/pkg/apis"

	"backstop.dev/shared/apis/strict"
)

type inner struct {
	Count int8 `json:"count"`
}

type sample struct {
	inner
	Name   string           `json:"name"`
	On     *bool            `json:"enabled"`
	Rate   float64          `json:"rate"`
	Size   uint16           `json:"size"`
	Bytes  []byte           `json:"bytes"`
	List   []inner          `json:"list"`
	ByName map[string]inner `json:"byName"`
	URL    *kn.URL          `json:"url"`
	Time   *metav1.Time     `json:"time"`
}

func TestEachErrorHasItsPathAndTheRestIsDecoded(t *testing.T) {
	for text, expected := range map[string]string{
		`Name: a`:                   "unknown field; did you mean name?: Name",
		`colour: a`:                 "unknown field: colour",
		`name: 1`:                   "expected a string: put it in quotes: name",
		`name: [a]`:                 "expected a string, got a list: name",
		`enabled: "true"`:           "expected true or false, got a string: enabled",
		`rate: fast`:                "expected a number, got a string: rate",
		`size: -1`:                  "expected a non-negative integer, got -1: size",
		`bytes: "*"`:                "illegal base64 data at input byte 0: bytes",
		`bytes: 1`:                  "expected a base64 string, got a number: bytes",
		`url: [a]`:                  "expected a string, got a list: url",
		`time: true`:                "expected a string, got a boolean: time",
		`time: today`:               "expected an RFC 3339 time, such as 2030-01-31T12:00:00Z: time",
		`list: {}`:                  "expected a list, got a mapping: list",
		`list: [{}, {count: 128}]`:  "expected an integer up to 127, got 128: list[1].count",
		`list: [1]`:                 "expected a mapping, got 1: list[0]",
		`byName: {a: {count: 1.5}}`: "expected an integer up to 127, got 1.5: byName[a].count",
	} {
		var s sample
		if err := strict.YAML("count: 3\n"+text, &s); err == nil || err.Error() != expected || s.Count != 3 {
			t.Errorf("%s: got %v and a count of %d, expected %s", text, err, s.Count, expected)
		}
	}
}

func TestExplainNamesNoGoType(t *testing.T) {
	for text, expected := range map[string]string{
		`{"name": {}}`:   "name: expected a string, got a mapping",
		`{"size": "1"}`:  "size: expected an integer, got a string",
		`{"bytes": "*"}`: "bytes: illegal base64 data at input byte 0",
		`[]`:             "expected a mapping, got a list",
	} {
		if got := strict.Explain(json.Unmarshal([]byte(text), &sample{})); got != expected {
			t.Errorf("%s: got %q, expected %q", text, got, expected)
		}
	}
}

func TestYAMLKeyErrorsNameNoGoType(t *testing.T) {
	for _, text := range []string{`name: {{ .Values.name }}`, `null: a`} {
		if err := strict.YAML(text, &sample{}); err == nil || err.Message != "a mapping key must be a string" {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestErrorCountIsBounded(t *testing.T) {
	var text strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&text, "field%d: 1\n", i)
	}
	if got := len(strict.YAML(text.String(), &sample{}).WrappedErrors()[0].Paths); got != strict.MaxErrors {
		t.Errorf("got %d errors", got)
	}
}
