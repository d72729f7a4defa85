package apis

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	kn "knative.dev/pkg/apis"

	"backstop.dev/shared/apis/strict"
	"backstop.dev/shared/model"
)

// AnnotationPrefix, followed by the name of a delivery field that Knative does
// not have, is the annotation that sets the field.
const AnnotationPrefix = "delivery.backstop.dev/"

// AnnotationPath returns the path at which an error in an annotation is reported.
func AnnotationPath(key string) string { return "metadata.annotations[" + key + "]" }

// Declared holds one resource's delivery settings, from its spec and from its
// annotations. Either may be nil.
type Declared struct {
	Spec, Annotated *DeliverySpec
}

// Declared reads the delivery annotations beside a spec. It omits those
// that cannot be parsed, which Validate reports.
func (ks Kinds) Declared(spec *DeliverySpec, annotations map[string]string) Declared {
	d := Declared{Spec: spec, Annotated: &DeliverySpec{}}
	for _, a := range ks.deliveryAnnotations(annotations) {
		d.Annotated.copyUnsetFields(a.spec, func(deliveryField) bool { return true })
	}
	return d
}

// deliveryAnnotation is one annotation, parsed into a spec with one field, or its
// errorMessage.
type deliveryAnnotation struct {
	key, errorMessage string
	spec              *DeliverySpec
}

// deliveryAnnotations returns Backstop's own first, since they take precedence over a backend's.
func (ks Kinds) deliveryAnnotations(annotations map[string]string) (found []deliveryAnnotation) {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if name, ok := strings.CutPrefix(key, AnnotationPrefix); ok && len(found) < strict.MaxErrors {
			found = append(found, readAnnotation(key, name, annotations[key]))
		}
	}
	for _, k := range ks {
		for _, key := range slices.Sorted(maps.Keys(k.DeliveryAnnotations)) {
			if text, ok := annotations[key]; ok {
				found = append(found, readAnnotation(key, k.DeliveryAnnotations[key], text))
			}
		}
	}
	return found
}

func readAnnotation(key, name, text string) deliveryAnnotation {
	var names []string
	for _, f := range deliveryFields {
		switch {
		case f.name == name && f.annotatable:
			spec := &DeliverySpec{}
			if errorMessage := setFromText(f.getValue(spec), strings.TrimSpace(text)); errorMessage != "" {
				return deliveryAnnotation{key: key, errorMessage: errorMessage}
			}
			return deliveryAnnotation{key: key, spec: spec}
		case f.name == name:
			return deliveryAnnotation{key: key, errorMessage: "has no annotation form: set spec.delivery." + name}
		case f.annotatable:
			names = append(names, f.name)
		}
	}
	return deliveryAnnotation{key: key, errorMessage: "unknown delivery field" + strict.Suggest(name, names)}
}

func setFromText(field reflect.Value, text string) (errorMessage string) {
	value := reflect.New(field.Type().Elem())
	field.Set(value)
	kind := value.Elem().Kind()
	if kind != reflect.String || value.Elem().Type() == reflect.TypeFor[model.Order]() {
		text = strings.ToLower(text)
	}
	if kind == reflect.String {
		value.Elem().SetString(text)
		return ""
	}
	switch {
	case text != "null" && json.Unmarshal([]byte(text), value.Interface()) == nil:
		return ""
	case kind == reflect.Bool:
		return `expected "true" or "false"`
	case kind == reflect.Float64:
		return "expected a number"
	default:
		return "expected an integer"
	}
}

func (a deliveryAnnotation) newError(message string) *kn.FieldError {
	return kn.ErrGeneric(message, AnnotationPath(a.key))
}
