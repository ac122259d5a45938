apiVersion: millrace.dev/v1alpha1
kind: AnalyzerSet
metadata:
  name: apm
spec:
  replicas: 1 # the only size that this version runs
  storage:
    size: 10Gi
  periodPolicyRef:
    name: hourly
  excludeDomains: ["test-*"]
  access:
    # A domain's reports are closed until it is named here. This sample lets whoever can
    # reach the Service read every report: narrow it before you keep real data.
    anonymous:
      reports: ["*"]
      # networks: [10.244.0.0/16]
