{{- if .Values.webhook.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: larder-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "larder.labels" . | nindent 4 }}
spec:
  selector: {{- include "larder.selector" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: webhook, appProtocol: https}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: larder
  labels: {{- include "larder.labels" . | nindent 4 }}
  {{- with include "larder.injectCA" . }}
  annotations: {{- . | nindent 4 }}
  {{- end }}
webhooks:
  - name: validate.cache.larder.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 2
    failurePolicy: {{ .Values.webhook.failurePolicy }}
    clientConfig: {{- include "larder.clientConfig" (dict "root" . "path" "/validate") | nindent 6 }}
    # A request in v1alpha1 is converted first.
    matchPolicy: Equivalent
    rules:
      - apiGroups: [cache.larder.dev]
        apiVersions: [v1]
        resources: [redisclusters, memcacheds]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    # The API server decides this itself, so a finalizer can be removed even under Fail with no operator.
    matchConditions:
      - name: the-spec-is-new
        expression: >-
          oldObject == null
          || (!has(oldObject.metadata.deletionTimestamp) && object.?spec.orValue({}) != oldObject.?spec.orValue({}))
    {{- with .Values.namespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
{{- end }}
