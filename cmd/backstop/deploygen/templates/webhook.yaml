{{$p := .As "webhook" -}}
{{define "hook"}}
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 10
  clientConfig:
    service:
      name: {{.ID}}
      namespace: knative-eventing
{{- end -}}
{{define "notOurControllers"}}
  matchConditions:
  # The backends' controllers write only finalizers and history, and must be able to while this is down.
  - name: not-a-backend-controller
    expression: >-
      !(request.userInfo.username in [
{{- range $i, $b := backends}}{{if $i}},{{end}}
      "system:serviceaccount:knative-eventing:{{($b.As "controller").ID}}"
{{- end}}])
{{- end -}}
{{define "coreRules"}}
  rules:
  - {apiGroups: [eventing.knative.dev], apiVersions: [v1], resources: [brokers, triggers], operations: [CREATE, UPDATE]}
  - {apiGroups: [messaging.knative.dev], apiVersions: [v1], resources: [channels, subscriptions], operations: [CREATE, UPDATE]}
{{- end -}}
{{define "ownRules"}}
  failurePolicy: Fail
{{- template "notOurControllers"}}
{{- if .Kind}}
  rules:
  - {apiGroups: [messaging.knative.dev], apiVersions: [{{join .Kind.Versions ", "}}], resources: [{{.Plural}}], operations: [CREATE, UPDATE]}
{{- else}}
{{- template "coreRules"}}
{{- end}}
{{- end -}}
{{template "deployment" $p}}
        - --listen=:8443
        ports:
        - {name: status, containerPort: 9091}
        - {name: https, containerPort: 8443}
        resources:
          requests: {cpu: 20m, memory: 48Mi}
          limits: {memory: 256Mi}
---
apiVersion: v1
kind: Service
{{template "metadata" $p}}
spec:
  selector: {{template "selector" $p}}
  ports:
  - {name: https, port: 443, targetPort: https}
---
# The webhook fills this in, and renews it.
apiVersion: v1
kind: Secret
metadata:
  name: {{webhookSecret .Name}}
  namespace: knative-eventing
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{$p.ID}}
webhooks:
- name: defaults.{{.Name}}.backstop.dev
{{- template "hook" $p}}
      path: /default
{{- template "ownRules" .}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{$p.ID}}
webhooks:
- name: validation.{{.Name}}.backstop.dev
{{- template "hook" $p}}
      path: /validate
{{- template "ownRules" .}}
{{- if .Kind}}
# A stock core checks the rest of these kinds, but knows nothing of the annotations.
- name: annotations.{{.Name}}.backstop.dev
{{- template "hook" $p}}
      path: /validate-annotations
  failurePolicy: Fail
{{- template "notOurControllers"}}
  - name: has-our-annotations
    expression: >-
      has(object.metadata.annotations) && object.metadata.annotations.exists(key,
      key.startsWith("delivery.backstop.dev/") || key.startsWith("{{.Name}}.eventing.knative.dev/"))
{{- template "coreRules"}}
{{- else}}
  - {apiGroups: [eventing.knative.dev], apiVersions: [v1alpha1], resources: [eventpolicies], operations: [CREATE, UPDATE]}
- name: config.{{.Name}}.backstop.dev
{{- template "hook" $p}}
      path: /validate-config
  # A broken webhook must not stop its own configuration from being repaired.
  failurePolicy: Ignore
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: knative-eventing}
  matchConditions:
  - name: ours
    expression: request.name in ["config-features", "config-br-defaults", "default-ch-webhook"]
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}
{{- end}}
