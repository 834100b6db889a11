{{- /* During a canary, the chart's own image is the canary's, and the operator stays at `canary.current`. */}}
{{- $canary := .Values.canary | default dict }}
{{- range $isCanary := $canary.enabled | empty | not | ternary (list false true) (list false) }}
{{- with $ }}
{{- $image := include "larder.image" . }}
{{- $engines := .Values.engines }}
{{- $labels := include "larder.labels" . | fromYaml }}
{{- if and $canary.enabled (not $isCanary) }}
{{- $image = required "canary.current.image must be the image that the operator runs now" $canary.current.image }}
{{- $engines = $canary.current.engines | default $engines }}
{{- $_ := set $labels "app.kubernetes.io/version" (regexFind ":[^:/]+$" (splitList "@" $image | first) | trimPrefix ":" | trunc 63 | trimAll "-_.") }}
{{- end }}
{{- $hasWebhooks := and .Values.webhook.enabled (not $isCanary) }}
{{- $mounted := and $hasWebhooks (has (include "larder.certificateSource" .) (list "cert-manager" "secret")) }}
{{- $own := $isCanary | ternary (dict "cache.larder.dev/canary" "true") dict }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $isCanary | ternary "larder-canary" "larder" }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "larder.labels" . | nindent 4 }}
spec:
  replicas: {{ $isCanary | ternary 1 .Values.replicas }}
  selector:
    matchLabels: {{- merge (include "larder.selector" . | fromYaml) $own | toYaml | nindent 6 }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {{- merge $labels $own .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: larder
      enableServiceLinks: false
      # The image has a numeric user, so no UID is set here, and OpenShift can assign its own.
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
      {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if not (contains "kubernetes.io/hostname" (toJson .Values.topologySpreadConstraints)) }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "larder.selector" . | nindent 14 }}
          # Otherwise the pods of the last version would push both new ones onto one node. In an affinity,
          # Kubernetes 1.30 would drop this field.
          matchLabelKeys: [pod-template-hash]
      {{- end }}
      containers:
        - name: operator
          image: {{ $image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          env:
            - name: LARDER_POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: LARDER_POD_UID
              valueFrom:
                fieldRef: {fieldPath: metadata.uid}
            - name: LARDER_MEMORY_LIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
            - {name: LARDER_AGENT_IMAGE, value: {{ $image | quote }}}
            - {name: LARDER_LOG_LEVEL, value: {{ .Values.logLevel | quote }}}
            {{- with .Values.environment }}
            - {name: LARDER_ENVIRONMENT, value: {{ . | quote }}}
            {{- end }}
            {{- with .Values.clusterId }}
            - {name: LARDER_CLUSTER_ID, value: {{ . | quote }}}
            {{- end }}
            {{- with .Values.namespaces }}
            - {name: LARDER_NAMESPACES, value: {{ join "," . | quote }}}
            {{- end }}
            {{- range $engine, $settings := $engines }}
            - {name: LARDER_{{ upper $engine }}_REPOSITORY, value: {{ $settings.repository | quote }}}
            - {name: LARDER_{{ upper $engine }}_VERSION, value: {{ $settings.defaultVersion | quote }}}
            {{- range $version, $digest := $settings.digests }}
            - name: RELATED_IMAGE_{{ upper $engine }}_{{ replace "." "_" $version }}
              value: {{ printf "%s:%s@%s" $settings.repository $version $digest | quote }}
            {{- end }}
            {{- end }}
            {{- with include "larder.engineImages" $engines }}
            - {name: LARDER_ENGINE_IMAGES, value: {{ . | quote }}}
            {{- end }}
            {{- if $hasWebhooks }}
            - {name: LARDER_WEBHOOK_CERTIFICATES, value: {{ $mounted | ternary "mounted" "own" }}}
            - {name: LARDER_WEBHOOK_CERTIFICATE_SECONDS, value: {{ .Values.webhook.certificate.lifetimeSeconds | int64 | quote }}}
            - {name: LARDER_WEBHOOK_PORT, value: {{ .Values.webhook.port | quote }}}
            {{- else }}
            - {name: LARDER_WEBHOOK_CERTIFICATES, value: "off"}
            {{- end }}
            {{- if $isCanary }}
            - {name: LARDER_CANARY, value: "true"}
            - {name: LARDER_CANARY_SOAK_SECONDS, value: {{ $canary.soakSeconds | int64 | quote }}}
            - {name: LARDER_CANARY_TOLERATED_ERRORS, value: {{ $canary.toleratedErrors | int64 | quote }}}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            {{- if $hasWebhooks }}
            - {name: webhook, containerPort: {{ .Values.webhook.port }}}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            # A pod that is only short of CPU would need more of it to start over.
            failureThreshold: 12
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- if or $mounted .Values.volumeMounts }}
          volumeMounts:
            {{- if $mounted }}
            - {name: certificate, mountPath: /tmp/k8s-webhook-server/serving-certs, readOnly: true}
            {{- end }}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
      {{- if or $mounted .Values.volumes }}
      volumes:
        {{- if $mounted }}
        # Optional, so that the operator reconciles and routes even while no certificate has been issued.
        - name: certificate
          secret: {secretName: larder-webhook-tls, optional: true}
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
{{- end }}
{{- end }}
