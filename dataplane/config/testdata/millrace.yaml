# Settings that are left out keep their defaults.
name: orders-0
dataDir: /var/lib/millrace
listen: 0.0.0.0
advertise: orders.example
ports:
  http: 8081
broker:
  retention: 24h
  maxDisk: 1.5Gi
monitor:
  enabled: false
  period:
    duration: 15m
  excludeDomains: ["test-*"]
access:
  anonymous:
    topics:
      - orders-*
    networks: [10.0.0.0/8]
