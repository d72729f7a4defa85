package webhook_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admission "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/apis/apistest"
	"backstop.dev/shared/kube/cluster"
	"backstop.dev/shared/kube/webhook"
)

// sendReview sends an AdmissionReview for object: an update if old is set, or else a create.
func sendReview(t *testing.T, path, user, object, old string) *admission.AdmissionResponse {
	t.Helper()
	must := func(data []byte, err error) []byte {
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	request := &admission.AdmissionRequest{Namespace: "shop", Operation: admission.Create}
	request.UserInfo.Username, request.Object.Raw = cmp.Or(user, "tenant"), must(yaml.YAMLToJSON([]byte(object)))
	if old != "" {
		request.Operation, request.OldObject.Raw = admission.Update, must(yaml.YAMLToJSON([]byte(old)))
	}
	var kind metav1.TypeMeta
	must(nil, json.Unmarshal(request.Object.Raw, &kind))
	request.Kind = metav1.GroupVersionKind(kind.GroupVersionKind())

	settings := &cluster.Snapshot{Config: apis.NewConfig(apistest.Kinds)}
	admitter := webhook.Admitter{Namespace: "system", Settings: func() *cluster.Snapshot { return settings }}
	w, body := httptest.NewRecorder(), must(json.Marshal(admission.AdmissionReview{Request: request}))
	admitter.Handler().ServeHTTP(w, httptest.NewRequest(http.MethodPost, path, bytes.NewReader(body)))
	var reply admission.AdmissionReview
	must(nil, json.Unmarshal(w.Body.Bytes(), &reply))
	return reply.Response
}

func formatChannel(metadata, spec string) string {
	return "{apiVersion: messaging.knative.dev/v1, kind: DiskChannel, metadata: {name: c, " + metadata + "}, spec: {" + spec + "}}"
}

const subscribers = "subscribers: [{uid: one}]"

func TestValidation(t *testing.T) {
	const badBackoffMax, badRetry = "annotations: {delivery.backstop.dev/backoffMax: 10m}", "delivery: {retry: -1}"
	for name, c := range map[string]struct{ path, user, object, old, expectedError string }{
		"a valid channel":                            {object: formatChannel("", "shards: 2")},
		"a misspelt field":                           {object: formatChannel("", "delivery: {backofMax: PT1S}"), expectedError: "did you mean backoffMax?"},
		"newer metadata":                             {object: formatChannel("novelty: 1", "")},
		"an immutable field":                         {object: formatChannel("", "shards: 2"), old: formatChannel("", "shards: 1"), expectedError: "is immutable: spec.shards"},
		"an invalid resource's finalizer":            {object: formatChannel("", badRetry), old: formatChannel("finalizers: [f]", badRetry)},
		"a tenant's subscribers":                     {object: formatChannel("", subscribers), old: formatChannel("", ""), expectedError: "written by the controller"},
		"the controller's subscribers":               {user: "system:serviceaccount:system:eventing-controller", object: formatChannel("", subscribers), old: formatChannel("", "")},
		"the same account name in another namespace": {user: "system:serviceaccount:shop:eventing-controller", object: formatChannel("", subscribers), old: formatChannel("", ""), expectedError: "written by the controller"},
		"an unknown kind":                            {object: "{apiVersion: v1, kind: Pod, metadata: {}}", expectedError: "is not one that this webhook knows"},
		"a policy with no OIDC":                      {object: "{apiVersion: eventing.knative.dev/v1alpha1, kind: EventPolicy, metadata: {}}", expectedError: "would protect nothing"},
		"an annotation with Knative's core":          {path: webhook.AnnotationsPath, object: formatChannel(badBackoffMax, ""), expectedError: "write PT10M"},
		"a field that Knative validates":             {path: webhook.AnnotationsPath, object: formatChannel("", badRetry)},
		"an invalid feature gate":                    {path: webhook.ConfigPath, object: "{apiVersion: v1, kind: ConfigMap, metadata: {name: config-features}, data: {delivery-timeout: maybe}}", expectedError: "must be enabled or disabled"},
	} {
		actual := sendReview(t, cmp.Or(c.path, webhook.ValidatePath), c.user, c.object, c.old)
		if actual.Allowed != (c.expectedError == "") || !actual.Allowed && !strings.Contains(actual.Result.Message, c.expectedError) {
			t.Errorf("%s: got %v, expected the error %q", name, actual.Result, c.expectedError)
		}
	}
}

func TestDefaultingPreservesSubscribersOnReplace(t *testing.T) {
	patch := string(sendReview(t, webhook.DefaultPath, "", formatChannel("", "delivery: {retry: 1}"), formatChannel("", subscribers)).Patch)
	for _, expected := range []string{`"/spec/shards","value":1`, `"/spec/subscribers","value":[{"uid":"one"}]`, "/metadata/annotations"} {
		if !strings.Contains(patch, expected) {
			t.Errorf("no %s in %s", expected, patch)
		}
	}
	if strings.Contains(patch, "/metadata/namespace") {
		t.Errorf("the patch goes beyond defaults: %s", patch)
	}
}
