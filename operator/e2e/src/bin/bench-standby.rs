//! `cargo xtask bench standby`: how far a standby lags behind a busy source, and how long writes stop in a switch.

use std::{
    net::{IpAddr, TcpStream},
    thread::{scope, sleep},
    time::{Duration, Instant},
};

use larder_e2e::{RedisCluster, ShardedCluster, TwoClusters, Writer, table, text};
use larder_lab::Run;
use redis::{Connection, pipe};
use serde_json::json;

const WRITES_A_SECOND: u32 = 10_000;
const SECONDS: u32 = 60;
/// Each sends a pipeline at a fixed rate.
const CLIENTS: u32 = 4;
const PIPELINE: u32 = 25;
const VALUE: [u8; 100] = [b'x'; 100];
const KEYS: u32 = 100_000;
const SWITCHES: usize = 6;

fn percentile(samples: &mut [Duration], share: f64) -> f64 {
    samples.sort();
    samples[((samples.len() - 1) as f64 * share).round() as usize].as_secs_f64() * 1000.0
}

/// Each pipeline ends in a message with the time at which it was due, so a source that falls behind adds to the lag.
fn write(mut source: Connection, client: u32, start: Instant) {
    let interval = Duration::from_secs(1) * PIPELINE * CLIENTS / WRITES_A_SECOND;
    for round in 0..pipelines() / CLIENTS {
        let (due, mut commands) = (interval * round + interval * client / CLIENTS, pipe());
        sleep((start + due).saturating_duration_since(Instant::now()));
        (0..PIPELINE).for_each(|_| _ = commands.set(fastrand::u32(..KEYS), &VALUE));
        commands.publish("due", due.as_micros() as u64).exec(&mut source).unwrap();
    }
}

fn pipelines() -> u32 {
    WRITES_A_SECOND * SECONDS / PIPELINE
}

fn lag(clusters: &TwoClusters) {
    RedisCluster::ready(&clusters.sides[0], "lag", json!({}));
    let [source, standby] = clusters.create_standby("lag");
    let mut listener = standby.env.inside(|| standby.admin(&standby.primary()));
    let mut messages = listener.as_pubsub();
    messages.subscribe("due").unwrap();
    let remote = (text(&standby.standby_status()["address"]["host"]).parse::<IpAddr>().unwrap(), 6383);
    let (clients, start) = (Vec::from_iter((0..CLIENTS).map(|_| source.client())), Instant::now());
    let (mut lags, mut round_trips) = scope(|scope| {
        (0..).zip(clients).for_each(|(client, source)| _ = scope.spawn(move || write(source, client, start)));
        let round_trip = |_| {
            sleep(Duration::from_millis(400));
            let begun = Instant::now();
            TcpStream::connect(remote).map(|_| begun.elapsed()).unwrap()
        };
        let round_trips = scope
            .spawn(move || source.env.lab.on_node(1, || Vec::from_iter((0..SECONDS * 2).map(round_trip))).unwrap());
        let lag = |_| {
            let due = Duration::from_micros(messages.get_message().unwrap().get_payload().unwrap());
            start.elapsed() - due
        };
        (Vec::from_iter((0..pipelines()).map(lag)), round_trips.join().unwrap())
    });
    let round_trip = percentile(&mut round_trips, 0.5);
    table::without_target("The round trip under that load, p50", round_trip, "ms");
    table::without_target("Lag at 10,000 writes a second, p50", percentile(&mut lags, 0.5), "ms");
    table::at_most("The same, p99", percentile(&mut lags, 0.99).round(), (round_trip + 100.0).round(), "ms");
    clusters.sides.iter().for_each(|env| RedisCluster::existing(env, "lag").delete());
}

/// `writer` starts a client on one side. It is told whether that side takes writes now.
fn switches(clusters: &TwoClusters, measure: &str, name: &str, writer: impl Fn(usize, bool) -> Writer) {
    let gap = |round: usize| {
        let (from, caches) = (round % 2, clusters.sides.each_ref().map(|env| RedisCluster::existing(env, name)));
        caches[from].wait_in_sync_as("Source");
        caches[1 - from].wait_in_sync_as("Standby");
        let (old, new) = (writer(from, true), writer(1 - from, false));
        clusters.plugin_for_both(from, &["switch", name]).read().unwrap();
        let (new, old) = (new.finish(), old.stop());
        new.acks[0].answered - old.acks.last().unwrap().answered
    };
    let mut gaps = Vec::from_iter((0..SWITCHES).map(gap));
    table::without_target(&format!("Write gap in a switch, {measure}, median"), percentile(&mut gaps, 0.5), "ms");
    table::at_most("The same, longest", percentile(&mut gaps, 1.0).round(), 2000.0, "ms");
    clusters.sides.iter().for_each(|env| RedisCluster::existing(env, name).delete());
}

fn main() {
    let clusters = TwoClusters::connect();
    lag(&clusters);
    RedisCluster::ready(&clusters.sides[0], "whole", json!({}));
    let caches = clusters.create_standby("whole");
    switches(&clusters, "no shards", "whole", |side, is_source| match is_source {
        true => Writer::on_node(&caches[side]),
        false => Writer::expecting_refusals(&caches[side]),
    });
    RedisCluster::ready(&clusters.sides[0], "sharded", json!({"shards": 3, "replicas": 2}));
    let caches = clusters.create_standby("sharded").map(ShardedCluster::converted);
    switches(&clusters, "3 shards", "sharded", |side, is_source| caches[side].writer_on_node(is_source));
}
