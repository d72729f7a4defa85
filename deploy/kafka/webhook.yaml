# Written by `make generate`. Do not edit: patch it from a kustomization of your own.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: backstop-kafka-webhook
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: webhook}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {backstop.dev/part: kafka, app.kubernetes.io/component: webhook}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: backstop-kafka-webhook
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: webhook}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {backstop.dev/part: kafka, app.kubernetes.io/component: webhook}
  template:
    metadata:
      labels: {app.kubernetes.io/name: backstop, backstop.dev/part: kafka, app.kubernetes.io/component: webhook}
    spec:
      serviceAccountName: backstop-kafka-webhook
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
          matchLabels: {backstop.dev/part: kafka, app.kubernetes.io/component: webhook}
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
        - --backend=kafka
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
  name: backstop-kafka-webhook
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: webhook}
spec:
  selector: {backstop.dev/part: kafka, app.kubernetes.io/component: webhook}
  ports:
  - {name: https, port: 443, targetPort: https}
---
# The webhook fills this in, and renews it.
apiVersion: v1
kind: Secret
metadata:
  name: backstop-kafka-webhook-certs
  namespace: knative-eventing
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: backstop-kafka-webhook
webhooks:
- name: defaults.kafka.backstop.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 10
  clientConfig:
    service:
      name: backstop-kafka-webhook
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
  - {apiGroups: [messaging.knative.dev], apiVersions: [v1beta1, v1], resources: [kafkachannels], operations: [CREATE, UPDATE]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: backstop-kafka-webhook
webhooks:
- name: validation.kafka.backstop.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 10
  clientConfig:
    service:
      name: backstop-kafka-webhook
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
  - {apiGroups: [messaging.knative.dev], apiVersions: [v1beta1, v1], resources: [kafkachannels], operations: [CREATE, UPDATE]}
# A stock core checks the rest of these kinds, but knows nothing of the annotations.
- name: annotations.kafka.backstop.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 10
  clientConfig:
    service:
      name: backstop-kafka-webhook
      namespace: knative-eventing
      path: /validate-annotations
  failurePolicy: Fail
  matchConditions:
  # The backends' controllers write only finalizers and history, and must be able to while this is down.
  - name: not-a-backend-controller
    expression: >-
      !(request.userInfo.username in [
      "system:serviceaccount:knative-eventing:backstop-inmemory-controller",
      "system:serviceaccount:knative-eventing:backstop-natsjetstream-controller",
      "system:serviceaccount:knative-eventing:backstop-kafka-controller"])
  - name: has-our-annotations
    expression: >-
      has(object.metadata.annotations) && object.metadata.annotations.exists(key,
      key.startsWith("delivery.backstop.dev/") || key.startsWith("kafka.eventing.knative.dev/"))
  rules:
  - {apiGroups: [eventing.knative.dev], apiVersions: [v1], resources: [brokers, triggers], operations: [CREATE, UPDATE]}
  - {apiGroups: [messaging.knative.dev], apiVersions: [v1], resources: [channels, subscriptions], operations: [CREATE, UPDATE]}
