# A Channel that names no backend is stored on JetStream, which runs embedded
# unless --nats-url is given. Its events and retries survive a restart.
#
#   backstop serve -f examples/backends/durable.yaml
apiVersion: messaging.knative.dev/v1
kind: Channel
metadata:
  name: invoices
spec:
  delivery:
    retry: 1000
    backoffDelay: PT1S
    backoffMax: PT5M
---
apiVersion: messaging.knative.dev/v1
kind: Subscription
metadata:
  name: accounting
spec:
  channel: {apiVersion: messaging.knative.dev/v1, kind: Channel, name: invoices}
  subscriber:
    uri: http://127.0.0.1:9090
