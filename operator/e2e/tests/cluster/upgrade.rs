//! An upgrade from the last release to the working tree, under writing clients.
//!
//! The test has a lab of its own, in which `cargo xtask test` has installed the last release with its own chart.

use std::{collections::BTreeMap, thread, time::Duration};

use anyhow::{Context, ensure};
use larder_api::distribution::ImageReference;
use larder_e2e::{
    Dataset, Memcached, RedisCluster, Resource, S3, ShardedCluster, ShardedDataset, TestEnv, WriteHistory, Writer,
    WriterOptions, eventually, items, operator, text,
};
use larder_lab::Run;
use redis::{ConnectionLike, cluster::ClusterClient, cmd};
use serde_json::{Value, json};

use crate::{shards::bus::assert_no_stranger_joins, tls::TlsClient};

/// A slow reply on a busy machine is not a failed write.
const TIMEOUT: Duration = Duration::from_secs(20);

#[test]
#[ignore = "slow: it builds the last release, and has a lab of its own"]
fn caches_of_the_last_release_keep_serving_and_obey_the_new_operator() {
    let env = TestEnv::unlocked();
    let (old_image, new_image) = (operator_image(), std::env::var("LARDER_TEST_IMAGE").unwrap());
    assert_ne!(old_image, new_image);
    let s3 = S3::start(&env);
    let caches = Caches::create(&env, &s3);
    let sharded_client = || caches.sharded_client.get_connection().unwrap();

    println!("Filling and backing up the caches under the last release");
    let writers = caches.start_writers(TIMEOUT);
    let (mut durable, mut sharded) = (caches.durable_client(), sharded_client());
    Dataset::write(&mut durable);
    let datasets = (Dataset::of(&mut durable), ShardedDataset::write(&mut sharded, 3000));
    wait_for_a_replica(&mut durable);
    wait_for_a_replica(&mut sharded);
    caches.back_up("old");
    let old_pods = caches.running_pods();

    println!("Upgrading");
    let memcached_items = write_to_memcached_during(&caches.memcached, || upgrade_operator(&new_image));
    for cache in caches.all() {
        // Only the new operator can find a cache outdated, so this shows that it has reconciled the cache.
        env.wait_for_field(&cache.kind(), &cache.name, "/status/outdated", &json!(true));
        cache.wait_ready();
        assert_eq!(cache.status()["runtime"]["agentImage"], old_image);
    }

    println!("Changing a setting, taking backups and moving slots, with the old agents");
    for cache in caches.redis() {
        assert!(cache.wait_for_reason("AgentsCurrent", "OlderAgent").contains("kubectl larder restart"));
        cache.reconfigure(json!({"config": {"maxmemory-policy": "volatile-ttl"}}));
        for pod in cache.pod_instances().keys() {
            assert_eq!(engine_info(&env, pod, "maxmemory_policy"), "volatile-ttl", "on {pod}");
        }
    }
    caches.back_up("new");
    caches.sharded.change(json!({"shards": 3}));
    caches.sharded.wait_resharded();
    assert!(caches.sharded.owners().iter().filter(|shard| **shard == 2).count() >= 16384 / 3);
    for history in caches.assert_nothing_lost(writers) {
        assert_eq!(history.failures, [""; 0], "writes failed");
    }

    // A switchover closes the old primary's connections by design, so from here on writes may fail, but not be lost.
    println!("Switching over, with the old agents");
    let writers = caches.start_writers(Duration::from_secs(1));
    for cache in [&caches.durable, &caches.volatile] {
        cache.switch_to(&cache.replicas()[0]);
    }
    env.plugin(&["switchover", "sharded", "--to", &caches.sharded.replica_of(0)]).read().unwrap();
    caches.sharded.wait_ready();
    caches.assert_nothing_lost(writers);
    let pods = caches.running_pods();
    for (name, old) in &old_pods {
        assert_eq!(pods.get(name), Some(old), "{name} was replaced or has restarted");
    }
    assert_memcached_has(&caches.memcached, memcached_items);

    println!("Restoring the backups, with the new agent");
    for backup in ["old", "new"] {
        let restore = |source: &str| json!({"backupName": format!("{source}-{backup}")});
        let copy = RedisCluster::create(&env, "copy", json!({"replicas": 1, "restore": restore("durable")}));
        let sharded_copy =
            ShardedCluster::ready(&env, "shards", json!({"shards": 2, "replicas": 1, "restore": restore("sharded")}));
        copy.wait_ready();
        assert_eq!(copy.status()["runtime"]["agentImage"], new_image);
        Dataset::of(&mut copy.client()).assert_same_as(&datasets.0);
        datasets.1.assert_intact(&mut sharded_copy.client());
        copy.delete();
        sharded_copy.delete();
    }

    println!("Restarting the caches, so that old and new agents hand over to each other");
    let writers = caches.start_writers(Duration::from_secs(1));
    caches.all().into_iter().for_each(Resource::wait_ready);
    let before_restart = caches.redis().map(|cache| cache.pod_instances());
    env.plugin(&["restart", "--outdated"]).read().unwrap();
    for (cache, old) in caches.redis().into_iter().zip(&before_restart) {
        cache.wait_replaced(old);
        cache.wait_for_reason("AgentsCurrent", "AgentsCurrent");
        cache.wait_for_reason("DataLost", "NoLoss");
        assert_eq!(cache.status()["runtime"]["agentImage"], new_image);
    }
    caches.assert_nothing_lost(writers);
    Dataset::of(&mut caches.durable_client()).assert_same_as(&datasets.0);
    datasets.1.assert_intact(&mut sharded_client());

    println!("Moving slots on the closed bus");
    assert_no_stranger_joins(&caches.open, None);
    let writers = caches.start_writers(Duration::from_secs(1));
    [&caches.sharded, &caches.open].iter().for_each(|cache| cache.change(json!({"shards": 1})));
    caches.sharded.wait_resharded();
    caches.open.assert_healthy(1);
    caches.assert_nothing_lost(writers);
    datasets.1.assert_intact(&mut sharded_client());
}

