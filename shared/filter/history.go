package filter

import (
	"encoding/json"
	"slices"
	"strings"
)

// History holds a subscription's filters by log offset, oldest first, so that an
// event is matched against the filter that was in force when it was accepted. It
// has at least one element, and is immutable.
type History []Version

// Version is a filter that applies from some offsets on, unless a later Version
// does. The first Version of a History also applies before its offsets.
type Version struct {
	// From has an offset for each partition. It is 0 for a partition that is not listed.
	From   []int64 `json:"from,omitempty"`
	Filter *Filter `json:"filter,omitempty"`
}

func (v Version) covers(partition int, offset int64) bool {
	return partition >= len(v.From) || offset >= v.From[partition]
}

// GetAt returns the filter for the event at a position.
func (h History) GetAt(partition int32, offset int64) *Filter {
	i := len(h) - 1
	for i > 0 && !h[i].covers(int(partition), offset) {
		i--
	}
	return h[i].Filter
}

// GetLatest returns the filter for new events.
func (h History) GetLatest() *Filter { return h[len(h)-1].Filter }

// GetUnion returns a filter that matches every event that any Version matches.
func (h History) GetUnion() *Filter {
	var roots anyOf
	var sources []string
	for _, v := range h {
		if v.Filter == nil {
			return nil
		}
		if !slices.Contains(sources, v.Filter.source) {
			roots, sources = append(roots, v.Filter.root), append(sources, v.Filter.source)
		}
	}
	if len(roots) == 1 {
		return h.GetLatest()
	}
	return &Filter{root: roots, source: strings.Join(sources, " or ")}
}

// Append returns h with f in force from the offsets on.
func (h History) Append(from []int64, f *Filter) History {
	return append(slices.Clip(h), Version{From: from, Filter: f})
}

// TrimBefore returns h without the versions that apply only before floor.
func (h History) TrimBefore(floor []int64) History {
	for i, v := range slices.Backward(h) {
		coversFloor := len(floor) >= len(v.From)
		for partition, offset := range floor {
			coversFloor = coversFloor && v.covers(partition, offset)
		}
		if coversFloor {
			return h[i:]
		}
	}
	return h
}

// Equal reports whether two histories have the same versions.
func (h History) Equal(other History) bool {
	return slices.EqualFunc(h, other, func(a, b Version) bool {
		return slices.Equal(a.From, b.From) && a.Filter.String() == b.Filter.String()
	})
}

// MarshalJSON returns the filter's source: an object of attributes or an array of
// expressions. It is part of the stored formats.
func (f *Filter) MarshalJSON() ([]byte, error) { return []byte(f.source), nil }

// UnmarshalJSON compiles the result of MarshalJSON.
func (f *Filter) UnmarshalJSON(source []byte) error {
	var attributes map[string]string
	var expressions []Expression
	var target any = &attributes
	if source[0] == '[' {
		target = &expressions
	}
	if err := json.Unmarshal(source, target); err != nil {
		return err
	}
	compiled, err := Compile(attributes, expressions)
	if compiled == nil {
		compiled = &Filter{root: allOf{}, source: "{}"}
	}
	*f = *compiled
	return err
}
