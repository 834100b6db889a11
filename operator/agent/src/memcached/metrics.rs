//! Memcached's metrics, under the names that memcached_exporter gives them.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use larder_telemetry::series::MetricSet;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use super::connection::connect;
use crate::probes::Scraper;

/// The field of `stats`, the metric's name, and its help text.
const SIMPLE_METRICS: [(&str, &str, &str); 13] = [
    ("uptime", "memcached_uptime_seconds", "The time since the engine started"),
    ("bytes", "memcached_current_bytes", "Memory that holds items"),
    ("limit_maxbytes", "memcached_limit_bytes", "Memory that may hold items"),
    ("curr_items", "memcached_current_items", "Items currently stored"),
    ("total_items", "memcached_items_total", "Items ever stored"),
    ("evictions", "memcached_items_evicted_total", "Items dropped to make room"),
    ("reclaimed", "memcached_items_reclaimed_total", "Items stored in the place of expired ones"),
    ("curr_connections", "memcached_current_connections", "Open connections"),
    ("max_connections", "memcached_max_connections", "The limit of connections"),
    ("total_connections", "memcached_connections_total", "Connections ever accepted"),
    ("rejected_connections", "memcached_connections_rejected_total", "Connections refused at the limit"),
    ("bytes_read", "memcached_read_bytes_total", "Bytes received"),
    ("bytes_written", "memcached_written_bytes_total", "Bytes sent"),
];

#[derive(Default)]
pub struct MemcachedScraper(Option<BufReader<TcpStream>>);

impl Scraper for MemcachedScraper {
    const UP: &str = "memcached_up";

    async fn read(&mut self) -> Result<MetricSet> {
        let socket = match &mut self.0 {
            Some(socket) => socket,
            None => self.0.insert(connect().await?),
        };
        socket.write_all(b"stats\r\n").await?;
        let (mut lines, mut stats) = (socket.lines(), BTreeMap::new());
        loop {
            let line = lines.next_line().await?.context("the engine closed the connection")?;
            if line == "END" {
                return Ok(to_metrics(&stats));
            }
            let (name, value) = line
                .strip_prefix("STAT ")
                .and_then(|it| it.split_once(' '))
                .context("unexpected line in the reply to `stats`")?;
            stats.insert(name.to_owned(), value.to_owned());
        }
    }
}

fn to_metrics(stats: &BTreeMap<String, String>) -> MetricSet {
    let (mut snapshot, number) = (MetricSet::default(), |field: &str| stats.get(field)?.parse::<f64>().ok());
    SIMPLE_METRICS.into_iter().for_each(|(field, name, help)| snapshot.add_one(name, help, number(field)));
    let version = stats.get("version").map(|version| (vec![("version", version.clone())], 1.0));
    snapshot.add("memcached_version", "1, with the engine's version", version);

    let mut commands = vec![("cas", "badval", number("cas_badval")), ("flush", "hit", number("cmd_flush"))];
    for command in ["get", "delete", "incr", "decr", "cas", "touch"] {
        commands.push((command, "hit", number(&format!("{command}_hits"))));
        commands.push((command, "miss", number(&format!("{command}_misses"))));
    }
    // The engine counts each `cas` as a `set` too.
    let cas: f64 = commands.iter().filter(|(command, ..)| *command == "cas").filter_map(|(.., count)| *count).sum();
    commands.push(("set", "hit", number("cmd_set").map(|sets| sets - cas)));
    let series = commands.into_iter().filter_map(|(command, status, count)| {
        Some((vec![("command", command.into()), ("status", status.into())], count?))
    });
    snapshot.add("memcached_commands_total", "Commands, by their outcome", series);
    snapshot
}
