events: { frequency: 29 }
priorityClassName: system-node-critical
resources:
  limits: { memory: 900Mi }
tolerations:
  - { key: node.kubernetes.io/not-ready, operator: Exists }
users:
  - { kind: User, name: ann }
