{{$p := .As "dispatcher" -}}
{{template "deployment" $p}}
        - --metrics=:9090
        - --listen=:8080
        - --listen-tls=:8443
        # Only a port-forward reaches the admin API, so RBAC decides who may use it.
        - --admin=127.0.0.1:8081
        ports:
        - {name: status, containerPort: 9091}
        - {name: metrics, containerPort: 9090}
        - {name: http, containerPort: 8080}
        - {name: https, containerPort: 8443}
        - {name: admin, containerPort: 8081}
        resources:
          requests: {cpu: 200m, memory: {{if .Volatile}}512Mi{{else}}256Mi{{end}}}
          limits: {memory: 1Gi}
---
apiVersion: v1
kind: Service
{{template "metadata" $p}}
spec:
  selector: {{template "selector" $p}}
  ports:
  - {name: http, port: 80, targetPort: http}
  - {name: https, port: 443, targetPort: https}
  - {name: metrics, port: 9090, targetPort: metrics}
{{- if .Volatile}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{$p.ID}}
spec:
  matchConstraints:
    resourceRules:
    - apiGroups: [apps]
      apiVersions: [v1]
      operations: [CREATE, UPDATE]
      resources: [deployments, deployments/scale]
      resourceNames: [{{$p.ID}}]
  validations:
  - expression: "!has(object.spec.replicas) || object.spec.replicas <= 1"
    message: this dispatcher holds its events in memory, so it runs as one replica
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{$p.ID}}
spec:
  policyName: {{$p.ID}}
  validationActions: [Deny]
{{- end}}
