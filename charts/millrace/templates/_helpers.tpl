{{/* A second release for the same namespaces fails on this name. */}}
{{- define "millrace.name" -}}
millrace-operator
{{- end }}

{{- define "millrace.selector" -}}
app.kubernetes.io/name: millrace
app.kubernetes.io/component: operator
{{- end }}

{{- define "millrace.labels" -}}
{{ include "millrace.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "millrace.metadata" -}}
name: {{ include "millrace.name" . }}
labels: {{- include "millrace.labels" . | nindent 2 }}
{{- end }}
