package manifest

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"backstop.dev/shared/apis/strict"
	"backstop.dev/shared/model"
)

var (
	configMapKind = corev1.SchemeGroupVersion.WithKind("ConfigMap")
	secretKind    = corev1.SchemeGroupVersion.WithKind("Secret")
	listKind      = corev1.SchemeGroupVersion.WithKind("List")

	kindSyntax = regexp.MustCompile(`^[A-Z][A-Za-z0-9]*$`)
)

func (l *load) readFile(file File) {
	reportSyntaxError := func(err *syntaxError) {
		l.incomplete = true
		l.Diagnostics = append(l.Diagnostics, Diagnostic{Severity: Error, File: file.Name, Line: err.line, Message: err.message})
	}
	nodes, err := parse(file)
	if err != nil {
		reportSyntaxError(err)
	}
	for _, node := range nodes {
		if l.trees.budget < 0 {
			return
		}
		if value, err := l.trees.build(node, 0); err != nil {
			reportSyntaxError(err)
		} else if value != nil {
			l.readDocument(&document{file: file.Name, node: node}, value)
		}
	}
}

func (l *load) readDocument(d *document, value any) {
	object, ok := value.(map[string]any)
	if !ok {
		l.reportUnreadable(d, "", "expected a resource: a mapping with apiVersion, kind and metadata")
		return
	}
	metadata, _ := object["metadata"].(map[string]any)
	apiVersion := getString(object, "apiVersion")
	d.ref = model.Ref{
		Kind:      getString(object, "kind"),
		Namespace: cmp.Or(getString(metadata, "namespace"), metav1.NamespaceDefault),
		Name:      getString(metadata, "name"),
	}
	gvk := schema.FromAPIVersionAndKind(apiVersion, d.ref.Kind)
	_, hasItems := object["items"]
	switch resource := l.Kinds.New(gvk); {
	case d.ref.Kind == "":
		l.reportUnreadable(d, "kind", "is required")
	case apiVersion == "":
		l.reportUnreadable(d, "apiVersion", "is required")
	case d.ref.Kind == listKind.Kind || (hasItems && strings.HasSuffix(d.ref.Kind, "List")):
		l.readList(d, object)
	case resource != nil:
		// Of a cluster's status, only the pinned names in status.annotations are used.
		status, _ := object["status"].(map[string]any)
		object["status"] = map[string]any{"annotations": status["annotations"]}
		if l.decode(d, object, resource) {
			l.resources = append(l.resources, resource)
		}
	case gvk == configMapKind:
		if cm := new(corev1.ConfigMap); l.decode(d, object, cm) {
			l.addConfigMap(cm)
		}
	case gvk == secretKind:
		if secret := new(corev1.Secret); l.decode(d, object, secret) {
			l.addSecret(secret)
		}
	default:
		l.handleUnknownKind(d, gvk)
	}
}

func getString(object map[string]any, key string) string {
	text, _ := object[key].(string)
	return text
}

// reportUnreadable reports an error that leaves a document unread.
func (l *load) reportUnreadable(d *document, path, message string) {
	l.incomplete = true
	l.addDiagnostic(d, Error, path, message)
}

func (l *load) readList(d *document, list map[string]any) {
	var shape struct {
		metav1.TypeMeta
		Metadata any   `json:"metadata"`
		Items    []any `json:"items"`
	}
	items, isList := list["items"].([]any)
	if isList {
		delete(list, "items")
	}
	l.report(d, strict.Value(list, &shape))
	_, nodes, _ := findChild(d.node, "items")
	for i, item := range items {
		node := d.node
		if nodes != nil && i < len(nodes.Content) && nodes.Kind == yaml.SequenceNode {
			node = nodes.Content[i]
		}
		// The items of a typed list, such as a TriggerList, may leave out their type.
		if object, ok := item.(map[string]any); ok && object["kind"] == nil && d.ref.Kind != listKind.Kind {
			object["apiVersion"], object["kind"] = shape.APIVersion, strings.TrimSuffix(d.ref.Kind, "List")
		}
		l.readDocument(&document{file: d.file, node: node}, item)
	}
}

// decode fills in an object and reports whether it has a unique name.
func (l *load) decode(d *document, value map[string]any, object metav1.Object) bool {
	errs := strict.Value(value, object)
	l.report(d, errs)
	for _, err := range errs.WrappedErrors() {
		d.dropped = append(d.dropped, err.Paths...)
	}
	if object.GetName() == "" {
		l.incomplete = true
		if !slices.Contains(d.dropped, "metadata.name") {
			l.addDiagnostic(d, Error, "metadata.name", "is required")
		}
		return false
	}
	object.SetNamespace(d.ref.Namespace)
	fieldErrors := validation.ValidateObjectMetaAccessor(object, true, validation.NameIsDNSSubdomain, field.NewPath("metadata"))
	for _, err := range fieldErrors[:min(len(fieldErrors), strict.MaxErrors)] {
		l.addDiagnostic(d, Error, err.Field, err.ErrorBody())
	}
	if first := l.documents[d.ref]; first != nil {
		l.addDiagnostic(d, Error, "metadata.name", fmt.Sprintf("already defined at %s:%d", first.file, first.node.Line))
		return false
	}
	l.documents[d.ref] = d
	return true
}

// handleUnknownKind skips a kind that Backstop does not serve, but rejects a likely
// misspelling of one that it does, which would otherwise be silently ignored.
func (l *load) handleUnknownKind(d *document, gvk schema.GroupVersionKind) {
	var versions, siblings []string
	for _, served := range append(l.Kinds.GroupVersionKinds(), configMapKind, secretKind, listKind) {
		version := served.GroupVersion().String()
		similar := strict.Suggest(gvk.GroupVersion().String(), []string{version}) != ""
		if served.Kind == gvk.Kind && (similar || gvk.Group == "" || strings.Contains(gvk.Group, "knative")) {
			versions = append(versions, version)
		}
		if served.Group == gvk.Group || (served.Group != "" && strings.Contains(gvk.Group, "knative")) {
			siblings = append(siblings, served.Kind)
		}
	}
	switch hint := strict.Suggest(gvk.Kind, siblings); {
	case len(versions) > 0:
		l.reportUnreadable(d, "apiVersion", "must be "+strings.Join(versions, " or "))
	case hint != "" || !kindSyntax.MatchString(gvk.Kind):
		l.reportUnreadable(d, "kind", "unknown kind"+hint)
	default:
		l.addDiagnostic(d, Skipped, "", "not a kind that Backstop serves")
	}
}
