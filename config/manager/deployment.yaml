apiVersion: apps/v1
kind: Deployment
metadata:
  name: millrace-operator
  namespace: millrace-system
  labels: {app.kubernetes.io/name: millrace, app.kubernetes.io/component: operator}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: millrace, app.kubernetes.io/component: operator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: millrace, app.kubernetes.io/component: operator}
    spec:
      serviceAccountName: millrace-operator
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: localhost/millrace:dev
          command: [millrace-operator]
          args: [--image=$(MILLRACE_IMAGE), --leader-elect, "--metrics-address=:8080", "--probe-address=:8081"]
          env:
            - {name: MILLRACE_IMAGE, value: "localhost/millrace:dev"}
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
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