/// The caches that the last release creates, and clients with the credentials that it issued.
struct Caches<'a> {
    /// No shards; volumes, TLS and a backup store.
    durable: RedisCluster<'a>,
    /// No shards and no volumes; a Sentinel endpoint.
    volatile: RedisCluster<'a>,
    /// Shards, volumes, TLS and a backup store.
    sharded: ShardedCluster<'a>,
    /// Shards, and neither volumes nor TLS, so that its bus is open to anyone.
    open: ShardedCluster<'a>,
    memcached: Memcached<'a>,
    durable_access: (TlsClient, String),
    sharded_client: ClusterClient,
}

impl<'a> Caches<'a> {
    fn create(env: &'a TestEnv, s3: &S3) -> Self {
        let mut spec =
            json!({"replicas": 2, "storage": {"size": "1Gi"}, "tls": {}, "backup": {"store": s3.store("backups")}});
        let durable = RedisCluster::create(env, "durable", spec.clone());
        let volatile = RedisCluster::create(env, "volatile", json!({"replicas": 2, "sentinel": {}}));
        let memcached = Memcached::create(env, "pages", json!({"replicas": 1, "tls": {}}));
        let open = ShardedCluster::create(env, "open", json!({"shards": 2, "replicas": 2}));
        spec["shards"] = json!(2);
        let sharded = ShardedCluster::ready(env, "sharded", spec);
        [&*durable, &*volatile, &**open, &*memcached].into_iter().for_each(Resource::wait_ready);

        let durable_access = (TlsClient::of(&durable), env.secret_text(&durable.base, "uri"));
        let sharded_client = sharded.builder(TIMEOUT).certs(TlsClient::of(&sharded).certificates()).build().unwrap();
        Self { durable, volatile, sharded, open, memcached, durable_access, sharded_client }
    }

    fn redis(&self) -> [&RedisCluster<'a>; 4] {
        [&self.durable, &self.volatile, &self.sharded, &self.open]
    }

    fn all(&self) -> [&Resource<'a>; 5] {
        [&self.durable, &self.volatile, &self.sharded, &self.open, &self.memcached]
    }

    fn durable_client(&self) -> redis::Connection {
        let (tls_client, uri) = &self.durable_access;
        eventually("a connection to the durable cache", || tls_client.redis(uri))
    }

    /// One writer for each cache in [`Self::redis`].
    fn start_writers(&self, timeout: Duration) -> [Writer; 4] {
        let options = WriterOptions { timeout, ..WriterOptions::default() };
        let (tls_client, uri) = self.durable_access.clone();
        let sharded = self.sharded.builder(timeout).certs(TlsClient::of(&self.sharded).certificates());
        [
            Writer::with_connector(&self.durable.env.lab, options, move || tls_client.redis(&uri)),
            Writer::start(&self.volatile, options),
            self.sharded.writer_with(sharded, options, ""),
            self.open.writer(options, ""),
        ]
    }

