{{define "operatorSecrets"}}
{{- if eq .Secrets "operator"}}
- {apiGroups: [""], resources: [secrets], verbs: [get]}
{{- else if .Kind}}
- {apiGroups: [""], resources: [secrets], verbs: [get], resourceNames: [{{serverSecret .Name}}]}
{{- end}}
{{- end -}}
{{define "reads"}}
- {apiGroups: [eventing.knative.dev], resources: [brokers, triggers, eventpolicies], verbs: [list, watch]}
- {apiGroups: [messaging.knative.dev], resources: [channels, subscriptions{{if .Kind}}, {{.Plural}}{{end}}], verbs: [list, watch]}
# What a Broker's spec.config names is read by name, and never listed.
- {apiGroups: [""], resources: [configmaps{{if eq .Secrets "anywhere"}}, secrets{{end}}], verbs: [get]}
{{- end -}}
{{$controller := .As "controller" -}}
{{template "bind" $controller}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update], resourceNames: [{{$controller.ID}}]}
{{- if .Kind}}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
{{- end}}
{{- template "operatorSecrets" .}}
---
{{template "clusterRole" $controller}}
{{- template "reads" .}}
{{- if .Kind}}
- {apiGroups: [eventing.knative.dev], resources: [brokers, brokers/status, triggers, triggers/status], verbs: [patch]}
- {apiGroups: [messaging.knative.dev], resources: [subscriptions, {{.Plural}}, {{.Plural}}/status], verbs: [patch]}
- {apiGroups: [""], resources: [services], verbs: [get, list, watch, create, update]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
{{- else}}
- {apiGroups: [eventing.knative.dev], resources: [brokers/status, eventpolicies/status], verbs: [patch]}
- {apiGroups: [messaging.knative.dev], resources: [channels/status, subscriptions/status], verbs: [patch]}
- {apiGroups: [messaging.knative.dev], resources: [{{range $i, $b := backends}}{{if $i}}, {{end}}{{$b.Plural}}{{end}}], verbs: [list, watch, create, patch]}
# The senders that an EventPolicy names.
- {apiGroups: [eventing.knative.dev], resources: [triggers], verbs: [get]}
- {apiGroups: [messaging.knative.dev], resources: [subscriptions], verbs: [get]}
{{- end}}
---
# Whatever has declared itself a destination or a source may be read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{$controller.ID}}-references
aggregationRule:
  clusterRoleSelectors:
  - matchLabels: {duck.knative.dev/addressable: "true"}
  - matchLabels: {duck.knative.dev/source: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{$controller.ID}}-references
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{$controller.ID}}-references}
subjects:
- {{template "subject" $controller}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: backstop-{{.Name}}-addressable
  labels: {duck.knative.dev/addressable: "true"}
rules:
{{- if .Kind}}
- {apiGroups: [messaging.knative.dev], resources: [{{.Plural}}], verbs: [get, list, watch]}
---
# A stock core makes these channels, and writes their subscribers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: backstop-{{.Name}}-channelable
  labels: {duck.knative.dev/channelable: "true"}
rules:
- {apiGroups: [messaging.knative.dev], resources: [{{.Plural}}], verbs: [get, list, watch, create, update, patch, delete]}
---
{{$dispatcher := .As "dispatcher" -}}
{{template "bind" $dispatcher}}
{{- template "operatorSecrets" .}}
---
{{template "clusterRole" $dispatcher}}
{{- template "reads" .}}
{{- else}}
- {apiGroups: [""], resources: [services], verbs: [get, list, watch]}
- {apiGroups: [serving.knative.dev], resources: [services, routes], verbs: [get, list, watch]}
- {apiGroups: [eventing.knative.dev], resources: [brokers], verbs: [get, list, watch]}
- {apiGroups: [messaging.knative.dev], resources: [channels], verbs: [get, list, watch]}
{{- range $role := list "view" "edit"}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: backstop-{{$role}}
  labels: {rbac.authorization.k8s.io/aggregate-to-{{$role}}: "true"}
rules:
{{- $verbs := "get, list, watch"}}{{if eq $role "edit"}}{{$verbs = "create, update, patch, delete, deletecollection"}}{{end}}
- {apiGroups: [eventing.knative.dev], resources: [brokers, triggers, eventpolicies], verbs: [{{$verbs}}]}
- {apiGroups: [messaging.knative.dev], resources: [channels, subscriptions{{range backends}}, {{.Plural}}{{end}}], verbs: [{{$verbs}}]}
{{- end}}
{{- end}}
---
{{$webhook := .As "webhook" -}}
{{template "bind" $webhook}}
- {apiGroups: [""], resources: [secrets], verbs: [get, update], resourceNames: [{{webhookSecret .Name}}]}
---
{{template "clusterRole" $webhook}}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [{{$webhook.ID}}]
  verbs: [get, patch]
