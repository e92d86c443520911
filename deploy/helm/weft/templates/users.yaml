{{- if .Values.users }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "weft.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  # An exec over a WebSocket begins with a GET.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "weft.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "weft.name" . }}
subjects:
  {{- toYaml .Values.users | nindent 2 }}
{{- end }}
