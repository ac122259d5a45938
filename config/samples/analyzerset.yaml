apiVersion: millrace.dev/v1alpha1
kind: AnalyzerSet
metadata:
  name: apm
spec:
  replicas: 2 # shards
  storage:
    size: 10Gi
  periodPolicyRef:
    name: hourly
  excludeDomains: ["test-*"]
  thresholds:
    - url: 500ms
  # The administrator in the Secret millrace-admin reads every report. To add readers:
  # access:
  #   users: [{key: shop-team, reports: ["shop-*"]}]
  #   anonymous: {reports: [status-page], networks: [10.244.0.0/16]}
  # alerts:
  #   receivers: [{name: pager, alertmanager: "http://alertmanager.monitoring:9093"}]
  #   rules:
  #     - {alert: FailingURLs, kind: transaction, domain: "*", type: URL, measure: failRatio,
  #        conditions: [{minutes: 3, tests: {MaxVal: 0.05}}]}
