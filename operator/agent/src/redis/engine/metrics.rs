//! The engine's metrics, under the names that redis_exporter gives them.

use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use larder_telemetry::series::{Labels, MetricSet};
use redis::{aio::MultiplexedConnection, cmd};

use super::{
    connection::connect_with_mounted_password,
    info::{Info, STANDBY_NAME},
};
use crate::probes::Scraper;

/// The field of INFO, the metric's name, and its help text.
const SIMPLE_METRICS: [(&str, &str, &str); 29] = [
    ("uptime_in_seconds", "redis_uptime_in_seconds", "The time since the engine started"),
    ("connected_clients", "redis_connected_clients", "Connected clients"),
    ("blocked_clients", "redis_blocked_clients", "Clients in a blocking command"),
    ("maxclients", "redis_max_clients", "The limit of clients"),
    ("used_memory", "redis_memory_used_bytes", "Memory allocated"),
    ("used_memory_rss", "redis_memory_used_rss_bytes", "Memory resident"),
    ("used_memory_peak", "redis_memory_used_peak_bytes", "The most memory ever allocated"),
    ("maxmemory", "redis_memory_max_bytes", "maxmemory; 0 if there is none"),
    ("mem_fragmentation_ratio", "redis_mem_fragmentation_ratio", "Resident over allocated memory"),
    ("loading", "redis_loading_dump_file", "1 while data is loaded"),
    ("aof_enabled", "redis_aof_enabled", "1 with an append-only file"),
    ("aof_rewrite_in_progress", "redis_aof_rewrite_in_progress", "1 while the append-only file is rewritten"),
    ("aof_current_size", "redis_aof_current_size_bytes", "The size of the append-only file"),
    ("pubsub_channels", "redis_pubsub_channels", "Channels with subscribers"),
    ("connected_slaves", "redis_connected_slaves", "Replicas that are attached"),
    ("master_repl_offset", "redis_master_repl_offset", "The position in the replication stream"),
    ("sync_full", "redis_replica_resyncs_full", "Full copies sent to replicas"),
    ("sync_partial_ok", "redis_replica_partial_resync_accepted", "Partial syncs accepted"),
    ("total_connections_received", "redis_connections_received_total", "Connections accepted"),
    ("rejected_connections", "redis_rejected_connections_total", "Connections refused at the limit"),
    ("total_commands_processed", "redis_commands_processed_total", "Commands run"),
    ("total_net_input_bytes", "redis_net_input_bytes_total", "Bytes received"),
    ("total_net_output_bytes", "redis_net_output_bytes_total", "Bytes sent"),
    ("expired_keys", "redis_expired_keys_total", "Keys that expired"),
    ("evicted_keys", "redis_evicted_keys_total", "Keys dropped to make room"),
    ("keyspace_hits", "redis_keyspace_hits_total", "Lookups that found their key"),
    ("keyspace_misses", "redis_keyspace_misses_total", "Lookups that did not find their key"),
    ("used_cpu_sys", "redis_cpu_sys_seconds_total", "Processor time in the kernel"),
    ("used_cpu_user", "redis_cpu_user_seconds_total", "Processor time in user space"),
];

/// Only these are exported, since a script can invent any number of error codes.
const KNOWN_ERRORS: [&str; 10] =
    ["BUSY", "ERR", "LOADING", "MISCONF", "NOAUTH", "NOPERM", "OOM", "READONLY", "WRONGPASS", "WRONGTYPE"];

/// It has its own connection, so that a slow scrape cannot delay a fence.
#[derive(Default)]
pub struct RedisScraper(Option<MultiplexedConnection>);

impl Scraper for RedisScraper {
    const UP: &str = "redis_up";

    async fn read(&mut self) -> Result<MetricSet> {
        let engine = match &mut self.0 {
            Some(engine) => engine,
            None => self.0.insert(connect_with_mounted_password().await?),
        };
        let info = Info(cmd("INFO").arg(&["default", "commandstats"]).query_async(engine).await?);
        let mut snapshot = to_metrics(&info);
        if info.any(&["cluster_enabled"]) && !info.any(&["loading"]) {
            add_cluster(&mut snapshot, &Info(cmd("CLUSTER").arg("INFO").query_async(engine).await?));
        }
        add_source(&mut snapshot);
        Ok(snapshot)
    }
}

/// `None` while no external source is followed, and `Some(None)` while the lag is unknown.
static SOURCE_LAG: Mutex<Option<Option<u64>>> = Mutex::new(None);

pub fn set_source_lag(lag: Option<Option<u64>>) {
    *SOURCE_LAG.lock().unwrap_or_else(PoisonError::into_inner) = lag;
}

