package backoff_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"backstop.dev/shared/backoff"
)

func TestParseDuration(t *testing.T) {
	for text, expected := range map[string]time.Duration{
		"PT0S": 0, "P0D": 0, "PT0.001S": time.Millisecond, "PT0.05S": 50 * time.Millisecond, "PT0,25S": 250 * time.Millisecond,
		"PT010M": 10 * time.Minute, "PT1.5H": 90 * time.Minute, "P1DT1H1M1S": 25*time.Hour + 61*time.Second,
		"P2W": 336 * time.Hour, "P1M": 2629746 * time.Second, "P1Y": 31556952 * time.Second, "PT86400S": 24 * time.Hour,
		"-PT1S": -time.Second, "+PT1S": time.Second, "P300Y": backoff.Forever, "-P300Y": -backoff.Forever,
		"PT99999999999999999999.5S": backoff.Forever, "P200Y2000M": backoff.Forever, "PT0.3333333333333333333334M": 20 * time.Second,
	} {
		if actual, err := backoff.ParseDuration(text); actual != expected || err != nil {
			t.Errorf("ParseDuration(%q) = %v, %v, expected %v", text, actual, err, expected)
		}
	}
	for _, text := range []string{
		"", "P", "PT", "P1DT", "1", "pt1s", "P1S", "PT1D", "PT1S1M", "PT-1S", "PT1e3S", "PT1.S", "PT1S\n", " PT1S", "PT１S",
		"PT" + strings.Repeat("1", 100) + "S",
	} {
		if actual, err := backoff.ParseDuration(text); err == nil {
			t.Errorf("ParseDuration(%q) = %v, expected an error", text, actual)
		}
	}
}

func TestFormatDurationRoundTrips(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := time.Duration(rapid.Int64Range(math.MinInt64, math.MaxInt64).Draw(t, "d"))
		if actual, err := backoff.ParseDuration(backoff.FormatDuration(d)); actual != max(d, -backoff.Forever) || err != nil {
			t.Fatalf("%v became %s and then %v, %v", d, backoff.FormatDuration(d), actual, err)
		}
	})
}

var now = time.Date(2030, time.March, 4, 12, 0, 0, 0, time.UTC)

func TestParseRetryAfter(t *testing.T) {
	for header, expected := range map[string]time.Duration{
		"120": 2 * time.Minute, " 007 ": 7 * time.Second, "9223372037": backoff.Forever, strings.Repeat("9", 40): backoff.Forever,
		"Mon, 04 Mar 2030 12:00:30 GMT": 30 * time.Second, "Monday, 04-Mar-30 12:01:00 GMT": time.Minute,
		"Mon Mar  4 13:00:00 2030": time.Hour, "Fri, 31 Dec 9999 23:59:59 GMT": backoff.Forever,
		"Mon, 04 Mar 2030 11:00:00 GMT": 0, "": 0, "0": 0, "-5": 0, "1.5": 0, "1 2": 0, "soon": 0,
	} {
		if actual := backoff.ParseRetryAfter(header, now); actual != expected {
			t.Errorf("ParseRetryAfter(%q) = %v, expected %v", header, actual, expected)
		}
	}
}

func FuzzParseDuration(f *testing.F) {
	for _, seed := range []string{"PT0.2S", "-P1Y2M3W4DT5H6M7,8S", "10m", "P"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := backoff.ParseDuration(text)
		if err != nil {
			return
		}
		if reparsed, err := backoff.ParseDuration(backoff.FormatDuration(d)); reparsed != d || err != nil || (d < 0 && text[0] != '-') {
			t.Errorf("%q is %v, and then %v, %v", text, d, reparsed, err)
		}
	})
}

func FuzzParseRetryAfter(f *testing.F) {
	f.Add("120")
	f.Add("Mon, 04 Mar 2030 12:00:30 GMT")
	f.Fuzz(func(t *testing.T, header string) {
		if d := backoff.ParseRetryAfter(header, now); d < 0 {
			t.Errorf("%q is %v", header, d)
		}
	})
}
