# Written by `cargo xtask generate`. Change the Rust source instead.
apiVersion: v1
data:
  larder-caches.json: |
    {
      "panels": [
        {
          "gridPos": {
            "h": 1,
            "w": 24,
            "x": 0,
            "y": 0
          },
          "id": 1,
          "title": "Health",
          "type": "row"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "short"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 0,
            "y": 1
          },
          "id": 2,
          "targets": [
            {
              "expr": "max by (name, phase) (larder_resource_phase{namespace=\"$namespace\", name=~\"$name\"})",
              "legendFormat": "{{name}} {{phase}}",
              "refId": "A"
            }
          ],
          "title": "Phase",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "short"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 8,
            "y": 1
          },
          "id": 3,
          "targets": [
            {
              "expr": "max by (name) (larder_pods_missing{namespace=\"$namespace\", name=~\"$name\"})",
              "legendFormat": "{{name}}",
              "refId": "A"
            }
          ],
          "title": "Pods missing",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "short"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 16,
            "y": 1
          },
          "id": 4,
          "targets": [
            {
              "expr": "max by (pod) (redis_instance_info{namespace=\"$namespace\", name=~\"$name\", role=\"master\"})",
              "legendFormat": "{{pod}}",
              "refId": "A"
            }
          ],
          "title": "Primary",
          "type": "timeseries"
        },
        {
          "gridPos": {
            "h": 1,
            "w": 24,
            "x": 0,
            "y": 9
          },
          "id": 5,
          "title": "RedisCluster",
          "type": "row"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "ops"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 0,
            "y": 10
          },
          "id": 6,
          "targets": [
            {
              "expr": "sum by (pod) (rate(redis_commands_processed_total{namespace=\"$namespace\", name=~\"$name\"}[$__rate_interval]))",
              "legendFormat": "{{pod}}",
              "refId": "A"
            }
          ],
          "title": "Commands",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "percentunit"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 8,
            "y": 10
          },
          "id": 7,
          "targets": [
            {
              "expr": "topk(10, sum by (cmd) (rate(redis_commands_duration_seconds_total{namespace=\"$namespace\", name=~\"$name\"}[$__rate_interval])))",
              "legendFormat": "{{cmd}}",
              "refId": "A"
            }
          ],
          "title": "Time in commands",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "ops"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 16,
            "y": 10
          },
          "id": 8,
          "targets": [
            {
              "expr": "sum(rate(redis_keyspace_hits_total{namespace=\"$namespace\", name=~\"$name\"}[$__rate_interval]))",
              "legendFormat": "hits",
              "refId": "A"
            },
            {
              "expr": "sum(rate(redis_keyspace_misses_total{namespace=\"$namespace\", name=~\"$name\"}[$__rate_interval]))",
              "legendFormat": "misses",
              "refId": "B"
            }
          ],
          "title": "Lookups",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "bytes"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 0,
            "y": 18
          },
          "id": 9,
          "targets": [
            {
              "expr": "redis_memory_used_bytes{namespace=\"$namespace\", name=~\"$name\"}",
              "legendFormat": "{{pod}}",
              "refId": "A"
            },
            {
              "expr": "max by (name) (redis_memory_max_bytes{namespace=\"$namespace\", name=~\"$name\"})",
              "legendFormat": "maxmemory of {{name}}",
              "refId": "B"
            }
          ],
          "title": "Memory",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "short"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 8,
            "y": 18
          },
          "id": 10,
          "targets": [
            {
              "expr": "sum by (pod) (redis_db_keys{namespace=\"$namespace\", name=~\"$name\"})",
              "legendFormat": "{{pod}}",
              "refId": "A"
            }
          ],
          "title": "Keys",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "ops"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 16,
            "y": 18
          },
          "id": 11,
          "targets": [
            {
              "expr": "max(rate(redis_evicted_keys_total{namespace=\"$namespace\", name=~\"$name\"}[$__rate_interval]))",
              "legendFormat": "evicted",
              "refId": "A"
            },
            {
              "expr": "max(rate(redis_expired_keys_total{namespace=\"$namespace\", name=~\"$name\"}[$__rate_interval]))",
              "legendFormat": "expired",
              "refId": "B"
            }
          ],
          "title": "Keys removed",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "bytes"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 0,
            "y": 26
          },
          "id": 12,
          "targets": [
            {
              "expr": "redis_master_repl_offset{namespace=\"$namespace\", name=~\"$name\"} - ignoring (slave_ip, slave_port, slave_state) group_right redis_connected_slave_offset_bytes{namespace=\"$namespace\", name=~\"$name\"}",
              "legendFormat": "{{name}} {{slave_ip}}",
              "refId": "A"
            }
          ],
          "title": "Replication lag",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "short"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 8,
            "y": 26
          },
          "id": 13,
          "targets": [
            {
              "expr": "redis_connected_clients{namespace=\"$namespace\", name=~\"$name\"}",
              "legendFormat": "{{pod}}",
              "refId": "A"
            }
          ],
          "title": "Clients",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "Bps"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 16,
            "y": 26
          },
          "id": 14,
          "targets": [
            {
              "expr": "sum(rate(redis_net_input_bytes_total{namespace=\"$namespace\", name=~\"$name\"}[$__rate_interval]))",
              "legendFormat": "in",
              "refId": "A"
            },
            {
              "expr": "sum(rate(redis_net_output_bytes_total{namespace=\"$namespace\", name=~\"$name\"}[$__rate_interval]))",
              "legendFormat": "out",
              "refId": "B"
            }
          ],
          "title": "Network",
          "type": "timeseries"
        },
        {
          "gridPos": {
            "h": 1,
            "w": 24,
            "x": 0,
            "y": 34
          },
          "id": 15,
          "title": "Memcached",
          "type": "row"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "ops"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 0,
            "y": 35
          },
          "id": 16,
          "targets": [
            {
              "expr": "sum by (command, status) (rate(memcached_commands_total{namespace=\"$namespace\", name=~\"$name\"}[$__rate_interval]))",
              "legendFormat": "{{command}} {{status}}",
              "refId": "A"
            }
          ],
          "title": "Commands",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "bytes"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 8,
            "y": 35
          },
          "id": 17,
          "targets": [
            {
              "expr": "memcached_current_bytes{namespace=\"$namespace\", name=~\"$name\"}",
              "legendFormat": "{{pod}}",
              "refId": "A"
            },
            {
              "expr": "max by (name) (memcached_limit_bytes{namespace=\"$namespace\", name=~\"$name\"})",
              "legendFormat": "limit of {{name}}",
              "refId": "B"
            }
          ],
          "title": "Memory",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "short"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 16,
            "y": 35
          },
          "id": 18,
          "targets": [
            {
              "expr": "memcached_current_items{namespace=\"$namespace\", name=~\"$name\"}",
              "legendFormat": "{{pod}}",
              "refId": "A"
            }
          ],
          "title": "Items",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "ops"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 0,
            "y": 43
          },
          "id": 19,
          "targets": [
            {
              "expr": "rate(memcached_items_evicted_total{namespace=\"$namespace\", name=~\"$name\"}[$__rate_interval])",
              "legendFormat": "{{pod}}",
              "refId": "A"
            }
          ],
          "title": "Evictions",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "short"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 8,
            "y": 43
          },
          "id": 20,
          "targets": [
            {
              "expr": "memcached_current_connections{namespace=\"$namespace\", name=~\"$name\"}",
              "legendFormat": "{{pod}}",
              "refId": "A"
            }
          ],
          "title": "Connections",
          "type": "timeseries"
        }
      ],
      "refresh": "1m",
      "schemaVersion": 39,
      "tags": [
        "larder"
      ],
      "templating": {
        "list": [
          {
            "name": "datasource",
            "query": "prometheus",
            "type": "datasource"
          },
          {
            "datasource": {
              "type": "prometheus",
              "uid": "${datasource}"
            },
            "name": "namespace",
            "query": "label_values(larder_resource_phase, namespace)",
            "refresh": 2,
            "sort": 1,
            "type": "query"
          },
          {
            "datasource": {
              "type": "prometheus",
              "uid": "${datasource}"
            },
            "name": "name",
            "query": "label_values(larder_resource_phase{namespace=\"$namespace\"}, name)",
            "refresh": 2,
            "sort": 1,
            "type": "query"
          }
        ]
      },
      "time": {
        "from": "now-3h",
        "to": "now"
      },
      "title": "Larder: a cache",
      "uid": "larder-caches"
    }
  larder-operator.json: |
    {
      "panels": [
        {
          "gridPos": {
            "h": 1,
            "w": 24,
            "x": 0,
            "y": 0
          },
          "id": 1,
          "title": "Resources",
          "type": "row"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "short"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 0,
            "y": 1
          },
          "id": 2,
          "targets": [
            {
              "expr": "sum by (kind, phase) (larder_resources{job=\"larder-operator\"})",
              "legendFormat": "{{kind}} {{phase}}",
              "refId": "A"
            }
          ],
          "title": "By phase",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "short"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 8,
            "y": 1
          },
          "id": 3,
          "targets": [
            {
              "expr": "sum by (kind) (larder_pods_missing{job=\"larder-operator\"})",
              "legendFormat": "{{kind}}",
              "refId": "A"
            }
          ],
          "title": "Pods missing",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "short"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 16,
            "y": 1
          },
          "id": 4,
          "targets": [
            {
              "expr": "sum(increase(larder_failovers_total{job=\"larder-operator\"}[$__rate_interval]))",
              "legendFormat": "failovers",
              "refId": "A"
            },
            {
              "expr": "sum(increase(larder_handovers_total{job=\"larder-operator\"}[$__rate_interval]))",
              "legendFormat": "handovers",
              "refId": "B"
            }
          ],
          "title": "Changes of primary",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "short"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 0,
            "y": 9
          },
          "id": 5,
          "targets": [
            {
              "expr": "sum by (kind) (increase(larder_drift_repairs_total{job=\"larder-operator\"}[$__rate_interval]))",
              "legendFormat": "{{kind}}",
              "refId": "A"
            }
          ],
          "title": "Drift repaired",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "short"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 8,
            "y": 9
          },
          "id": 6,
          "targets": [
            {
              "expr": "max(larder_caches_with_older_agent{job=\"larder-operator\"})",
              "legendFormat": "caches",
              "refId": "A"
            }
          ],
          "title": "Caches with an older agent",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "short"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 16,
            "y": 9
          },
          "id": 7,
          "targets": [
            {
              "expr": "max by (pod) (leader_election_master_status{job=\"larder-operator\"})",
              "legendFormat": "{{pod}}",
              "refId": "A"
            }
          ],
          "title": "Leader",
          "type": "timeseries"
        },
        {
          "gridPos": {
            "h": 1,
            "w": 24,
            "x": 0,
            "y": 17
          },
          "id": 8,
          "title": "Reconciles",
          "type": "row"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "ops"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 0,
            "y": 18
          },
          "id": 9,
          "targets": [
            {
              "expr": "sum by (controller, result) (rate(controller_runtime_reconcile_total{job=\"larder-operator\"}[$__rate_interval]))",
              "legendFormat": "{{controller}} {{result}}",
              "refId": "A"
            }
          ],
          "title": "By result",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "s"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 8,
            "y": 18
          },
          "id": 10,
          "targets": [
            {
              "expr": "histogram_quantile(0.99, sum by (controller, le) (rate(controller_runtime_reconcile_time_seconds_bucket{job=\"larder-operator\"}[$__rate_interval])))",
              "legendFormat": "{{controller}}",
              "refId": "A"
            }
          ],
          "title": "Time, p99",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "ops"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 16,
            "y": 18
          },
          "id": 11,
          "targets": [
            {
              "expr": "sum by (kind) (rate(larder_status_conflicts_total{job=\"larder-operator\"}[$__rate_interval]))",
              "legendFormat": "{{kind}}",
              "refId": "A"
            }
          ],
          "title": "Status conflicts",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "short"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 0,
            "y": 26
          },
          "id": 12,
          "targets": [
            {
              "expr": "sum by (name) (workqueue_depth{job=\"larder-operator\"})",
              "legendFormat": "{{name}}",
              "refId": "A"
            }
          ],
          "title": "Queue depth",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "s"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 8,
            "y": 26
          },
          "id": 13,
          "targets": [
            {
              "expr": "histogram_quantile(0.99, sum by (name, le) (rate(workqueue_queue_duration_seconds_bucket{job=\"larder-operator\"}[$__rate_interval])))",
              "legendFormat": "{{name}}",
              "refId": "A"
            }
          ],
          "title": "Wait in the queue, p99",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "ops"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 16,
            "y": 26
          },
          "id": 14,
          "targets": [
            {
              "expr": "sum by (result) (rate(larder_watch_events_total{job=\"larder-operator\"}[$__rate_interval]))",
              "legendFormat": "{{result}}",
              "refId": "A"
            }
          ],
          "title": "Watch events",
          "type": "timeseries"
        },
        {
          "gridPos": {
            "h": 1,
            "w": 24,
            "x": 0,
            "y": 34
          },
          "id": 15,
          "title": "Webhooks and logs",
          "type": "row"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "ops"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 0,
            "y": 35
          },
          "id": 16,
          "targets": [
            {
              "expr": "sum by (result) (rate(larder_admission_reviews_total{job=\"larder-operator\"}[$__rate_interval]))",
              "legendFormat": "{{result}}",
              "refId": "A"
            }
          ],
          "title": "Specs reviewed",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "s"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 8,
            "y": 35
          },
          "id": 17,
          "targets": [
            {
              "expr": "histogram_quantile(0.99, sum by (webhook, le) (rate(controller_runtime_webhook_latency_seconds_bucket{job=\"larder-operator\"}[$__rate_interval])))",
              "legendFormat": "{{webhook}}",
              "refId": "A"
            }
          ],
          "title": "Webhook time, p99",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "s"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 16,
            "y": 35
          },
          "id": 18,
          "targets": [
            {
              "expr": "min by (certificate) (larder_certificate_expiry_timestamp_seconds{job=\"larder-operator\"}) - time()",
              "legendFormat": "{{certificate}}",
              "refId": "A"
            }
          ],
          "title": "Certificate's time left",
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "unit": "ops"
            }
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 0,
            "y": 43
          },
          "id": 19,
          "targets": [
            {
              "expr": "sum(rate(larder_log_lines_without_trace_id_total{job=\"larder-operator\"}[$__rate_interval]))",
              "legendFormat": "without a trace ID",
              "refId": "A"
            },
            {
              "expr": "sum(rate(larder_log_lines_dropped_total{job=\"larder-operator\"}[$__rate_interval]))",
              "legendFormat": "dropped",
              "refId": "B"
            }
          ],
          "title": "Log lines",
          "type": "timeseries"
        }
      ],
      "refresh": "1m",
      "schemaVersion": 39,
      "tags": [
        "larder"
      ],
      "templating": {
        "list": [
          {
            "name": "datasource",
            "query": "prometheus",
            "type": "datasource"
          }
        ]
      },
      "time": {
        "from": "now-3h",
        "to": "now"
      },
      "title": "Larder: the operator",
      "uid": "larder-operator"
    }
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/component: operator
    app.kubernetes.io/name: larder
    app.kubernetes.io/version: 0.1.0
    grafana_dashboard: '1'
  name: larder-dashboards
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  labels:
    app.kubernetes.io/component: operator
    app.kubernetes.io/name: larder
    app.kubernetes.io/version: 0.1.0
  name: larder-operator
