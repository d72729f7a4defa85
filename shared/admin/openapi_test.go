package admin

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"backstop.dev/shared/engine"
	"backstop.dev/shared/model"
)

type schema struct {
	Ref        string `yaml:"$ref"`
	Type       string
	Format     string
	Required   []string
	Enum       []string
	Properties map[string]*schema
	Items      *schema
	AllOf      []*schema `yaml:"allOf"`
}

type operationSpec struct {
	Parameters  []struct{ Name string }
	RequestBody bodySpec `yaml:"requestBody"`
	Responses   map[string]bodySpec
}

type bodySpec struct {
	Content map[string]struct{ Schema *schema }
}

func (c bodySpec) jsonSchema() *schema { return c.Content["application/json"].Schema }

type openAPIDocument struct {
	Paths      map[string]struct{ Get, Post *operationSpec }
	Components struct{ Schemas map[string]*schema }
}

// operationTypes holds each operation's request and response types. The command tests send
// the same types through Client to a real dispatcher.
var operationTypes = map[string][2]any{
	"names": {nil, Names{}}, "topics": {nil, Overview{}}, "topics/*": {nil, Topic{}}, "subscriptions/*": {nil, Subscription{}},
	"subscriptions/*/pause": {nil, Subscription{}}, "subscriptions/*/resume": {nil, Subscription{}}, "subscriptions/*/replay": {Window{}, Subscription{}},
	"subscriptions/*/parked": {nil, ParkedPage{}}, "subscriptions/*/parked/{id}": {nil, ParkedEvent{}},
	"subscriptions/*/redrive": {Selection{}, Step{}}, "subscriptions/*/purge": {Selection{}, Step{}},
	"orphans": {nil, Orphans{}}, "orphans/purge": {engine.Orphan{}, engine.Orphan{}},
}

func TestOpenAPIDescribesEveryOperationAndField(t *testing.T) {
	var d openAPIDocument
	if err := yaml.Unmarshal(openAPI, &d); err != nil {
		t.Fatal(err)
	}
	var patterns []string
	for path, item := range d.Paths {
		for method, op := range map[string]*operationSpec{http.MethodGet: item.Get, http.MethodPost: item.Post} {
			if op == nil {
				continue
			}
			patterns = append(patterns, method+" "+path)
			bodyTypes := operationTypes[strings.Replace(path, resourcePath, "/*", 1)[1:]]
			d.assertSchemaMatches(t, path+" request", op.RequestBody.jsonSchema(), reflect.TypeOf(bodyTypes[0]))
			d.assertSchemaMatches(t, path, op.Responses["200"].jsonSchema(), reflect.TypeOf(bodyTypes[1]))
		}
	}
	assertSameElements(t, "the operations", patterns, slices.Collect(maps.Keys((&Server{}).buildOperations())))
	d.assertSchemaMatches(t, "Problem", d.Components.Schemas["Problem"], reflect.TypeFor[Problem]())
	assertSameElements(t, "the reasons", d.Components.Schemas["Failure"].Properties["reason"].Enum, Reasons)
	assertSameElements(t, "the states", d.flattenSchema(d.Components.Schemas["Summary"]).Properties["state"].Enum,
		[]string{string(engine.Starting), string(engine.Unavailable), string(engine.Blocked), string(engine.Paused), string(engine.Failing), string(engine.Ended), string(engine.Active)})

	var sent, documented []string
	server := httptest.NewTestServer(t, operation(func(r *http.Request) (any, error) {
		sent = slices.Collect(maps.Keys(r.URL.Query()))
		return ParkedPage{}, nil
	}))
	client := &Client{Address: "admin.invalid", Transport: server.Client().Transport}
	for _, err := range client.ListParked(t.Context(), model.Ref{}, Filter{Since: time.Now(), Until: time.Now()}, "") {
		t.Fatal(err)
	}
	for _, p := range d.Paths["/subscriptions"+resourcePath+"/parked"].Get.Parameters {
		documented = append(documented, p.Name)
	}
	assertSameElements(t, "the query", documented, sent)
}

func assertSameElements(t *testing.T, label string, documented, actual []string) {
	t.Helper()
	if a, b := slices.Sorted(slices.Values(documented)), slices.Sorted(slices.Values(actual)); !slices.Equal(a, b) {
		t.Errorf("%s: documented as %q, but implemented as %q", label, a, b)
	}
}

func (d openAPIDocument) flattenSchema(s *schema) *schema {
	if s.Ref != "" {
		return d.flattenSchema(d.Components.Schemas[strings.TrimPrefix(s.Ref, "#/components/schemas/")])
	}
	if s.AllOf == nil {
		return s
	}
	merged := &schema{Type: "object", Properties: map[string]*schema{}}
	for _, part := range s.AllOf {
		merged.Required = append(merged.Required, d.flattenSchema(part).Required...)
		maps.Copy(merged.Properties, d.flattenSchema(part).Properties)
	}
	return merged
}

var jsonTypes = map[reflect.Kind]string{
	reflect.String: "string", reflect.Bool: "boolean", reflect.Float64: "number", reflect.Slice: "array",
	reflect.Int: "integer", reflect.Int64: "integer", reflect.Uint64: "integer", reflect.Struct: "object", reflect.Map: "object",
}

func (d openAPIDocument) assertSchemaMatches(t *testing.T, path string, s *schema, actual reflect.Type) {
	if s == nil || actual == nil {
		if s != nil || actual != nil {
			t.Errorf("%s: documented as %v, but implemented as %v", path, s, actual)
		}
		return
	}
	s = d.flattenSchema(s)
	if actual.Kind() == reflect.Pointer {
		actual = actual.Elem()
	}
	expected, isTime := jsonTypes[actual.Kind()], actual == reflect.TypeFor[time.Time]()
	if isTime || actual == reflect.TypeFor[[]byte]() {
		expected = "string"
	}
	switch {
	case s.Type != expected || isTime != (s.Format == "date-time"):
		t.Errorf("%s: documented as %s %s, but implemented as %s", path, s.Type, s.Format, actual)
	case expected == "array":
		d.assertSchemaMatches(t, path+"[]", s.Items, actual.Elem())
	case expected == "object" && actual.Kind() == reflect.Struct:
		var all, required []string
		for _, field := range reflect.VisibleFields(actual) {
			if field.Anonymous {
				continue
			}
			name, _, optional := strings.Cut(field.Tag.Get("json"), ",omit")
			all = append(all, name)
			if !optional {
				required = append(required, name)
			}
			d.assertSchemaMatches(t, path+"."+name, s.Properties[name], field.Type)
		}
		assertSameElements(t, path, slices.Collect(maps.Keys(s.Properties)), all)
		assertSameElements(t, path+" required", s.Required, required)
	}
}
