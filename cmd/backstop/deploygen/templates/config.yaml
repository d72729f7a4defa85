{{if not .Kind -}}
apiVersion: v1
kind: Namespace
metadata:
  name: knative-eventing
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# The real keys are left to you, so that applying this again resets none of them.
apiVersion: v1
kind: ConfigMap
metadata:
  name: config-features
  namespace: knative-eventing
data:
  _defaults: |
    delivery-backoff-max: enabled
    delivery-retryafter: enabled
    delivery-timeout: enabled
    transport-encryption: disabled                    # or permissive, strict
    authentication-oidc: disabled                     # needs deploy/oidc
    default-authorization-mode: allow-same-namespace  # or allow-all, deny-all
---
{{end -}}
# Its presence tells the other components that this one is installed.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{marker .Name}}
  namespace: knative-eventing