fn add_source(snapshot: &mut MetricSet) {
    let lag = *SOURCE_LAG.lock().unwrap_or_else(PoisonError::into_inner);
    snapshot.add_one(
        "larder_source_up",
        "1 while the link to the external source is up",
        lag.map(|lag| f64::from(lag.is_some())),
    );
    snapshot.add_one(
        "larder_source_lag_bytes",
        "How far the primary lags behind the external source",
        lag.flatten().map(|lag| lag as f64),
    );
}

fn add_cluster(snapshot: &mut MetricSet, info: &Info) {
    let is_up = f64::from(info.text("cluster_state") == Some("ok"));
    snapshot.add_one("redis_cluster_state", "1 while this node reaches most primaries, and so serves", Some(is_up));
    for (name, help) in [
        ("redis_cluster_slots_assigned", "Slots that have an owner"),
        ("redis_cluster_slots_ok", "Slots whose owner answers"),
        ("redis_cluster_known_nodes", "Nodes that this one knows"),
        ("redis_cluster_size", "Primaries that own slots"),
    ] {
        snapshot.add_one(name, help, Some(info.number(name.trim_start_matches("redis_")) as f64));
    }
}

/// One part of a value such as `keys=3,expires=0`.
fn part<'a>(value: &'a str, name: &str) -> Option<&'a str> {
    value.split(',').find_map(|part| part.strip_prefix(name)?.strip_prefix('='))
}

fn to_metrics(info: &Info) -> MetricSet {
    let (mut snapshot, number) = (MetricSet::default(), |field| info.text(field)?.parse::<f64>().ok());
    SIMPLE_METRICS.into_iter().for_each(|(field, name, help)| snapshot.add_one(name, help, number(field)));
    let is = |field, good| info.text(field).map(|text| f64::from(text == good));
    snapshot.add_one(
        "redis_aof_last_write_status",
        "1 if the last write to the append-only file succeeded",
        is("aof_last_write_status", "ok"),
    );
    let labels = |fields: &[&'static str]| -> Labels {
        fields.iter().filter_map(|field| Some((*field, info.text(field)?.into()))).collect()
    };
    let about = labels(&["role", "redis_version", "valkey_version", "maxmemory_policy"]);
    snapshot.add("redis_instance_info", "1, with the engine's role and version", [(about, 1.0)]);
    let of_link = |value: Option<f64>| value.map(|value| (labels(&["master_host", "master_port"]), value));
    snapshot.add("redis_master_link_up", "1 while a replica is attached", of_link(is("master_link_status", "up")));
    snapshot.add(
        "redis_master_last_io_seconds_ago",
        "The time since a replica last heard from its primary",
        of_link(number("master_last_io_seconds_ago")),
    );
    snapshot.add("redis_slave_repl_offset", "A replica's position", of_link(number("slave_repl_offset")));

    type Labeller = fn(&str, &str) -> Option<Labels>;
    let database: Labeller =
        |field, _| field.strip_prefix("db")?.parse::<u32>().ok().map(|_| vec![("db", field.into())]);
    let command: Labeller = |field, _| Some(vec![("cmd", field.strip_prefix("cmdstat_")?.into())]);
    let error: Labeller = |field, _| {
        let code = field.strip_prefix("errorstat_").filter(|code| KNOWN_ERRORS.contains(code))?;
        Some(vec![("err", code.into())])
    };
    let replica: Labeller = |field, value| {
        // A standby acknowledges no offset, and would look like a replica that lags.
        field.strip_prefix("slave").filter(|_| !value.contains(STANDBY_NAME))?.parse::<u32>().ok()?;
        let parts = [("slave_ip", "ip"), ("slave_port", "port"), ("slave_state", "state")];
        parts.into_iter().map(|(label, name)| Some((label, part(value, name)?.into()))).collect()
    };
    for (labeller, field, unit, name, help) in [
        (database, "keys", 1.0, "redis_db_keys", "Keys"),
        (database, "expires", 1.0, "redis_db_keys_expiring", "Keys that will expire"),
        (command, "calls", 1.0, "redis_commands_total", "Calls of each command"),
        (command, "usec", 1e-6, "redis_commands_duration_seconds_total", "The time in each command"),
        (error, "count", 1.0, "redis_errors_total", "Error replies"),
        (replica, "lag", 1.0, "redis_connected_slave_lag_seconds", "The time since a replica's last acknowledgement"),
        (replica, "offset", 1.0, "redis_connected_slave_offset_bytes", "The offset that a replica acknowledged"),
    ] {
        let series = info.0.lines().filter_map(|line| {
            let (key, value) = line.split_once(':')?;
            Some((labeller(key, value)?, part(value, field)?.parse::<f64>().ok()? * unit))
        });
        snapshot.add(name, help, series);
    }
    snapshot
}
