# Written by `make generate`. Do not edit: patch it from a kustomization of your own.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: backstop-natsjetstream-controller
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: controller}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: backstop-natsjetstream-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: backstop-natsjetstream-controller}
subjects:
- {kind: ServiceAccount, name: backstop-natsjetstream-controller, namespace: knative-eventing}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: backstop-natsjetstream-controller
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: backstop-natsjetstream-controller}
subjects:
- {kind: ServiceAccount, name: backstop-natsjetstream-controller, namespace: knative-eventing}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: backstop-natsjetstream-controller
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: controller}
rules:
- {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update], resourceNames: [backstop-natsjetstream-controller]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
- {apiGroups: [""], resources: [secrets], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: backstop-natsjetstream-controller
rules:
- {apiGroups: [eventing.knative.dev], resources: [brokers, triggers, eventpolicies], verbs: [list, watch]}
- {apiGroups: [messaging.knative.dev], resources: [channels, subscriptions, natsjetstreamchannels], verbs: [list, watch]}
# What a Broker's spec.config names is read by name, and never listed.
- {apiGroups: [""], resources: [configmaps], verbs: [get]}
- {apiGroups: [eventing.knative.dev], resources: [brokers, brokers/status, triggers, triggers/status], verbs: [patch]}
- {apiGroups: [messaging.knative.dev], resources: [subscriptions, natsjetstreamchannels, natsjetstreamchannels/status], verbs: [patch]}
- {apiGroups: [""], resources: [services], verbs: [get, list, watch, create, update]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
# Whatever has declared itself a destination or a source may be read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: backstop-natsjetstream-controller-references
aggregationRule:
  clusterRoleSelectors:
  - matchLabels: {duck.knative.dev/addressable: "true"}
  - matchLabels: {duck.knative.dev/source: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: backstop-natsjetstream-controller-references
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: backstop-natsjetstream-controller-references}
subjects:
- {kind: ServiceAccount, name: backstop-natsjetstream-controller, namespace: knative-eventing}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: backstop-natsjetstream-addressable
  labels: {duck.knative.dev/addressable: "true"}
rules:
- {apiGroups: [messaging.knative.dev], resources: [natsjetstreamchannels], verbs: [get, list, watch]}
---
# A stock core makes these channels, and writes their subscribers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: backstop-natsjetstream-channelable
  labels: {duck.knative.dev/channelable: "true"}
rules:
- {apiGroups: [messaging.knative.dev], resources: [natsjetstreamchannels], verbs: [get, list, watch, create, update, patch, delete]}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: backstop-natsjetstream-dispatcher
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: dispatcher}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: backstop-natsjetstream-dispatcher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: backstop-natsjetstream-dispatcher}
subjects:
- {kind: ServiceAccount, name: backstop-natsjetstream-dispatcher, namespace: knative-eventing}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: backstop-natsjetstream-dispatcher
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: dispatcher}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: backstop-natsjetstream-dispatcher}
subjects:
- {kind: ServiceAccount, name: backstop-natsjetstream-dispatcher, namespace: knative-eventing}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: backstop-natsjetstream-dispatcher
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: dispatcher}
rules:
- {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
- {apiGroups: [""], resources: [secrets], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: backstop-natsjetstream-dispatcher
rules:
- {apiGroups: [eventing.knative.dev], resources: [brokers, triggers, eventpolicies], verbs: [list, watch]}
- {apiGroups: [messaging.knative.dev], resources: [channels, subscriptions, natsjetstreamchannels], verbs: [list, watch]}
# What a Broker's spec.config names is read by name, and never listed.
- {apiGroups: [""], resources: [configmaps], verbs: [get]}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: backstop-natsjetstream-webhook
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: webhook}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: backstop-natsjetstream-webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: backstop-natsjetstream-webhook}
subjects:
- {kind: ServiceAccount, name: backstop-natsjetstream-webhook, namespace: knative-eventing}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: backstop-natsjetstream-webhook
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: webhook}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: backstop-natsjetstream-webhook}
subjects:
- {kind: ServiceAccount, name: backstop-natsjetstream-webhook, namespace: knative-eventing}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: backstop-natsjetstream-webhook
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: webhook}
rules:
- {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
- {apiGroups: [""], resources: [secrets], verbs: [get, update], resourceNames: [backstop-natsjetstream-webhook-certs]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: backstop-natsjetstream-webhook
rules:
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [backstop-natsjetstream-webhook]
  verbs: [get, patch]
