package strict

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/url"
	"reflect"
	"strings"
	"time"
)

// Explain returns a message for a JSON decoding error that names no Go type and
// repeats no URL, because a URL can contain credentials.
func Explain(err error) string {
	if _, ok := errors.AsType[*url.Error](err); ok {
		return "expected a URL, with any special character in its user and password percent-encoded"
	}
	if _, ok := errors.AsType[*time.ParseError](err); ok {
		return "expected an RFC 3339 time, such as 2030-01-31T12:00:00Z"
	}
	typeError, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return strings.TrimPrefix(err.Error(), "json: ")
	}
	message := "expected " + describeType(typeError.Type) + ", got " + describeJSONKind(typeError.Value)
	if corruptInput, ok := errors.AsType[base64.CorruptInputError](err); ok {
		message = corruptInput.Error()
	}
	if typeError.Field != "" {
		return typeError.Field + ": " + message
	}
	return message
}

// explainYAMLError returns a message for an error from YAMLToJSONStrict, which
// prints a key that is not a string in Go syntax.
func explainYAMLError(err error) string {
	if message := err.Error(); strings.Contains(message, "invalid map key") || strings.Contains(message, "unsupported map key") {
		return "a mapping key must be a string"
	}
	return Explain(err)
}

// describeType names the JSON value that decodes into t.
func describeType(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Pointer:
		return describeType(t.Elem())
	case t == reflect.TypeFor[[]byte]():
		return "a base64 string"
	case t.Kind() == reflect.String:
		return "a string"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Array:
		return "a list"
	case zero.CanInt() || zero.CanUint():
		return "an integer"
	case zero.CanFloat():
		return "a number"
	default:
		return "a mapping"
	}
}

// describeJSONKind translates json.UnmarshalTypeError.Value, such as "number 1.5".
func describeJSONKind(value string) string {
	switch kind, _, _ := strings.Cut(value, " "); kind {
	case "object":
		return "a mapping"
	case "array":
		return "a list"
	case "bool":
		return "a boolean"
	default:
		return "a " + kind
	}
}