    /// Stops the writers, and checks that each cache has every write that it acknowledged.
    #[track_caller]
    fn assert_nothing_lost(&self, writers: [Writer; 4]) -> [WriteHistory; 4] {
        let [durable, volatile, sharded, open] = writers.map(Writer::finish);
        let lost = [
            durable.lost(&mut self.durable_client()).len(),
            volatile.lost(&mut self.volatile.client()).len(),
            ShardedCluster::lost(&mut self.sharded_client.get_connection().unwrap(), &sharded).len(),
            ShardedCluster::lost(&mut self.open.client(), &open).len(),
        ];
        assert_eq!(lost, [0; 4], "acknowledged writes that each cache has lost");
        [durable, volatile, sharded, open]
    }

    /// Takes the backups `durable-SUFFIX` and `sharded-SUFFIX`.
    fn back_up(&self, suffix: &str) {
        for cache in [&self.durable, &self.sharded] {
            let name = format!("{}-{suffix}", cache.name);
            cache.env.apply(&Resource::manifest("RedisBackup", &name, json!({"clusterName": cache.name})));
            cache.env.wait_for_field("redisbackup", &name, "/status/phase", &json!("Ready"));
        }
    }

    /// By pod name, all that changes when a pod is replaced or when a container or the engine in it restarts.
    fn running_pods(&self) -> BTreeMap<String, Value> {
        let mut pods = BTreeMap::new();
        for cache in self.all() {
            for pod in cache.pods() {
                let name = text(&pod["metadata"]["name"]);
                let containers = ["initContainerStatuses", "containerStatuses"].map(|list| items(&pod["status"][list]));
                let containers = Vec::from_iter(containers.concat().iter().map(|it| it["containerID"].clone()));
                // An agent can restart its engine inside a running container.
                let engine = (cache.kind() == "rediscluster").then(|| engine_info(cache.env, &name, "run_id"));
                pods.insert(name, json!({"uid": pod["metadata"]["uid"], "containers": containers, "engine": engine}));
            }
        }
        assert!(pods.len() >= 9, "{pods:?}");
        pods
    }
}

fn operator_image() -> String {
    text(&operator::leader()["spec"]["containers"][0]["image"])
}

/// The command of docs/install.md. A released chart names its own image, so only the tag is added.
fn upgrade_operator(image: &str) {
    let tag = format!("--set=image.tag={}", ImageReference::parse(image).tag);
    operator::helm(&["upgrade", "larder", operator::CHART, "--reset-then-reuse-values", &tag, "--wait"]).unwrap();
    assert_eq!(operator_image(), image);
}

/// A backup is taken from a replica, so it has only what the replica has received.
fn wait_for_a_replica(connection: &mut impl ConnectionLike) {
    eventually("a replica to have the writes", || {
        ensure!(cmd("WAIT").arg(1).arg(5000).query::<u32>(connection)? >= 1, "none has");
        Ok(())
    });
}

/// A field of the engine's `INFO`. It is read through the agent's own client, which works with and without TLS.
fn engine_info(env: &TestEnv, pod: &str, field: &str) -> String {
    let info = env.kubectl(&["exec", pod, "--", "/larder/larder-agent", "cli", "INFO"]);
    let value = info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    value.with_context(|| format!("{pod} has no {field}: {info}")).unwrap().trim().into()
}

/// Stores numbered items over one connection for as long as `work` runs, and returns how many.
fn write_to_memcached_during(cache: &Memcached, work: impl FnOnce() + Send) -> usize {
    let mut connection = eventually("Memcached to answer", || TlsClient::of(cache).stream(&cache.servers()[0]));
    thread::scope(|scope| {
        let (work, mut stored) = (scope.spawn(work), 0);
        while stored == 0 || !work.is_finished() {
            assert_eq!(connection.ask(&format!("set item:{stored} 0 0 1\r\nx")).unwrap(), "STORED");
            stored += 1;
            thread::sleep(Duration::from_millis(100));
        }
        stored
    })
}

fn assert_memcached_has(cache: &Memcached, items: usize) {
    let mut connection = TlsClient::of(cache).stream(&cache.servers()[0]).unwrap();
    for number in 0..items {
        assert_eq!(connection.ask(&format!("mg item:{number}")).unwrap(), "HD", "item {number} of {items}");
    }
}
