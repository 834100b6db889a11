//! A RedisCluster with shards, used through the cluster-mode client of redis-rs.

use std::{ops::Deref, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use redis::{
    cluster::{ClusterClient, ClusterClientBuilder, ClusterConnection, cluster_pipe},
    cmd,
};
use serde_json::Value;

use crate::{
    Ack, RedisCluster, TestEnv, WriteHistory, Writer, WriterOptions, eventually, items, text, wait_while_progressing,
};

pub struct ShardedCluster<'a>(RedisCluster<'a>);

impl<'a> Deref for ShardedCluster<'a> {
    type Target = RedisCluster<'a>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'a> ShardedCluster<'a> {
    pub fn create(env: &'a TestEnv, name: &str, spec: Value) -> Self {
        Self(RedisCluster::create(env, name, spec))
    }

    #[track_caller]
    pub fn ready(env: &'a TestEnv, name: &str, spec: Value) -> Self {
        Self(RedisCluster::ready(env, name, spec))
    }

    /// For a cluster that is given shards later, or that the test has not created itself.
    pub fn converted(cache: RedisCluster<'a>) -> Self {
        Self(cache)
    }

    /// A client configured as an application would do it, from the connection Secret.
    pub fn builder(&self, timeout: Duration) -> ClusterClientBuilder {
        let uri = self.env.secret_text(&self.base, "uri");
        let mut builder = ClusterClient::builder([&*uri]);
        if uri.starts_with("rediss:") {
            let root_cert = Some(self.env.secret(&self.base, "ca.crt"));
            builder = builder.certs(redis::TlsCertificates { client_tls: None, root_cert });
        }
        builder.connection_timeout(timeout).response_timeout(timeout).min_retry_wait(10).max_retry_wait(200)
    }

    #[track_caller]
    pub fn client(&self) -> ClusterConnection {
        let client = self.builder(Duration::from_secs(30)).build().unwrap();
        eventually("a connection", || Ok(client.get_connection()?))
    }

    /// Starts a writer. If `tag` is a hash tag such as `{a}`, all its keys are in one slot.
    pub fn writer(&self, options: WriterOptions, tag: &str) -> Writer {
        self.writer_with(self.builder(options.timeout), options, tag)
    }

    /// A writer on a node's network. It retries a write only once, since the client's own retries would add to each gap.
    pub fn writer_on_node(&self, takes_writes: bool) -> Writer {
        let options = WriterOptions {
            node: Some(1),
            is_early: !takes_writes,
            keeps_connection: false,
            ..WriterOptions::default()
        };
        self.writer_with(self.builder(options.timeout).retries(1), options, "")
    }

    pub fn writer_with(&self, builder: ClusterClientBuilder, options: WriterOptions, tag: &str) -> Writer {
        Writer::with_cluster_client(&self.env.lab, options, tag, builder.build().unwrap())
    }

