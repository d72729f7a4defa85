# Written by `make generate`. Do not edit: patch it from a kustomization of your own.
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
- {kind: ServiceAccount, name: backstop-core-controller, namespace: knative-eventing}
- {kind: ServiceAccount, name: backstop-inmemory-controller, namespace: knative-eventing}
- {kind: ServiceAccount, name: backstop-natsjetstream-controller, namespace: knative-eventing}
- {kind: ServiceAccount, name: backstop-kafka-controller, namespace: knative-eventing}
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
- {kind: ServiceAccount, name: backstop-inmemory-dispatcher, namespace: knative-eventing}
- {kind: ServiceAccount, name: backstop-natsjetstream-dispatcher, namespace: knative-eventing}
- {kind: ServiceAccount, name: backstop-kafka-dispatcher, namespace: knative-eventing}
