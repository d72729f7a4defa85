package filter

import (
	"slices"

	cloudevents "github.com/cloudevents/sdk-go/v2/event"

	"backstop.dev/shared/event"
)

type node interface {
	match(*candidate) bool
	getRequiredValues() map[string][]string
}

// candidate is an event that is being matched. All CESQL filters share its SDK form.
type candidate struct {
	*event.Event
	sdk *cloudevents.Event
}

// getAttribute also accepts Knative's older names for two attributes.
func (c *candidate) getAttribute(name string) (string, bool) {
	text, ok := c.Attribute(name)
	if alias := getAlias(name); !ok && alias != "" {
		return c.Attribute(alias)
	}
	return text, ok
}

func getAlias(name string) string {
	switch name {
	case "schemaurl":
		return "dataschema"
	case "datamediatype":
		return "datacontenttype"
	}
	return ""
}

type exact struct{ name, expected string }

func (n exact) match(c *candidate) bool {
	text, _ := c.getAttribute(n.name)
	return text == n.expected
}

func (n exact) getRequiredValues() map[string][]string {
	if getAlias(n.name) != "" {
		return nil
	}
	return map[string][]string{n.name: {n.expected}}
}

type partial struct {
	name, expected string
	test           func(text, expected string) bool
}

func (n partial) match(c *candidate) bool {
	text, ok := c.getAttribute(n.name)
	return ok && n.test(text, n.expected)
}

func (partial) getRequiredValues() map[string][]string { return nil }

type not struct{ inner node }

func (n not) match(c *candidate) bool              { return !n.inner.match(c) }
func (not) getRequiredValues() map[string][]string { return nil }

type allOf []node

func (n allOf) match(c *candidate) bool {
	for _, inner := range n {
		if !inner.match(c) {
			return false
		}
	}
	return true
}

func (n allOf) getRequiredValues() map[string][]string {
	required := map[string][]string{}
	for _, inner := range n {
		for name, values := range inner.getRequiredValues() {
			if known, ok := required[name]; !ok || len(values) < len(known) {
				required[name] = values
			}
		}
	}
	return required
}

type anyOf []node

func (n anyOf) match(c *candidate) bool {
	for _, inner := range n {
		if inner.match(c) {
			return true
		}
	}
	return false
}

func (n anyOf) getRequiredValues() map[string][]string {
	required := n[0].getRequiredValues()
	for _, inner := range n[1:] {
		other := inner.getRequiredValues()
		for name := range required {
			if values, ok := other[name]; ok {
				required[name] = append(slices.Clip(required[name]), values...)
			} else {
				delete(required, name)
			}
		}
	}
	for name, values := range required {
		required[name] = slices.Compact(slices.Sorted(slices.Values(values)))
	}
	return required
}
