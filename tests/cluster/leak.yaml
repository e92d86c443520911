# Its heap is larger than its limit. Its names leave no room for the container's id in the kubelet's log link.
apiVersion: v1
kind: Pod
metadata:
  namespace: shop
  name: "\
    leak-aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa\
    bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
spec:
  serviceAccountName: shop
  restartPolicy: Never
  securityContext: { runAsUser: 1000, runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
  containers:
    - name: app-cccccccccccccccccccccccccccccccccccccccccccccc
      image: localhost/cart:latest
      imagePullPolicy: Never
      args: [-Dprices=131072, -Xms16m, -Xmx1g, -XX:TieredStopAtLevel=1, -cp, /app, Cart, leak]
      resources:
        limits: { memory: 96Mi }
      securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
