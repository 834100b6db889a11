# Written by `cargo xtask generate`. Change the Rust source instead.

image:
  # The operator's image. Cache pods copy their agent from it too.
  repository: "larder"
  # Its tag; by default, the chart's appVersion and, in a released chart, its digest.
  tag: ""
  # Its digest, which wins over the tag.
  digest: ""
  # When it is pulled.
  pullPolicy: "IfNotPresent"

# Pull secrets of the operator's pods. A cache names its own in `podTemplate`.
imagePullSecrets: []

# Operator pods. One leads, and each routes writes after a failover.
replicas: 2

# The namespaces to serve, with a Role in each. If empty, all, with a ClusterRole.
namespaces: []

crds:
  # Install and upgrade the CRDs. An uninstall leaves them.
  install: true

canary:
  # Run this chart's operator only as a canary, beside the current one.
  enabled: false
  current:
    # During a canary: the image that the operator runs now, in full.
    image: ""
    # During a canary: the `engines` that it has now. If empty, it gets this chart's.
    engines: {}
  # How long the canary's caches must stay Ready.
  soakSeconds: 900
  # How many of its reconciles may fail.
  toleratedErrors: 0

engines:
  valkey:
    # Where the engine's images are. The tag is the version.
    repository: "docker.io/valkey/valkey"
    # The version of a new cache that names none.
    defaultVersion: "9.1"
    # Digests in that repository, by version. A release sets them; `null` goes by tags alone.
    digests: {}
    # Exact images by version, which win over the repository and its digests.
    images: {}
  redis:
    # Where the engine's images are. The tag is the version.
    repository: "docker.io/library/redis"
    # The version of a new cache that names none.
    defaultVersion: "8.8"
    # Digests in that repository, by version. A release sets them; `null` goes by tags alone.
    digests: {}
    # Exact images by version, which win over the repository and its digests.
    images: {}
  memcached:
    # Where the engine's images are. The tag is the version.
    repository: "docker.io/library/memcached"
    # The version of a new cache that names none.
    defaultVersion: "1.6"
    # Digests in that repository, by version. A release sets them; `null` goes by tags alone.
    digests: {}
    # Exact images by version, which win over the repository and its digests.
    images: {}

webhook:
  # Validate specs as they are applied, and serve Memcached as `v1alpha1` too.
  enabled: true
  # Whether a spec is taken or refused while no operator pod answers.
  failurePolicy: "Ignore"
  # The pods' port, which the API server must be able to reach.
  port: 9443
  certificate:
    # Who keeps the certificate: `operator`, `cert-manager`, or you, in the `secret` larder-webhook-tls.
    source: "operator"
    # With `operator`: how long a certificate and its CA last.
    lifetimeSeconds: 31536000
    # With `cert-manager`: an issuer that fills in `ca.crt`. If empty, the chart makes a CA.
    issuerRef: {}
    # With `secret`: the CAs that the API server trusts, as PEM.
    ca: ""

# The least severe level that is logged.
logLevel: "info"

# A word such as production, for `env` in each log line.
environment: ""

# This Kubernetes cluster's name, for `cluster_id` in each log line.
clusterId: ""

monitoring:
  # Add what follows. Monitors and alerts are left out where the Prometheus Operator's CRDs are absent.
  enabled: false
  # The labels by which your Prometheus picks monitors and rules.
  labels: {}
  # How often the operator and the caches are scraped.
  interval: "30s"
  # A PrometheusRule with the alerts.
  alerts: true
  # Alerts to leave out of it.
  disabledAlerts: []
  # Where you keep docs/runbook.md, for each alert's `runbook_url`.
  runbookUrl: ""
  # A ConfigMap with Grafana's dashboards.
  dashboards: true
  # The labels by which Grafana finds it.
  dashboardLabels: {"grafana_dashboard":"1"}

# Further variables of the operator's container, such as `OTEL_*`.
env: []

# Its further mounts, such as a collector's CA.
volumeMounts: []

# The volumes for them.
volumes: []

# Its resources.
resources: {"limits":{"memory":"256Mi"},"requests":{"cpu":"50m","memory":"64Mi"}}

# The pods' security context.
podSecurityContext: {"runAsNonRoot":true,"seccompProfile":{"type":"RuntimeDefault"}}

# Their annotations.
podAnnotations: {}

# Their further labels.
podLabels: {}

# Their priority class.
priorityClassName: ""

# The nodes that they may run on.
nodeSelector: {}

# The taints that they tolerate. These replace a pod on a lost node after 30 s, not Kubernetes' 300 s.
tolerations: [{"effect":"NoExecute","key":"node.kubernetes.io/not-ready","operator":"Exists","tolerationSeconds":30},{"effect":"NoExecute","key":"node.kubernetes.io/unreachable","operator":"Exists","tolerationSeconds":30}]

# Their affinity.
affinity: {}

# How they spread. Unless one of these is about nodes, they also prefer different nodes.
topologySpreadConstraints: []

serviceAccount:
  # Annotations of the operator's ServiceAccount.
  annotations: {}
