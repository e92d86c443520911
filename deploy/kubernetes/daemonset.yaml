# Made from deploy/helm/weft by scripts/manifests.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: weft
  labels:
    app.kubernetes.io/name: weft
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: weft
  template:
    metadata:
      labels:
        app.kubernetes.io/name: weft
      annotations:
        prometheus.io/port: "7466"
        prometheus.io/scrape: "true"
    spec:
      serviceAccountName: weft
      hostPID: true # weft records its own PID namespace and those below it
      nodeSelector:
        kubernetes.io/arch: amd64
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: weft
          image: weft
          imagePullPolicy: IfNotPresent
          args:
            - daemon
            - --node=$(NODE_NAME)
            - --listen=:7466 # the pod's own addresses, for the probes and Prometheus
            - --max-size=1GiB
            - --frequency=19
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: metrics
              containerPort: 7466
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 30
            timeoutSeconds: 10
          resources: # `weft dump` counts against these too
            limits:
              cpu: "1"
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 256Mi
          securityContext:
            runAsUser: 0 # Kubernetes gives added capabilities to no other user
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
            appArmorProfile:
              type: Unconfined # the runtimes' default profiles forbid reading processes outside the container
            seLinuxOptions:
              type: spc_t # likewise for SELinux
            capabilities:
              drop: [ALL]
              add:
                # BPF, perf events (Debian's perf_event_paranoid=3 requires it), and /proc/PID/map_files.
                - SYS_ADMIN
                - PERFMON # without it, CRI-O's default seccomp profile of 2024 and 2025 refuses perf events
                - SYS_PTRACE # reading other processes' memory, mappings and root directories
                - SYSLOG # the addresses in /proc/kallsyms, which name kernel frames
                - DAC_READ_SEARCH # reading the libraries and the /proc files of other users
                - IPC_LOCK # perf's buffers for each CPU, beyond RLIMIT_MEMLOCK
                # The rest are for the agent alone. Remove them if no pod has the weft/events annotation.
                - SETUID # HotSpot accepts an attach only from its own user
                - SETGID # and its own group
          volumeMounts:
            - { name: repository, mountPath: /var/lib/weft }
            - { name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true }
            - { name: pod-logs, mountPath: /var/log/pods, readOnly: true }
            - { name: container-logs, mountPath: /var/log/containers, readOnly: true }
      volumes:
        # On the node, so that recordings outlive this pod.
        - name: repository
          hostPath: { path: "/var/lib/weft", type: DirectoryOrCreate }
        # Other pods' memory use and limits.
        - name: cgroups
          hostPath: { path: /sys/fs/cgroup, type: Directory }
        # Their file names say which pod and container a cgroup is, also while the API server is away. No log is read.
        - name: pod-logs
          hostPath: { path: /var/log/pods, type: DirectoryOrCreate }
        - name: container-logs
          hostPath: { path: /var/log/containers, type: DirectoryOrCreate }
