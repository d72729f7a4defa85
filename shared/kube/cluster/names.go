package cluster

import (
	"strings"

	"knative.dev/pkg/kmeta"
)

// Core is the part name of the components that replace Knative's core. Every other part is
// named after a backend.
const Core = "core"

// The roles of Backstop's processes.
const (
	Controller = "controller"
	Dispatcher = "dispatcher"
	Webhook    = "webhook"
)

// The labels on everything that deploy/ installs.
const (
	PartLabel = "backstop.dev/part"
	RoleLabel = "app.kubernetes.io/component"
)

// The names of a pod's ports. The admin port is open on the pod's loopback only.
const (
	StatusPort = "status"
	AdminPort  = "admin"
)

// HistoryAnnotation records each pause, resume, start and stop.
const HistoryAnnotation = "messaging.knative.dev/control-history"

// FormatComponentName returns the name of the Deployment, Service and ServiceAccount of a part (a
// backend, or Core) in a role.
func FormatComponentName(part, role string) string { return "backstop-" + part + "-" + role }

// FormatMarkerName returns the name of the ConfigMap that exists while a part is installed.
func FormatMarkerName(part string) string { return "backstop-" + part }

// FinalizerName returns the finalizer of resources for which backend stores data.
func FinalizerName(backend string) string { return FinalizerPrefix + backend }

// FinalizerPrefix begins every backend's finalizer.
const FinalizerPrefix = "backstop.dev/"

// FormatServerSecretName returns the name of the Secret with which a dispatcher serves HTTPS.
func FormatServerSecretName(backend string) string { return "backstop-" + backend + "-server-tls" }

// FormatWebhookSecretName returns the name of the Secret in which a webhook keeps its certificate.
func FormatWebhookSecretName(part string) string {
	return FormatComponentName(part, Webhook) + "-certs"
}

// FormatSelector returns the label selector for a part's objects that have role.
func FormatSelector(part, role string) string {
	return PartLabel + "=" + part + "," + RoleLabel + "=" + role
}

// FormatAudience returns the OIDC audience of a Channel or Broker, in Knative's format.
// Importing Knative's function would link in its generated clients.
func FormatAudience(o Object) string {
	gvk := o.GetGroupVersionKind()
	return strings.ToLower(gvk.Group + "/" + gvk.Kind + "/" + o.GetNamespace() + "/" + o.GetName())
}

// FormatServiceAccountName returns the name of the ServiceAccount that a Trigger or
// Subscription authenticates as.
func FormatServiceAccountName(o Object) string {
	gvk := o.GetGroupVersionKind()
	return strings.ToLower(kmeta.ChildName(o.GetName(), "-oidc-"+gvk.Group+"-"+gvk.Kind))
}

// FormatSubject returns the sub claim of a ServiceAccount's tokens.
func FormatSubject(namespace, account string) string {
	return "system:serviceaccount:" + namespace + ":" + account
}
