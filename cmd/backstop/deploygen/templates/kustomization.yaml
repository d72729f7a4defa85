apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
- pairs:
    app.kubernetes.io/name: backstop
    backstop.dev/part: {{.Name}}
resources:
- crds.yaml
- config.yaml
- rbac.yaml
- controller.yaml
- webhook.yaml
{{- if .Kind}}
- dispatcher.yaml
{{- end}}
