// Package webhook defaults and validates resources at admission, with the same code as for
// manifest files, and manages the webhook's TLS certificate.
package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	admission "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kn "knative.dev/pkg/apis"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/apis/strict"
	"backstop.dev/shared/kube/cluster"
	"backstop.dev/shared/kube/policy"
)

// The paths that the configurations in deploy/ name.
const (
	DefaultPath  = "/default"
	ValidatePath = "/validate"
	// AnnotationsPath validates only Backstop's annotations, on kinds that Knative's webhook owns.
	AnnotationsPath = "/validate-annotations"
	ConfigPath      = "/validate-config"
)

// knativeControllerAccount is the ServiceAccount of Knative's own controller.
const knativeControllerAccount = "eventing-controller"

// maxReviewBytes allows for an object and its old version.
const maxReviewBytes = 8 << 20

// Admitter handles AdmissionReview requests.
type Admitter struct {
	// Namespace is where the controllers run.
	Namespace string
	Settings  func() *cluster.Snapshot
}

// admissionResult denies the request if fieldErrors has an error. Otherwise it allows the
// request with patch, and returns fieldErrors as warnings.
type admissionResult struct {
	fieldErrors *kn.FieldError
	patch       []jsonpatch.Operation
}

// Handler serves DefaultPath, ValidatePath, AnnotationsPath and ConfigPath.
func (a *Admitter) Handler() http.Handler {
	mux := http.NewServeMux()
	for path, admit := range map[string]func(context.Context, *admission.AdmissionRequest) admissionResult{
		DefaultPath: a.setDefaults, ValidatePath: a.validate, AnnotationsPath: a.validateAnnotations, ConfigPath: a.validateConfig,
	} {
		mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
			var review admission.AdmissionReview
			if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxReviewBytes)).Decode(&review); err != nil || review.Request == nil {
				http.Error(w, "expected an AdmissionReview", http.StatusBadRequest)
				return
			}
			response := admit(a.Settings().WithConfig(r.Context()), review.Request).toResponse()
			response.UID = review.Request.UID
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(admission.AdmissionReview{TypeMeta: review.TypeMeta, Response: response}) // fails only if the client disconnected
		})
	}
	return mux
}

func (result admissionResult) toResponse() *admission.AdmissionResponse {
	if errs := result.fieldErrors.Filter(kn.ErrorLevel); errs != nil {
		return &admission.AdmissionResponse{Result: &metav1.Status{Code: http.StatusBadRequest, Reason: metav1.StatusReasonBadRequest, Message: errs.Error()}}
	}
	response := &admission.AdmissionResponse{Allowed: true}
	for _, warning := range result.fieldErrors.WrappedErrors() {
		response.Warnings = append(response.Warnings, strings.ReplaceAll(warning.Error(), "\n", " "))
	}
	if len(result.patch) > 0 {
		response.Patch, _ = json.Marshal(result.patch) // its values were read from JSON
		response.PatchType = new(admission.PatchTypeJSONPatch)
	}
	return response
}

func toFieldError(err error) *kn.FieldError {
	if err == nil {
		return nil
	}
	return kn.ErrGeneric(err.Error(), kn.CurrentField)
}

// rawObject is an object with an untyped spec. The API server validates Metadata, which
// may have fields that are newer than this program.
type rawObject struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            any               `json:"spec"`
}

func parseRawObject(raw []byte) (p rawObject) {
	_ = json.Unmarshal(raw, &p) // decodeStrict reports malformed objects
	return p
}

// decodeStrict decodes raw into target, and rejects unknown fields outside metadata and status.
func decodeStrict(raw []byte, target metav1.Object) *kn.FieldError {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(raw, &fields); err != nil {
		return toFieldError(err)
	}
	metadata := fields["metadata"]
	delete(fields, "metadata")
	delete(fields, "status")
	remainder, _ := json.Marshal(fields) // it was read from JSON
	return strict.JSON(remainder, target).Also(toFieldError(json.Unmarshal(slices.Concat([]byte(`{"metadata":`), metadata, []byte("}")), target)))
}

// isUnchangedUpdate reports whether r is an update that changes neither spec nor
// annotations. Those are always allowed, so that finalizers can be removed from a resource
// that is invalid under the current rules.
func isUnchangedUpdate(r *admission.AdmissionRequest) bool {
	if r.Operation != admission.Update {
		return false
	}
	updated, before := parseRawObject(r.Object.Raw), parseRawObject(r.OldObject.Raw)
	return equality.Semantic.DeepEqual(updated.Spec, before.Spec) && equality.Semantic.DeepEqual(updated.Metadata.Annotations, before.Metadata.Annotations)
}

// decodeRequest returns r's object and, for an update, a context with the old object as baseline.
func decodeRequest(ctx context.Context, r *admission.AdmissionRequest) (context.Context, apis.Resource, *kn.FieldError) {
	kinds, gvk := apis.ConfigFrom(ctx).Kinds, schema.GroupVersionKind(r.Kind)
	resource := kinds.New(gvk)
	if resource == nil {
		return ctx, nil, kn.ErrGeneric("is not one that this webhook knows", "kind")
	}
	errs := decodeStrict(r.Object.Raw, resource)
	resource.SetNamespace(cmp.Or(resource.GetNamespace(), r.Namespace))
	if r.Operation != admission.Update {
		return kn.WithinCreate(ctx), resource, errs
	}
	stored := kinds.New(gvk)
	_ = decodeStrict(r.OldObject.Raw, stored) // an invalid old object must not block the update that corrects it
	return kn.WithinUpdate(ctx, stored), resource, errs
}

