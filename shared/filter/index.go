package filter

import (
	"maps"
	"slices"

	"backstop.dev/shared/event"
)

// Index finds the filters that match an event, at a cost that follows the
// matches wherever filters require exact values. It is immutable.
type Index struct {
	filters   []*Filter
	tables    []table
	unindexed []int // filters that require no exact value
}

// table lists filters by the value that they require of one attribute.
type table struct {
	attribute string
	byValue   map[string][]int
}

// NewIndex indexes filters, some of which may be nil.
func NewIndex(filters []*Filter) *Index {
	required := make([]map[string][]string, len(filters))
	filterCountByValue := map[[2]string]int{}
	for i, f := range filters {
		required[i] = f.Requires()
		for name, values := range required[i] {
			for _, value := range values {
				filterCountByValue[[2]string{name, value}]++
			}
		}
	}
	index := &Index{filters: filters}
	for i := range filters {
		// Index each filter by its most selective attribute: the one whose values the fewest filters require.
		bestAttribute, minCandidateCount := "", 0
		for _, name := range slices.Sorted(maps.Keys(required[i])) {
			candidateCount := 0
			for _, value := range required[i][name] {
				candidateCount += filterCountByValue[[2]string{name, value}]
			}
			if bestAttribute == "" || candidateCount < minCandidateCount {
				bestAttribute, minCandidateCount = name, candidateCount
			}
		}
		if bestAttribute == "" {
			index.unindexed = append(index.unindexed, i)
			continue
		}
		byValue := index.getOrCreateTable(bestAttribute)
		for _, value := range required[i][bestAttribute] {
			byValue[value] = append(byValue[value], i)
		}
	}
	return index
}

func (x *Index) getOrCreateTable(attribute string) map[string][]int {
	tableIndex := slices.IndexFunc(x.tables, func(t table) bool { return t.attribute == attribute })
	if tableIndex < 0 {
		tableIndex, x.tables = len(x.tables), append(x.tables, table{attribute, map[string][]int{}})
	}
	return x.tables[tableIndex].byValue
}

// Match appends the indexes of the filters that match e, each once, in no
// particular order.
func (x *Index) Match(into []int, e *event.Event) []int {
	var c *candidate
	appendMatches := func(indexes []int) {
		for _, i := range indexes {
			f := x.filters[i]
			if f != nil && c == nil {
				c = &candidate{Event: e}
			}
			if f == nil || f.root.match(c) {
				into = append(into, i)
			}
		}
	}
	for _, t := range x.tables {
		appendMatches(t.byValue[e.Get(t.attribute)])
	}
	appendMatches(x.unindexed)
	return into
}
