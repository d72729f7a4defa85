# Written by `make generate`. Do not edit: patch it from a kustomization of your own.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: backstop-core-controller
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: controller}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {backstop.dev/part: core, app.kubernetes.io/component: controller}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: backstop-core-controller
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: controller}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {backstop.dev/part: core, app.kubernetes.io/component: controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: backstop, backstop.dev/part: core, app.kubernetes.io/component: controller}
    spec:
      serviceAccountName: backstop-core-controller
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
          matchLabels: {backstop.dev/part: core, app.kubernetes.io/component: controller}
      containers:
      - name: controller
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
        args:
        - controller
        - --log-format=json
        - --status=:9091
        ports:
        - {name: status, containerPort: 9091}
        resources:
          requests: {cpu: 50m, memory: 64Mi}
          limits: {memory: 512Mi}
