// Package filter decides which events a Trigger receives.
package filter

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"backstop.dev/shared/event"
)

// Filter is a compiled filter. A nil Filter matches every event.
type Filter struct {
	root   node
	source string
}

// Error describes an invalid field of a filter. Path is relative to the Trigger's spec, such as
// filters[0].all[1].exact.
type Error struct {
	Path, Message string
}

func (e *Error) Error() string { return e.Path + ": " + e.Message }

// Compile builds a Trigger's filter from filter.attributes and filters. A
// non-empty filters takes precedence, but both must be valid. Its error is an *Error.
func Compile(attributes map[string]string, filters []Expression) (*Filter, error) {
	root, err := compileAttributes(attributes)
	if err != nil {
		return nil, err
	}
	var source any = attributes
	if len(filters) > 0 {
		source = filters
		if root, err = compileList(filters, "filters"); err != nil {
			return nil, err
		}
	}
	if len(root) == 0 {
		return nil, nil
	}
	text, err := json.Marshal(source)
	return &Filter{root: allOf(root), source: string(text)}, err
}

// Match reports whether the filter selects e.
func (f *Filter) Match(e *event.Event) bool {
	return f == nil || f.root.match(&candidate{Event: e})
}

// String returns the filter's source as JSON, or "" for nil. Filters with equal
// strings are the same.
func (f *Filter) String() string {
	if f == nil {
		return ""
	}
	return f.source
}

// Requires returns, for some attributes, values of which a matching event has
// one. It is a necessary condition, by which a backend can skip events without reading them.
func (f *Filter) Requires() map[string][]string {
	if f == nil {
		return nil
	}
	return f.root.getRequiredValues()
}

var attributeName = regexp.MustCompile(`^[a-z][a-z0-9]*$`)

func checkName(name, path string) error {
	if !attributeName.MatchString(name) {
		return &Error{path, fmt.Sprintf("attribute name %q must start with a lower-case letter and contain only lower-case letters and digits", name)}
	}
	return nil
}

func compileAttributes(attributes map[string]string) ([]node, error) {
	var nodes []node
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		if err := checkName(name, "filter.attributes"); err != nil {
			return nil, err
		}
		if expected := attributes[name]; expected != "" {
			nodes = append(nodes, exact{name, expected})
		} else {
			nodes = append(nodes, partial{name, "", strings.HasPrefix}) // any value, but present
		}
	}
	return nodes, nil
}

func compileList(list []Expression, path string) ([]node, error) {
	nodes := make([]node, len(list))
	for i, x := range list {
		var err error
		if nodes[i], err = compile(x, fmt.Sprintf("%s[%d]", path, i)); err != nil {
			return nil, err
		}
	}
	return nodes, nil
}

func compile(x Expression, path string) (node, error) {
	dialectCount := 0
	for _, set := range []bool{len(x.Exact) > 0, len(x.Prefix) > 0, len(x.Suffix) > 0, len(x.All) > 0, len(x.Any) > 0, x.Not != nil, x.CESQL != ""} {
		if set {
			dialectCount++
		}
	}
	switch {
	case dialectCount != 1:
		return nil, &Error{path, "expected exactly one of exact, prefix, suffix, all, any, not and cesql, and not empty"}
	case len(x.Exact) > 0:
		return compileComparisons(x.Exact, path+".exact", func(name, expected string) node { return exact{name, expected} })
	case len(x.Prefix) > 0:
		return compileComparisons(x.Prefix, path+".prefix", func(name, expected string) node { return partial{name, expected, strings.HasPrefix} })
	case len(x.Suffix) > 0:
		return compileComparisons(x.Suffix, path+".suffix", func(name, expected string) node { return partial{name, expected, strings.HasSuffix} })
	case len(x.All) > 0:
		nodes, err := compileList(x.All, path+".all")
		return allOf(nodes), err
	case len(x.Any) > 0:
		nodes, err := compileList(x.Any, path+".any")
		return anyOf(nodes), err
	case x.Not != nil:
		inner, err := compile(*x.Not, path+".not")
		return not{inner}, err
	}
	return compileSQL(x.CESQL, path+".cesql")
}

func compileComparisons(valueByName map[string]string, path string, build func(name, expected string) node) (node, error) {
	var nodes allOf
	for _, name := range slices.Sorted(maps.Keys(valueByName)) {
		if err := checkName(name, path); err != nil {
			return nil, err
		}
		// Knative drops such a comparison, which widens the match unnoticed.
		if valueByName[name] == "" {
			return nil, &Error{path + "." + name, "the value must not be empty"}
		}
		nodes = append(nodes, build(name, valueByName[name]))
	}
	return nodes, nil
}
