// Package manifest turns YAML and JSON files into a model, as kubectl and an
// API server would together, and watches the files for changes.
package manifest

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"knative.dev/eventing/pkg/apis/feature"
	kn "knative.dev/pkg/apis"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/model"
	"backstop.dev/shared/resolve"
)

// Loader loads manifests. It keeps the last valid resources, which retain a field when
// its gate is disabled. It is not for concurrent use, but a copy loads without
// changing the original.
type Loader struct {
	Kinds    apis.Kinds
	Services resolve.Services

	stored map[model.Ref]apis.Resource
}

// Result is the outcome of a load.
type Result struct {
	// Model is nil if any of Diagnostics is an Error.
	Model *model.Model
	// Diagnostics are in the order of files and lines.
	Diagnostics []Diagnostic
}

// Count returns the number of Diagnostics that have severity.
func (r *Result) Count(severity Severity) (n int) {
	for _, f := range r.Diagnostics {
		if f.Severity == severity {
			n++
		}
	}
	return n
}

// document is one resource in a file.
type document struct {
	file string
	node *yaml.Node
	ref  model.Ref
	// dropped are the paths of fields that could not be decoded.
	dropped []string
	invalid bool
}

// load is the state of one call of Load.
type load struct {
	Result
	*Loader
	lookup
	trees     treeBuilder
	documents map[model.Ref]*document
	resources []apis.Resource
	// incomplete is set once an error may have hidden a resource. Dangling references
	// are then not reported, since they may be a consequence.
	incomplete bool
}

// Load reads, defaults, validates and resolves the resources in files.
func (loader *Loader) Load(ctx context.Context, files []File) *Result {
	l := &load{Loader: loader, lookup: newLookup(), documents: map[model.Ref]*document{}}
	l.trees.budget = maxBytes / 2
	order := map[string]int{}
	for i, file := range files {
		order[file.Name] = i
		l.trees.budget += 4 * len(file.Data)
		l.readFile(file)
	}
	ctx = apis.WithConfig(ctx, l.loadConfig(ctx))
	static := &resolve.Static{
		Lookup: l.lookup, Services: l.Services, Resources: l.resources, IsInvalid: map[model.Ref]bool{},
		Report: func(r apis.Resource, errs *kn.FieldError) { l.report(l.documents[apis.RefOf(r)], errs) },
	}
	current := make(map[model.Ref]apis.Resource, len(l.resources))
	for _, r := range l.resources {
		ref := apis.RefOf(r)
		r.SetDefaults(ctx)
		static.Report(r, r.Validate(apis.WithStored(ctx, l.stored[ref])).Also(warnOfClusterOnlyAnnotations(r)))
		static.IsInvalid[ref], current[ref] = l.documents[ref].invalid, r
	}
	if !l.incomplete {
		if m := static.BuildModel(ctx); l.Count(Error) == 0 {
			l.Model, loader.stored = m, current
		}
	}
	slices.SortStableFunc(l.Diagnostics, func(a, b Diagnostic) int {
		return cmp.Or(cmp.Compare(order[a.File], order[b.File]), cmp.Compare(a.Line, b.Line))
	})
	return &Result{Model: l.Model, Diagnostics: l.Diagnostics}
}

// loadConfig reads the operator's ConfigMaps. It rejects security features that need a
// cluster, so that nothing is served without them by mistake.
func (l *load) loadConfig(ctx context.Context) *apis.Config {
	config, fieldErrors := apis.LoadConfig(ctx, l.Kinds, l.lookup)
	for _, diagnostic := range fieldErrors {
		l.report(l.documents[configMapRef(diagnostic.ConfigMap)], diagnostic.Err)
	}
	for _, key := range []string{feature.OIDCAuthentication, feature.TransportEncryption} {
		if !config.Features.IsDisabled(key) {
			features := l.documents[configMapRef(l.ConfigMap(apis.System, apis.FeaturesConfigMap))]
			l.report(features, kn.ErrGeneric("must be disabled: it needs a Kubernetes cluster", "data["+key+"]"))
		}
	}
	return config
}

func warnOfClusterOnlyAnnotations(r apis.Resource) *kn.FieldError {
	const dependency = "knative.dev/dependency"
	if _, ok := r.GetAnnotations()[dependency]; !ok {
		return nil
	}
	return kn.ErrGeneric("has no effect without a Kubernetes cluster", apis.AnnotationPath(dependency)).At(kn.WarningLevel)
}

// report records errors and warnings, but not those that are caused by a dropped field.
func (l *load) report(d *document, errs *kn.FieldError) {
	if errs == nil {
		return
	}
	for _, err := range errs.WrappedErrors() {
		severity, message := Error, strings.Replace(err.Message, "missing field(s)", "is required", 1)
		if err.Level == kn.WarningLevel {
			severity = Warning
		}
		if err.Details != "" {
			message += ": " + err.Details
		}
		paths := err.Paths
		if len(paths) == 0 {
			paths = []string{kn.CurrentField}
		}
		for _, path := range paths {
			if !slices.ContainsFunc(d.dropped, func(dropped string) bool { return isCausedByDroppedField(path, dropped) }) {
				l.addDiagnostic(d, severity, path, message)
			}
		}
	}
}

// isCausedByDroppedField reports whether path is the dropped field, under it or its parent.
func isCausedByDroppedField(path, dropped string) bool {
	parent := dropped[:max(strings.LastIndexAny(dropped, ".["), 0)]
	return path == dropped || strings.HasPrefix(path, dropped+".") || (path == parent && path != "")
}

func (l *load) addDiagnostic(d *document, severity Severity, path, message string) {
	diagnostic := Diagnostic{Severity: severity, File: d.file, Line: findLine(d.node, path), Field: path, Message: message}
	diagnostic.Resource = d.ref.Kind
	if d.ref.Kind != "" && d.ref.Name != "" {
		diagnostic.Resource = d.ref.String()
	}
	d.invalid = d.invalid || severity == Error
	l.Diagnostics = append(l.Diagnostics, diagnostic)
}
