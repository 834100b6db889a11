//! The arguments of `larder-agent redis`.

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use larder_protocol::{
    launch::env,
    wire::{PodRef, Settings},
};

const NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

#[derive(Clone, Debug, clap::Args)]
pub struct RedisArgs {
    /// The server to run
    #[arg(long, env = env::ENGINE)]
    pub engine: EngineKind,
    /// The pod's name
    #[arg(long, env = env::POD_NAME)]
    pub pod_name: String,
    /// The pod's UID
    #[arg(long, env = env::POD_UID)]
    pub pod_uid: String,
    /// The pod's IP address
    #[arg(long, env = env::POD_IP)]
    pub pod_ip: IpAddr,
    /// The name of the cluster's Lease, in the pod's namespace. A shard's Lease adds its number to this
    #[arg(long, env = env::LEASE)]
    pub lease: String,
    /// Run in cluster mode, as a pod of the shard with this number
    #[arg(long, env = env::SHARD)]
    pub shard: Option<u32>,
    /// A DNS name for all of the cluster's pods
    #[arg(long, env = env::PEERS)]
    pub peers: String,
    /// The revision of the template that the pod was created from
    #[arg(long, env = env::REVISION, default_value = "")]
    pub revision: String,
    /// The settings that the engine reads only at its start, as a JSON object of strings
    #[arg(long, env = env::CONFIG, default_value = "{}", value_parser = parse_config)]
    pub config: BTreeMap<String, String>,
    /// Persist the data in an append-only file
    #[arg(long, env = env::PERSISTENT)]
    pub persistent: bool,
    /// Let clients reach the engine directly, so that no reply waits for a replica
    #[arg(long = "async", env = env::ASYNC)]
    pub is_async: bool,
    /// The container's memory limit in bytes; 0 sets no maxmemory
    #[arg(long, env = env::MEMORY, default_value_t = 0)]
    pub memory: u64,
    /// The container's limit of ephemeral storage, in bytes
    #[arg(long, env = env::DISK_LIMIT)]
    pub disk_limit: Option<u64>,
    /// The size limit of the emptyDir for the data, in bytes
    #[arg(long, env = env::DATA_DIR_LIMIT)]
    pub data_dir_limit: Option<u64>,
    /// The pod's terminationGracePeriodSeconds
    #[arg(long, env = env::GRACE_SECONDS, default_value_t = 30)]
    pub grace_seconds: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum EngineKind {
    Valkey,
    Redis,
}

impl EngineKind {
    pub fn name(self) -> &'static str {
        if self == Self::Valkey { "valkey" } else { "redis" }
    }

    pub fn program(self, role: &str) -> String {
        format!("{}-{role}", self.name())
    }
}

impl RedisArgs {
    /// A pod or Secret that was copied from another namespace would make this pod join the original cluster.
    pub fn ensure_own_namespace(&self, of_secret: &str) -> anyhow::Result<()> {
        let Ok(own) = std::fs::read_to_string(NAMESPACE_FILE) else { return Ok(()) };
        let of_pod = self.peers.split('.').nth(1).unwrap_or_default();
        match [("system Secret", of_secret), ("pod", of_pod)].into_iter().find(|(_, namespace)| *namespace != own) {
            Some((what, other)) => {
                anyhow::bail!("this {what} is a copy from the namespace {other}; the operator will replace it")
            }
            None => Ok(()),
        }
    }

    pub fn pod(&self) -> PodRef {
        PodRef { name: self.pod_name.clone(), uid: self.pod_uid.clone(), address: self.pod_ip }
    }

    /// A group's Lease has the name of its StatefulSet.
    pub fn own_lease(&self) -> &str {
        self.pod_name.rsplit_once('-').unwrap_or_default().0
    }

    /// Shard 0 of a converted cluster has kept the names that it had before.
    pub fn lease_of(&self, shard: u32, settings: &Settings) -> String {
        let is_converted = shard == 0 && settings.pods.contains(&format!("{}-0", self.lease));
        if is_converted { self.lease.clone() } else { format!("{}-{shard}", self.lease) }
    }

    /// The shard's number, if it is part of the name of its Lease.
    pub fn shard_in_name(&self) -> Option<u32> {
        self.shard.filter(|_| self.own_lease() != self.lease)
    }

    /// The DNS name of a pod of this cluster.
    pub fn host_name(&self, pod: &str) -> String {
        format!("{pod}.{}", self.peers)
    }

    /// The DNS name that clients of a cluster with shards are given for a pod. Its address outlives the pod.
    pub fn announced_name(&self, pod: &str) -> String {
        self.host_name(&larder_protocol::launch::pod_service(&self.lease, pod))
    }

    /// The DNS name of a Service. The write Service has no suffix, and is named as the cluster's Lease is.
    pub fn service_name(&self, suffix: &str) -> String {
        format!("{}{suffix}.{}", self.lease, self.peers.split_once('.').unwrap_or_default().1)
    }

    /// The part of the grace period that may be spent waiting for a successor. The rest is for the engine to save.
    pub fn handover_time(&self) -> Duration {
        Duration::from_secs(self.grace_seconds) * 3 / 4
    }

    pub fn save_time(&self) -> Duration {
        Duration::from_secs(self.grace_seconds) / 5
    }
}

fn parse_config(text: &str) -> serde_json::Result<BTreeMap<String, String>> {
    serde_json::from_str(text)
}
