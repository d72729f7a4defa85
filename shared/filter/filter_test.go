package filter

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"backstop.dev/shared/event"
)

func parseEvent(t testing.TB, members string) *event.Event {
	t.Helper()
	e, err := event.ParseJSON([]byte(`{"specversion":"1.0","id":"1",` + members + "}"))
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func compileJSON(t *testing.T, attributes map[string]string, filters string) (*Filter, error) {
	t.Helper()
	var list []Expression
	if err := json.Unmarshal([]byte("["+filters+"]"), &list); err != nil {
		t.Fatal(err)
	}
	return Compile(attributes, list)
}

func TestMatch(t *testing.T) {
	e := parseEvent(t, `"source":"/shop","type":"order.created","subject":"a b","count":5,"blank":"","dataschema":"urn:x"`)
	for _, c := range []struct {
		attributes map[string]string
		filters    string
		expected   bool
	}{
		{nil, "", true},
		{map[string]string{"type": "order.created", "count": "5"}, "", true},
		{map[string]string{"type": "Order.Created"}, "", false},
		{map[string]string{"blank": ""}, "", true},
		{map[string]string{"absent": ""}, "", false},
		{map[string]string{"schemaurl": "urn:x"}, "", true},
		{map[string]string{"type": "other"}, `{"suffix":{"type":".created"}}`, true},
		{nil, `{"exact":{"subject":"a b"}},{"prefix":{"source":"/sh"}}`, true},
		{nil, `{"exact":{"subject":"a b","type":"other"}}`, false},
		{nil, `{"any":[{"exact":{"type":"x"}},{"all":[{"not":{"prefix":{"absent":"a"}}}]}]}`, true},
		{nil, `{"cesql":"type LIKE 'order.%' AND count > 4"}`, true},
		{nil, `{"cesql":"absent = 1"}`, false},
		{nil, `{"cesql":"count + 1"}`, false},
		{nil, `{"cesql":"1 / 0 = 0"}`, false},
	} {
		f, err := compileJSON(t, c.attributes, c.filters)
		if err != nil || f.Match(e) != c.expected {
			t.Errorf("%v %s: expected %v; error %v", c.attributes, c.filters, c.expected, err)
		}
	}
}

func TestErrorsHaveTheFieldPath(t *testing.T) {
	for filters, path := range map[string]string{
		`{}`:                                     "filters[0]",
		`{"exact":{"a":"b"},"prefix":{"a":"b"}}`: "filters[0]",
		`{"exact":{"a":"b"}},{"not":{"suffix":{"type":""}}}`:     "filters[1].not.suffix.type",
		`{"all":[{"any":[{"exact":{"Type":"b"}}]}]}`:             "filters[0].all[0].any[0].exact",
		`{"cesql":"type = "}`:                                    "filters[0].cesql",
		`{"cesql":"type = 'a' b"}`:                               "filters[0].cesql",
		`{"cesql":"` + strings.Repeat("(", maxSQLBytes+1) + `"}`: "filters[0].cesql",
	} {
		_, err := compileJSON(t, nil, filters)
		if filterErr, ok := errors.AsType[*Error](err); !ok || filterErr.Path != path || !strings.HasPrefix(err.Error(), path) {
			t.Errorf("%.80s: got %v, expected an error at %s", filters, err, path)
		}
	}
}

func TestRequires(t *testing.T) {
	for filters, expected := range map[string]string{
		`{"exact":{"type":"a"}},{"prefix":{"source":"b"}}`:                   "map[type:[a]]",
		`{"any":[{"exact":{"type":"b","x":"1"}},{"exact":{"type":"a"}}]}`:    "map[type:[a b]]",
		`{"not":{"exact":{"type":"a"}}}`:                                     "map[]",
		`{"cesql":"x = 'type = ' and TYPE = 'a OR b' AND source LIKE 'x%'"}`: "map[type:[a OR b]]",
		`{"cesql":"type = 'a' AND x = 1 OR type = 'b'"}`:                     "map[]",
		`{"cesql":"type = 'it\\'s' AND subject = 'b'"}`:                      "map[]",
	} {
		f, err := compileJSON(t, nil, filters)
		if got := fmt.Sprint(f.Requires()); err != nil || got != expected {
			t.Errorf("%s requires %s, expected %s; error %v", filters, got, expected, err)
		}
	}
}

func randomExpression(random *rand.Rand, depth int) Expression {
	name := func() string { return []string{"type", "source", "subject", "x"}[random.IntN(4)] }
	value := func() string { return []string{"a", "b", "ab"}[random.IntN(3)] }
	several := func() []Expression {
		return []Expression{randomExpression(random, depth-1), randomExpression(random, depth-1)}
	}
	switch random.IntN(4 + min(depth, 1)*3) {
	case 0:
		return Expression{Prefix: map[string]string{name(): value()}}
	case 1:
		join := []string{"AND", "and NOT", "OR", "XOR", "=", "!="}[random.IntN(6)]
		return Expression{CESQL: fmt.Sprintf("%s = '%s' AND %s = '%s' %s %s = '%s'", name(), value(), name(), value(), join, name(), value())}
	case 4:
		return Expression{All: several()}
	case 5:
		return Expression{Any: several()}
	case 6:
		return Expression{Not: &several()[0]}
	}
	return Expression{Exact: map[string]string{name(): value(), name(): value()}}
}

func TestIndexAgreesWithTryingEveryFilter(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	filters := []*Filter{nil}
	for range 400 {
		f, err := Compile(nil, []Expression{randomExpression(random, 2)})
		if err != nil {
			t.Fatal(err)
		}
		filters = append(filters, f)
	}
	index := NewIndex(filters)
	for range 300 {
		pick := func() string { return []string{`"a"`, `"b"`, `"ab"`, "null"}[random.IntN(4)] }
		e := parseEvent(t, fmt.Sprintf(`"type":"%c","source":"%c","subject":%s,"x":%s`, 'a'+random.IntN(2), 'a'+random.IntN(2), pick(), pick()))
		var expected []int
		for i, f := range filters {
			if f.Match(e) {
				expected = append(expected, i)
			}
		}
		if got := slices.Sorted(slices.Values(index.Match(nil, e))); !slices.Equal(got, expected) {
			t.Fatalf("%q: the index finds %v, expected %v", e.Head(), got, expected)
		}
	}
}

func FuzzCESQLRequiresIsSound(f *testing.F) {
	for _, source := range []string{"type = 'a' AND subject = \"b\"", "type = 'b' AND x = 1 OR TRUE", "subject = 'b' AND NOT EXISTS y"} {
		f.Add(source)
	}
	e := parseEvent(f, `"source":"s","type":"a","subject":"b","x":1`)
	f.Fuzz(func(t *testing.T, source string) {
		filter, err := Compile(nil, []Expression{{CESQL: source}})
		if err != nil || !filter.Match(e) {
			return
		}
		for name, values := range filter.Requires() {
			if !slices.Contains(values, e.Get(name)) {
				t.Fatalf("%q matches, yet requires %s in %q", source, name, values)
			}
		}
	})
}
