# A Channel with two steps: the replies of the first are the events of the second.
#
#   backstop serve -f examples/channel.yaml --resolve resizer=http://127.0.0.1:9090/resize --resolve gallery=http://127.0.0.1:9090/show
apiVersion: messaging.knative.dev/v1
kind: InMemoryChannel
metadata:
  name: uploads
spec:
  delivery:
    retry: 20
    backoffPolicy: exponential
    backoffDelay: PT0.5S
    backoffMax: PT30S
    timeout: PT10S
---
apiVersion: messaging.knative.dev/v1
kind: InMemoryChannel
metadata:
  name: thumbnails
---
apiVersion: messaging.knative.dev/v1
kind: Subscription
metadata:
  name: resizer
spec:
  channel: {apiVersion: messaging.knative.dev/v1, kind: InMemoryChannel, name: uploads}
  subscriber:
    ref: {apiVersion: v1, kind: Service, name: resizer}
  reply:
    ref: {apiVersion: messaging.knative.dev/v1, kind: InMemoryChannel, name: thumbnails}
---
apiVersion: messaging.knative.dev/v1
kind: Subscription
metadata:
  name: gallery
spec:
  channel: {apiVersion: messaging.knative.dev/v1, kind: InMemoryChannel, name: thumbnails}
  subscriber:
    ref: {apiVersion: v1, kind: Service, name: gallery}
