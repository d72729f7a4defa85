# Written by `make generate`. Do not edit: patch it from a kustomization of your own.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: backstop-core-webhook
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: webhook}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {backstop.dev/part: core, app.kubernetes.io/component: webhook}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: backstop-core-webhook
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: webhook}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {backstop.dev/part: core, app.kubernetes.io/component: webhook}
  template:
    metadata:
      labels: {app.kubernetes.io/name: backstop, backstop.dev/part: core, app.kubernetes.io/component: webhook}
    spec:
      serviceAccountName: backstop-core-webhook
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {backstop.dev/part: core, app.kubernetes.io/component: webhook}
      containers:
      - name: webhook
        image: localhost/backstop:dev
        imagePullPolicy: IfNotPresent
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        env:
        - name: SYSTEM_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        - name: GOMEMLIMIT
          valueFrom:
            resourceFieldRef: {resource: limits.memory}
        livenessProbe:
          httpGet: {path: /healthz, port: status}
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: status}
          periodSeconds: 2
          timeoutSeconds: 5
        # Requests go on arriving until every node has dropped the pod from its Service.
        lifecycle:
          preStop:
            sleep: {seconds: 5}
        args:
        - webhook
        - --log-format=json
        - --status=:9091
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
metadata:
  name: backstop-core-webhook
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: webhook}
spec:
  selector: {backstop.dev/part: core, app.kubernetes.io/component: webhook}
  ports:
  - {name: https, port: 443, targetPort: https}
---
# The webhook fills this in, and renews it.
apiVersion: v1
kind: Secret
metadata:
  name: backstop-core-webhook-certs
  namespace: knative-eventing
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: backstop-core-webhook
webhooks:
- name: defaults.core.backstop.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 10
  clientConfig:
    service:
      name: backstop-core-webhook
      namespace: knative-eventing
      path: /default
  failurePolicy: Fail
  matchConditions:
  # The backends' controllers write only finalizers and history, and must be able to while this is down.
  - name: not-a-backend-controller
    expression: >-
      !(request.userInfo.username in [
      "system:serviceaccount:knative-eventing:backstop-inmemory-controller",
      "system:serviceaccount:knative-eventing:backstop-natsjetstream-controller",
      "system:serviceaccount:knative-eventing:backstop-kafka-controller"])
  rules:
  - {apiGroups: [eventing.knative.dev], apiVersions: [v1], resources: [brokers, triggers], operations: [CREATE, UPDATE]}
  - {apiGroups: [messaging.knative.dev], apiVersions: [v1], resources: [channels, subscriptions], operations: [CREATE, UPDATE]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: backstop-core-webhook
webhooks:
- name: validation.core.backstop.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 10
  clientConfig:
    service:
      name: backstop-core-webhook
      namespace: knative-eventing
      path: /validate
  failurePolicy: Fail
  matchConditions:
  # The backends' controllers write only finalizers and history, and must be able to while this is down.
  - name: not-a-backend-controller
    expression: >-
      !(request.userInfo.username in [
      "system:serviceaccount:knative-eventing:backstop-inmemory-controller",
      "system:serviceaccount:knative-eventing:backstop-natsjetstream-controller",
      "system:serviceaccount:knative-eventing:backstop-kafka-controller"])
  rules:
  - {apiGroups: [eventing.knative.dev], apiVersions: [v1], resources: [brokers, triggers], operations: [CREATE, UPDATE]}
  - {apiGroups: [messaging.knative.dev], apiVersions: [v1], resources: [channels, subscriptions], operations: [CREATE, UPDATE]}
  - {apiGroups: [eventing.knative.dev], apiVersions: [v1alpha1], resources: [eventpolicies], operations: [CREATE, UPDATE]}
- name: config.core.backstop.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 10
  clientConfig:
    service:
      name: backstop-core-webhook
      namespace: knative-eventing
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
