apiVersion: v1
kind: ServiceAccount
metadata: {{- include "millrace.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
{{- /* The file holds a ClusterRole, and a Role for leader election. */}}
{{- range .Files.Get "generated/role.yaml" | splitList "---" | compact }}
{{- $role := fromYaml . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role.kind }}
metadata: {{- include "millrace.metadata" $ | nindent 2 }}
  {{- if $role.metadata.namespace }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
rules: {{- toYaml $role.rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role.kind }}Binding
metadata: {{- include "millrace.metadata" $ | nindent 2 }}
  {{- if $role.metadata.namespace }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role.kind }}, name: {{ include "millrace.name" $ }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "millrace.name" $ }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
