//! A new cluster with shards follows a server or a cluster elsewhere, and is cut over.

use std::{net::IpAddr, time::Duration};

use anyhow::ensure;
use larder_e2e::{
    RedisCluster, ShardedCluster, ShardedDataset, TestEnv, Writer, connect, eventually, items,
    plain_pod::{self, container},
    text,
};
use larder_lab::Run;
use redis::{Commands, Connection, cluster::ClusterClient, cmd};
use serde_json::{Value, json};

use super::{LONG_TIMEOUT, SHORT_TIMEOUT};

const PASSWORD: &str = "old-password";
const PRIMARIES: [(u16, [u16; 2]); 3] = [(7000, [9000, 16383]), (7001, [0, 999]), (7002, [1000, 8999])];
/// It replicates from the second primary.
const REPLICA: u16 = 7003;

/// Redis 7.0 in cluster mode, with all its nodes in one pod.
struct OldCluster(IpAddr);

impl OldCluster {
    fn deploy(env: &TestEnv) -> Self {
        env.put_secret("old", "password", PASSWORD.as_bytes());
        let ports = || PRIMARIES.iter().map(|(port, _)| *port).chain([REPLICA]);
        let node = |port| {
            let command = format!(
                "redis-server --port {port} --cluster-enabled yes --cluster-config-file {port}.conf --dbfilename {port}.rdb \
                 --requirepass {PASSWORD} --masterauth {PASSWORD} --repl-diskless-sync-delay 0"
            );
            container(&format!("node-{port}"), "redis:7.0", &Vec::from_iter(command.split_whitespace()))
        };
        let pod = plain_pod::manifest("old", json!({"containers": Vec::from_iter(ports().map(node))}));
        eventually("the namespace's account", || env.try_apply(&pod));
        let old = Self(eventually("the old pod", || env.pod_address("old")));
        for (port, range) in PRIMARIES {
            old.run(port, &format!("CLUSTER ADDSLOTSRANGE {} {}", range[0], range[1]));
        }
        ports().for_each(|port| _ = old.run(port, &format!("CLUSTER MEET {} 7000", old.0)));
        let primary = old.run(7001, "CLUSTER MYID");
        eventually("the replica", || Ok(cmd("CLUSTER").arg(&["REPLICATE", &primary]).exec(&mut old.node(REPLICA))?));
        ports().for_each(|port| old.wait_for(port, "CLUSTER INFO", "cluster_state:ok"));
        old.wait_for(REPLICA, "INFO", "master_link_status:up");
        old
    }

    fn node(&self, port: u16) -> Connection {
        eventually("an old node", || {
            connect((self.0, port).into(), "default", PASSWORD.as_bytes(), Duration::from_secs(9))
        })
    }

    fn run(&self, port: u16, command: &str) -> String {
        redis::Cmd::new().arg(Vec::from_iter(command.split(' '))).query(&mut self.node(port)).unwrap()
    }

    fn wait_for(&self, port: u16, command: &str, words: &str) {
        eventually(words, || {
            ensure!(self.run(port, command).contains(words));
            Ok(())
        })
    }

    fn client(&self) -> ClusterClient {
        ClusterClient::new([format!("redis://default:{PASSWORD}@{}", std::net::SocketAddr::new(self.0, 7000))]).unwrap()
    }
}

fn wait_for_cut_over(cache: &ShardedCluster) {
    cache.env.wait_for_field("rediscluster", &cache.name, "/status/origin", &json!("CutOver"));
}

