# A Broker whose Triggers inherit a capped retry policy.
#
#   backstop serve -f examples/broker.yaml --resolve billing=http://127.0.0.1:9090 --resolve audit=http://127.0.0.1:9090/audit
#   backstop sink --fail-first 3
#   backstop send http://127.0.0.1:8080/default/orders --type order.created --data '{"id": 1}'
apiVersion: eventing.knative.dev/v1
kind: Broker
metadata:
  name: orders
  annotations:
    eventing.knative.dev/broker.class: InMemory
spec:
  delivery:
    retry: 100
    backoffPolicy: exponential
    backoffDelay: PT1S
    backoffMax: PT10M
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: billing
spec:
  broker: orders
  filter:
    attributes:
      type: order.created
  subscriber:
    ref: {apiVersion: v1, kind: Service, name: billing}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: audit
spec:
  broker: orders
  filters:
    - prefix: {type: order.}
    - not:
        cesql: source LIKE '%/test'
  subscriber:
    ref: {apiVersion: v1, kind: Service, name: audit}