spec:
  podMetricsEndpoints:
  - honorLabels: true
    interval: 30s
    port: http
    relabelings:
    - replacement: larder-operator
      targetLabel: job
  selector:
    matchLabels:
      app.kubernetes.io/component: operator
      app.kubernetes.io/name: larder
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  labels:
    app.kubernetes.io/component: operator
    app.kubernetes.io/name: larder
    app.kubernetes.io/version: 0.1.0
  name: larder-caches
spec:
  namespaceSelector:
    any: true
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
  name: larder
spec:
  groups:
  - name: larder-operator
    rules:
    - alert: LarderOperatorDown
      annotations:
        summary: No operator pod leads, so no change is carried out and most cache alerts are silent.
      expr: absent(leader_election_master_status{job="larder-operator"} == 1)
      for: 5m
      labels:
        severity: critical
    - alert: LarderReconcileSlow
      annotations:
        summary: The slowest 1% of {{ $labels.controller }} reconciles take over {{ $value | humanizeDuration }}.
      expr: |
        histogram_quantile(0.99, sum by (controller, le) (
          rate(controller_runtime_reconcile_time_seconds_bucket{job="larder-operator"}[10m])
        )) > 2
      for: 15m
      labels:
        severity: warning
    - alert: LarderOperatorMemoryHigh
      annotations:
        summary: An operator pod uses {{ $value | humanizePercentage }} of its memory limit.
      expr: |
        process_resident_memory_bytes{job="larder-operator"} / larder_operator_memory_limit_bytes{job="larder-operator"} > 0.7
      for: 1m
      labels:
        severity: warning
    - alert: LarderReconcileErrors
      annotations:
        summary: '{{ $value | humanizePercentage }} of reconciles fail; the objective allows 0.01%.'
      expr: |
        sum(rate(controller_runtime_reconcile_errors_total{job="larder-operator"}[1h]))
          / sum(rate(controller_runtime_reconcile_total{job="larder-operator", controller!="routing"}[1h])) > 0.0001
        and sum(rate(controller_runtime_reconcile_errors_total{job="larder-operator"}[10m])) > 0
      for: 15m
      labels:
        severity: warning
    - alert: LarderWebhookTimeouts
      annotations:
        summary: Calls to Larder's webhooks come near their limit of 2 s, or pass it.
      expr: |
        sum(increase(apiserver_admission_webhook_admission_duration_seconds_count{name="validate.cache.larder.dev"}[10m]))
          - sum(increase(apiserver_admission_webhook_admission_duration_seconds_bucket{name="validate.cache.larder.dev", le=~"1|1.0"}[10m])) > 0.5
        or sum(increase(controller_runtime_webhook_latency_seconds_count{job="larder-operator"}[10m]))
          - sum(increase(controller_runtime_webhook_latency_seconds_bucket{job="larder-operator", le=~"2|2.0"}[10m])) > 0.5
      labels:
        severity: warning
    - alert: LarderWebhookRefusals
      annotations:
        summary: Someone keeps applying a {{ $labels.kind }} that is refused.
      expr: sum by (kind) (increase(larder_admission_reviews_total{job="larder-operator", result="refused"}[15m])) > 5
      for: 15m
      labels:
        severity: info
    - alert: LarderQueueGrowing
      annotations:
        summary: The {{ $labels.name }} queue has not been empty for 15 minutes, and grows.
      expr: |
        min_over_time(workqueue_depth{job="larder-operator"}[10m]) > 0
        and deriv(workqueue_depth{job="larder-operator"}[10m]) > 0
      for: 5m
      labels:
        severity: warning
    - alert: LarderLogLinesWithoutTraceId
      annotations:
        summary: '{{ $labels.pod }} logs lines of a reconcile that are in no trace.'
      expr: increase(larder_log_lines_without_trace_id_total{job="larder-operator"}[15m]) > 0
      labels:
        severity: info
    - alert: LarderCertificateExpiring
      annotations:
        summary: The {{ $labels.certificate }} certificate of {{ $labels.pod }} expires in {{ $value | humanizeDuration }}.
      expr: larder_certificate_expiry_timestamp_seconds{job="larder-operator"} - time() < 7 * 86400
      for: 15m
      labels:
        severity: warning
  - name: larder-caches
    rules:
    - alert: LarderNoPrimary
      annotations:
        summary: No pod of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} takes writes.
      expr: max by (namespace, exported_namespace, kind, name) (larder_primary_available) == 0
      for: 1m
      labels:
        severity: critical
    - alert: LarderDataLost
      annotations:
        summary: '{{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} has lost data, and nobody has acknowledged that.'
      expr: max by (namespace, exported_namespace, kind, name) (larder_data_lost) == 1
      labels:
        severity: critical
    - alert: LarderOneCopy
      annotations:
        summary: The data of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} would not survive the loss of one pod or node.
      expr: max by (namespace, exported_namespace, kind, name) (larder_data_redundant) == 0
      for: 2m
      labels:
        severity: warning
    - alert: LarderStandbyBehind
      annotations:
        summary: The standby of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} has stopped, or is over 10 s behind.
      expr: max by (namespace, exported_namespace, kind, name) (larder_standby_in_sync) == 0
      for: 5m
      labels:
        severity: warning
    - alert: LarderVolumeFilling
      annotations:
        summary: The volume {{ $labels.claim }} of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} is {{ $value | humanizePercentage }} full.
      expr: max by (namespace, exported_namespace, kind, name, claim) (larder_volume_used_ratio) >= 0.8
      for: 2m
      labels:
        severity: warning
    - alert: LarderResourceFailed
      annotations:
        summary: '{{ $labels.kind }} {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} needs attention.'
      expr: max by (namespace, exported_namespace, kind, name) (larder_resource_phase{phase="Failed"})
      for: 5m
      labels:
        severity: warning
    - alert: LarderResourceStuck
      annotations:
        summary: '{{ $labels.kind }} {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} has not been ready for 30 minutes.'
      expr: max by (namespace, exported_namespace, kind, name) (larder_resource_phase{phase!~"Ready|Failed"})
      for: 30m
      labels:
        severity: warning
    - alert: LarderReplicasMissing
      annotations:
        summary: '{{ $labels.kind }} {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} lacks {{ $value }} ready pods.'
      expr: max by (namespace, exported_namespace, kind, name) (larder_pods_missing) > 0
      for: 15m
      labels:
        severity: warning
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
    - alert: LarderBackupOverdue
      annotations:
        summary: A backup of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} has been due for {{ $value | humanizeDuration }}.
      expr: time() - max by (namespace, exported_namespace, kind, name) (larder_backup_due_timestamp_seconds) > 3600
      for: 5m
      labels:
        severity: warning
    - alert: LarderCacheCertificateExpiring
      annotations:
        summary: The certificate of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} expires in {{ $value | humanizeDuration }}.
      expr: max by (namespace, exported_namespace, kind, name) (larder_cache_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
      for: 15m
      labels:
        severity: warning
