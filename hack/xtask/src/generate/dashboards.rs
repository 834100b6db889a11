//! Grafana's dashboards. In a query, `{OP` and `{IT` stand for the selectors of the operator and of the chosen cache.

use serde_json::{Value, json};

/// The title, the unit, and the queries with their legends.
type Panel = (&'static str, &'static str, &'static [(&'static str, &'static str)]);

#[rustfmt::skip]
const OPERATOR: &[(&str, &[Panel])] = &[
    ("Resources", &[
        ("By phase", "short", &[("sum by (kind, phase) (larder_resources{OP})", "{{kind}} {{phase}}")]),
        ("Pods missing", "short", &[("sum by (kind) (larder_pods_missing{OP})", "{{kind}}")]),
        ("Changes of primary", "short", &[
            ("sum(increase(larder_failovers_total{OP}[$__rate_interval]))", "failovers"),
            ("sum(increase(larder_handovers_total{OP}[$__rate_interval]))", "handovers"),
        ]),
        ("Drift repaired", "short", &[("sum by (kind) (increase(larder_drift_repairs_total{OP}[$__rate_interval]))", "{{kind}}")]),
        ("Caches with an older agent", "short", &[("max(larder_caches_with_older_agent{OP})", "caches")]),
        ("Leader", "short", &[("max by (pod) (leader_election_master_status{OP})", "{{pod}}")]),
    ]),
    ("Reconciles", &[
        ("By result", "ops", &[("sum by (controller, result) (rate(controller_runtime_reconcile_total{OP}[$__rate_interval]))", "{{controller}} {{result}}")]),
        ("Time, p99", "s", &[("histogram_quantile(0.99, sum by (controller, le) (rate(controller_runtime_reconcile_time_seconds_bucket{OP}[$__rate_interval])))", "{{controller}}")]),
        ("Status conflicts", "ops", &[("sum by (kind) (rate(larder_status_conflicts_total{OP}[$__rate_interval]))", "{{kind}}")]),
        ("Queue depth", "short", &[("sum by (name) (workqueue_depth{OP})", "{{name}}")]),
        ("Wait in the queue, p99", "s", &[("histogram_quantile(0.99, sum by (name, le) (rate(workqueue_queue_duration_seconds_bucket{OP}[$__rate_interval])))", "{{name}}")]),
        ("Watch events", "ops", &[("sum by (result) (rate(larder_watch_events_total{OP}[$__rate_interval]))", "{{result}}")]),
    ]),
    ("Webhooks and logs", &[
        ("Specs reviewed", "ops", &[("sum by (result) (rate(larder_admission_reviews_total{OP}[$__rate_interval]))", "{{result}}")]),
        ("Webhook time, p99", "s", &[("histogram_quantile(0.99, sum by (webhook, le) (rate(controller_runtime_webhook_latency_seconds_bucket{OP}[$__rate_interval])))", "{{webhook}}")]),
        ("Certificate's time left", "s", &[("min by (certificate) (larder_certificate_expiry_timestamp_seconds{OP}) - time()", "{{certificate}}")]),
        ("Log lines", "ops", &[
            ("sum(rate(larder_log_lines_without_trace_id_total{OP}[$__rate_interval]))", "without a trace ID"),
            ("sum(rate(larder_log_lines_dropped_total{OP}[$__rate_interval]))", "dropped"),
        ]),
    ]),
];

#[rustfmt::skip]
const CACHES: &[(&str, &[Panel])] = &[
    ("Health", &[
        ("Phase", "short", &[("max by (name, phase) (larder_resource_phase{IT})", "{{name}} {{phase}}")]),
        ("Pods missing", "short", &[("max by (name) (larder_pods_missing{IT})", "{{name}}")]),
        ("Primary", "short", &[("max by (pod) (redis_instance_info{IT, role=\"master\"})", "{{pod}}")]),
    ]),
    ("RedisCluster", &[
        ("Commands", "ops", &[("sum by (pod) (rate(redis_commands_processed_total{IT}[$__rate_interval]))", "{{pod}}")]),
        ("Time in commands", "percentunit", &[("topk(10, sum by (cmd) (rate(redis_commands_duration_seconds_total{IT}[$__rate_interval])))", "{{cmd}}")]),
        ("Lookups", "ops", &[
            ("sum(rate(redis_keyspace_hits_total{IT}[$__rate_interval]))", "hits"),
            ("sum(rate(redis_keyspace_misses_total{IT}[$__rate_interval]))", "misses"),
        ]),
        ("Memory", "bytes", &[("redis_memory_used_bytes{IT}", "{{pod}}"), ("max by (name) (redis_memory_max_bytes{IT})", "maxmemory of {{name}}")]),
        ("Keys", "short", &[("sum by (pod) (redis_db_keys{IT})", "{{pod}}")]),
        ("Keys removed", "ops", &[
            ("max(rate(redis_evicted_keys_total{IT}[$__rate_interval]))", "evicted"),
            ("max(rate(redis_expired_keys_total{IT}[$__rate_interval]))", "expired"),
        ]),
        ("Replication lag", "bytes", &[("redis_master_repl_offset{IT} - ignoring (slave_ip, slave_port, slave_state) group_right redis_connected_slave_offset_bytes{IT}", "{{name}} {{slave_ip}}")]),
        ("Clients", "short", &[("redis_connected_clients{IT}", "{{pod}}")]),
        ("Network", "Bps", &[
            ("sum(rate(redis_net_input_bytes_total{IT}[$__rate_interval]))", "in"),
            ("sum(rate(redis_net_output_bytes_total{IT}[$__rate_interval]))", "out"),
        ]),
    ]),
    ("Memcached", &[
        ("Commands", "ops", &[("sum by (command, status) (rate(memcached_commands_total{IT}[$__rate_interval]))", "{{command}} {{status}}")]),
        ("Memory", "bytes", &[("memcached_current_bytes{IT}", "{{pod}}"), ("max by (name) (memcached_limit_bytes{IT})", "limit of {{name}}")]),
        ("Items", "short", &[("memcached_current_items{IT}", "{{pod}}")]),
        ("Evictions", "ops", &[("rate(memcached_items_evicted_total{IT}[$__rate_interval])", "{{pod}}")]),
        ("Connections", "short", &[("memcached_current_connections{IT}", "{{pod}}")]),
    ]),
];

const ACROSS: usize = 3;
const WIDTH: usize = 24;
const HEIGHT: usize = 8;

/// By file name.
pub fn all() -> [(&'static str, Value); 2] {
    let choice = |name: &str, query: &str| json!({"name": name, "type": "query", "datasource": source(), "query": query, "refresh": 2, "sort": 1});
    let choices = [
        choice("namespace", "label_values(larder_resource_phase, namespace)"),
        choice("name", "label_values(larder_resource_phase{namespace=\"$namespace\"}, name)"),
    ];
    [
        ("larder-operator.json", dashboard("larder-operator", "Larder: the operator", OPERATOR, &[])),
        ("larder-caches.json", dashboard("larder-caches", "Larder: a cache", CACHES, &choices)),
    ]
}

fn source() -> Value {
    json!({"type": "prometheus", "uid": "${datasource}"})
}

fn dashboard(uid: &str, title: &str, rows: &[(&str, &[Panel])], choices: &[Value]) -> Value {
    let (mut panels, mut top) = (Vec::new(), 0);
    for (row, members) in rows {
        let place = json!({"x": 0, "y": top, "w": WIDTH, "h": 1});
        panels.push(json!({"id": panels.len() + 1, "type": "row", "title": row, "gridPos": place}));
        for (index, (title, unit, queries)) in members.iter().enumerate() {
            let target = |(id, (query, legend)): (char, &(&str, &str))| {
                let query = query.replace("{OP", "{job=\"larder-operator\"");
                let query = query.replace("{IT", "{namespace=\"$namespace\", name=~\"$name\"");
                json!({"refId": id, "expr": query, "legendFormat": legend})
            };
            let (x, y) = (index % ACROSS * WIDTH / ACROSS, top + 1 + index / ACROSS * HEIGHT);
            panels.push(json!({
                "id": panels.len() + 1,
                "type": "timeseries",
                "title": title,
                "datasource": source(),
                "gridPos": {"x": x, "y": y, "w": WIDTH / ACROSS, "h": HEIGHT},
                "fieldConfig": {"defaults": {"unit": unit, "min": 0}},
                "targets": ('A'..).zip(*queries).map(target).collect::<Value>(),
            }));
        }
        top += 1 + members.len().div_ceil(ACROSS) * HEIGHT;
    }
    let variables = [&[json!({"name": "datasource", "type": "datasource", "query": "prometheus"})], choices].concat();
    let mut dashboard = json!({
        "uid": uid,
        "title": title,
        "tags": ["larder"],
        "schemaVersion": 39,
        "time": {"from": "now-3h", "to": "now"},
        "refresh": "1m",
        "templating": {"list": variables},
        "panels": panels,
    });
    dashboard.sort_all_objects();
    dashboard
}
