# Events that fail three times, or are an hour old, go to a dead-letter topic.
#
#   backstop serve -f examples/dead-letters.yaml
#   backstop sink --fail
#   backstop sink --listen 127.0.0.1:9091
#   backstop send http://127.0.0.1:8080/default/payments
apiVersion: messaging.knative.dev/v1
kind: InMemoryChannel
metadata:
  name: payments
---
apiVersion: messaging.knative.dev/v1
kind: Subscription
metadata:
  name: ledger
spec:
  channel: {apiVersion: messaging.knative.dev/v1, kind: InMemoryChannel, name: payments}
  subscriber:
    uri: http://127.0.0.1:9090
  delivery:
    retry: 2
    backoffDelay: PT1S
    ttl: PT1H
    deadLetterSink:
      ref: {apiVersion: messaging.knative.dev/v1, kind: InMemoryChannel, name: failed-payments}
---
apiVersion: messaging.knative.dev/v1
kind: InMemoryChannel
metadata:
  name: failed-payments
---
apiVersion: messaging.knative.dev/v1
kind: Subscription
metadata:
  name: on-call
spec:
  channel: {apiVersion: messaging.knative.dev/v1, kind: InMemoryChannel, name: failed-payments}
  subscriber:
    uri: http://127.0.0.1:9091
