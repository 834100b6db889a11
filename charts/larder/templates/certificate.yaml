{{- if eq (include "larder.certificateSource" .) "cert-manager" }}
{{- if not .Values.webhook.certificate.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: larder-self-signed
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "larder.labels" . | nindent 4 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: larder-authority
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "larder.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: larder-authority
  secretName: larder-authority
  duration: 87600h
  # An older cert-manager has the API server trust one CA at a time, so a renewed one must still vouch for what pods serve.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: larder-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: larder-authority
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "larder.labels" . | nindent 4 }}
spec:
  ca: {secretName: larder-authority}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: larder-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "larder.labels" . | nindent 4 }}
spec:
  secretName: larder-webhook-tls
  dnsNames: [larder-webhook.{{ .Release.Namespace }}.svc]
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {{ .Values.webhook.certificate.issuerRef | default (dict "name" "larder-authority") | toJson }}
{{- end }}
