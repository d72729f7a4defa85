package backoff

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	day = 24 * time.Hour
	// Years and months have their mean Gregorian lengths.
	year  = 31556952 * time.Second
	month = year / 12

	maxDurationLength = 100
	numberPattern     = `(\d+(?:[.,]\d+)?)`
)

var (
	isoDuration = regexp.MustCompile(`^([-+])?P(?:` + numberPattern + `Y)?(?:` + numberPattern + `M)?(?:` + numberPattern + `W)?(?:` + numberPattern +
		`D)?(?:T(?:` + numberPattern + `H)?(?:` + numberPattern + `M)?(?:` + numberPattern + `S)?)?$`)
	isoUnits = [...]time.Duration{year, month, 7 * day, day, time.Hour, time.Minute, time.Second}
)

// ParseDuration reads an ISO 8601 duration such as PT0.25S or P1DT12H, exactly,
// down to nanoseconds. A day is 24 hours. A leading minus sign gives a negative
// duration, and one too long to hold saturates.
func ParseDuration(text string) (time.Duration, error) {
	if len(text) > maxDurationLength {
		return 0, fmt.Errorf("a duration has at most %d characters", maxDurationLength)
	}
	match := isoDuration.FindStringSubmatch(text)
	if match == nil || strings.HasSuffix(text, "P") || strings.HasSuffix(text, "T") {
		if goDuration, err := time.ParseDuration(text); err == nil {
			return 0, fmt.Errorf("%q is not an ISO 8601 duration: write %s", text, FormatDuration(goDuration))
		}
		return 0, fmt.Errorf("%q is not an ISO 8601 duration, such as PT0.5S, PT10M or P1D", text)
	}
	var d time.Duration
	for i, unit := range isoUnits {
		if number := match[i+2]; number != "" {
			d = addSaturating(d, multiplyDecimal(unit, number))
		}
	}
	if match[1] == "-" {
		d = -d
	}
	return d, nil
}

// multiplyDecimal multiplies a unit by a decimal number, down to the nanosecond.
func multiplyDecimal(unit time.Duration, number string) time.Duration {
	whole, fraction, _ := strings.Cut(strings.Replace(number, ",", ".", 1), ".")
	var part time.Duration
	for i := len(fraction) - 1; i >= 0; i-- {
		part = (part + unit*time.Duration(fraction[i]-'0')) / 10
	}
	// ParseUint can fail only by overflow, and then returns the maximum uint64.
	count, _ := strconv.ParseUint(whole, 10, 64)
	return addSaturating(multiplySaturating(unit, count), part)
}

// FormatDuration writes d as an ISO 8601 duration in hours, minutes and seconds.
func FormatDuration(d time.Duration) string {
	if d < 0 {
		return "-" + FormatDuration(-max(d, -Forever))
	}
	text := "PT"
	if hours := d / time.Hour; hours > 0 {
		text += fmt.Sprintf("%dH", hours)
	}
	if minutes := d % time.Hour / time.Minute; minutes > 0 {
		text += fmt.Sprintf("%dM", minutes)
	}
	if rest := d % time.Minute; rest > 0 || d == 0 {
		seconds := fmt.Sprintf("%d.%09d", rest/time.Second, rest%time.Second)
		text += strings.TrimSuffix(strings.TrimRight(seconds, "0"), ".") + "S"
	}
	return text
}
