//! `cargo xtask bench reshard`: the time to move 1 GB between two shards. `--cluster rebalance` moves it one way, and
//! Larder moves it back.

use std::{collections::BTreeMap, process::Command, time::Instant};

use larder_e2e::{ShardedCluster, TestEnv};
use larder_lab::Toolset;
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

fn seconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

fn main() {
    let env = TestEnv::exclusive();
    println!("| Engine | `--cluster rebalance` | Larder | Ratio | Target |\n|---|---|---|---|---|");
    for (engine, version, target) in [("valkey", "9.1", 0.5), ("redis", "8.8", 1.0), ("redis", "7.0", 1.0)] {
        let resources = json!({"limits": {"memory": "4Gi"}});
        let spec = json!({"engine": engine, "version": version, "shards": 2, "replicas": 1, "resources": resources});
        let cache = ShardedCluster::ready(&env, "bench", spec);
        fill(&cache);
        let keys = |shard| cmd("DBSIZE").query::<usize>(&mut cache.admin(&cache.primary_of(shard))).unwrap();
        cache.annotate("paused", Some("true"));
        cache.wait_for_reason("Progressing", "Paused");
        // valkey-cli 9.1 crashes when it moves Redis 8's slots.
        let tool =
            if engine == "redis" { Toolset::Redis.command("redis-cli").unwrap() } else { Command::new("valkey-cli") };
        let mut rebalance = cache.cluster_cli(tool, "rebalance");
        rebalance.args(["--cluster-weight", &format!("{}=0", cache.id_of(&cache.primary_of(1)))]);
        let stock = seconds(|| {
            // The tool prints its errors on standard output, after a `#` for each slot.
            let output = rebalance.output().unwrap();
            let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).replace('#', "");
            assert!(output.status.success(), "the rebalance failed: {said}");
        });
        assert_eq!(keys(0), KEYS * 16384);
        env.wait_for_field("rediscluster", "bench", "/status/shards/1/slots", &json!(""));
        let own = seconds(|| {
            cache.annotate("paused", None);
            cache.wait_resharded();
        });
        assert_eq!(keys(1), KEYS * 8192);
        println!("| {engine} {version} | {stock:.1} s | {own:.1} s | {:.2} | {target} |", own / stock);
        cache.delete();
    }
}
