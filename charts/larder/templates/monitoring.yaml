{{- if .Values.monitoring.enabled }}
{{- $labels := merge (include "larder.labels" . | fromYaml) .Values.monitoring.labels }}
{{- if .Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PodMonitor" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: larder-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "larder.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: {{ .Values.monitoring.interval }}
      # A cache's series keep the cache's namespace.
      honorLabels: true
      relabelings:
        - {targetLabel: job, replacement: larder-operator}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: larder-caches
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  namespaceSelector:
    {{- with .Values.namespaces }}
    matchNames: {{- toYaml . | nindent 6 }}
    {{- else }}
    any: true
    {{- end }}
  selector:
    matchExpressions:
      - {key: cache.larder.dev/kind, operator: Exists}
  podMetricsEndpoints:
    - port: probes
      interval: {{ .Values.monitoring.interval }}
      relabelings:
        - {targetLabel: job, replacement: larder-caches}
        - {targetLabel: kind, sourceLabels: [__meta_kubernetes_pod_label_cache_larder_dev_kind]}
        - {targetLabel: name, sourceLabels: [__meta_kubernetes_pod_label_cache_larder_dev_name]}
{{- end }}
{{- if and .Values.monitoring.alerts (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PrometheusRule") }}
{{- $file := .Files.Get "files/alerts.yaml" | fromYaml }}
{{- $known := list }}
{{- range $group := $file.groups }}
{{- $kept := list }}
{{- range $rule := $group.rules }}
{{- $known = append $known $rule.alert }}
{{- with $.Values.monitoring.runbookUrl }}
{{- $_ := set $rule.annotations "runbook_url" (printf "%s#%s" . (lower $rule.alert)) }}
{{- end }}
{{- if not (has $rule.alert $.Values.monitoring.disabledAlerts) }}
{{- $kept = append $kept $rule }}
{{- end }}
{{- end }}
{{- $_ := set $group "rules" $kept }}
{{- end }}
{{- range .Values.monitoring.disabledAlerts }}
{{- if not (has . $known) }}
{{- fail (printf "monitoring.disabledAlerts: there is no alert %q; there are %s" . (join ", " $known)) }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: larder
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
spec: {{- toYaml $file | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboards }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: larder-dashboards
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "larder.labels" . | fromYaml) .Values.monitoring.dashboardLabels | toYaml | nindent 4 }}
data: {{- (.Files.Glob "files/*.json").AsConfig | nindent 2 }}
{{- end }}
{{- end }}
