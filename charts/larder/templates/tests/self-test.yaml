{{- define "larder.testMetadata" -}}
name: larder-test
namespace: {{ .namespace | quote }}
labels: {app.kubernetes.io/name: larder, app.kubernetes.io/component: test}
annotations:
  helm.sh/hook: test
  helm.sh/hook-weight: {{ .weight | default 0 | quote }}
  # Helm does not track hooks, so an uninstall would leave them. A failed one stays, for its log.
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- $own := .Release.Namespace }}
{{- $served := .Values.namespaces | default (list $own) | first }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "larder.testMetadata" (dict "namespace" $own) | nindent 2 }}
{{- range list $own $served | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "larder.testMetadata" (dict "namespace" .) | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [larder-leader], verbs: [get]}
  # For a dry run.
  - {apiGroups: [cache.larder.dev], resources: [redisclusters], resourceNames: [larder-self-test], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "larder.testMetadata" (dict "namespace" . "weight" 1) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: larder-test}
subjects:
  - {kind: ServiceAccount, name: larder-test, namespace: {{ $own | quote }}}
{{- end }}
---
apiVersion: v1
kind: Pod
metadata: {{- include "larder.testMetadata" (dict "namespace" $own "weight" 2) | nindent 2 }}
spec:
  restartPolicy: Never
  serviceAccountName: larder-test
  enableServiceLinks: false
  securityContext: {{- toYaml .Values.podSecurityContext | nindent 4 }}
  imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
  nodeSelector: {{ toJson .Values.nodeSelector }}
  tolerations: {{ toJson .Values.tolerations }}
  containers:
    - name: test
      image: {{ include "larder.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      args:
        - --self-test
        - --webhook-certificates={{ .Values.webhook.enabled | ternary "own" "off" }}
        - --namespaces={{ $served }}
      resources: {{- toYaml .Values.resources | nindent 8 }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      terminationMessagePolicy: FallbackToLogsOnError
