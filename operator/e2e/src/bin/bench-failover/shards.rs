//! Larder's cases with shards: Valkey at default settings, under the cluster client of redis-rs.

use std::{thread::sleep, time::Duration};

use larder_e2e::{ShardedCluster, TestEnv, WriterOptions, operator};
use serde_json::json;

use crate::{CUT, Case, Round, WRITER};

/// Measures one failover of shard 0, with the writers on the keys of `tag`.
fn round(cache: &ShardedCluster, tag: &str, fault: impl FnOnce(&str)) -> Round {
    let primary = larder_e2e::text(&cache.shard_record(0)["holder"]["pod"]);
    let (node, epoch) = (cache.env.node_of(&primary), cache.status()["epoch"].as_u64().unwrap());
    let writers = [Some(node), None].map(|node| cache.writer(WriterOptions { node, ..WRITER }, tag));
    fault(&primary);
    cache.wait_recovered_from(epoch);
    Round::evaluate_shards(writers, || cache.client())
}

pub fn one_primary(rounds: usize) -> Vec<Case> {
    let (env, mut cases) = (TestEnv::exclusive(), Vec::new());
    for (name, shards) in [("Node cut off, 1 shard", 1), ("Node cut off, 2 shards", 2), ("Node cut off, 3 shards", 3)] {
        let cache = ShardedCluster::ready(&env, &format!("of{shards}"), json!({"shards": shards, "replicas": 2}));
        let (tag, _) = cache.tag_in(0);
        let mut measure =
            |name, fault: &dyn Fn(&str)| cases.push(Case::measure(name, rounds, |_| round(&cache, &tag, fault)));
        measure(name, &|pod| env.cut_for(env.node_of(pod), CUT));
        if shards == 3 {
            measure("Pod frozen, 3 shards", &|pod| cache.while_frozen(pod, || sleep(Duration::from_secs(6))));
            measure("Engine killed, 3 shards", &|pod| cache.engine(pod).kill().unwrap());
        }
        cache.delete();
    }
    cases
}

pub fn all_primaries(rounds: usize) -> Case {
    let env = TestEnv::exclusive();
    let cache = ShardedCluster::ready(&env, "shop", json!({"shards": 3, "replicas": 3}));
    Case::measure("A node with all 3 primaries cut off, with no operator", rounds, |_| {
        let node = env.node_of(&cache.primary_of(0));
        operator::stop();
        cache.gather_primaries_on(node);
        round(&cache, "", |_| {
            env.cut_for(node, CUT);
            operator::start();
        })
    })
}
