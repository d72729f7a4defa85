package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"backstop.dev/shared/backoff"
	"backstop.dev/shared/model"
)

const timeHelp = `A time is an age (90s, 2h, "3 days ago", PT2H), a date with or without a time
(2027-01-02, "2027-01-02 15:04"), a time of day (15:04, the last one), now, today,
yesterday or +2h. It is local unless it ends in Z or an offset such as +01:00.`

var (
	durationPattern = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?([a-z]+) ?`)
	durationUnits   = map[string]time.Duration{
		"ms": time.Millisecond, "s": time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute, "h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": 24 * time.Hour, "day": 24 * time.Hour, "w": 7 * 24 * time.Hour, "week": 7 * 24 * time.Hour,
	}
)

// parseTime parses the formats in timeHelp. now is the reference time and gives the local zone.
func parseTime(text string, now time.Time) (time.Time, error) {
	normalized := strings.Join(strings.Fields(strings.ToLower(text)), " ")
	if normalized == "now" {
		return now, nil
	}
	if duration, ok := parseDuration(strings.TrimPrefix(strings.TrimSuffix(normalized, " ago"), "-")); ok {
		return now.Add(-duration), nil
	}
	// A duration without "in " or "+" has already matched above.
	if duration, ok := parseDuration(strings.TrimPrefix(strings.TrimPrefix(normalized, "in "), "+")); ok {
		return now.Add(duration), nil
	}
	today, yesterday := now.Format(time.DateOnly), now.AddDate(0, 0, -1).Format(time.DateOnly)
	if t, ok := parseDate(strings.NewReplacer("today", today, "yesterday", yesterday).Replace(normalized), now); ok {
		return t, nil
	}
	// A time of day means its latest past occurrence. With an explicit zone, that date can
	// range from tomorrow to two days ago.
	for days := 1; days >= -2 && normalized != ""; days-- {
		if t, ok := parseDate(now.AddDate(0, 0, days).Format(time.DateOnly)+" "+normalized, now); ok && !t.After(now) {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time: expected one such as 2h, 15:04, 2027-01-02 or 2027-01-02T15:04:05Z", text)
}

func parseDate(text string, now time.Time) (time.Time, bool) {
	text = strings.Replace(strings.ToUpper(text), " UTC", "Z", 1)
	for _, clock := range []string{"", "T15:04", " 15:04", "T15:04:05", " 15:04:05"} {
		for _, zone := range []string{"", "Z07:00", " Z07:00", "Z0700", " Z0700"} {
			if t, err := time.ParseInLocation(time.DateOnly+clock+zone, text, now.Location()); err == nil {
				return t, true
			}
		}
	}
	return time.Time{}, false
}

func parseDuration(text string) (time.Duration, bool) {
	if strings.HasPrefix(text, "p") {
		duration, err := backoff.ParseDuration(strings.ToUpper(text))
		return duration, err == nil && duration >= 0
	}
	var total float64
	for rest := text; rest != ""; {
		part := durationPattern.FindStringSubmatch(rest)
		if part == nil {
			return 0, false
		}
		unit, known := durationUnits[part[2]]
		if !known {
			unit, known = durationUnits[strings.TrimSuffix(part[2], "s")]
		}
		n, err := strconv.ParseFloat(part[1], 64)
		if !known || err != nil {
			return 0, false
		}
		total, rest = total+n*float64(unit), rest[len(part[0]):]
	}
	return time.Duration(total), text != "" && total < float64(backoff.Forever)
}

// parsePosition converts the value of --from or --to into the syntax of model.ParsePosition.
func parsePosition(text string, now time.Time) (string, error) {
	// 0:30 is an offset in the only partition, and 00:30 is after midnight. Any
	// other single pair could not name every partition, so it is a time.
	if t, err := parseTime(text, now); err == nil && !strings.HasPrefix(strings.TrimSpace(text), "0:") {
		return t.UTC().Format(time.RFC3339Nano), nil
	}
	if _, err := model.ParsePosition(text); err != nil {
		return "", fmt.Errorf("%w; or an age such as 2h, a date or a time of day", err)
	}
	return strings.TrimSpace(text), nil
}

// timeFlag is a flag whose value is a time.
type timeFlag time.Time

func (f *timeFlag) Type() string   { return "TIME" }
func (f *timeFlag) String() string { return formatLocalTime(time.Time(*f)) }

func (f *timeFlag) Set(text string) error {
	t, err := parseTime(text, time.Now())
	*f = timeFlag(t)
	return err
}

// formatLocalTime formats t so that parseTime accepts it, or returns "" for the zero time.
func formatLocalTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.RFC3339)
}

// formatRelativeTime returns text such as "5s ago" or "in 2m 10s".
func formatRelativeTime(t time.Time) string {
	if ahead := time.Until(t); ahead > 0 {
		return "in " + formatDuration(ahead.Round(time.Second))
	}
	return formatDuration(time.Since(t).Round(time.Second)) + " ago"
}

// formatDuration is exact below a day, and gives the three largest units from there on.
func formatDuration(d time.Duration) string {
	const day, year = 24 * time.Hour, 365 * 24 * time.Hour
	switch {
	case d == backoff.Forever:
		return "over 292 years"
	case d < time.Minute:
		return d.String()
	}
	var parts []string
	units := []time.Duration{year, day, time.Hour, time.Minute}
	total := d
	for i, unit := range units {
		if d >= unit && (total < year || unit > time.Minute) {
			parts = append(parts, fmt.Sprintf("%d%c", d/unit, "ydhm"[i]))
		}
		d %= unit
	}
	if d > 0 && total < day {
		parts = append(parts, strconv.FormatFloat(float64(d)/float64(time.Second), 'f', -1, 64)+"s")
	}
	return strings.Join(parts, " ")
}
