package main

import (
	"cmp"
	"maps"
	"strings"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/kube/cluster"
	"backstop.dev/shared/kube/policy"
)

type printerColumn = apiextensions.CustomResourceColumnDefinition

// resourceDefinition is the input for one CustomResourceDefinition.
type resourceDefinition struct {
	// directory is the component that installs it.
	directory string
	kind      schema.GroupVersionKind
	// versions defaults to kind.Version. The first is the storage version.
	versions []string
	object   any
	// options has a backend's own fields of spec, or is nil.
	options any
	// description defaults to the doc comment of object's type.
	description        string
	shortNames, labels []string
	columns            []printerColumn
}

func newColumn(name, path string) printerColumn {
	return printerColumn{Name: name, Type: "string", JSONPath: path}
}

func newConditionColumn(name, conditionType, field string) printerColumn {
	return newColumn(name, `.status.conditions[?(@.type=="`+conditionType+`")].`+field)
}

func listDefinitions() []resourceDefinition {
	const addressable, subscribable = "duck.knative.dev/addressable", "messaging.knative.dev/subscribable"
	url, enabled := newColumn("URL", ".status.address.url"), newConditionColumn("Enabled", "Enabled", "status")
	definitions := []resourceDefinition{
		{directory: cluster.Core, kind: apis.BrokerKind, object: apis.Broker{}, labels: []string{addressable}, columns: []printerColumn{url}},
		{
			directory: cluster.Core, kind: apis.TriggerKind, object: apis.Trigger{},
			columns: []printerColumn{newColumn("Broker", ".spec.broker"), newColumn("Subscriber_URI", ".status.subscriberUri"), enabled},
		},
		{
			directory: cluster.Core, kind: apis.ChannelKind, object: apis.Channel{}, shortNames: []string{"ch"},
			labels: []string{addressable, subscribable}, columns: []printerColumn{url},
		},
		{
			directory: cluster.Core, kind: apis.SubscriptionKind, object: apis.Subscription{}, shortNames: []string{"sub"},
			columns: []printerColumn{newColumn("Channel", ".spec.channel.name"), enabled},
		},
		{directory: cluster.Core, kind: policy.Kind, object: policy.EventPolicy{}},
	}
	for _, backend := range backends {
		definition := resourceDefinition{
			directory: backend.Name, kind: backend.Kind.ChannelKind(), versions: backend.Kind.Versions, object: apis.BackendChannel{},
			description: backend.Kind.Channel + " is a channel whose events Backstop stores on its " + backend.Name + " backend.",
			shortNames:  []string{backend.ShortName}, labels: []string{addressable, subscribable}, columns: []printerColumn{url},
		}
		if backend.Kind.NewOptions != nil {
			definition.options = backend.Kind.NewOptions()
		}
		definitions = append(definitions, definition)
	}
	return definitions
}

// generateCRDFiles returns each component's crds.yaml by its path under deploy/.
func generateCRDFiles() (map[string][]byte, error) {
	definitions := listDefinitions()
	var values []any
	for _, d := range definitions {
		values = append(values, d.object, cmp.Or(d.options, d.object))
	}
	generator, err := newSchemaGenerator(values)
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for _, d := range definitions {
		root, err := d.generateRootSchema(generator)
		if err != nil {
			return nil, err
		}
		document, err := yaml.Marshal(d.buildCRD(root))
		if err != nil {
			return nil, err
		}
		path := d.directory + "/crds.yaml"
		if files[path] == nil {
			files[path] = []byte(header)
		}
		files[path] = append(append(files[path], "---\n"...), document...)
	}
	return files, nil
}

func (d resourceDefinition) generateRootSchema(generator *schemaGenerator) (*apiextensions.JSONSchemaProps, error) {
	root, err := generator.generateSchema(d.object)
	if err != nil {
		return nil, err
	}
	root.Description = cmp.Or(d.description, root.Description)
	// The API server owns metadata, and prunes unknown fields beside spec and status.
	root.Properties["metadata"] = apiextensions.JSONSchemaProps{Type: "object"}
	root.XPreserveUnknownFields = nil
	if d.options == nil {
		return root, nil
	}
	options, err := generator.generateSchema(d.options)
	if err != nil {
		return nil, err
	}
	maps.Copy(root.Properties["spec"].Properties, options.Properties)
	return root, nil
}

// buildCRD returns a map, because the CustomResourceDefinition type would add an empty status.
func (d resourceDefinition) buildCRD(root *apiextensions.JSONSchemaProps) map[string]any {
	group, _, _ := strings.Cut(d.kind.Group, ".")
	spec := apiextensions.CustomResourceDefinitionSpec{
		Group: d.kind.Group,
		Scope: apiextensions.NamespaceScoped,
		Names: apiextensions.CustomResourceDefinitionNames{
			Kind: d.kind.Kind, Plural: cluster.GetAPIResource(d.kind).Resource, Singular: strings.ToLower(d.kind.Kind),
			ShortNames: d.shortNames, Categories: []string{"all", "knative", group},
		},
		// The versions share one schema, so they need no conversion.
		Conversion: &apiextensions.CustomResourceConversion{Strategy: apiextensions.NoneConverter},
	}
	if d.versions == nil {
		d.versions = []string{d.kind.Version}
	}
	columns := append(d.columns, printerColumn{Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp"},
		newConditionColumn("Ready", "Ready", "status"), newConditionColumn("Reason", "Ready", "reason"))
	for i, name := range d.versions {
		spec.Versions = append(spec.Versions, apiextensions.CustomResourceDefinitionVersion{
			Name: name, Served: true, Storage: i == 0, AdditionalPrinterColumns: columns,
			Schema:       &apiextensions.CustomResourceValidation{OpenAPIV3Schema: root},
			Subresources: &apiextensions.CustomResourceSubresources{Status: &apiextensions.CustomResourceSubresourceStatus{}},
		})
	}
	labels := map[string]string{"knative.dev/crd-install": "true"}
	for _, label := range d.labels {
		labels[label] = "true"
	}
	return map[string]any{
		"apiVersion": apiextensions.SchemeGroupVersion.String(),
		"kind":       "CustomResourceDefinition",
		"metadata":   map[string]any{"name": spec.Names.Plural + "." + spec.Group, "labels": labels},
		"spec":       spec,
	}
}
