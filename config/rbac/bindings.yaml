apiVersion: v1
kind: ServiceAccount
metadata:
  name: millrace-operator
  namespace: millrace-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: millrace-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: millrace-operator}
subjects:
  - {kind: ServiceAccount, name: millrace-operator, namespace: millrace-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: millrace-operator
  namespace: millrace-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: millrace-operator}
subjects:
  - {kind: ServiceAccount, name: millrace-operator, namespace: millrace-system}
