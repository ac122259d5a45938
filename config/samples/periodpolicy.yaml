apiVersion: millrace.dev/v1alpha1
kind: PeriodPolicy
metadata:
  name: hourly
spec:
  duration: 1h
  ahead: 3m
  grace: 3m
  maxLateness: 24h
  retention:
    traces: 24h
    reports: 2160h # 90 days
