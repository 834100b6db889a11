{{/* A Deployment's selector cannot be changed, so nothing may be added here. */}}
{{- define "larder.selector" -}}
app.kubernetes.io/name: larder
app.kubernetes.io/component: operator
{{- end }}

{{- define "larder.labels" -}}
{{ include "larder.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* A release's digest is not a value, or `helm upgrade --reuse-values` would keep the old operator. */}}
{{- define "larder.image" -}}
{{- $released := .Values.image.tag | empty | ternary (index .Chart.Annotations "cache.larder.dev/image-digest") "" }}
{{- .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest | default $released }}@{{ . }}{{ end }}
{{- end }}

{{- define "larder.engineImages" -}}
{{- $pins := list }}
{{- range $engine, $settings := . }}
{{- range $version, $image := $settings.images }}
{{- $pins = append $pins (printf "%s:%s=%s" $engine $version $image) }}
{{- end }}
{{- end }}
{{- join "," $pins }}
{{- end }}

{{/* A role and its binding: in one namespace if .namespace is set, in all otherwise. */}}
{{- define "larder.grant" -}}
{{- $kind := .namespace | empty | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "larder.labels" .root | nindent 4 }}
rules: {{- include (printf "larder.rules.%s" .rules) .root | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "larder.labels" .root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: larder
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
