# Made from deploy/helm/weft by scripts/manifests.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weft
  labels:
    app.kubernetes.io/name: weft
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: weft
  labels:
    app.kubernetes.io/name: weft
rules:
  # For the labels and annotations of its node's pods. RBAC cannot narrow this to one node.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: weft
  labels:
    app.kubernetes.io/name: weft
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: weft
subjects:
  - kind: ServiceAccount
    name: weft
