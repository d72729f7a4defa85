# A Channel on Kafka. Events with the same partitionkey stay in order.
#
#   make brokers-up
#   backstop serve -f examples/backends/kafka.yaml --kafka-brokers 127.0.0.1:19092
apiVersion: messaging.knative.dev/v1beta1
kind: KafkaChannel
metadata:
  name: shipments
spec:
  numPartitions: 4
  retentionDuration: P7D
  delivery:
    retry: 100
    backoffDelay: PT1S
    backoffMax: PT10M
---
apiVersion: messaging.knative.dev/v1
kind: Subscription
metadata:
  name: tracking
spec:
  channel: {apiVersion: messaging.knative.dev/v1beta1, kind: KafkaChannel, name: shipments}
  subscriber:
    uri: http://127.0.0.1:9090
