{{- /* Templates, because Helm never upgrades what is in crds/. Deleting a CRD would delete every server. */}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "generated/millrace.dev_*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
