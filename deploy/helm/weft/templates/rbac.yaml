apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "weft.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "weft.metadata" . | nindent 2 }}
rules:
  # For the labels and annotations of its node's pods. RBAC cannot narrow this to one node.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "weft.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "weft.name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "weft.name" . }}
    namespace: {{ .Release.Namespace }}
