# Two pods as locked down as pods come. Only `cart` asks for the agent.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: shop, namespace: shop }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: read, namespace: shop }
rules:
  - { apiGroups: [""], resources: [pods, events], verbs: [get, list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: read, namespace: shop }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: read }
subjects:
  - { kind: User, name: ann }
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata:
      name: cart
      namespace: shop
      annotations:
        weft/events: alloc=64k,live
    spec: &java
      serviceAccountName: shop
      containers:
        - name: app
          image: localhost/cart:latest
          imagePullPolicy: Never
          # Under emulation a round of the default length takes seconds.
          args: [-Dprices=131072, -Xmx64m, -XX:TieredStopAtLevel=1, -cp, /app, Cart]
          resources:
            limits: { memory: 256Mi }
          securityContext:
            runAsUser: 1000
            runAsGroup: 1000
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
  - apiVersion: v1
    kind: Pod
    metadata: { name: till, namespace: shop }
    spec: *java
