package routing

import (
	"fmt"
	"slices"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"pgregory.net/rapid"

	"backstop.dev/shared/event"
)

func newEvent(id string, attributes ...string) *event.Event {
	values := map[string]string{"specversion": "1.0", "id": id, "source": "test", "type": "plain"}
	for pair := range slices.Chunk(attributes, 2) {
		values[pair[0]] = pair[1]
	}
	var b event.Builder
	for name, value := range values {
		b.Set(name, value)
	}
	e, err := b.Build(nil)
	if err != nil {
		panic(err)
	}
	return e
}

func TestPatternsMissNoMatchAndNeverOverlap(t *testing.T) {
	names := []string{"type", "source", "subject", "tenant", "region"}
	value := rapid.SampledFrom([]string{"a", "b", "c", "x.y", "*", "_", "d.*.e"})
	rapid.Check(t, func(t *rapid.T) {
		routes := rapid.Permutation(names).Draw(t, "routes")
		newRouter := func(label string) *Router {
			return &Router{prefix: "p.", routes: routes[:rapid.IntRange(0, len(routes)).Draw(t, label)], subjects: map[string]string{}}
		}
		requires := rapid.MapOf(rapid.SampledFrom(names), rapid.SliceOfN(value, 1, 8)).Draw(t, "requires")
		var attributes []string
		for _, name := range names {
			if requires[name] != nil {
				attributes = append(attributes, name, rapid.SampledFrom(requires[name]).Draw(t, name))
			}
		}
		patterns := newRouter("reader").GetPatterns(requires)
		subject := newRouter("writer").GetSubject(newEvent("e", attributes...))
		if !server.IsValidLiteralSubject(subject) || patterns != nil && !slices.ContainsFunc(patterns, func(p string) bool { return server.SubjectsCollide(p, subject) }) {
			t.Fatalf("%s is in none of %v", subject, patterns)
		}
		for i, p := range patterns {
			if j := slices.IndexFunc(patterns[:i], func(q string) bool { return server.SubjectsCollide(p, q) }); j >= 0 {
				t.Fatalf("%s overlaps %s", p, patterns[j])
			}
		}
	})
}

func TestSubjectsAreBounded(t *testing.T) {
	r := &Router{prefix: "p.", routes: []string{"tenant", "id"}, subjects: map[string]string{}}
	for n := range maxSubjects + 50_000 {
		r.GetSubject(newEvent(fmt.Sprint(n), "tenant", fmt.Sprint("t", n%50)))
	}
	if len(r.subjects) > maxSubjects+50 {
		t.Errorf("%d subjects", len(r.subjects))
	}
}
