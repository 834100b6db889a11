# Written by `cargo xtask generate`. Change the Rust source instead.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  labels:
    app.kubernetes.io/component: operator
    app.kubernetes.io/name: larder
    app.kubernetes.io/version: 0.1.0
  name: larder-caches
spec:
  podMetricsEndpoints:
  - interval: 30s
    port: probes
    relabelings:
    - replacement: larder-caches
      targetLabel: job
    - sourceLabels:
      - __meta_kubernetes_pod_label_cache_larder_dev_kind
      targetLabel: kind
    - sourceLabels:
      - __meta_kubernetes_pod_label_cache_larder_dev_name
      targetLabel: name
  selector:
    matchExpressions:
    - key: cache.larder.dev/kind
      operator: Exists
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  labels:
    app.kubernetes.io/component: operator
    app.kubernetes.io/name: larder
    app.kubernetes.io/version: 0.1.0
  name: larder-caches
spec:
  groups:
  - name: larder-caches
    rules:
    - alert: LarderReplicationLag
      annotations:
        summary: A replica of {{ $labels.namespace }}/{{ $labels.name }} is over 10 s or 64 MiB behind.
      expr: |
        max by (namespace, kind, name) (redis_connected_slave_lag_seconds{job="larder-caches", slave_state="online"}) > 10
        or max by (namespace, kind, name) (
          redis_master_repl_offset{job="larder-caches"}
            - ignoring (slave_ip, slave_port, slave_state) group_right
          redis_connected_slave_offset_bytes{job="larder-caches", slave_state="online"}
        ) > 64 * 1024 * 1024
      for: 5m
      labels:
        severity: warning
    - alert: LarderMemoryHigh
      annotations:
        summary: '{{ $labels.namespace }}/{{ $labels.name }} uses {{ $value | humanizePercentage }} of maxmemory; at 100% it may refuse writes.'
      expr: |
        max by (namespace, kind, name) (
          redis_memory_used_bytes{job="larder-caches"} / (redis_memory_max_bytes{job="larder-caches"} > 0)
          and on (namespace, pod) redis_instance_info{job="larder-caches", maxmemory_policy!~"allkeys-.*"}
        ) > 0.9
      for: 10m
      labels:
        severity: warning
