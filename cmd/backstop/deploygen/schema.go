package main

import (
	"errors"
	"fmt"
	"go/types"
	"reflect"
	"strings"

	"golang.org/x/tools/go/packages"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	eventingduck "knative.dev/eventing/pkg/apis/duck/v1"
	kn "knative.dev/pkg/apis"
	duck "knative.dev/pkg/apis/duck/v1"
	"sigs.k8s.io/controller-tools/pkg/crd"
	crdmarkers "sigs.k8s.io/controller-tools/pkg/crd/markers"
	"sigs.k8s.io/controller-tools/pkg/loader"
	"sigs.k8s.io/controller-tools/pkg/markers"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/filter"
)

// schemaGenerator derives OpenAPI schemas from Go source with controller-tools. The
// controller-gen command cannot do it: it needs one Go type per kind, whereas all
// channel kinds share apis.BackendChannel, and it does not support recursive types.
type schemaGenerator struct {
	parser   *crd.Parser
	roots    []*loader.Package
	packages map[string]*loader.Package
}

// newSchemaGenerator loads the packages that declare the types of values.
func newSchemaGenerator(values []any) (*schemaGenerator, error) {
	var paths []string
	for _, value := range values {
		paths = append(paths, getType(value).PkgPath())
	}
	roots, err := loader.LoadRoots(paths...)
	if err != nil {
		return nil, err
	}
	g := &schemaGenerator{roots: roots, packages: map[string]*loader.Package{}, parser: &crd.Parser{
		Collector:           &markers.Collector{Registry: &markers.Registry{}},
		Checker:             &loader.TypeChecker{NodeFilters: []loader.NodeFilter{crd.Generator{}.CheckFilter()}},
		AllowDangerousTypes: true, // delivery.rateLimit is a float
	}}
	if err := crdmarkers.Register(g.parser.Collector.Registry); err != nil {
		return nil, err
	}
	crd.AddKnownTypes(g.parser)
	for _, root := range roots {
		g.indexPackage(root)
		g.parser.NeedPackage(root)
	}
	g.overrideSchemas()
	return g, nil
}

func (g *schemaGenerator) indexPackage(pkg *loader.Package) {
	if g.packages[pkg.PkgPath] != nil {
		return
	}
	g.packages[pkg.PkgPath] = pkg
	for _, imported := range pkg.Imports() {
		g.indexPackage(imported)
	}
}

func getType(value any) reflect.Type { return reflect.Indirect(reflect.ValueOf(value)).Type() }

func (g *schemaGenerator) identifyType(value any) crd.TypeIdent {
	t := getType(value)
	return crd.TypeIdent{Package: g.packages[t.PkgPath()], Name: t.Name()}
}

// overrideSchemas corrects the schemas that controller-tools cannot derive from the source.
func (g *schemaGenerator) overrideSchemas() {
	schemas := g.parser.Schemata
	schemas[g.identifyType(apis.Position(""))] = apiextensions.JSONSchemaProps{XIntOrString: true}
	schemas[g.identifyType(kn.URL{})] = apiextensions.JSONSchemaProps{Type: "string"}
	schemas[g.identifyType(kn.VolatileTime{})] = apiextensions.JSONSchemaProps{Type: "string"}

	// Otherwise server-side apply leaves a defaulted ref.namespace when uri replaces ref.
	g.editSchema(duck.Destination{}, func(schema *apiextensions.JSONSchemaProps) {
		if schema.Properties != nil {
			schema.XMapType = new("atomic")
		}
	})
	// policy.Selector embeds LabelSelector, and must not inherit its atomic map type.
	g.editSchema(metav1.LabelSelector{}, func(schema *apiextensions.JSONSchemaProps) { schema.XMapType = nil })
	g.editSchema(eventingduck.DeliverySpec{}, replaceDeliveryDescriptions)
	// A CRD schema cannot be recursive, so nested expressions are free-form objects.
	g.editSchema(filter.Expression{}, func(schema *apiextensions.JSONSchemaProps) {
		if schema.Ref != nil {
			schema.Ref, schema.Type = nil, "object"
		}
	})
	// controller-tools panics on map[string]any, so such a field is made a free-form object.
	for _, info := range g.parser.Types {
		for i, field := range info.Fields {
			if types.ExprString(field.RawField.Type) == "map[string]any" {
				info.Fields[i].Markers = markers.MarkerValues{
					crdmarkers.SchemalessName:     {crdmarkers.Schemaless{}},
					"kubebuilder:validation:Type": {crdmarkers.Type("object")},
				}
			}
		}
	}
}

// editSchema applies edit to the unflattened schema of value's type and to each schema in it.
func (g *schemaGenerator) editSchema(value any, edit schemaEditor) {
	ident := g.identifyType(value)
	g.parser.NeedSchemaFor(ident)
	schema := g.parser.Schemata[ident]
	crd.EditSchema(&schema, edit)
	g.parser.Schemata[ident] = schema
}

// generateSchema returns the structural schema of value's type.
func (g *schemaGenerator) generateSchema(value any) (*apiextensions.JSONSchemaProps, error) {
	ident := g.identifyType(value)
	g.parser.NeedFlattenedSchemaFor(ident)
	// Type errors are expected, because the loader checks only the imports that JSON fields use.
	if loader.PrintErrors(g.roots, packages.TypeError) {
		return nil, fmt.Errorf("controller-tools reported errors for %s", ident)
	}
	schema := new(g.parser.FlattenedSchemata[ident]).DeepCopy()
	var errs []error
	crd.EditSchema(schema, schemaEditor(func(node *apiextensions.JSONSchemaProps) {
		removeConstraints(node)
		errs = append(errs, completeDescriptions(node))
	}))
	return schema, errors.Join(errs...)
}

// removeConstraints leaves validation to the webhook, which applies the same rules
// as manifest files get. Objects preserve unknown fields so that the webhook can
// reject them by name; the API server would prune them with at most a warning.
func removeConstraints(schema *apiextensions.JSONSchemaProps) {
	*schema = apiextensions.JSONSchemaProps{
		Type: schema.Type, Description: strings.Join(strings.Fields(schema.Description), " "),
		Properties: schema.Properties, AdditionalProperties: schema.AdditionalProperties, Items: schema.Items,
		XIntOrString: schema.XIntOrString, XMapType: schema.XMapType,
	}
	if schema.XIntOrString {
		schema.Type = "" // controller-tools copies it from the underlying Go type
	}
	if schema.Type == "object" && schema.AdditionalProperties == nil {
		schema.XPreserveUnknownFields = new(true)
	}
}

// schemaEditor adapts a function to crd.SchemaVisitor.
type schemaEditor func(*apiextensions.JSONSchemaProps)

func (edit schemaEditor) Visit(schema *apiextensions.JSONSchemaProps) crd.SchemaVisitor {
	if schema != nil {
		edit(schema)
	}
	return edit
}
