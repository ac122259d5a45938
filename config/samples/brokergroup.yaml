apiVersion: millrace.dev/v1alpha1
kind: BrokerGroup
metadata:
  name: orders-a
spec:
  cluster: orders
  replicas: 3
  storage:
    size: 10Gi
  retention: 72h
  analyzerSetRef:
    name: apm
  # The user in the Secret millrace-application sends and consumes everything.
  access:
    # These topics are open to whoever can reach the Service, as QMQ's clients need.
    anonymous:
      topics: ["orders*"]
      # networks: [10.244.0.0/16]
    # users:
    #   - {key: billing, send: [invoices], consume: {topics: [orders], groups: ["billing-*"]}}
  # tls: {secretName: orders-tls}
