{{- $secrets := include "weft.secrets" . | fromYaml -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "weft.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels:
      {{- include "weft.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "weft.labels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "weft.name" . }}
      hostPID: true # weft records its own PID namespace and those below it
      {{- range $field := list "nodeSelector" "affinity" "tolerations" "imagePullSecrets" }}
      {{- with get $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      containers:
        - name: weft
          image: {{ .Values.image.repository }}{{ with .Values.image.tag }}:{{ . }}{{ end }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - daemon
            - --node=$(NODE_NAME)
            - --listen=:7466 # the pod's own addresses, for the probes and Prometheus
            {{- include "weft.options" . | nindent 12 }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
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
          {{- with .Values.resources }}
          resources: # `weft dump` counts against these too
            {{- toYaml . | nindent 12 }}
          {{- end }}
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
                {{- if .Values.allowAttach }}
                # The rest are for the agent alone. Remove them if no pod has the weft/events annotation.
                - SETUID # HotSpot accepts an attach only from its own user
                - SETGID # and its own group
                {{- end }}
          volumeMounts:
            - { name: repository, mountPath: /var/lib/weft }
            - { name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true }
            - { name: pod-logs, mountPath: /var/log/pods, readOnly: true }
            - { name: container-logs, mountPath: /var/log/containers, readOnly: true }
            {{- range $name, $_ := $secrets }}
            - { name: {{ $name }}, mountPath: /etc/weft/{{ $name }}, readOnly: true }
            {{- end }}
      volumes:
        # On the node, so that recordings outlive this pod.
        - name: repository
          hostPath: { path: {{ quote .Values.repository.hostPath }}, type: DirectoryOrCreate }
        # Other pods' memory use and limits.
        - name: cgroups
          hostPath: { path: /sys/fs/cgroup, type: Directory }
        # Their file names say which pod and container a cgroup is, also while the API server is away. No log is read.
        - name: pod-logs
          hostPath: { path: /var/log/pods, type: DirectoryOrCreate }
        - name: container-logs
          hostPath: { path: /var/log/containers, type: DirectoryOrCreate }
        {{- range $name, $file := $secrets }}
        - name: {{ $name }}
          secret:
            secretName: {{ quote $file.secret }}
            items: [{ key: {{ $file.key }}, path: {{ $file.key }} }]
        {{- end }}