    /// The acknowledged writes that a client does not find.
    pub fn lost<'l>(client: &mut ClusterConnection, history: &'l WriteHistory) -> Vec<&'l Ack> {
        let mut lost = Vec::new();
        for acks in history.acks.chunks(5000) {
            let mut reads = cluster_pipe();
            acks.iter().for_each(|ack| _ = reads.exists(&ack.key));
            let found: Vec<bool> = reads.query(client).unwrap();
            lost.extend(acks.iter().zip(found).filter(|(_, found)| !found).map(|(ack, _)| ack));
        }
        lost
    }

    #[track_caller]
    pub fn assert_nothing_lost(&self, history: &WriteHistory) {
        let lost = Self::lost(&mut self.client(), history);
        assert!(
            lost.is_empty(),
            "{} of {} acknowledged writes are gone: {:?}",
            lost.len(),
            history.acks.len(),
            lost[0]
        );
    }

    #[track_caller]
    pub fn primary_of(&self, shard: usize) -> String {
        eventually("a primary", || {
            Ok(self.status()["shards"][shard]["primary"].as_str().context("there is none")?.into())
        })
    }

    pub fn pods_of(&self, shard: usize) -> Vec<String> {
        let pods = self.env.list("pod", &format!("{},cache.larder.dev/shard={shard}", self.selector()));
        pods.iter().map(|pod| text(&pod["metadata"]["name"])).collect()
    }

    #[track_caller]
    pub fn replica_of(&self, shard: usize) -> String {
        let primary = self.primary_of(shard);
        self.pods_of(shard).into_iter().find(|pod| *pod != primary).expect("it has a replica")
    }

    /// The failover record in a shard's Lease.
    pub fn try_shard_record(&self, shard: usize) -> Result<Value> {
        let lease = self.env.try_get("lease", &format!("{}-{shard}", self.base))?;
        Ok(serde_json::from_str(lease["metadata"]["annotations"]["cache.larder.dev/record"].as_str().unwrap_or("{}"))?)
    }

    #[track_caller]
    pub fn shard_record(&self, shard: usize) -> Value {
        self.try_shard_record(shard).unwrap()
    }

    /// Waits for any resharding, and until each Lease names the engines that run now. Status may still describe the time
    /// before a fault.
    #[track_caller]
    pub fn wait_each_shard_recovered(&self, shards: u64) {
        self.wait_resharded();
        for shard in 0..shards as usize {
            eventually("each engine to be the primary or able to take over", || {
                self.check_members(&self.try_shard_record(shard)?, self.pods_of(shard).len())
            });
        }
    }

    /// Restarts primaries until each shard has its own on this node. The operator must be stopped, or it would spread them.
    #[track_caller]
    pub fn gather_primaries_on(&self, node: u8) {
        for shard in 0..items(&self.status()["shards"]).len() {
            let mut epoch = 0;
            loop {
                let record = eventually("a new primary with all its replicas", || {
                    let record = self.shard_record(shard);
                    let is_whole = items(&record["eligible"]).len() + 1 == self.pods_of(shard).len();
                    ensure!(is_whole && record["epoch"].as_u64() > Some(epoch), "{record}");
                    Ok(record)
                });
                let primary = text(&record["holder"]["pod"]);
                if self.env.node_of(&primary) == node {
                    break;
                }
                // Only the pod on that node is left to take over.
                let others = self.pods_of(shard).into_iter().filter(|pod| self.env.node_of(pod) != node);
                Vec::from_iter(others.map(|pod| self.engine(&pod))).iter().for_each(|engine| engine.kill().unwrap());
                epoch = record["epoch"].as_u64().unwrap();
            }
        }
    }

    /// The shard that owns each slot, according to status.
    pub fn owners(&self) -> Vec<u64> {
        let mut owners = vec![u64::MAX; 16384];
        for shard in items(&self.status()["shards"]) {
            for range in text(&shard["slots"]).split_terminator(',') {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                owners[first.parse().unwrap()..=last.parse().unwrap()].fill(shard["index"].as_u64().unwrap());
            }
        }
        owners
    }

    /// A hash tag whose keys belong to this shard, and its slot.
    pub fn tag_in(&self, shard: u64) -> (String, usize) {
        let (owners, mut engine) = (self.owners(), self.admin(&self.primary_of(0)));
        let mut tags = (0..).map(|number| format!("{{{number}}}"));
        let slot = |tag: String| (tag.clone(), cmd("CLUSTER").arg("KEYSLOT").arg(tag).query(&mut engine).unwrap());
        tags.by_ref().map(slot).find(|(_, slot): &(_, usize)| owners[*slot] == shard).unwrap()
    }

    /// Waits until every replica has what its primary has now.
    #[track_caller]
    pub fn wait_replicated(&self) {
        for shard in 0..items(&self.status()["shards"]).len() {
            let offset = |pod: &str| self.info(pod, "master_repl_offset").parse::<u64>().unwrap();
            let written = offset(&self.primary_of(shard));
            eventually("the replicas", || {
                ensure!(self.pods_of(shard).iter().all(|pod| offset(pod) >= written));
                Ok(())
            });
        }
    }

    /// Waits until no pod has a key of a slot that another shard owns.
    #[track_caller]
    pub fn assert_no_key_is_doubled(&self) {
        let owners = self.owners();
        for shard in 0..items(&self.status()["shards"]).len() {
            let mut counts = redis::pipe();
            let foreign = owners.iter().enumerate().filter(|(_, owner)| **owner != shard as u64);
            foreign.for_each(|(slot, _)| _ = counts.cmd("CLUSTER").arg("COUNTKEYSINSLOT").arg(slot));
            for pod in self.pods_of(shard).iter().filter(|_| !counts.is_empty()) {
                eventually("the keys of other shards to be gone", || {
                    let left: u64 = counts.query::<Vec<u64>>(&mut self.try_admin(pod)?)?.iter().sum();
                    ensure!(left == 0, "{pod} has {left}");
                    Ok(())
                });
            }
        }
    }

    /// `valkey-cli --cluster COMMAND` or `redis-cli --cluster COMMAND`, as Larder's own user.
    fn cluster_cli(&self, mut tool: Command, command: &str) -> Command {
        let address = self.env.pod_address(&self.primary_of(0)).unwrap();
        tool.args(["--user", "larder-operator", "--cluster", command, &format!("{address}:6379")]);
        tool.env("REDISCLI_AUTH", self.env.secret_text(&format!("{}-system", self.base), "operator-password"));
        tool
    }

    #[track_caller]
    pub fn wait_resharded(&self) {
        wait_while_progressing("the resharding", || {
            let ready = self.condition("Ready")?;
            Ok((ready["status"] != "True").then(|| text(&ready["message"])))
        });
    }

    /// Asserts that the slots are spread evenly over this many shards, that each engine knows exactly the current pods,
    /// and that `valkey-cli --cluster check` passes.
    #[track_caller]
    pub fn assert_healthy(&self, shards: u64) {
        self.wait_resharded();
        let owners = self.owners();
        let counts =
            Vec::from_iter((0..shards).map(|shard| owners.iter().filter(|owner| **owner == shard).count() as u64));
        assert!(
            counts.iter().sum::<u64>() == 16384 && counts.iter().all(|it| it.abs_diff(16384 / shards) <= 1),
            "{counts:?}"
        );
        let pods = self.pod_instances();
        for pod in pods.keys() {
            let nodes: String = cmd("CLUSTER").arg("NODES").query(&mut self.admin(pod)).unwrap();
            // An outdated DNS record can leave a handshake, which the engine drops by itself.
            let known = nodes.lines().filter(|line| !line.contains("handshake")).count();
            assert!(known == pods.len() && !nodes.replace("nofailover", "").contains("fail"), "{pod} knows\n{nodes}");
        }
        let output = self.cluster_cli(Command::new("valkey-cli"), "check").output().unwrap();
        let verdict = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(
            output.status.success()
                && verdict.contains("All 16384 slots covered")
                && !verdict.contains("WARNING")
                && !verdict.contains("ERR"),
            "{verdict}"
        );
    }
}
