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
  access:
    # A topic is closed until it is named here. This sample lets whoever can reach the
    # Service send to and consume every topic: narrow it before you keep real data.
    anonymous:
      topics: ["*"]
      # networks: [10.244.0.0/16]
