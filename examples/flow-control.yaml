# De-duplication, order by key, batches and a rate limit. The last Trigger uses
# annotations, which a cluster with Knative's own webhook accepts.
#
#   backstop serve -f examples/flow-control.yaml
#   backstop sink
#   backstop send http://127.0.0.1:8080/default/clicks --count 20 -e partitionkey=alice
apiVersion: eventing.knative.dev/v1
kind: Broker
metadata:
  name: clicks
  annotations:
    eventing.knative.dev/broker.class: InMemory
spec:
  delivery:
    deduplicationWindow: PT5M
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: sessions
spec:
  broker: clicks
  subscriber:
    uri: http://127.0.0.1:9090/sessions
  delivery:
    order: keyed
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: warehouse
spec:
  broker: clicks
  subscriber:
    uri: http://127.0.0.1:9090/warehouse
  delivery:
    maxBatchSize: 100
    maxBatchWait: PT1S
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: partner
  annotations:
    delivery.backstop.dev/rateLimit: "5"
    delivery.backstop.dev/maxConcurrency: "2"
    delivery.backstop.dev/backoffMax: PT30S
    delivery.backstop.dev/backoffJitter: "20"
spec:
  broker: clicks
  subscriber:
    uri: http://127.0.0.1:9090/partner
