apiVersion: v1
kind: Service
metadata:
  name: larder-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "larder.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "larder.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http, appProtocol: http}
