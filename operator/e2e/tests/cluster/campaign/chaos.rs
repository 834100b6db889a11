//! Random process kills, node drains and network partitions, one after another, while clients write.

use std::time::{Duration, Instant};

use anyhow::ensure;
use larder_campaign::short_or_long;
use larder_e2e::{RedisCluster, TestEnv, Writer, WriterOptions, eventually, items, text};
use serde_json::json;

use super::rng;

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillEngine,
    KillAgent,
    DeletePod,
    Drain,
    Cut(Duration),
}

impl Fault {
    fn inject(self, cache: &RedisCluster, pod: &str) {
        let (env, node) = (cache.env, cache.env.node_of(pod));
        match self {
            Self::KillEngine => cache.engine(pod).kill().unwrap(),
            Self::KillAgent => cache.agent(pod).kill().unwrap(),
            Self::DeletePod => drop(env.kubectl(&["delete", "pod", pod])),
            Self::Drain => {
                env.drain(node, &cache.selector());
                env.kubectl(&["uncordon", &format!("node{node}")]);
            }
            Self::Cut(time) => env.cut_for(node, time),
        }
    }
}

/// Also checks the Lease and the engines, since status may still describe the time before the fault.
#[track_caller]
fn wait_until_recovered(cache: &RedisCluster) {
    eventually("each engine to be the primary or able to take over", || {
        let record = cache.lease_record();
        let members = Vec::from_iter(items(&record["eligible"]).iter().chain([&record["holder"]]));
        ensure!(members.len() == 3, "{record}");
        for member in members {
            ensure!(cache.try_info(&text(&member["pod"]), "run_id")? == member["run"], "{member} has restarted");
        }
        ensure!(cache.status()["primary"] == record["holder"]["pod"]);
        cache.check_ready()
    });
}

#[test]
fn no_sequence_of_faults_breaks_a_promise() {
    let (env, mut rng) = (TestEnv::exclusive(), rng());
    // `WAIT 1` protects against the loss of a node only while no two pods share one.
    let apart = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"cache.larder.dev/name": "shop"}}}]);
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}});
    let storage = rng.bool().then(|| json!({"size": "1Gi"}));
    let cache =
        RedisCluster::ready(&env, "shop", json!({"storage": storage, "podTemplate": {"spec": {"affinity": affinity}}}));
    cache.fill();
    let end = Instant::now() + Duration::from_secs(short_or_long(30, 30 * 60));
    while Instant::now() < end {
        let cut = Fault::Cut(Duration::from_millis(rng.u64(500..10_000)));
        let fault =
            rng.choice([Fault::KillEngine, Fault::KillAgent, Fault::DeletePod, Fault::Drain, cut, cut]).unwrap();
        let pod = if rng.bool() { cache.primary() } else { rng.choice(cache.replicas()).unwrap() };
        println!("{fault:?} at {pod}, in epoch {}", cache.epoch());
        let (writers, confirming) = (
            Writer::pair(&cache),
            Writer::start(&cache, WriterOptions { waits_for_replica: true, ..WriterOptions::default() }),
        );
        let is_harmless = matches!(fault, Fault::DeletePod | Fault::Drain) || pod != cache.primary();
        fault.inject(&cache, &pod);
        wait_until_recovered(&cache);

        let history = Writer::finish_all(writers);
        if is_harmless {
            history.assert_nothing_lost(&cache)
        } else {
            history.assert_loss_is_bounded(&cache)
        }
        if history.acks.iter().any(|ack| ack.engine != history.acks[0].engine) {
            history.assert_old_primary_stopped_first();
        }
        confirming.finish().assert_nothing_lost(&cache);
        cache.assert_filled();
    }
}
