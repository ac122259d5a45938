apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - periodpolicy.yaml
  - analyzerset.yaml
  - brokergroup.yaml
