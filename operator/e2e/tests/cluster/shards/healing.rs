use std::time::{Duration, Instant};

use anyhow::ensure;
use larder_e2e::{ShardedCluster, ShardedDataset, TestEnv, Trace, WriterOptions, consistently, eventually, operator};
use redis::cmd;
use serde_json::{Value, json};

use super::SHORT_TIMEOUT;

#[track_caller]
fn wait_for_promotion(cache: &ShardedCluster, pod: &str) {
    eventually("a promotion", || {
        ensure!(cache.try_info(pod, "role")? == "master");
        Ok(())
    });
}

fn heals_from_each_loss(spec: Value) {
    let env = TestEnv::shared();
    let cache = ShardedCluster::ready(&env, "shop", spec);
    let dataset = ShardedDataset::write(&mut cache.client(), 6000);
    let fail_over = |shards: &[usize], fault: &dyn Fn(&str)| {
        cache.wait_replicated();
        let (epoch, primaries) =
            (cache.status()["epoch"].as_u64().unwrap(), Vec::from_iter(shards.iter().map(|it| cache.primary_of(*it))));
        primaries.iter().for_each(|pod| fault(pod));
        cache.wait_recovered_from(epoch);
        cache.assert_healthy(3);
        dataset.assert_intact(&mut cache.client());
    };
    // The engine is back at its address, empty, long before the others would notice that it was gone.
    fail_over(&[0], &|pod| cache.engine(pod).kill().unwrap());
    assert!(cache.wait_for_events("FailedOver")[0].contains("of shard 0"));
    Trace::wait_for(&env, "shop", &[("crash", "the engine has ended"), ("promotion", "promoted to primary")]);
    // Too few primaries are left for an election.
    fail_over(&[1, 2], &|pod| cache.agent(pod).kill().unwrap());

    let ((tag, slot), [source, target]) = (cache.tag_in(0), [0, 1].map(|shard| cache.primary_of(shard)));
    let keys = ["moved", "left"].map(|name| format!("{tag}{name}"));
    keys.iter().for_each(|key| cmd("SET").arg(key).arg(1).exec(&mut cache.client()).unwrap());
    cache.annotate("paused", Some("true"));
    cache.wait_for_reason("Progressing", "Paused");
    for (pod, state, peer) in [(&target, "IMPORTING", &source), (&source, "MIGRATING", &target)] {
        cmd("CLUSTER").arg("SETSLOT").arg(slot).arg(state).arg(cache.id_of(peer)).exec(&mut cache.admin(pod)).unwrap();
    }
    let mut migrate = cmd("MIGRATE");
    migrate.arg(env.pod_address(&target).unwrap().to_string()).arg(6379).arg(&keys[0]).arg(0).arg(5000);
    migrate.arg(&["AUTH2", "default"]).arg(cache.password()).exec(&mut cache.admin(&source)).unwrap();
    cache.wait_for_reason("Ready", "Resharding");
    cache.annotate("paused", None);
    cache.assert_healthy(3);
    assert_eq!(cmd("EXISTS").arg(&keys).query(&mut cache.client()), Ok(2));

    let (owners, kept) = (cache.owners(), [0, 1].map(|shard| cache.info(&cache.primary_of(shard), "db0")));
    let agents = Vec::from_iter(cache.pods_of(2).iter().map(|pod| cache.agent(pod)));
    agents.iter().for_each(|agent| agent.kill().unwrap());
    assert!(cache.wait_for_events("ShardLost")[0].contains("shard 2"));
    cache.assert_healthy(3);
    let lost_at = |shard: usize| cache.status()["shards"][shard]["dataLostAt"].is_string();
    assert_eq!(([0, 1, 2].map(lost_at), cache.owners() == owners), ([false, false, true], true));
    let keys_in = |line: &str| line.split(',').next().map(String::from);
    assert_eq!([0, 1].map(|shard| keys_in(&cache.info(&cache.primary_of(shard), "db0"))), kept.map(|it| keys_in(&it)));
    cmd("SET").arg(cache.tag_in(2).0).arg(1).exec(&mut cache.client()).unwrap();
}

#[test]
#[ignore = "slow: four faults in a row"]
fn valkey_heals_from_empty_pods_a_lost_majority_a_half_moved_slot_and_a_lost_shard() {
    heals_from_each_loss(json!({"shards": 3, "replicas": 2}));
}

#[test]
#[ignore = "slow: four faults in a row"]
fn redis_7_heals_from_empty_pods_a_lost_majority_a_half_moved_slot_and_a_lost_shard() {
    heals_from_each_loss(json!({"engine": "redis", "version": "7.0", "shards": 3, "replicas": 2}));
}

