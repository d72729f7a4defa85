# Written by `make generate`. Do not edit: patch it from a kustomization of your own.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: backstop-natsjetstream-dispatcher
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: dispatcher}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {backstop.dev/part: natsjetstream, app.kubernetes.io/component: dispatcher}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: backstop-natsjetstream-dispatcher
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: dispatcher}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {backstop.dev/part: natsjetstream, app.kubernetes.io/component: dispatcher}
  template:
    metadata:
      labels: {app.kubernetes.io/name: backstop, backstop.dev/part: natsjetstream, app.kubernetes.io/component: dispatcher}
    spec:
      serviceAccountName: backstop-natsjetstream-dispatcher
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
          matchLabels: {backstop.dev/part: natsjetstream, app.kubernetes.io/component: dispatcher}
      containers:
      - name: dispatcher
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
        - dispatcher
        - --backend=natsjetstream
        - --log-format=json
        - --status=:9091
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
          requests: {cpu: 200m, memory: 256Mi}
          limits: {memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: backstop-natsjetstream-dispatcher
  namespace: knative-eventing
  labels: {app.kubernetes.io/component: dispatcher}
spec:
  selector: {backstop.dev/part: natsjetstream, app.kubernetes.io/component: dispatcher}
  ports:
  - {name: http, port: 80, targetPort: http}
  - {name: https, port: 443, targetPort: https}
  - {name: metrics, port: 9090, targetPort: metrics}