func (a *Admitter) setDefaults(ctx context.Context, r *admission.AdmissionRequest) admissionResult {
	if isUnchangedUpdate(r) {
		return admissionResult{}
	}
	ctx, resource, errs := decodeRequest(ctx, r)
	if errs != nil {
		return admissionResult{fieldErrors: errs}
	}
	resource.SetDefaults(ctx)
	if channel, ok := resource.(*apis.BackendChannel); ok && channel.Spec.Subscribers == nil {
		// Replacing a channel with its manifest, which omits spec.subscribers, must not clear them.
		if stored, ok := kn.GetBaseline(ctx).(*apis.BackendChannel); ok && !a.isController(r) {
			channel.Spec.Subscribers = stored.Spec.Subscribers
		}
	}
	after, err := json.Marshal(resource)
	if err != nil {
		return admissionResult{fieldErrors: toFieldError(err)}
	}
	patch, err := jsonpatch.CreatePatch(r.Object.Raw, after)
	return admissionResult{fieldErrors: toFieldError(err), patch: slices.DeleteFunc(patch, func(op jsonpatch.Operation) bool {
		hasPrefix := func(prefix string) bool { return strings.HasPrefix(op.Path, prefix) }
		return op.Operation == "remove" && op.Path == "/spec" || !slices.ContainsFunc([]string{"/spec", "/metadata/annotations", "/metadata/labels"}, hasPrefix)
	})}
}

func (a *Admitter) isController(r *admission.AdmissionRequest) bool {
	user := r.UserInfo.Username
	return user == cluster.FormatSubject(a.Namespace, knativeControllerAccount) || user == cluster.FormatSubject(a.Namespace, cluster.FormatComponentName(cluster.Core, cluster.Controller))
}

func (a *Admitter) validate(ctx context.Context, r *admission.AdmissionRequest) admissionResult {
	if isUnchangedUpdate(r) {
		return admissionResult{}
	}
	if schema.GroupVersionKind(r.Kind) == policy.Kind {
		return admissionResult{fieldErrors: a.validatePolicy(ctx, r)}
	}
	if a.isController(r) {
		// The core copies fields from resources that have already passed the feature gates.
		ctx = apis.WithConfig(ctx, apis.NewConfig(apis.ConfigFrom(ctx).Kinds))
	}
	ctx, resource, errs := decodeRequest(ctx, r)
	if errs != nil {
		return admissionResult{fieldErrors: errs}
	}
	if stored, ok := kn.GetBaseline(ctx).(*apis.BackendChannel); ok {
		channel := resource.(*apis.BackendChannel)
		if !a.isController(r) && !equality.Semantic.DeepEqual(stored.Spec.Subscribers, channel.Spec.Subscribers) {
			errs = kn.ErrGeneric("is written by the controller: edit the Subscriptions", "spec.subscribers")
		}
		// One invalid Subscription must not block the others. Its own status reports the error.
		channel.Spec.Subscribers = nil
	}
	return admissionResult{fieldErrors: errs.Also(resource.Validate(ctx))}
}

func (a *Admitter) validatePolicy(ctx context.Context, r *admission.AdmissionRequest) *kn.FieldError {
	if r.Operation == admission.Create && !a.Settings().Security.OIDC {
		return kn.ErrGeneric("would protect nothing: authentication-oidc is disabled in "+apis.FeaturesConfigMap, "spec")
	}
	var p policy.EventPolicy
	return decodeStrict(r.Object.Raw, &p).Also(p.Validate(ctx))
}

// validateAnnotations leaves the rest of a resource to the core, which may be
// newer than this program and know more fields.
func (a *Admitter) validateAnnotations(ctx context.Context, r *admission.AdmissionRequest) (result admissionResult) {
	if isUnchangedUpdate(r) {
		return result
	}
	ctx, resource, errs := decodeRequest(ctx, r)
	if resource == nil {
		return admissionResult{fieldErrors: errs}
	}
	class := apis.AnnotationPath(apis.BrokerClassAnnotation)
	for _, err := range resource.Validate(ctx).WrappedErrors() {
		if slices.ContainsFunc(err.Paths, func(path string) bool { return strings.HasPrefix(path, "metadata.annotations") && path != class }) {
			result.fieldErrors = result.fieldErrors.Also(err)
		}
	}
	return result
}

// validateConfig checks one of the operator's ConfigMaps.
func (a *Admitter) validateConfig(ctx context.Context, r *admission.AdmissionRequest) (result admissionResult) {
	var cm corev1.ConfigMap
	if err := json.Unmarshal(r.Object.Raw, &cm); err != nil {
		return admissionResult{fieldErrors: toFieldError(err)}
	}
	_, configErrors := apis.LoadConfig(ctx, apis.ConfigFrom(ctx).Kinds, singleConfigMapLookup{&cm})
	for _, f := range configErrors {
		result.fieldErrors = result.fieldErrors.Also(f.Err)
	}
	return result
}

// singleConfigMapLookup is an apis.Lookup that contains only cm.
type singleConfigMapLookup struct{ cm *corev1.ConfigMap }

func (o singleConfigMapLookup) ConfigMap(_, name string) *corev1.ConfigMap {
	if name == o.cm.Name {
		return o.cm
	}
	return nil
}
func (singleConfigMapLookup) Secret(_, _ string) *corev1.Secret { return nil }
func (singleConfigMapLookup) IsOperator(string) bool            { return true }