#[test]
#[ignore = "slow: it creates the cluster twice"]
fn volumes_bring_the_same_cluster_back_at_new_addresses_and_it_is_not_formed_again() {
    let env = TestEnv::shared();
    let mut spec = json!({"shards": 3, "replicas": 2, "storage": {"size": "1Gi"}});
    let cache = ShardedCluster::ready(&env, "shop", spec.clone());
    let dataset = ShardedDataset::write(&mut cache.client(), 6000);
    assert_eq!((cache.epoch(), cache.wait_for_events("Formed").len()), (1, 1));
    let (owners, pods) = (cache.owners(), cache.pod_instances());
    env.kubectl(&["delete", "lease", &cache.base]);
    env.kubectl(&["delete", "pods", "--all", "--grace-period=2"]);
    cache.wait_replaced(&pods);
    cache.assert_healthy(3);
    assert!(cache.owners() == owners);
    dataset.assert_intact(&mut cache.client());

    cache.delete();
    spec["shards"] = json!(2);
    let cache = ShardedCluster::ready(&env, "shop", spec);
    cache.assert_healthy(2);
    dataset.assert_intact(&mut cache.client());
}

#[test]
#[ignore = "slow: it has the lab to itself"]
fn a_drain_and_a_crash_need_no_operator() {
    let env = TestEnv::exclusive();
    let cache = ShardedCluster::ready(&env, "shop", json!({"shards": 3, "replicas": 2}));
    let (dataset, writer) = (ShardedDataset::write(&mut cache.client(), 6000), cache.writer(SHORT_TIMEOUT, ""));
    let [(drained, successor), (crashed, other_heir)] =
        [0, 1].map(|shard| (cache.primary_of(shard), cache.replica_of(shard)));
    let epoch = cache.status()["epoch"].as_u64().unwrap();
    operator::stop();
    env.evict_when_allowed(&drained);
    wait_for_promotion(&cache, &successor);
    assert!(!env.evict(&successor), "the shard's last copy was let go");
    cache.assert_nothing_lost(&writer.finish());
    cache.engine(&crashed).kill().unwrap();
    wait_for_promotion(&cache, &other_heir);
    dataset.assert_intact(&mut cache.client());
    operator::start();
    cache.wait_recovered_from(epoch);
    cache.assert_healthy(3);
}

#[test]
#[ignore = "slow: it has the lab to itself"]
fn the_engines_replace_a_primary_that_is_cut_off_and_it_stops_taking_writes() {
    let env = TestEnv::exclusive();
    let cache = ShardedCluster::ready(&env, "shop", json!({"shards": 3, "replicas": 2}));
    let (dataset, (tag, _), old) =
        (ShardedDataset::write(&mut cache.client(), 6000), cache.tag_in(0), cache.primary_of(0));
    let (node, successor) = (env.node_of(&old), cache.replica_of(0));
    let [beside, away] = [Some(node), None].map(|node| cache.writer(WriterOptions { node, ..SHORT_TIMEOUT }, &tag));
    cache.wait_replicated();
    env.lab.cut(node).unwrap();
    let cut = Instant::now();
    wait_for_promotion(&cache, &successor);
    let elected = cut.elapsed();
    away.wait_for_writes();
    env.wait_for_field("rediscluster", "shop", "/status/shards/0/primary", &json!(successor));
    std::thread::sleep((cut + elected * 2 + Duration::from_secs(2)).saturating_duration_since(Instant::now()));
    let healed = Instant::now();
    env.lab.heal(node).unwrap();
    cache.assert_healthy(3);

    let (beside, away) = (beside.finish(), away.finish());
    cache.assert_nothing_lost(&larder_e2e::WriteHistory {
        acks: away.acks.iter().filter(|it| it.sent > cut).cloned().collect(),
        failures: vec![],
    });
    dataset.assert_intact(&mut cache.client());
    let lost = ShardedCluster::lost(&mut cache.client(), &beside);
    let stopped = beside.acks.iter().rfind(|ack| ack.answered < healed).unwrap().answered - cut;
    let resumed = away.acks.iter().find(|ack| ack.sent > cut).unwrap().answered - cut;
    println!(
        "the old primary stopped after {stopped:?}, the new one was elected after {elected:?} and found after {resumed:?}; {} writes are lost",
        lost.len()
    );
    let mut late = beside.acks.iter().filter(|ack| ack.sent > cut + elected * 2 && ack.answered < healed);
    assert!(late.next().is_none() && lost.iter().all(|ack| ack.answered < healed));
}

#[test]
#[ignore = "slow: it has the lab to itself"]
fn with_no_majority_a_replica_waits_until_it_is_forced() {
    let env = TestEnv::exclusive();
    let cache = ShardedCluster::ready(&env, "shop", json!({"shards": 2, "replicas": 2}));
    cache.wait_for_reason("FailoverReady", "NoMajority");
    let (dataset, old, successor) =
        (ShardedDataset::write(&mut cache.client(), 6000), cache.primary_of(0), cache.replica_of(0));
    cache.wait_replicated();
    // A frozen primary may resume at any time.
    let frozen = [cache.agent(&old), cache.engine(&old)];
    frozen.iter().for_each(|process| process.freeze().unwrap());
    consistently(12, "nobody takes over", || {
        ensure!(cache.try_info(&successor, "role")? == "slave");
        Ok(())
    });
    assert_eq!(cache.request("promote", &format!("{successor}@1"))["outcome"], "Done");
    frozen.iter().for_each(|process| process.thaw().unwrap());
    cache.assert_healthy(2);
    dataset.assert_intact(&mut cache.client());
}
