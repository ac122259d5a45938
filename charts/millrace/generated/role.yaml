---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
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
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: millrace-operator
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
