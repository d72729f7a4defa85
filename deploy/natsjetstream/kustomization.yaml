# Written by `make generate`. Do not edit: patch it from a kustomization of your own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
- pairs:
    app.kubernetes.io/name: backstop
    backstop.dev/part: natsjetstream
resources:
- crds.yaml
- config.yaml
- rbac.yaml
- controller.yaml
- webhook.yaml
- dispatcher.yaml
