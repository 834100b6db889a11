# For `promtool test rules`. Each alert fires in one case, and stays quiet in one that comes close.
rule_files: [../charts/larder/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: LarderOperatorDown fires
    interval: 1m
    input_series:
      - series: 'leader_election_master_status{job="larder-operator"}'
        values: 1x10 0x60
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderOperatorDown", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 1}]
  - name: LarderOperatorDown stays quiet
    interval: 1m
    input_series:
      - series: 'leader_election_master_status{job="larder-operator"}'
        values: 1x10 0x2 1x60
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderOperatorDown", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 0}]

  - name: LarderOperatorMemoryHigh fires
    interval: 1m
    input_series:
      - series: 'process_resident_memory_bytes{job="larder-operator"}'
        values: 71x60
      - series: 'larder_operator_memory_limit_bytes{job="larder-operator"}'
        values: 100x60
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderOperatorMemoryHigh", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 1}]
  - name: LarderOperatorMemoryHigh stays quiet
    interval: 1m
    input_series:
      - series: 'process_resident_memory_bytes{job="larder-operator"}'
        values: 69x60
      - series: 'larder_operator_memory_limit_bytes{job="larder-operator"}'
        values: 100x60
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderOperatorMemoryHigh", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 0}]

  - name: LarderReconcileSlow fires
    interval: 1m
    input_series:
      - series: 'controller_runtime_reconcile_time_seconds_bucket{job="larder-operator", le="2.0"}'
        values: 0+980x70
      - series: 'controller_runtime_reconcile_time_seconds_bucket{job="larder-operator", le="5.0"}'
        values: 0+1000x70
      - series: 'controller_runtime_reconcile_time_seconds_bucket{job="larder-operator", le="+Inf"}'
        values: 0+1000x70
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderReconcileSlow", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 1}]
  - name: LarderReconcileSlow stays quiet
    interval: 1m
    input_series:
      - series: 'controller_runtime_reconcile_time_seconds_bucket{job="larder-operator", le="2.0"}'
        values: 0+995x70
      - series: 'controller_runtime_reconcile_time_seconds_bucket{job="larder-operator", le="5.0"}'
        values: 0+1000x70
      - series: 'controller_runtime_reconcile_time_seconds_bucket{job="larder-operator", le="+Inf"}'
        values: 0+1000x70
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderReconcileSlow", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 0}]

  - name: LarderReconcileErrors fires
    interval: 1m
    input_series:
      - series: 'controller_runtime_reconcile_total{job="larder-operator", controller="memcached"}'
        values: 0+20000x70
      - series: 'controller_runtime_reconcile_errors_total{job="larder-operator", controller="memcached"}'
        values: 0+3x70
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderReconcileErrors", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 1}]
  - name: LarderReconcileErrors stays quiet
    interval: 1m
    input_series:
      - series: 'controller_runtime_reconcile_total{job="larder-operator", controller="memcached"}'
        values: 0+20000x70
      - series: 'controller_runtime_reconcile_errors_total{job="larder-operator", controller="memcached"}'
        values: 0+1x70
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderReconcileErrors", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 0}]

  - name: LarderWebhookTimeouts fires as the API server sees them
    interval: 1m
    input_series:
      - series: 'apiserver_admission_webhook_admission_duration_seconds_count{name="validate.cache.larder.dev"}'
        values: 0+10x70
      - series: 'apiserver_admission_webhook_admission_duration_seconds_bucket{name="validate.cache.larder.dev", le="1"}'
        values: 0+9x70
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderWebhookTimeouts", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 1}]
  - name: LarderWebhookTimeouts stays quiet as the API server sees them
    interval: 1m
    input_series:
      - series: 'apiserver_admission_webhook_admission_duration_seconds_count{name="validate.cache.larder.dev"}'
        values: 0+10x70
      - series: 'apiserver_admission_webhook_admission_duration_seconds_bucket{name="validate.cache.larder.dev", le="1"}'
        values: 0+10x70
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderWebhookTimeouts", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 0}]

  - name: LarderWebhookTimeouts fires as the operator sees them
    interval: 1m
    input_series:
      - series: 'controller_runtime_webhook_latency_seconds_count{job="larder-operator"}'
        values: 0+10x70
      - series: 'controller_runtime_webhook_latency_seconds_bucket{job="larder-operator", le="2.0"}'
        values: 0+9x70
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderWebhookTimeouts", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 1}]
  - name: LarderWebhookTimeouts stays quiet as the operator sees them
    interval: 1m
    input_series:
      - series: 'controller_runtime_webhook_latency_seconds_count{job="larder-operator"}'
        values: 0+10x70
      - series: 'controller_runtime_webhook_latency_seconds_bucket{job="larder-operator", le="2.0"}'
        values: 0+10x70
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderWebhookTimeouts", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 0}]

  - name: LarderWebhookRefusals fires
    interval: 1m
    input_series:
      - series: 'larder_admission_reviews_total{job="larder-operator", result="refused"}'
        values: 0+1x70
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderWebhookRefusals", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 1}]
  - name: LarderWebhookRefusals stays quiet
    interval: 1m
    input_series:
      - series: 'larder_admission_reviews_total{job="larder-operator", result="refused"}'
        values: 0x50 3x20
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderWebhookRefusals", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 0}]

  - name: LarderQueueGrowing fires
    interval: 1m
    input_series:
      - series: 'workqueue_depth{job="larder-operator"}'
        values: 0+10x70
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderQueueGrowing", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 1}]
  - name: LarderQueueGrowing stays quiet
    interval: 1m
    input_series:
      - series: 'workqueue_depth{job="larder-operator"}'
        values: 1000-10x70
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderQueueGrowing", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 0}]

  - name: LarderLogLinesWithoutTraceId fires
    interval: 1m
    input_series:
      - series: 'larder_log_lines_without_trace_id_total{job="larder-operator"}'
        values: 0x55 1x15
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderLogLinesWithoutTraceId", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 1}]
  - name: LarderLogLinesWithoutTraceId stays quiet
    interval: 1m
    input_series:
      - series: 'larder_log_lines_without_trace_id_total{job="larder-operator"}'
        values: 0x10 1x60
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderLogLinesWithoutTraceId", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 0}]

  - name: LarderCertificateExpiring fires
    interval: 1m
    input_series:
      - series: 'larder_certificate_expiry_timestamp_seconds{job="larder-operator"}'
        values: 600000x70
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderCertificateExpiring", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 1}]
  - name: LarderCertificateExpiring stays quiet
    interval: 1m
    input_series:
      - series: 'larder_certificate_expiry_timestamp_seconds{job="larder-operator"}'
        values: 700000x70
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderCertificateExpiring", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 0}]

  - name: LarderNoPrimary fires
    interval: 1m
    input_series:
      - series: 'larder_primary_available{namespace="a", kind="RedisCluster", name="shop"}'
        values: 1x55 0x15
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderNoPrimary", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 1}]
  - name: LarderNoPrimary stays quiet
    interval: 1m
    input_series:
      - series: 'larder_primary_available{namespace="a", kind="RedisCluster", name="shop"}'
        values: 1x59 0 1x10
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderNoPrimary", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 0}]

  - name: LarderResourceFailed fires
    interval: 1m
    input_series:
      - series: 'larder_resource_phase{namespace="a", kind="RedisCluster", name="shop", phase="Failed"}'
        values: _x50 1x20
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderResourceFailed", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 1}]
  - name: LarderResourceFailed stays quiet
    interval: 1m
    input_series:
      - series: 'larder_resource_phase{namespace="a", kind="RedisCluster", name="shop", phase="Failed"}'
        values: _x57 1x10
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderResourceFailed", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 0}]

  - name: LarderResourceStuck fires through two phases
    interval: 1m
    input_series:
      - series: 'larder_resource_phase{namespace="a", kind="RedisCluster", name="shop", phase="Pending"}'
        values: _x20 1x25 stale
      - series: 'larder_resource_phase{namespace="a", kind="RedisCluster", name="shop", phase="Synchronizing"}'
        values: _x46 1x20
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderResourceStuck", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 1}]
  - name: LarderResourceStuck stays quiet through two phases
    interval: 1m
    input_series:
      - series: 'larder_resource_phase{namespace="a", kind="RedisCluster", name="shop", phase="Pending"}'
        values: _x35 1x10 stale
      - series: 'larder_resource_phase{namespace="a", kind="RedisCluster", name="shop", phase="Synchronizing"}'
        values: _x46 1x20
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderResourceStuck", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 0}]

  - name: LarderReplicasMissing fires
    interval: 1m
    input_series:
      - series: 'larder_pods_missing{namespace="a", kind="RedisCluster", name="shop"}'
        values: 0x40 1x30
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderReplicasMissing", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 1}]
  - name: LarderReplicasMissing stays quiet
    interval: 1m
    input_series:
      - series: 'larder_pods_missing{namespace="a", kind="RedisCluster", name="shop"}'
        values: 0x50 1x20
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderReplicasMissing", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 0}]

  - name: LarderReplicationLag fires in seconds
    interval: 1m
    input_series:
      - series: 'redis_connected_slave_lag_seconds{job="larder-caches", namespace="a", kind="RedisCluster", name="shop", pod="shop-redis-0", slave_ip="10.0.0.2", slave_state="online"}'
        values: 20x70
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderReplicationLag", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 1}]
  - name: LarderReplicationLag stays quiet in seconds
    interval: 1m
    input_series:
      - series: 'redis_connected_slave_lag_seconds{job="larder-caches", namespace="a", kind="RedisCluster", name="shop", pod="shop-redis-0", slave_ip="10.0.0.2", slave_state="online"}'
        values: 1x70
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderReplicationLag", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 0}]

  - name: LarderReplicationLag fires in bytes
    interval: 1m
    input_series:
      - series: 'redis_master_repl_offset{job="larder-caches", namespace="a", kind="RedisCluster", name="shop", pod="shop-redis-0"}'
        values: 1e8x70
      - series: 'redis_connected_slave_offset_bytes{job="larder-caches", namespace="a", kind="RedisCluster", name="shop", pod="shop-redis-0", slave_ip="10.0.0.2", slave_state="online"}'
        values: 1e7x70
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderReplicationLag", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 1}]
  - name: LarderReplicationLag stays quiet in bytes
    interval: 1m
    input_series:
      - series: 'redis_master_repl_offset{job="larder-caches", namespace="a", kind="RedisCluster", name="shop", pod="shop-redis-0"}'
        values: 1e8x70
      - series: 'redis_connected_slave_offset_bytes{job="larder-caches", namespace="a", kind="RedisCluster", name="shop", pod="shop-redis-0", slave_ip="10.0.0.2", slave_state="online"}'
        values: 9e7x70
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderReplicationLag", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 0}]

  - name: LarderMemoryHigh fires
    interval: 1m
    input_series:
      - series: 'redis_memory_used_bytes{job="larder-caches", namespace="a", kind="RedisCluster", name="shop", pod="shop-redis-0"}'
        values: 95x70
      - series: 'redis_memory_max_bytes{job="larder-caches", namespace="a", kind="RedisCluster", name="shop", pod="shop-redis-0"}'
        values: 100x70
      - series: 'redis_instance_info{job="larder-caches", namespace="a", kind="RedisCluster", name="shop", pod="shop-redis-0", maxmemory_policy="noeviction"}'
        values: 1x70
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderMemoryHigh", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 1}]
  - name: LarderMemoryHigh stays quiet
    interval: 1m
    input_series:
      - series: 'redis_memory_used_bytes{job="larder-caches", namespace="a", kind="RedisCluster", name="shop", pod="shop-redis-0"}'
        values: 85x70
      - series: 'redis_memory_max_bytes{job="larder-caches", namespace="a", kind="RedisCluster", name="shop", pod="shop-redis-0"}'
        values: 100x70
      - series: 'redis_instance_info{job="larder-caches", namespace="a", kind="RedisCluster", name="shop", pod="shop-redis-0", maxmemory_policy="noeviction"}'
        values: 1x70
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderMemoryHigh", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 0}]

  - name: LarderMemoryHigh stays quiet for a cache that evicts
    interval: 1m
    input_series:
      - series: 'redis_memory_used_bytes{job="larder-caches", namespace="a", kind="RedisCluster", name="shop", pod="shop-redis-0"}'
        values: 100x70
      - series: 'redis_memory_max_bytes{job="larder-caches", namespace="a", kind="RedisCluster", name="shop", pod="shop-redis-0"}'
        values: 100x70
      - series: 'redis_instance_info{job="larder-caches", namespace="a", kind="RedisCluster", name="shop", pod="shop-redis-0", maxmemory_policy="allkeys-lru"}'
        values: 1x70
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderMemoryHigh", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 0}]

  - name: LarderDataLost fires
    interval: 1m
    input_series:
      - series: 'larder_data_lost{name="shop"}'
        values: 0x8 1x5
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderDataLost", alertstate="firing"}) or vector(0)
        eval_time: 10m
        exp_samples: [{value: 1}]
  - name: LarderDataLost stays quiet
    interval: 1m
    input_series:
      - series: 'larder_data_lost{name="shop"}'
        values: 1x5 0x8
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderDataLost", alertstate="firing"}) or vector(0)
        eval_time: 10m
        exp_samples: [{value: 0}]

  - name: LarderOneCopy fires
    interval: 1m
    input_series:
      - series: 'larder_data_redundant{name="shop"}'
        values: 1x6 0x5
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderOneCopy", alertstate="firing"}) or vector(0)
        eval_time: 10m
        exp_samples: [{value: 1}]
  - name: LarderOneCopy stays quiet
    interval: 1m
    input_series:
      - series: 'larder_data_redundant{name="shop"}'
        values: 1x8 0x3
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderOneCopy", alertstate="firing"}) or vector(0)
        eval_time: 10m
        exp_samples: [{value: 0}]

  - name: LarderStandbyBehind fires
    interval: 1m
    input_series:
      - series: 'larder_standby_in_sync{name="shop"}'
        values: 1x3 0x8
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderStandbyBehind", alertstate="firing"}) or vector(0)
        eval_time: 10m
        exp_samples: [{value: 1}]
  - name: LarderStandbyBehind stays quiet
    interval: 1m
    input_series:
      - series: 'larder_standby_in_sync{name="shop"}'
        values: 1x6 0x5
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderStandbyBehind", alertstate="firing"}) or vector(0)
        eval_time: 10m
        exp_samples: [{value: 0}]

  - name: LarderVolumeFilling fires
    interval: 1m
    input_series:
      - series: 'larder_volume_used_ratio{name="shop"}'
        values: 0.85x12
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderVolumeFilling", alertstate="firing"}) or vector(0)
        eval_time: 10m
        exp_samples: [{value: 1}]
  - name: LarderVolumeFilling stays quiet
    interval: 1m
    input_series:
      - series: 'larder_volume_used_ratio{name="shop"}'
        values: _x9 0.85 stale
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderVolumeFilling", alertstate="firing"}) or vector(0)
        eval_time: 10m
        exp_samples: [{value: 0}]

  - name: LarderBackupOverdue fires
    interval: 1m
    input_series:
      - series: 'larder_backup_due_timestamp_seconds{name="shop"}'
        values: 60x90
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderBackupOverdue", alertstate="firing"}) or vector(0)
        eval_time: 80m
        exp_samples: [{value: 1}]
  - name: LarderBackupOverdue stays quiet
    interval: 1m
    input_series:
      - series: 'larder_backup_due_timestamp_seconds{name="shop"}'
        values: 1800x90
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderBackupOverdue", alertstate="firing"}) or vector(0)
        eval_time: 80m
        exp_samples: [{value: 0}]

  - name: LarderCacheCertificateExpiring fires
    interval: 1m
    input_series:
      - series: 'larder_cache_certificate_expiry_timestamp_seconds{name="shop"}'
        values: 600000x70
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderCacheCertificateExpiring", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 1}]
  - name: LarderCacheCertificateExpiring stays quiet
    interval: 1m
    input_series:
      - series: 'larder_cache_certificate_expiry_timestamp_seconds{name="shop"}'
        values: 700000x70
    promql_expr_test:
      - expr: count(ALERTS{alertname="LarderCacheCertificateExpiring", alertstate="firing"}) or vector(0)
        eval_time: 60m
        exp_samples: [{value: 0}]

  - name: On OpenShift, a healthy cache does not hide one of the same name in another namespace
    interval: 1m
    input_series:
      - series: 'larder_primary_available{namespace="larder-system", exported_namespace="a", kind="RedisCluster", name="shop"}'
        values: 1x10
      - series: 'larder_primary_available{namespace="larder-system", exported_namespace="b", kind="RedisCluster", name="shop"}'
        values: 0x10
    alert_rule_test:
      - alertname: LarderNoPrimary
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: larder-system, exported_namespace: b, kind: RedisCluster, name: shop}
            exp_annotations: {summary: No pod of b/shop takes writes.}
