# The image of the operator, and of every pod whose spec names no other.
# Changing it restarts those pods. `make image` builds this one.
image: localhost/millrace:dev
imagePullPolicy: IfNotPresent
# Such as [{name: registry}]. Each Secret must exist in the release's namespace,
# and in every namespace that has a BrokerGroup or an AnalyzerSet.
imagePullSecrets: []

crds:
  # The CRDs are upgraded with the release and kept when it is uninstalled.
  install: true

# Serve only this namespace, with a Role in place of a ClusterRole. Empty means all.
# Such releases each need a namespace of their own, and all but one crds.install=false.
watchNamespace: ""

monitoring:
  # These two need the Prometheus Operator. The rules and the dashboard use the PodMonitor's labels.
  podMonitor: false
  rules: false
  # A ConfigMap, labelled for Grafana's sidecar.
  dashboard: false
  # For all three, such as the one by which your Prometheus selects them.
  labels: {}

# The rest concerns only the operator's own pods.

# One replica leads and the others stand by. 0 pauses all reconciling, and servers go on.
replicas: 1
logLevel: info
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 256Mi}
podLabels: {}
podAnnotations: {}
nodeSelector: {}
affinity: {}
tolerations: []
priorityClassName: ""
