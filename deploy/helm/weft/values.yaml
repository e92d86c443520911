# There is no published image. Build one with scripts/image, and put here the name under which you have pushed it.
image:
  repository: localhost/weft
  tag: latest
  pullPolicy: IfNotPresent
imagePullSecrets: [] # such as [{name: registry}]

# The options of `weft daemon` by the same names. Where one takes a value, give that in place of true, as in wall: 100ms.
events:
  frequency: 19 # CPU samples a second
  safepoints: true
  wall: false
  offcpu: false
  perf: [] # such as [page-faults]
  # In a pod, only its annotation weft/events turns these three on. Here they apply to JVMs outside pods, and their
  # values are the defaults for annotations.
  alloc: false
  live: false
  lock: false

# false withholds the capabilities that loading the agent into another user's JVM needs.
allowAttach: true

# Records only the pods with these labels, written as for kubectl: "team in (shop,search),tier!=batch".
selector: ""

repository:
  hostPath: /var/lib/weft
  maxSize: 1GiB
  maxAge: "" # 24h
  incidentSize: "" # a quarter of maxSize
  incidentAge: "" # 7d

# Each Secret is in weft's namespace. A credentialsSecret has USER:PASSWORD or a bearer token under the key
# `credentials`. A caSecret has certificates to trust under `ca.crt`.
exporters:
  pyroscope:
    url: ""
    tenant: ""
    labels: {}
    credentialsSecret: ""
    caSecret: ""
  otlp:
    url: "" # of OTLP/HTTP, such as http://collector.monitoring:4318
    credentialsSecret: ""
    caSecret: ""

# Who may use `kubectl weft`, as the subjects of a RoleBinding: [{kind: Group, name: sre}].
# They may exec into weft's pods, which is as good as being root on every node.
users: []

extraArgs: []
env: [] # as in a pod, for https_proxy or the OTEL_* variables

# `weft dump` and `kubectl weft` count against these too.
resources:
  requests: { cpu: 50m, memory: 256Mi }
  limits: { cpu: "1", memory: 1Gi }

nodeSelector:
  kubernetes.io/os: linux
  kubernetes.io/arch: amd64 # or arm64: the image is for the CPU that built it
affinity: {}
tolerations:
  - operator: Exists
priorityClassName: ""
podAnnotations:
  prometheus.io/scrape: "true"
  prometheus.io/port: "7466"
