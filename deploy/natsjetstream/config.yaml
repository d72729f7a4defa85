# Written by `make generate`. Do not edit: patch it from a kustomization of your own.
# Its presence tells the other components that this one is installed.
apiVersion: v1
kind: ConfigMap
metadata:
  name: backstop-natsjetstream
  namespace: knative-eventing
