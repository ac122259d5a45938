apiVersion: apps/v1
kind: Deployment
metadata: {{- include "millrace.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "millrace.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "millrace.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "millrace.name" . }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      {{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "affinity" "tolerations" "priorityClassName" }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      containers:
        - name: operator
          image: {{ .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          command: [millrace-operator]
          args:
            - --image=$(MILLRACE_IMAGE)
            - --image-pull-policy={{ .Values.imagePullPolicy }}
            {{- range .Values.imagePullSecrets }}
            - {{ printf "--image-pull-secret=%s" .name | quote }}
            {{- end }}
            {{- with .Values.watchNamespace }}
            - --watch-namespace={{ . }}
            {{- end }}
            - --own-namespace=$(POD_NAMESPACE)
            - --leader-elect
            - --log-level={{ .Values.logLevel }}
            - --metrics-address=:8080
            - --probe-address=:8081
          env:
            - {name: MILLRACE_IMAGE, value: {{ .Values.image | quote }}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: probes, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
