// Package routing encodes event attributes in NATS subjects, so that the server
// skips the events that a filter cannot match.
//
// A topic has an append-only list of routes: the attributes that filters require.
// An event's subject has a hash of its value for each route that the appending
// replica knew, then "_". A consumer selects the subjects whose tokens agree with
// its filter, so a subject with fewer tokens costs time but is never missed.
package routing

import (
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"sync"

	"backstop.dev/shared/event"
)

const (
	maxRoutes   = 6
	hashBuckets = 1 << 14
	// maxPatterns bounds the combinations of values that a consumer lists.
	maxPatterns = 32
	// maxSubjects bounds the server's index: past it, new subjects have fewer tokens.
	maxSubjects = 100_000
	endToken    = "_"
)

// Router computes the subjects of one topic.
type Router struct {
	prefix string

	mu       sync.Mutex
	routes   []string
	subjects map[string]string
}

// New returns a Router without routes, whose subjects begin with prefix.
func New(prefix string) *Router { return &Router{prefix: prefix, subjects: map[string]string{}} }

// GetRoutes returns the routes, which the caller must not modify.
func (r *Router) GetRoutes() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.routes
}

// SetRoutes adopts the topic's stored routes, unless it already has a later version of them.
func (r *Router) SetRoutes(routes []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(routes) > len(r.routes) || !slices.Equal(routes, r.routes[:len(routes)]) {
		r.routes = routes
	}
}

// AppendRoutes returns routes with the required attributes that it lacks, as far as they fit.
func AppendRoutes(routes []string, required map[string][]string) []string {
	// In reverse order, so that type comes before subject and source.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(required))) {
		if len(routes) < maxRoutes && !slices.Contains(routes, name) {
			routes = append(slices.Clip(routes), name)
		}
	}
	return routes
}

func appendToken(subject []byte, value string) []byte {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(value))
	sum := hash.Sum32()
	return append(strconv.AppendUint(subject, uint64((sum^sum>>16)%hashBuckets), 36), '.')
}

// GetSubject returns the subject on which e is stored.
func (r *Router) GetSubject(e *event.Event) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	for tokenCount := len(r.routes); ; tokenCount-- {
		subject := append(make([]byte, 0, 96), r.prefix...)
		for _, name := range r.routes[:tokenCount] {
			subject = appendToken(subject, e.Get(name))
		}
		subject = append(subject, endToken...)
		if interned, ok := r.subjects[string(subject)]; ok {
			return interned
		}
		if len(r.subjects) < maxSubjects || tokenCount <= 1 {
			text := string(subject)
			r.subjects[text] = text
			return text
		}
	}
}

// GetPatterns returns subject filters, no two of which overlap, for the events
// that may have the required values. It returns nil if any event may.
func (r *Router) GetPatterns(required map[string][]string) []string {
	var shortSubjects, patterns []string
	prefixes := []string{r.prefix}
	for _, name := range r.GetRoutes() {
		var tokens []string
		for _, value := range required[name] {
			tokens = append(tokens, string(appendToken(nil, value)))
		}
		tokens = slices.Compact(slices.Sorted(slices.Values(tokens)))
		isSelective := len(tokens) > 0 && len(tokens)*len(prefixes) <= maxPatterns
		if !isSelective {
			tokens = []string{"*."}
		}
		var longerPrefixes []string
		for _, prefix := range prefixes {
			shortSubjects = append(shortSubjects, prefix+endToken)
			for _, token := range tokens {
				longerPrefixes = append(longerPrefixes, prefix+token)
			}
		}
		prefixes = longerPrefixes
		if isSelective {
			patterns = slices.Clone(shortSubjects)
			for _, prefix := range prefixes {
				patterns = append(patterns, prefix+">")
			}
		}
	}
	return patterns
}
