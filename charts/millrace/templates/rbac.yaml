apiVersion: v1
kind: ServiceAccount
metadata: {{- include "millrace.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
{{- /* The file holds a ClusterRole, and a Role for leader election. */}}
{{- range .Files.Get "generated/role.yaml" | splitList "---" | compact }}
{{- $role := fromYaml . }}
{{- $metadata := include "millrace.metadata" $ | fromYaml }}
{{- if $role.metadata.namespace }}
{{- $_ := set $metadata "namespace" $.Release.Namespace }}
{{- $_ := set $metadata "name" (print $metadata.name "-election") }}
{{- else if $.Values.watchNamespace }}
{{- $_ := set $metadata "namespace" $.Values.watchNamespace }}
{{- end }}
{{- $kind := ternary "Role" "ClusterRole" (hasKey $metadata "namespace") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml $role.rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "millrace.name" $ }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
