//! Larder's cases with shards: Valkey at default settings, under the cluster client of redis-rs.

use std::{thread::sleep, time::Duration};

use larder_e2e::{ShardedCluster, TestEnv, WriterOptions, operator};
use serde_json::json;

use crate::{CUT, Case, Round, WRITER};

/// How often redis-rs tries a command again on the same node, by default.
const RETRIES: u32 = 16;

/// Measures one failover of shard 0, with the writers on the keys of `tag`.
fn round(cache: &ShardedCluster, tag: &str, retries: u32, fault: impl FnOnce(&str)) -> Round {
    let primary = larder_e2e::text(&cache.shard_record(0)["holder"]["pod"]);
    let (node, epoch) = (cache.env.node_of(&primary), cache.status()["epoch"].as_u64().unwrap());
    let client = || cache.builder(WRITER.timeout).retries(retries);
    let writers = [Some(node), None].map(|node| cache.writer_with(client(), WriterOptions { node, ..WRITER }, tag));
    fault(&primary);
    cache.wait_recovered_from(epoch);
    Round::evaluate_shards(writers, || cache.client())
}

/// The last case has a client that reloads the layout after each error.
pub fn one_primary(rounds: usize) -> [Case; 6] {
    let env = TestEnv::exclusive();
    // Each round gets a new cache, since a pod that has been frozen waits longer the next time.
    let measure = |name, shards: u32, retries, fault: fn(&ShardedCluster, &str)| {
        Case::measure(name, rounds, |_| {
            let cache = ShardedCluster::ready(&env, "shop", json!({"shards": shards, "replicas": 2}));
            let round = round(&cache, &cache.tag_in(0).0, retries, |pod| fault(&cache, pod));
            cache.delete();
            round
        })
    };
    let cut = |cache: &ShardedCluster, pod: &str| cache.env.cut_for(cache.env.node_of(pod), CUT);
    [
        measure("Node cut off, 1 shard", 1, RETRIES, cut),
        measure("Node cut off, 2 shards", 2, RETRIES, cut),
        measure("Node cut off, 3 shards", 3, RETRIES, cut),
        measure("Pod frozen, 3 shards", 3, RETRIES, |cache, pod| {
            cache.while_frozen(pod, || sleep(Duration::from_secs(6)))
        }),
        measure("Engine killed, 3 shards", 3, RETRIES, |cache, pod| cache.engine(pod).kill().unwrap()),
        measure("Node cut off, 3 shards, with no retries in the client", 3, 0, cut),
    ]
}

pub fn all_primaries(rounds: usize) -> Case {
    let env = TestEnv::exclusive();
    let cache = ShardedCluster::ready(&env, "shop", json!({"shards": 3, "replicas": 3}));
    Case::measure("A node with all 3 primaries cut off, with no operator", rounds, |_| {
        let node = env.node_of(&cache.primary_of(0));
        operator::stop();
        cache.gather_primaries_on(node);
        round(&cache, "", RETRIES, |_| {
            env.cut_for(node, CUT);
            operator::start();
        })
    })
}
