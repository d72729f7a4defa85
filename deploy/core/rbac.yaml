# Written by `make generate`. Do not edit: patch it from a kustomization of your own.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: backstop-core-controller
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: controller}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: backstop-core-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: backstop-core-controller}
subjects:
- {kind: ServiceAccount, name: backstop-core-controller, namespace: knative-eventing}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: backstop-core-controller
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: backstop-core-controller}
subjects:
- {kind: ServiceAccount, name: backstop-core-controller, namespace: knative-eventing}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: backstop-core-controller
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: controller}
rules:
- {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update], resourceNames: [backstop-core-controller]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: backstop-core-controller
rules:
- {apiGroups: [eventing.knative.dev], resources: [brokers, triggers, eventpolicies], verbs: [list, watch]}
- {apiGroups: [messaging.knative.dev], resources: [channels, subscriptions], verbs: [list, watch]}
# What a Broker's spec.config names is read by name, and never listed.
- {apiGroups: [""], resources: [configmaps], verbs: [get]}
- {apiGroups: [eventing.knative.dev], resources: [brokers/status, eventpolicies/status], verbs: [patch]}
- {apiGroups: [messaging.knative.dev], resources: [channels/status, subscriptions/status], verbs: [patch]}
- {apiGroups: [messaging.knative.dev], resources: [inmemorychannels, natsjetstreamchannels, kafkachannels], verbs: [list, watch, create, patch]}
# The senders that an EventPolicy names.
- {apiGroups: [eventing.knative.dev], resources: [triggers], verbs: [get]}
- {apiGroups: [messaging.knative.dev], resources: [subscriptions], verbs: [get]}
---
# Whatever has declared itself a destination or a source may be read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: backstop-core-controller-references
aggregationRule:
  clusterRoleSelectors:
  - matchLabels: {duck.knative.dev/addressable: "true"}
  - matchLabels: {duck.knative.dev/source: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: backstop-core-controller-references
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: backstop-core-controller-references}
subjects:
- {kind: ServiceAccount, name: backstop-core-controller, namespace: knative-eventing}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: backstop-core-addressable
  labels: {duck.knative.dev/addressable: "true"}
rules:
- {apiGroups: [""], resources: [services], verbs: [get, list, watch]}
- {apiGroups: [serving.knative.dev], resources: [services, routes], verbs: [get, list, watch]}
- {apiGroups: [eventing.knative.dev], resources: [brokers], verbs: [get, list, watch]}
- {apiGroups: [messaging.knative.dev], resources: [channels], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: backstop-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
- {apiGroups: [eventing.knative.dev], resources: [brokers, triggers, eventpolicies], verbs: [get, list, watch]}
- {apiGroups: [messaging.knative.dev], resources: [channels, subscriptions, inmemorychannels, natsjetstreamchannels, kafkachannels], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: backstop-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
- {apiGroups: [eventing.knative.dev], resources: [brokers, triggers, eventpolicies], verbs: [create, update, patch, delete, deletecollection]}
- {apiGroups: [messaging.knative.dev], resources: [channels, subscriptions, inmemorychannels, natsjetstreamchannels, kafkachannels], verbs: [create, update, patch, delete, deletecollection]}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: backstop-core-webhook
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: webhook}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: backstop-core-webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: backstop-core-webhook}
subjects:
- {kind: ServiceAccount, name: backstop-core-webhook, namespace: knative-eventing}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: backstop-core-webhook
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: webhook}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: backstop-core-webhook}
subjects:
- {kind: ServiceAccount, name: backstop-core-webhook, namespace: knative-eventing}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: backstop-core-webhook
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: webhook}
rules:
- {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
- {apiGroups: [""], resources: [secrets], verbs: [get, update], resourceNames: [backstop-core-webhook-certs]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: backstop-core-webhook
rules:
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [backstop-core-webhook]
  verbs: [get, patch]