#[test]
#[ignore = "slow: failovers on both sides, and a resharding"]
fn shards_follow_a_cluster_through_failovers_on_both_sides_and_lose_nothing() {
    let env = TestEnv::shared();
    let old = OldCluster::deploy(&env);
    let dataset = ShardedDataset::write(&mut old.client().get_connection().unwrap(), 6000);
    let writer = Writer::with_cluster_client(&env.lab, LONG_TIMEOUT, "", old.client());
    let follow = json!({"host": old.0, "port": 7002, "passwordSecretRef": {"name": "old", "key": "password"}});
    let whole = RedisCluster::create(&env, "whole", json!({"replicas": 1, "follow": follow}));
    let cache = ShardedCluster::ready(&env, "shop", json!({"shards": 2, "replicas": 2, "follow": follow}));
    let slots = Vec::from_iter(items(&cache.status()["shards"]).iter().map(|shard| text(&shard["slots"])));
    assert_eq!(slots, ["0-999", "1000-8999", "9000-16383"]);
    assert_eq!(env.plugin(&["status", "shop"]).read().unwrap().matches("follower").count(), 3);
    assert!(whole.wait_for_reason("Ready", "SourceUnavailable").contains("create it with spec.shards"));
    whole.delete();

    old.run(REPLICA, "CLUSTER FAILOVER");
    old.wait_for(REPLICA, "INFO", "connected_slaves:2");
    let epoch = cache.shard_record(1)["epoch"].as_u64();
    cache.engine(&cache.primary_of(1)).kill().unwrap();
    eventually("a failover", || {
        ensure!(cache.status()["shards"][1]["epoch"].as_u64() > epoch);
        cache.check_ready()
    });
    assert_eq!(cache.request("switchover", &format!("{}@1", cache.replica_of(2)))["outcome"], "Done");
    cache.wait_ready();
    for port in [7000, 7002] {
        assert!(old.run(port, "INFO").contains("sync_full:1\r"), "{port} sent its data twice");
    }

    // One shard's source is in the middle of a move. The other shards need not wait for it.
    let (history, target) = (writer.finish(), old.run(7002, "CLUSTER MYID"));
    old.run(7000, &format!("CLUSTER SETSLOT 9000 MIGRATING {target}"));
    assert!(cache.wait_for_reason("Ready", "SourceUnavailable").contains("it is moving slots"));
    cache.change(json!({"follow": null}));
    assert!(cache.wait_for_reason("Ready", "CutOverBlocked").contains("shard 2"));
    eventually("shard 0 to be cut over", || {
        let stats: String = cmd("INFO").query(&mut cache.try_admin(&cache.primary_of(0))?)?;
        ensure!(stats.contains("role:master") && stats.contains("state=online"), "{stats}");
        assert!(stats.contains("sync_full:1\r"), "its replica needed a second full sync: {stats}");
        Ok(())
    });
    old.run(7000, "CLUSTER SETSLOT 9000 STABLE");
    wait_for_cut_over(&cache);
    let later = cache.writer(SHORT_TIMEOUT, "");
    cache.assert_healthy(2);
    [history, later.finish()].iter().for_each(|history| cache.assert_nothing_lost(history));
    dataset.assert_intact(&mut cache.client());
    cache.assert_no_key_is_doubled();
    assert_eq!(cache.condition("DataLost").unwrap()["status"], "False");
}

#[test]
#[ignore = "slow: a rollout and a resharding"]
fn shards_follow_a_server_without_cluster_mode_through_a_rollout() {
    let env = TestEnv::shared();
    let old = RedisCluster::ready(&env, "old", json!({"engine": "redis", "replicas": 1}));
    old.fill();
    let mut other = old.client();
    redis::pipe().cmd("SELECT").arg(3).set("filled", "other").exec(&mut other).unwrap();
    let follow = json!({"host": "old-redis", "username": "larder-operator",
        "passwordSecretRef": {"name": "old-redis-system", "key": "operator-password"}});
    let spec = json!({"engine": "redis", "shards": 2, "replicas": 2, "storage": {"size": "1Gi"}, "follow": follow});
    let cache = ShardedCluster::create(&env, "shop", spec);
    assert!(cache.wait_for_reason("Ready", "SourceUnavailable").contains("keys outside database 0"));
    cmd("FLUSHDB").exec(&mut other).unwrap();
    let writer = Writer::start(&old, LONG_TIMEOUT);
    cache.wait_ready();
    let pods = cache.pod_instances();
    assert_eq!(pods.len(), 2);
    cache.annotate("restart", Some("1"));
    cache.wait_replaced(&pods);

    cmd("MSET").arg(&["a", "1", "b", "2"]).exec(&mut old.client()).unwrap();
    let history = writer.finish();
    cache.change(json!({"follow": Value::Null}));
    wait_for_cut_over(&cache);
    cache.assert_healthy(2);
    cache.assert_nothing_lost(&history);
    let values = ["a", "b", "filled", "filled:7"].map(|key| cache.client().get(key).unwrap());
    assert_eq!(values as [u32; 4], [1, 2, 1000, 7]);
}
