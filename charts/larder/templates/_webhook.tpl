{{/* Empty if there are no webhooks. */}}
{{- define "larder.certificateSource" -}}
{{- if .Values.webhook.enabled }}{{ .Values.webhook.certificate.source }}{{ end }}
{{- end }}

{{- define "larder.injectCA" -}}
{{- if eq (include "larder.certificateSource" .) "cert-manager" -}}
cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/larder-webhook
{{- else if eq (include "larder.certificateSource" .) "operator" -}}
cache.larder.dev/inject-ca: {{ .Release.Namespace | quote }}
{{- end }}
{{- end }}

{{/* Even an empty caBundle would make Helm 4 conflict with whoever fills it in. */}}
{{- define "larder.clientConfig" -}}
service: {name: larder-webhook, namespace: {{ .root.Release.Namespace | quote }}, path: {{ .path }}, port: 443}
{{- if eq (include "larder.certificateSource" .root) "secret" }}
caBundle: {{ required "webhook.certificate.ca must be set when the source is secret" .root.Values.webhook.certificate.ca | b64enc }}
{{- end }}
{{- end }}

{{/*
It stays when webhooks are turned off, and is then never called. Helm 4 could not remove it: the caBundle in it is
someone else's, and is invalid on its own.
*/}}
{{- define "larder.conversion" -}}
strategy: Webhook
webhook:
  conversionReviewVersions: [v1]
  clientConfig: {{- include "larder.clientConfig" (dict "root" . "path" "/convert") | nindent 4 }}
{{- end }}
