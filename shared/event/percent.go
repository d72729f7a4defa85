package event

import (
	"encoding/hex"
	"strings"
	"unicode/utf8"
)

// percentDecode undoes the HTTP binding's encoding. Many SDKs do not encode, so
// an unescaped percent sign is kept, and so is a value that would not decode to UTF-8.
func percentDecode(wire string) string {
	text := make([]byte, 0, len(wire))
	for i := 0; i < len(wire); i++ {
		if wire[i] == '%' && i+2 < len(wire) {
			if decoded, err := hex.AppendDecode(text, []byte(wire[i+1:i+3])); err == nil {
				text = decoded
				i += 2
				continue
			}
		}
		text = append(text, wire[i])
	}
	if !utf8.Valid(text) {
		return wire
	}
	return string(text)
}

func percentEncode(text string) string {
	const digits = "0123456789ABCDEF"
	var wire strings.Builder
	for _, c := range []byte(text) {
		if c <= ' ' || c > '~' || c == '"' || c == '%' {
			wire.Write([]byte{'%', digits[c>>4], digits[c&15]})
		} else {
			wire.WriteByte(c)
		}
	}
	return wire.String()
}

// fitsHeader reports whether every HTTP stack would transmit text unchanged.
func fitsHeader(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return false
		}
	}
	return text == "" || text[0] != ' ' && text[len(text)-1] != ' '
}
