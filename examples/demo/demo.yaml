# What `make run` serves, on embedded JetStream: waits of 0.25, 0.5, 1 and 2 seconds, and 2 from then on.
apiVersion: messaging.knative.dev/v1
kind: Channel
metadata:
  name: orders
---
apiVersion: messaging.knative.dev/v1
kind: Subscription
metadata:
  name: billing
spec:
  channel: {apiVersion: messaging.knative.dev/v1, kind: Channel, name: orders}
  subscriber:
    ref: {apiVersion: v1, kind: Service, name: billing}
  delivery:
    retry: 100
    backoffPolicy: exponential
    backoffDelay: PT0.25S
    backoffMax: PT2S
