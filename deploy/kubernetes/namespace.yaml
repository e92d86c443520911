apiVersion: v1
kind: Namespace
metadata:
  name: weft
  labels:
    # The stricter levels forbid hostPID, hostPath and the capabilities.
    pod-security.kubernetes.io/enforce: privileged
