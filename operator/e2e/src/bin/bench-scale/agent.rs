//! What the agent costs a real pod: memory, CPU, and the engine's throughput beside a bare engine's.

use std::{
    net::IpAddr,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use larder_e2e::{RedisCluster, World, connect, eventually, plain_pod};
use larder_lab::Run;
use serde_json::json;

use crate::row::{at_most, mib, note};

const PAIRS: usize = 41;
const IDLE: Duration = Duration::from_secs(30);

pub fn measure(world: &World) {
    let cache = RedisCluster::ready(world, "measured", json!({}));
    let agents = world.lab.pod_processes(&world.namespace, &cache.primary(), "larder-agent").unwrap();
    let used = || agents.iter().map(|it| it.process.cpu_time().unwrap()).sum::<Duration>();
    let (started, before) = (Instant::now(), used());
    sleep(IDLE);
    let share = used().saturating_sub(before).div_duration_f64(started.elapsed());
    let private = agents.iter().map(|it| it.process.private_bytes().unwrap()).sum();
    at_most("The agent of a primary with two replicas: private memory", mib(private), 4.0, "MiB");
    at_most("Its share of a core", share * 100.0, 0.5, "%");

    cache.delete();

    // One that has never had a replica: replication and its backlog would cost a bare engine as much.
    let cache = RedisCluster::ready(world, "lone", json!({"replicas": 1}));
    let password = String::from_utf8(cache.password()).unwrap();
    let (managed, node) = (world.pod_address(&cache.pod(0)).unwrap(), world.node_of(&cache.pod(0)));
    // The engine checks these two at each command, with or without an agent.
    let limits =
        format!("--maxmemory {} --user default on >{password} ~* &* +@all -@admin", cache.setting("maxmemory"));
    for (which, settings) in [("with its defaults", format!("--requirepass {password}")), ("set up alike", limits)] {
        let losses = losses([managed, bare_engine(world, node, &settings, &password)], &password);
        let measure = format!("Throughput lost against a bare engine {which}, median of {PAIRS} pairs");
        at_most(&measure, losses[PAIRS / 2], 2.0, "%");
        note("The middle half of those pairs", &format!("{:.1} to {:.1} %", losses[PAIRS / 4], losses[PAIRS * 3 / 4]));
        world.kubectl(&["delete", "pod", "bare"]);
    }
    cache.delete();
}

/// By how many percent the first engine is slower in each pair of runs, sorted. They take turns to go first.
fn losses(engines: [IpAddr; 2], password: &str) -> Vec<f64> {
    let loss = |pair: usize| {
        let mut rates = [0.0; 2];
        [pair % 2, 1 - pair % 2].into_iter().for_each(|side| rates[side] = throughput(engines[side], password));
        (1.0 - rates[0] / rates[1]) * 100.0
    };
    let mut losses = Vec::from_iter((0..PAIRS).map(loss));
    losses.sort_by(f64::total_cmp);
    losses
}

fn bare_engine(world: &World, node: u8, settings: &str, password: &str) -> IpAddr {
    let command = Vec::from_iter(["valkey-server", "--save", ""].into_iter().chain(settings.split(' ')));
    let container = plain_pod::container("valkey", "valkey:9.1", &command);
    world.apply(&plain_pod::manifest("bare", json!({"nodeName": format!("node{node}"), "containers": [container]})));
    eventually("the bare engine", || {
        let address = world.pod_address("bare")?;
        connect((address, 6379).into(), "default", password.as_bytes(), Duration::from_secs(2)).map(|_| address)
    })
}

/// `SET`s in a second.
fn throughput(engine: IpAddr, password: &str) -> f64 {
    let mut load = Command::new("valkey-benchmark");
    load.args(["-h", &engine.to_string(), "-a", password]).args("-t set -n 400000 -r 10000 -P 16 --csv".split(' '));
    load.read().unwrap().lines().last().unwrap().split(',').nth(1).unwrap().trim_matches('"').parse().unwrap()
}
