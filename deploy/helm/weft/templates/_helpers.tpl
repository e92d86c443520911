{{- /*
A DaemonSet's selector cannot change, so a release called weft has that of deploy/kubernetes, and can take over from it.
Any other, such as one for the nodes of a second CPU, also has its own name.
*/ -}}
{{- define "weft.labels" -}}
app.kubernetes.io/name: weft
{{- if ne .Release.Name "weft" }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}
{{- end }}

{{- define "weft.name" -}}
{{ if contains "weft" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-weft{{ end }}
{{- end }}

{{- define "weft.metadata" -}}
name: {{ include "weft.name" . }}
labels:
  {{- include "weft.labels" . | nindent 2 }}
{{- end }}

{{- /* The exporters' Secrets, as a map from the option that names the file to the Secret and its key. */ -}}
{{- define "weft.secrets" -}}
{{- range $option, $exporter := dict "push" .Values.exporters.pyroscope "otlp" .Values.exporters.otlp }}
{{- with $exporter.credentialsSecret }}
{{ $option }}-credentials: { secret: {{ quote . }}, key: credentials }
{{- end }}
{{- with $exporter.caSecret }}
{{ $option }}-ca: { secret: {{ quote . }}, key: ca.crt }
{{- end }}
{{- end }}
{{- end }}

{{- /* The daemon's options that come from values, as the items of a list. */ -}}
{{- define "weft.options" -}}
{{- $options := list }}
{{- $repository := .Values.repository }}
{{- $events := .Values.events }}
{{- $pyroscope := .Values.exporters.pyroscope }}
{{- if and (not $pyroscope.url) (or $pyroscope.tenant $pyroscope.labels $pyroscope.credentialsSecret $pyroscope.caSecret) }}
{{- fail "exporters.pyroscope has settings but no url" }}
{{- end }}
{{- if and (not .Values.exporters.otlp.url) (or .Values.exporters.otlp.credentialsSecret .Values.exporters.otlp.caSecret) }}
{{- fail "exporters.otlp has settings but no url" }}
{{- end }}

{{- range list
  (list "max-size" $repository.maxSize) (list "max-age" $repository.maxAge)
  (list "incident-size" $repository.incidentSize) (list "incident-age" $repository.incidentAge)
  (list "frequency" $events.frequency) (list "no-safepoints" (not $events.safepoints))
  (list "wall" $events.wall) (list "offcpu" $events.offcpu)
  (list "alloc" $events.alloc) (list "live" $events.live) (list "lock" $events.lock)
  (list "selector" .Values.selector)
  (list "push" $pyroscope.url) (list "push-tenant" $pyroscope.tenant)
  (list "otlp" .Values.exporters.otlp.url) }}
{{- $value := last . }}
{{- if kindIs "bool" $value }}
{{- if $value }}{{ $options = append $options (printf "--%s" (first .)) }}{{ end }}
{{- else if and (not (kindIs "invalid" $value)) (toString $value) }}
{{- $options = append $options (printf "--%s=%v" (first .) $value) }}
{{- end }}
{{- end }}

{{- range $events.perf }}
{{- $options = append $options (printf "--event=%s" .) }}
{{- end }}
{{- range $key, $value := $pyroscope.labels }}
{{- $options = append $options (printf "--push-label=%s=%s" $key $value) }}
{{- end }}
{{- range $option, $file := include "weft.secrets" . | fromYaml }}
{{- $options = append $options (printf "--%s=/etc/weft/%s/%s" $option $option $file.key) }}
{{- end }}
{{- concat $options (.Values.extraArgs | default list) | toYaml }}
{{- end }}
