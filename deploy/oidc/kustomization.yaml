# Written by `make generate`. Do not edit: patch it from a kustomization of your own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- rbac.yaml
