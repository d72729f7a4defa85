package event

import (
	"encoding/base64"
	"encoding/json/jsontext"
	"strings"
	"unicode/utf8"

	cloudevents "github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"
)

// AppendJSON appends the event in the JSON format. Data goes in as JSON or as a
// string where its type says so and its bytes allow, and else as base64.
func (e *Event) AppendJSON(dst []byte) []byte {
	var mediaType string
	var isVersion03, encoded bool
	separator := byte('{')
	for name, text := range e.Attributes() {
		switch name {
		case "datacontenttype":
			mediaType = text
		case "specversion":
			isVersion03 = text == "0.3"
		case "datacontentencoding":
			encoded = true
		}
		dst = append(append(append(dst, separator, '"'), name...), '"', ':')
		separator = ','
		if kind := e.typeHints.getKind(name); kind == integer || kind == boolean {
			dst = append(dst, text...)
		} else {
			dst = appendString(dst, text)
		}
	}
	encoded = encoded && isVersion03
	switch {
	case len(e.Data) == 0:
	case !encoded && (e.validJSON || isJSONType(mediaType) && jsontext.Value(e.Data).IsValid(jsontext.AllowDuplicateNames(true))):
		dst = append(append(dst, `,"data":`...), e.Data...)
	case !encoded && isTextType(mediaType) && utf8.Valid(e.Data):
		dst = appendString(append(dst, `,"data":`...), e.Data)
	default:
		member := `,"data_base64":"`
		if encoded {
			member = `,"data":"`
		} else if isVersion03 {
			member = `,"datacontentencoding":"base64","data":"`
		}
		dst = append(base64.StdEncoding.AppendEncode(append(dst, member...), e.Data), '"')
	}
	return append(dst, '}')
}

// MarshalJSON implements json.Marshaler.
func (e *Event) MarshalJSON() ([]byte, error) { return e.AppendJSON(nil), nil }

func appendString[T chars](dst []byte, text T) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // it reports bytes that are not UTF-8, having replaced them
	return dst
}

func isTextType(mediaType string) bool {
	base := getBaseType(mediaType)
	return !isJSONType(base) && (strings.HasPrefix(base, "text/") || strings.HasSuffix(base, "/xml") || strings.HasSuffix(base, "+xml"))
}

// SDK returns the attributes, without the data, as the CloudEvents SDK holds them.
func (e *Event) SDK() cloudevents.Event {
	sdk := cloudevents.New(e.Get("specversion"))
	for name, text := range e.Attributes() {
		switch name {
		case "specversion":
		case "id":
			sdk.SetID(text)
		case "source":
			sdk.SetSource(text)
		case "type":
			sdk.SetType(text)
		case "subject":
			sdk.SetSubject(text)
		case "dataschema":
			sdk.SetDataSchema(text)
		case "datacontenttype":
			sdk.SetDataContentType(text)
		case "time":
			t, _ := types.ParseTime(text) // checked when the event was built
			sdk.SetTime(t)
		default:
			sdk.SetExtension(name, e.parseTypedValue(name, text))
		}
	}
	return sdk
}

func (e *Event) parseTypedValue(name, text string) any {
	switch e.typeHints.getKind(name) {
	case boolean:
		return text == "true"
	case integer:
		if n, err := types.ParseInteger(text); err == nil {
			return n
		}
	}
	return text
}
