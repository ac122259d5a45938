{{- $metadata := include "millrace.metadata" . | fromYaml }}
{{- $_ := set $metadata "namespace" .Release.Namespace }}
{{- $_ := merge $metadata.labels (.Values.monitoring.labels | default dict) }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  {{- with .Values.watchNamespace }}
  namespaceSelector: {matchNames: {{ list . $.Release.Namespace | uniq | toJson }}}
  {{- else }}
  namespaceSelector: {any: true}
  {{- end }}
  selector:
    matchLabels: {app.kubernetes.io/name: millrace}
  podMetricsEndpoints:
    - port: metrics # the operator's
    - port: http
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_controller_name], targetLabel: millrace}
{{- end }}
{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
spec: {{- .Files.Get "monitoring/rules.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
{{- $_ := set $metadata.labels "grafana_dashboard" "1" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- toYaml $metadata | nindent 2 }}
data:
  millrace.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
