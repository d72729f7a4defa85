// Package printable escapes untrusted text for display in a terminal.
package printable

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// EscapeLine returns text as one line that cannot move the cursor, change colours or
// reorder what is around it. Control and formatting characters, and bytes that
// are not UTF-8, become Go escapes such as \n and \x1b.
func EscapeLine(text string) string {
	var safe strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&safe, `\x%02x`, text[0])
		case strconv.IsGraphic(r):
			safe.WriteRune(r)
		default:
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
		text = text[size:]
	}
	return safe.String()
}

// TruncateLine is [EscapeLine] for the first limit characters of text. It appends … if it truncates.
func TruncateLine(text string, limit int) string {
	for i := range text {
		limit--
		if limit < 0 {
			return EscapeLine(text[:i]) + "…"
		}
	}
	return EscapeLine(text)
}

// EscapeJSON returns a JSON text with the same meaning that is safe for a terminal.
// Encoders escape only ASCII's control characters; this escapes the others.
func EscapeJSON(text []byte) string {
	var safe strings.Builder
	for _, r := range string(text) {
		if r < 0x7f || strconv.IsGraphic(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	return safe.String()
}
