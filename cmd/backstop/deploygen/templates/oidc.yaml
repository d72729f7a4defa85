# What authentication-oidc needs. It stands apart because RBAC cannot narrow the
# right to request tokens to the accounts that the controllers make.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: backstop-oidc-accounts
rules:
- {apiGroups: [""], resources: [serviceaccounts], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: backstop-oidc-accounts
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: backstop-oidc-accounts}
subjects:
- {{template "subject" core.As "controller"}}
{{- range backends}}
- {{template "subject" .As "controller"}}
{{- end}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: backstop-oidc-tokens
rules:
- {apiGroups: [""], resources: [serviceaccounts/token], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: backstop-oidc-tokens
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: backstop-oidc-tokens}
subjects:
{{- range backends}}
- {{template "subject" .As "dispatcher"}}
{{- end}}
