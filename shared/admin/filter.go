package admin

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"backstop.dev/shared/backend"
)

// Reasons lists the reasons for which an event can be parked.
var Reasons = []string{string(backend.Exhausted), string(backend.Refused), string(backend.Expired), string(backend.Looped), string(backend.Malformed)}

var statusPattern = regexp.MustCompile(`^(none|[1-9]xx|[1-9][0-9][0-9])?$`)

// validate rejects a filter that could never match.
func (f Filter) validate() error {
	switch {
	case !statusPattern.MatchString(f.Status):
		return newBadRequest("%.40q is not a status: expected a code such as 503, a class such as 5xx, or none", f.Status)
	case f.Reason != "" && !slices.Contains(Reasons, f.Reason):
		return newBadRequest("%.40q is not a reason: expected one of %s", f.Reason, strings.Join(Reasons, ", "))
	case !f.Until.IsZero() && f.Since.After(f.Until):
		return newBadRequest("since (%s) is after until (%s)", f.Since.Format(time.RFC3339), f.Until.Format(time.RFC3339))
	}
	return nil
}

func (f Filter) matches(p *backend.Parked) bool {
	failure := getFailure(p)
	return !failure.At.Before(f.Since) && (f.Until.IsZero() || !failure.At.After(f.Until)) &&
		(f.Reason == "" || f.Reason == string(failure.Reason)) &&
		(f.Status == "" || f.matchesStatus(failure.Status)) &&
		(f.Type == "" || f.matchesType(p.Event.Get("type")))
}

func (f Filter) matchesStatus(status int) bool {
	if status == 0 {
		return f.Status == "none"
	}
	return strings.HasPrefix(strconv.Itoa(status), strings.TrimSuffix(f.Status, "xx"))
}

func (f Filter) matchesType(eventType string) bool {
	if prefix, isWildcard := strings.CutSuffix(f.Type, "*"); isWildcard {
		return strings.HasPrefix(eventType, prefix)
	}
	return eventType == f.Type
}

func (f Filter) toQuery() url.Values {
	query := url.Values{"type": {f.Type}, "status": {f.Status}, "reason": {f.Reason}}
	for name, t := range map[string]time.Time{"since": f.Since, "until": f.Until} {
		if !t.IsZero() {
			query.Set(name, t.Format(time.RFC3339Nano))
		}
	}
	return query
}

func parseFilter(query url.Values) (Filter, error) {
	f := Filter{Type: query.Get("type"), Status: query.Get("status"), Reason: query.Get("reason")}
	for name, t := range map[string]*time.Time{"since": &f.Since, "until": &f.Until} {
		if text := query.Get(name); text != "" && t.UnmarshalText([]byte(text)) != nil {
			return f, newBadRequest("%s: %.60q is not an RFC 3339 time", name, text)
		}
	}
	return f, f.validate()
}

func newBadRequest(format string, args ...any) error {
	return newProblem(http.StatusBadRequest, fmt.Sprintf(format, args...))
}
