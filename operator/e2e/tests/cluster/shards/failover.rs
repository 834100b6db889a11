//! Each shard keeps the promises of a cluster without shards.

use std::{collections::BTreeSet, thread::sleep, time::Duration};

use anyhow::ensure;
use larder_e2e::{
    Recorder, ShardedCluster, ShardedDataset, TestEnv, Writer, WriterOptions, consistently, eventually, operator,
};
use redis::cmd;
use serde_json::{Value, json};

use super::SHORT_TIMEOUT;

fn survives_each_fault_of_a_primary(spec: Value) {
    let (env, shards) = (TestEnv::exclusive(), spec["shards"].as_u64().unwrap());
    let cache = ShardedCluster::ready(&env, "shop", spec);
    let nodes = BTreeSet::from_iter((0..shards as usize).map(|shard| env.node_of(&cache.primary_of(shard))));
    assert_eq!((nodes.len() as u64, cache.status()["failovers"].as_array().map_or(0, Vec::len)), (shards, 0));
    let (dataset, (tag, _)) = (ShardedDataset::write(&mut cache.client(), 6000), cache.tag_in(0));
    for fault in ["cut off", "frozen", "dead"] {
        let (old, epoch, recorder) =
            (cache.primary_of(0), cache.status()["epoch"].as_u64().unwrap(), Recorder::start(&cache));
        let node = env.node_of(&old);
        let writers = [Some(node), None].map(|node| cache.writer(WriterOptions { node, ..SHORT_TIMEOUT }, &tag));
        let goes_on = || (0..5).for_each(|_| writers[1].wait_for_writes());
        match fault {
            "cut off" => {
                env.lab.cut(node).unwrap();
                goes_on();
                sleep(Duration::from_secs(5));
                env.lab.heal(node).unwrap();
            }
            "frozen" => cache.while_frozen(&old, goes_on),
            _ => cache.agent(&old).kill().unwrap(),
        }
        cache.wait_recovered_from(epoch);
        cache.assert_healthy(shards);
        cache.assert_nothing_lost(&Writer::finish_all(writers));
        assert!(recorder.is_linearizable(), "with a primary that is {fault}");
    }
    dataset.assert_intact(&mut cache.client());
}

#[test]
#[ignore = "slow: it has the lab to itself"]
fn one_shard_survives_a_primary_that_is_cut_off_frozen_or_dead() {
    survives_each_fault_of_a_primary(json!({"engine": "redis", "version": "7.0", "shards": 1, "replicas": 2}));
}

#[test]
#[ignore = "slow: it has the lab to itself"]
fn two_shards_survive_a_primary_that_is_cut_off_frozen_or_dead() {
    survives_each_fault_of_a_primary(json!({"engine": "redis", "shards": 2, "replicas": 3}));
}

#[test]
#[ignore = "slow: it has the lab to itself"]
fn three_shards_survive_a_primary_that_is_cut_off_frozen_or_dead() {
    survives_each_fault_of_a_primary(json!({"shards": 3, "replicas": 2}));
}

#[test]
#[ignore = "slow: it has the lab to itself"]
fn the_loss_of_a_node_with_every_primary_needs_no_operator() {
    let env = TestEnv::exclusive();
    let cache = ShardedCluster::ready(&env, "shop", json!({"shards": 3, "replicas": 3}));
    let dataset = ShardedDataset::write(&mut cache.client(), 6000);
    let node = env.node_of(&cache.primary_of(0));
    operator::stop();
    cache.gather_primaries_on(node);
    let writers = [Some(node), None].map(|node| cache.writer(WriterOptions { node, ..SHORT_TIMEOUT }, ""));
    env.lab.cut(node).unwrap();
    (0..5).for_each(|_| writers[1].wait_for_writes());
    dataset.assert_intact(&mut cache.client());
    env.lab.heal(node).unwrap();
    operator::start();
    cache.assert_healthy(3);
    cache.assert_nothing_lost(&Writer::finish_all(writers));
}

#[test]
#[ignore = "slow: it has the lab to itself"]
fn a_stale_replica_is_promoted_only_if_a_user_forces_it() {
    let env = TestEnv::exclusive();
    let cache = ShardedCluster::ready(&env, "shop", json!({"shards": 3, "replicas": 2}));
    let (dataset, old, stale) =
        (ShardedDataset::write(&mut cache.client(), 6000), cache.primary_of(0), cache.replica_of(0));
    let (key, _) = cache.tag_in(0);
    let frozen = [cache.agent(&old), cache.engine(&old)];
    cache.while_frozen(&stale, || {
        eventually("the primary to go on alone", || {
            ensure!(cache.shard_record(0)["eligible"] == json!([]));
            Ok(())
        });
        cmd("SET").arg(&key).arg(1).exec(&mut cache.admin(&old)).unwrap();
        frozen.iter().for_each(|process| process.freeze().unwrap());
    });
    // Longer than the engines need to agree that the primary has failed.
    consistently(25, "nobody takes over", || {
        ensure!(cache.try_info(&stale, "role")? == "slave");
        Ok(())
    });
    let served = cache.request("promote", &format!("{stale}@1"));
    assert_eq!(served["outcome"], "Done", "{served}");
    frozen.iter().for_each(|process| process.thaw().unwrap());
    cache.assert_healthy(3);
    cache.wait_for_reason("DataLost", "ForcedPromotion");
    dataset.assert_intact(&mut cache.client());
}
