//! `cargo xtask bench reshard`: the time to move 1 GB, when two shards become one.

use std::{collections::BTreeMap, time::Instant};

use larder_e2e::{ShardedCluster, TestEnv, samples, wait_while_progressing};
use redis::{cmd, pipe};
use serde_json::json;

/// Keys in each of the 16,384 slots. Half of the slots are moved.
const KEYS: usize = 122;
const VALUE_BYTES: usize = 1000;

fn fill(cache: &ShardedCluster) {
    let mut primaries = [0, 1].map(|shard| cache.admin(&cache.primary_of(shard)));
    let (mut lookups, tags) = (pipe(), (0..200_000).map(|number| format!("{{{number}}}")));
    tags.clone().for_each(|tag| _ = lookups.cmd("CLUSTER").arg("KEYSLOT").arg(tag));
    let tags = BTreeMap::from_iter(lookups.query::<Vec<usize>>(&mut primaries[0]).unwrap().into_iter().zip(tags));
    assert_eq!(tags.len(), 16384);
    let (owners, mut value) = (cache.owners(), vec![0; VALUE_BYTES]);
    fastrand::fill(&mut value);
    let script = format!("for i = 1, {KEYS} do redis.call('SET', KEYS[1] .. i, ARGV[1]) end");
    for (slot, tag) in tags {
        cmd("EVAL").arg(&script).arg(1).arg(tag).arg(&value).exec(&mut primaries[owners[slot] as usize]).unwrap();
    }
}

fn main() {
    let env = TestEnv::exclusive();
    println!("| Engine | Time |\n|---|---|");
    for (engine, version) in [("valkey", "9.1"), ("redis", "8.8"), ("redis", "7.0")] {
        let resources = json!({"limits": {"memory": "4Gi"}});
        let spec = json!({"engine": engine, "version": version, "shards": 2, "replicas": 1, "resources": resources});
        let cache = ShardedCluster::ready(&env, "bench", spec);
        fill(&cache);
        let started = Instant::now();
        cache.change(json!({"shards": 1}));
        wait_while_progressing("the move", || {
            let slots = larder_e2e::text(&cache.status()["shards"][0]["slots"]);
            Ok((slots != "0-16383").then_some(slots))
        });
        let seconds = started.elapsed().as_secs_f64();
        assert_eq!(cmd("DBSIZE").query(&mut cache.admin(&cache.primary_of(0))), Ok(KEYS * 16384));
        samples::record(&format!("{engine} {version}"), seconds, "s");
        println!("| {engine} {version} | {seconds:.1} s |");
        cache.delete();
    }
}
