package main

import (
	"testing"
	"time"

	"backstop.dev/shared/model"
)

var referenceTime = time.Date(2027, 1, 2, 3, 0, 0, 0, time.FixedZone("", 2*3600))

var positionCases = map[string]string{
	"now": "2027-01-02T01:00:00Z", "2h": "2027-01-01T23:00:00Z", "-90s": "2027-01-02T00:58:30Z", "1h30m ago": "2027-01-01T23:30:00Z",
	"3 Days  ago": "2026-12-30T01:00:00Z", "1.5h": "2027-01-01T23:30:00Z", "500ms": "2027-01-02T00:59:59.5Z", "PT2H": "2027-01-01T23:00:00Z",
	"+2h": "2027-01-02T03:00:00Z", "in 1 week": "2027-01-09T01:00:00Z",
	"today": "2027-01-01T22:00:00Z", "yesterday 22:00": "2027-01-01T20:00:00Z", "2026-12-24": "2026-12-23T22:00:00Z",
	"2026-12-24 18:30": "2026-12-24T16:30:00Z", "2026-12-24T18:30:05.25-05:00": "2026-12-24T23:30:05.25Z", "2026-12-24 18:30 +0100": "2026-12-24T17:30:00Z",
	"2026-12-24 18:30 utc": "2026-12-24T18:30:00Z",
	"02:15":                "2027-01-02T00:15:00Z", "23:00": "2027-01-01T21:00:00Z", "00:30": "2027-01-01T22:30:00Z", "00:30Z": "2027-01-02T00:30:00Z",
	"earliest": "earliest", "latest": "latest", "42": "42", "0:30": "0:30", "1:30,0:12": "1:30,0:12",
	"": "", "soon": "", "2x": "", "h": "", "2026-13-01": "", "99999999w": "", "+2h ago": "",
}

func TestParsePosition(t *testing.T) {
	for input, expected := range positionCases {
		if actual, err := parsePosition(input, referenceTime); actual != expected || (err != nil) != (expected == "") {
			t.Errorf("%q: got %q and %v, expected %q", input, actual, err, expected)
		}
	}
}

func FuzzParsePosition(f *testing.F) {
	for input := range positionCases {
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, input string) {
		if position, err := parsePosition(input, referenceTime); err == nil {
			if _, err := model.ParsePosition(position); err != nil {
				t.Errorf("%q: %v", input, err)
			}
		}
	})
}
