apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - bases/millrace.dev_analyzersets.yaml
  - bases/millrace.dev_brokergroups.yaml
  - bases/millrace.dev_periodpolicies.yaml
  - bases/millrace.dev_topics.yaml
