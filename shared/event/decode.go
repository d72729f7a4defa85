package event

import (
	"bytes"
	"encoding/base64"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/cloudevents/sdk-go/v2/types"
)

// The SDK's JSON codec is not used here: it rewrites data, and rejects
// attribute names such as daprMessageExpiration.

var decoderPool = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// decodeDocument runs read on a body that must hold exactly one JSON value.
func decodeDocument(body []byte, read func(*jsontext.Decoder) error) error {
	dec := decoderPool.Get().(*jsontext.Decoder)
	defer func() {
		dec.Reset(new(bytes.Buffer)) // so that the pool does not keep body alive
		decoderPool.Put(dec)
	}()
	// Duplicate names are allowed, because data is opaque and may contain them.
	dec.Reset(bytes.NewBuffer(bytes.TrimPrefix(body, []byte("\uFEFF"))), jsontext.AllowDuplicateNames(true))
	err := read(dec)
	if err == nil {
		if _, end := dec.ReadToken(); !errors.Is(end, io.EOF) {
			return errors.New("malformed JSON: more follows the first value")
		}
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("malformed JSON at byte %d: %w", syntax.ByteOffset, syntax.Err)
	}
	if errors.Is(err, io.EOF) {
		return errors.New("the body is empty")
	}
	return err
}

// ParseJSON reads one event in the JSON format.
func ParseJSON(body []byte) (*Event, error) {
	var b Builder
	return b.structured(body)
}

func (b *Builder) structured(body []byte) (e *Event, err error) {
	forwardedHeaders := b.getForwardedHeaders()
	err = decodeDocument(body, func(dec *jsontext.Decoder) (err error) {
		e, err = b.decodeObject(dec, forwardedHeaders)
		return err
	})
	return e, err
}

func (b *Builder) decodeBatch(into []*Event, body []byte, limits Limits) ([]*Event, error) {
	forwardedHeaders, events := b.getForwardedHeaders(), into
	err := decodeDocument(body, func(dec *jsontext.Decoder) error {
		if err := expectToken(dec, '[', "a batch must be a JSON array"); err != nil {
			return err
		}
		for n := 1; dec.PeekKind() != ']'; n++ {
			if n > limits.BatchEvents {
				return fmt.Errorf("%w: the batch has more than %d events", ErrTooLarge, limits.BatchEvents)
			}
			start := dec.InputOffset() + int64(len(dec.UnreadBuffer())-len(bytes.TrimLeft(dec.UnreadBuffer(), ", \t\r\n")))
			e, err := b.decodeObject(dec, forwardedHeaders)
			if size := dec.InputOffset() - start; err == nil && size > int64(limits.EventBytes) {
				err = fmt.Errorf("%w: it has %d bytes, and the limit is %d", ErrTooLarge, size, limits.EventBytes)
			}
			if err != nil {
				return fmt.Errorf("event %d of the batch: %w", n, err)
			}
			events = append(events, e)
		}
		_, err := dec.ReadToken()
		return err
	})
	if err != nil {
		return into, err
	}
	return events, nil
}

func expectToken(dec *jsontext.Decoder, kind jsontext.Kind, errorMessage string) error {
	token, err := dec.ReadToken()
	if err == nil && token.Kind() != kind {
		return errors.New(errorMessage)
	}
	return err
}

// envelope holds the members that determine how a JSON event's data is decoded.
type envelope struct {
	data        jsontext.Value
	base64      bool // data_base64 was given
	encoded     bool // datacontentencoding is base64, which applies only in version 0.3
	isVersion03 bool
}

func (b *Builder) decodeObject(dec *jsontext.Decoder, forwardedHeaders []byte) (*Event, error) {
	b.Reset()
	b.head = append(b.head, forwardedHeaders...)
	if err := expectToken(dec, '{', "a structured event must be a JSON object; a batch needs Content-Type: "+BatchType); err != nil {
		return nil, err
	}
	var env envelope
	for b.err == nil && dec.PeekKind() != '}' {
		token, err := dec.ReadToken()
		if err != nil {
			return nil, err
		}
		name := strings.ToLower(token.String())
		value, err := dec.ReadValue()
		if err != nil {
			return nil, err
		}
		if err := b.decodeMember(&env, name, value); err != nil {
			return nil, err
		}
	}
	if b.err != nil {
		return nil, b.err
	}
	if _, err := dec.ReadToken(); err != nil {
		return nil, err
	}
	return b.buildWithData(env)
}

func (b *Builder) decodeMember(env *envelope, name string, value jsontext.Value) error {
	kind := value.Kind()
	switch {
	case name == "data" || name == "data_base64":
		if kind == 'n' && (name != "data" || env.data != nil) {
			return nil
		}
		if env.data != nil && env.data.Kind() != 'n' {
			return errors.New("an event has one of data and data_base64, once")
		}
		env.data, env.base64 = value.Clone(), name != "data"
	case kind == 'n': // null means unset
	case kind == '"':
		text := string(unquote(value))
		env.isVersion03 = env.isVersion03 || name == "specversion" && text == "0.3"
		env.encoded = env.encoded || name == "datacontentencoding" && strings.EqualFold(text, "base64")
		b.Set(name, text)
	case getCoreAttributeBit(name) != 0 || name == "datacontenttype":
		return fmt.Errorf("attribute %s must be a string", name)
	case kind == 't' || kind == 'f':
		b.annotateAttribute(name, boolean)
		b.Set(name, string(value))
	case kind == '0':
		// Any other number is kept as text, so that no digit is lost.
		if n, err := types.ParseInteger(string(value)); err == nil && types.FormatInteger(n) == string(value) {
			b.annotateAttribute(name, integer)
		}
		b.Set(name, string(value))
	default:
		return fmt.Errorf("attribute %.64q must be a string, a number or a boolean", name)
	}
	return nil
}

// unquote returns the text of a string that the decoder has already checked.
func unquote(value jsontext.Value) []byte {
	if bytes.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, value)
	return text
}

func (b *Builder) buildWithData(env envelope) (*Event, error) {
	data, isJSON := []byte(env.data), false
	switch {
	case data == nil:
	case env.base64 || env.isVersion03 && env.encoded:
		if env.data.Kind() != '"' {
			return nil, errors.New("base64 data must be a string")
		}
		var err error
		if data, err = base64.StdEncoding.AppendDecode(nil, unquote(env.data)); err != nil {
			return nil, fmt.Errorf("the data is not base64: %w", err)
		}
	case len(b.declaredType) == 0:
		// The JSON format implies the type, and binary mode needs it explicitly.
		b.declaredType, isJSON = append(b.declaredType, "application/json"...), true
	case isJSONType(string(b.declaredType)):
		isJSON = true
	case env.data.Kind() == '"':
		data = unquote(env.data)
	case env.data.Kind() == 'n':
		data = nil
	}
	e, err := b.Build(data)
	if err == nil {
		e.validJSON = isJSON
	}
	return e, err
}

func isJSONType(mediaType string) bool {
	base := getBaseType(mediaType)
	return strings.HasSuffix(base, "/json") || strings.HasSuffix(base, "+json")
}
