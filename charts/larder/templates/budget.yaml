apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: larder
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "larder.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "larder.selector" . | nindent 6 }}
