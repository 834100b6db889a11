# A rule file as Prometheus reads it. Each alert has an entry in docs/runbook.md, and a case in hack/alerts.test.yaml.
groups:
  - name: larder-operator
    rules:
      - alert: LarderOperatorDown
        expr: absent(leader_election_master_status{job="larder-operator"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No operator pod leads, so no change is carried out and most cache alerts are silent.
      - alert: LarderReconcileSlow
        expr: |
          histogram_quantile(0.99, sum by (controller, le) (
            rate(controller_runtime_reconcile_time_seconds_bucket{job="larder-operator"}[10m])
          )) > 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The slowest 1% of {{ $labels.controller }} reconciles take over {{ $value | humanizeDuration }}.
      - alert: LarderOperatorMemoryHigh
        expr: |
          process_resident_memory_bytes{job="larder-operator"} / larder_operator_memory_limit_bytes{job="larder-operator"} > 0.7
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: An operator pod uses {{ $value | humanizePercentage }} of its memory limit.
      # The second part ends the alert soon after the errors do. Routing rarely has work, and would dilute the ratio.
      - alert: LarderReconcileErrors
        expr: |
          sum(rate(controller_runtime_reconcile_errors_total{job="larder-operator"}[1h]))
            / sum(rate(controller_runtime_reconcile_total{job="larder-operator", controller!="routing"}[1h])) > 0.0001
          and sum(rate(controller_runtime_reconcile_errors_total{job="larder-operator"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | humanizePercentage }} of reconciles fail; the objective allows 0.01%.'
      # A call that never arrives shows only in the API server's metrics, whose last bound below the limit is 1 s.
      - alert: LarderWebhookTimeouts
        expr: |
          sum(increase(apiserver_admission_webhook_admission_duration_seconds_count{name="validate.cache.larder.dev"}[10m]))
            - sum(increase(apiserver_admission_webhook_admission_duration_seconds_bucket{name="validate.cache.larder.dev", le=~"1|1.0"}[10m])) > 0.5
          or sum(increase(controller_runtime_webhook_latency_seconds_count{job="larder-operator"}[10m]))
            - sum(increase(controller_runtime_webhook_latency_seconds_bucket{job="larder-operator", le=~"2|2.0"}[10m])) > 0.5
        labels: {severity: warning}
        annotations:
          summary: Calls to Larder's webhooks come near their limit of 2 s, or pass it.
      - alert: LarderWebhookRefusals
        expr: sum by (kind) (increase(larder_admission_reviews_total{job="larder-operator", result="refused"}[15m])) > 5
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Someone keeps applying a {{ $labels.kind }} that is refused.
      - alert: LarderQueueGrowing
        expr: |
          min_over_time(workqueue_depth{job="larder-operator"}[10m]) > 0
          and deriv(workqueue_depth{job="larder-operator"}[10m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.name }} queue has not been empty for 15 minutes, and grows.
      - alert: LarderLogLinesWithoutTraceId
        expr: increase(larder_log_lines_without_trace_id_total{job="larder-operator"}[15m]) > 0
        labels: {severity: info}
        annotations:
          summary: '{{ $labels.pod }} logs lines of a reconcile that are in no trace.'
      - alert: LarderCertificateExpiring
        expr: larder_certificate_expiry_timestamp_seconds{job="larder-operator"} - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.certificate }} certificate of {{ $labels.pod }} expires in {{ $value | humanizeDuration }}.

  # `max by` keeps an alert pending when another operator pod takes the lead. OpenShift ignores `honorLabels`, and so
  # has a cache's namespace in `exported_namespace`.
  - name: larder-caches
    rules:
      - alert: LarderNoPrimary
        expr: max by (namespace, exported_namespace, kind, name) (larder_primary_available) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No pod of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} takes writes.
      - alert: LarderDataLost
        expr: max by (namespace, exported_namespace, kind, name) (larder_data_lost) == 1
        labels: {severity: critical}
        annotations:
          summary: '{{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} has lost data, and nobody has acknowledged that.'
      - alert: LarderOneCopy
        expr: max by (namespace, exported_namespace, kind, name) (larder_data_redundant) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The data of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} would not survive the loss of one pod or node.
      - alert: LarderStandbyBehind
        expr: max by (namespace, exported_namespace, kind, name) (larder_standby_in_sync) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The standby of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} has stopped, or is over 10 s behind.
      - alert: LarderVolumeFilling
        expr: max by (namespace, exported_namespace, kind, name, claim) (larder_volume_used_ratio) >= 0.8
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The volume {{ $labels.claim }} of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} is {{ $value | humanizePercentage }} full.
      - alert: LarderResourceFailed
        expr: max by (namespace, exported_namespace, kind, name) (larder_resource_phase{phase="Failed"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.kind }} {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} needs attention.'
      - alert: LarderResourceStuck
        expr: max by (namespace, exported_namespace, kind, name) (larder_resource_phase{phase!~"Ready|Failed"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.kind }} {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} has not been ready for 30 minutes.'
      - alert: LarderReplicasMissing
        expr: max by (namespace, exported_namespace, kind, name) (larder_pods_missing) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.kind }} {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} lacks {{ $value }} ready pods.'
      - alert: LarderReplicationLag
        expr: |
          max by (namespace, kind, name) (redis_connected_slave_lag_seconds{job="larder-caches", slave_state="online"}) > 10
          or max by (namespace, kind, name) (
            redis_master_repl_offset{job="larder-caches"}
              - ignoring (slave_ip, slave_port, slave_state) group_right
            redis_connected_slave_offset_bytes{job="larder-caches", slave_state="online"}
          ) > 64 * 1024 * 1024
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A replica of {{ $labels.namespace }}/{{ $labels.name }} is over 10 s or 64 MiB behind.
      # A cache that may evict any key is meant to be full.
      - alert: LarderMemoryHigh
        expr: |
          max by (namespace, kind, name) (
            redis_memory_used_bytes{job="larder-caches"} / (redis_memory_max_bytes{job="larder-caches"} > 0)
            and on (namespace, pod) redis_instance_info{job="larder-caches", maxmemory_policy!~"allkeys-.*"}
          ) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.namespace }}/{{ $labels.name }} uses {{ $value | humanizePercentage }} of maxmemory; at 100% it may refuse writes.'
      - alert: LarderBackupOverdue
        expr: time() - max by (namespace, exported_namespace, kind, name) (larder_backup_due_timestamp_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A backup of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} has been due for {{ $value | humanizeDuration }}.
      - alert: LarderCacheCertificateExpiring
        expr: max by (namespace, exported_namespace, kind, name) (larder_cache_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The certificate of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} expires in {{ $value | humanizeDuration }}.
