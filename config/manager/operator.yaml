---
# Source: millrace/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: millrace-operator
  labels:
    app.kubernetes.io/name: millrace
    app.kubernetes.io/component: operator
  namespace: "millrace-system"
---
# Source: millrace/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: operator
    app.kubernetes.io/name: millrace
  name: millrace-operator
rules:
  - apiGroups:
    - ""
    resources:
    - configmaps
    - services
    verbs:
    - create
    - delete
    - get
    - list
    - update
    - watch
  - apiGroups:
    - ""
    resources:
    - persistentvolumeclaims
    verbs:
    - list
    - patch
    - watch
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - delete
    - list
    - patch
    - watch
  - apiGroups:
    - ""
    resources:
    - secrets
    verbs:
    - create
  - apiGroups:
    - ""
    resourceNames:
    - millrace-admin
    - millrace-application
    - millrace-peer-ca
    - millrace-peer-tls
    - millrace-users
    resources:
    - secrets
    verbs:
    - get
    - list
    - update
    - watch
  - apiGroups:
    - ""
    resourceNames:
    - millrace-peer-provided
    resources:
    - secrets
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - statefulsets
    verbs:
    - create
    - delete
    - get
    - list
    - update
    - watch
  - apiGroups:
    - events.k8s.io
    resources:
    - events
    verbs:
    - create
    - patch
  - apiGroups:
    - millrace.dev
    resources:
    - analyzersets
    - periodpolicies
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - millrace.dev
    resources:
    - analyzersets/finalizers
    - brokergroups/finalizers
    verbs:
    - update
  - apiGroups:
    - millrace.dev
    resources:
    - analyzersets/status
    - brokergroups/status
    - periodpolicies/status
    - topics/status
    verbs:
    - patch
  - apiGroups:
    - millrace.dev
    resources:
    - brokergroups
    - topics
    verbs:
    - get
    - list
    - patch
    - watch
  - apiGroups:
    - networking.k8s.io
    resources:
    - networkpolicies
    verbs:
    - create
    - delete
    - get
    - list
    - update
    - watch
  - apiGroups:
    - policy
    resources:
    - poddisruptionbudgets
    verbs:
    - create
    - delete
    - get
    - list
    - update
    - watch
---
# Source: millrace/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: operator
    app.kubernetes.io/name: millrace
  name: millrace-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: millrace-operator}
subjects:
  - {kind: ServiceAccount, name: millrace-operator, namespace: "millrace-system"}
---
# Source: millrace/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: operator
    app.kubernetes.io/name: millrace
  name: millrace-operator-election
  namespace: millrace-system
rules:
  - apiGroups:
    - ""
    resources:
    - events
    verbs:
    - create
    - patch
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - create
    - get
    - update
---
# Source: millrace/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: operator
    app.kubernetes.io/name: millrace
  name: millrace-operator-election
  namespace: millrace-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: millrace-operator-election}
subjects:
  - {kind: ServiceAccount, name: millrace-operator, namespace: "millrace-system"}

---
# Source: millrace/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: millrace-operator
  labels:
    app.kubernetes.io/name: millrace
    app.kubernetes.io/component: operator
  namespace: "millrace-system"
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: millrace
      app.kubernetes.io/component: operator
  template:
    metadata:
      labels:
        app.kubernetes.io/component: operator
        app.kubernetes.io/name: millrace
    spec:
      serviceAccountName: millrace-operator
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: "localhost/millrace:dev"
          imagePullPolicy: IfNotPresent
          command: [millrace-operator]
          args:
            - --image=$(MILLRACE_IMAGE)
            - --image-pull-policy=IfNotPresent
            - --own-namespace=$(POD_NAMESPACE)
            - --leader-elect
            - --log-level=info
            - --metrics-address=:8080
            - --probe-address=:8081
          env:
            - {name: MILLRACE_IMAGE, value: "localhost/millrace:dev"}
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
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
