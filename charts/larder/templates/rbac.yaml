apiVersion: v1
kind: ServiceAccount
metadata:
  name: larder
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "larder.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{ include "larder.grant" (dict "root" . "name" "larder-leader" "namespace" .Release.Namespace "rules" "larder.rules.own") }}
{{- range .Values.namespaces | default (list "") }}
{{ include "larder.grant" (dict "root" $ "name" "larder" "namespace" . "rules" "larder.rules.caches") }}
{{- end }}
