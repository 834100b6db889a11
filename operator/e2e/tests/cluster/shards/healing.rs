use std::{
    collections::HashSet,
    io::ErrorKind,
    net::{IpAddr, TcpStream, ToSocketAddrs},
    thread,
    time::Duration,
};

use anyhow::ensure;
use larder_e2e::{ShardedCluster, ShardedDataset, TestEnv, Trace, eventually, operator};
use larder_lab::Run;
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
    // The engines by themselves would need a majority of the primaries.
    fail_over(&[1, 2], &|pod| cache.agent(pod).kill().unwrap());

    // The Leases would not know of a slot that was moved by hand.
    let by_hand = cmd("CLUSTER").arg(&["SETSLOT", "0", "STABLE"]).exec(&mut cache.admin(&cache.primary_of(0)));
    assert_eq!(by_hand.unwrap_err().code(), Some("NOPERM"));

    let (owners, kept) = (cache.owners(), [0, 1].map(|shard| cache.info(&cache.primary_of(shard), "db0")));
    // A crash would leave a local copy.
    env.command(&["delete", "pod", "--grace-period=1"]).args(cache.pods_of(2)).read().unwrap();
    assert!(cache.wait_for_events("ShardLost")[0].contains("shard 2"));
    cache.assert_healthy(3);
    let lost_at = |shard: usize| cache.status()["shards"][shard]["dataLostAt"].is_string();
    assert_eq!(([0, 1, 2].map(lost_at), cache.owners() == owners), ([false, false, true], true));
    let keys_in = |line: &str| line.split(',').next().map(String::from);
    assert_eq!([0, 1].map(|shard| keys_in(&cache.info(&cache.primary_of(shard), "db0"))), kept.map(|it| keys_in(&it)));
    cmd("SET").arg(cache.tag_in(2).0).arg(1).exec(&mut cache.client()).unwrap();
}

#[test]
#[ignore = "slow: three faults in a row"]
fn valkey_heals_from_empty_pods_a_lost_majority_and_a_lost_shard() {
    heals_from_each_loss(json!({"shards": 3, "replicas": 2}));
}

#[test]
#[ignore = "slow: three faults in a row"]
fn redis_7_heals_from_empty_pods_a_lost_majority_and_a_lost_shard() {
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
    env.kubectl(&["delete", "leases", "--all"]);
    env.kubectl(&["delete", "pods", "--all", "--grace-period=2"]);
    cache.wait_replaced(&pods);
    cache.wait_each_shard_recovered(3);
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
fn pods_that_return_empty_or_at_new_addresses_rejoin_with_no_operator() {
    let env = TestEnv::exclusive();
    let [volatile, durable] =
        [("volatile", Value::Null), ("durable", json!({"size": "1Gi"}))].map(|(name, storage)| {
            ShardedCluster::ready(&env, name, json!({"shards": 2, "replicas": 2, "storage": storage}))
        });
    let datasets = [&volatile, &durable].map(|cache| ShardedDataset::write(&mut cache.client(), 6000));
    let mut doomed = Vec::from_iter(durable.pod_instances().into_keys());
    doomed.extend([volatile.primary_of(0), volatile.replica_of(1)]);
    let addresses = Vec::from_iter(doomed.iter().map(|pod| env.pod_address(pod).unwrap()));
    operator::stop();
    env.command(&["delete", "pod", "--grace-period=2"]).args(&doomed).read().unwrap();
    for (cache, dataset) in [&volatile, &durable].into_iter().zip(datasets) {
        eventually("every pod to rejoin", || {
            ensure!(cache.pods().len() == 4);
            for pod in cache.pod_instances().keys() {
                ensure!(!addresses.contains(&env.pod_address(pod)?), "{pod} has its old address");
                let state: String = cmd("CLUSTER").arg("INFO").query(&mut cache.try_admin(pod)?)?;
                ensure!(state.contains("cluster_slots_ok:16384"), "{pod}: {state}");
                ensure!(cache.try_info(pod, "role")? == "master" || cache.try_info(pod, "master_link_status")? == "up");
            }
            Ok(())
        });
        dataset.assert_intact(&mut cache.client());
    }
    operator::start();
    [volatile, durable].iter().for_each(|cache| cache.assert_healthy(2));
}

#[test]
#[ignore = "slow: it restarts every pod"]
fn a_connection_to_a_pods_announced_address_never_hangs() {
    // A pod waits a fixed time for kube-proxy to drop it, and other tests' changes would delay that.
    let env = TestEnv::exclusive();
    let cache = ShardedCluster::ready(&env, "shop", json!({"shards": 2, "replicas": 2}));
    let nodes: String = cmd("CLUSTER").arg("NODES").query(&mut cache.admin(&cache.primary_of(0))).unwrap();
    let names = nodes.lines().map(|line| line.split([' ', ',']).nth(2).unwrap());
    let addresses = Vec::from_iter(names.map(|name| (name, 6379).to_socket_addrs().unwrap().next().unwrap()));
    assert_eq!(addresses.len(), 4);
    let connect = |address| TcpStream::connect_timeout(address, Duration::from_secs(4)).map_err(|error| error.kind());
    let failures = thread::scope(|scope| {
        let changes = scope.spawn(|| {
            let mut pods = cache.pod_instances();
            cache.annotate("restart", Some("1"));
            cache.wait_replaced(&pods);
            let primary = cache.primary_of(0);
            pods = cache.pod_instances().into_iter().filter(|(pod, _)| *pod == primary).collect();
            env.kubectl(&["delete", "pod", &primary]);
            cache.wait_replaced(&pods);
            cache.change(json!({"shards": 1}));
            cache.assert_healthy(1);
        });
        let mut failures = HashSet::new();
        while !changes.is_finished() {
            failures.extend(addresses.iter().filter_map(|address| connect(address).err()));
            thread::sleep(Duration::from_millis(250));
        }
        failures
    });
    assert_eq!(failures, [ErrorKind::ConnectionRefused].into());
    assert!(addresses.iter().all(|address| connect(address).is_ok()), "a removed pod's address leads nowhere");
}

#[test]
#[ignore = "slow: it waits for a retry"]
fn a_cache_serves_while_a_quota_refuses_the_services_of_its_pods() {
    let env = TestEnv::shared();
    env.kubectl(&["create", "quota", "few", "--hard=services=4"]);
    env.wait_for_field("resourcequota", "few", "/status/hard/services", &json!("4"));
    let cache = ShardedCluster::ready(&env, "shop", json!({"shards": 2, "replicas": 1}));
    assert!(cache.wait_for_reason("Degraded", "PodServiceRefused").contains("exceeded quota"));
    let dataset = ShardedDataset::write(&mut cache.client(), 1000);
    env.kubectl(&["delete", "quota", "few"]);
    eventually("the last Service", || {
        let address = larder_e2e::text(&env.try_get("service", "shop-redis-pod-1-0")?["spec"]["clusterIP"]);
        Ok(TcpStream::connect_timeout(&(address.parse::<IpAddr>()?, 6379).into(), Duration::from_secs(1))?)
    });
    dataset.assert_intact(&mut cache.client());
}
