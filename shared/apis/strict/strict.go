// Package strict decodes JSON and YAML into API types and reports every unknown
// field and wrong type by its path, where the usual decoders stop at the first.
package strict

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	kn "knative.dev/pkg/apis"
	"sigs.k8s.io/yaml"
)

// MaxErrors is the maximum number of errors reported for one value.
const MaxErrors = 100

// Open marks a struct whose UnmarshalJSON keeps unknown fields for a later check.
type Open interface {
	KeepsUnknownFields()
}

// YAML decodes YAML or JSON text, such as the value of a ConfigMap key. Empty
// text leaves into as it is.
func YAML(text string, into any) *kn.FieldError {
	data, err := yaml.YAMLToJSONStrict([]byte(text))
	if err != nil {
		return kn.ErrGeneric(explainYAMLError(err), kn.CurrentField)
	}
	return JSON(data, into)
}

// JSON decodes data into the value that into points to. Empty data leaves it as it is.
func JSON(data []byte, into any) *kn.FieldError {
	if len(data) == 0 {
		return nil
	}
	var value any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return kn.ErrGeneric(err.Error(), kn.CurrentField)
	}
	return Value(value, into)
}

// Value decodes a tree of map[string]any, []any, string, bool and json.Number. It
// removes invalid parts from value and decodes the rest, so that validation can report
// further errors.
func Value(value, into any) *kn.FieldError {
	var c checker
	if c.checkValue(value, reflect.TypeOf(into), "") {
		if err := decodeValue(value, into); err != nil {
			c.reportError("", Explain(err))
		}
	}
	return (*kn.FieldError)(nil).Also(c.fieldErrors...)
}

func decodeValue(value, into any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

type checker struct {
	fieldErrors []*kn.FieldError
}

func (c *checker) reportError(path, message string) bool {
	if len(c.fieldErrors) < MaxErrors {
		c.fieldErrors = append(c.fieldErrors, kn.ErrGeneric(message, strings.TrimPrefix(path, ".")))
	}
	return false
}

// checkValue reports whether value can be decoded into t once its invalid
// children are removed.
func (c *checker) checkValue(value any, t reflect.Type, path string) bool {
	if value == nil {
		return true
	}
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	pointer := reflect.PointerTo(t)
	keepsUnknownFields := pointer.Implements(reflect.TypeFor[Open]())
	if !keepsUnknownFields && (pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) || t == reflect.TypeFor[[]byte]()) {
		if err := decodeValue(value, reflect.New(t).Interface()); err != nil {
			return c.reportError(path, Explain(err))
		}
		return true
	}
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		object, ok := value.(map[string]any)
		if !ok {
			return c.reportError(path, "expected a mapping, got "+describeValue(value))
		}
		c.checkMembers(object, t, keepsUnknownFields, path)
	case reflect.Slice:
		list, ok := value.([]any)
		if !ok {
			return c.reportError(path, "expected a list, got "+describeValue(value))
		}
		for i, item := range list {
			if !c.checkValue(item, t.Elem(), path+"["+strconv.Itoa(i)+"]") {
				list[i] = nil
			}
		}
	default:
		if message := checkScalar(value, t); message != "" {
			return c.reportError(path, message)
		}
	}
	return true
}

func (c *checker) checkMembers(object map[string]any, t reflect.Type, keepsUnknownFields bool, path string) {
	for _, key := range slices.Sorted(maps.Keys(object)) {
		ok := true
		if t.Kind() == reflect.Map {
			ok = c.checkValue(object[key], t.Elem(), path+"["+key+"]")
		} else if field, known := getJSONFields(t)[key]; known {
			ok = c.checkValue(object[key], field, path+"."+key)
		} else if hint := c.suggestField(key, t); !keepsUnknownFields || hint != "" {
			ok = c.reportError(path+"."+key, "unknown field"+hint)
		}
		if !ok {
			delete(object, key)
		}
	}
}

func (c *checker) suggestField(key string, t reflect.Type) string {
	if len(c.fieldErrors) >= MaxErrors {
		return ""
	}
	return Suggest(key, slices.Sorted(maps.Keys(getJSONFields(t))))
}

func checkScalar(value any, t reflect.Type) string {
	number, isNumber := value.(json.Number)
	_, isBool := value.(bool)
	_, isString := value.(string)
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.String && (isNumber || isBool):
		return "expected a string: put it in quotes"
	case t.Kind() == reflect.String && !isString:
		return "expected a string, got " + describeValue(value)
	case t.Kind() == reflect.Bool && !isBool:
		return "expected true or false, got " + describeValue(value)
	case zero.CanFloat() && !isNumber:
		return "expected a number, got " + describeValue(value)
	case zero.CanInt():
		if _, err := strconv.ParseInt(number.String(), 10, t.Bits()); err != nil {
			return fmt.Sprintf("expected an integer up to %d, got %s", uint64(1)<<(t.Bits()-1)-1, describeValue(value))
		}
	case zero.CanUint():
		if _, err := strconv.ParseUint(number.String(), 10, t.Bits()); err != nil {
			return "expected a non-negative integer, got " + describeValue(value)
		}
	}
	return ""
}

func describeValue(value any) string {
	switch value.(type) {
	case map[string]any:
		return "a mapping"
	case []any:
		return "a list"
	case string:
		// The text is left out because it may be a misplaced credential.
		return "a string"
	default:
		return fmt.Sprint(value)
	}
}

var fieldCache sync.Map

// getJSONFields returns a struct's fields by JSON name, embedded ones included.
func getJSONFields(t reflect.Type) map[string]reflect.Type {
	cached, _ := fieldCache.Load(t)
	if fields, ok := cached.(map[string]reflect.Type); ok {
		return fields
	}
	fields := map[string]reflect.Type{}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Anonymous && name == "":
			embedded := field.Type
			if embedded.Kind() == reflect.Pointer {
				embedded = embedded.Elem()
			}
			maps.Copy(fields, getJSONFields(embedded))
		case !field.IsExported() || name == "-":
		case name == "":
			fields[field.Name] = field.Type
		default:
			fields[name] = field.Type
		}
	}
	fieldCache.Store(t, fields)
	return fields
}
