package printable_test

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"backstop.dev/shared/printable"
)

func TestLine(t *testing.T) {
	for text, expected := range map[string]string{
		`plain "text" \ é 日本 🙂`: `plain "text" \ é 日本 🙂`,
		"a\r\nb\tc":             `a\r\nb\tc`,
		"\x1b[2J\x7f":           `\x1b[2J\x7f`,
		"\u009b\u202e\u2028":    `\u009b\u202e\u2028`,
		"\xff\x9b":              `\xff\x9b`,
	} {
		if actual := printable.EscapeLine(text); actual != expected {
			t.Errorf("Line(%q) = %q, expected %q", text, actual, expected)
		}
	}
}

func TestShortTruncatesAtRuneBoundary(t *testing.T) {
	if actual := printable.TruncateLine("日本語", 2) + printable.TruncateLine("a\n", 2); actual != `日本…a\n` {
		t.Errorf("got %q", actual)
	}
}

func FuzzPrintable(f *testing.F) {
	f.Add("a\x1b\u009b\x7f\u202e\U000e0001\xff")
	f.Fuzz(func(t *testing.T, text string) {
		encoded, err := json.Marshal(text)
		if err != nil {
			t.Fatal(err)
		}
		for _, safe := range []string{printable.EscapeLine(text), printable.EscapeJSON(encoded)} {
			if !utf8.ValidString(safe) || strings.ContainsFunc(safe, func(r rune) bool { return !strconv.IsGraphic(r) }) {
				t.Errorf("%q is not safe", safe)
			}
		}
		var decoded string
		if err := json.Unmarshal([]byte(printable.EscapeJSON(encoded)), &decoded); err != nil || decoded != string([]rune(text)) {
			t.Errorf("%q became %q, %v", text, decoded, err)
		}
	})
}
