//! The operators that are compared: how each is started, and how it is asked for a cache.

use larder_e2e::{Resource, TestEnv, operator, text};
use larder_lab::{Daemon, Peer, Process, REGISTRY};
use serde_json::{Value, json};

pub const PASSWORD: &str = "benchmark";
/// Valkey, with the shell that the peers' probes need.
pub const IMAGE: &str = "valkey-with-shell:9.1";

#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    Larder,
    Peer(Peer),
}

pub struct RunningOperator {
    pub process: Process,
    _daemon: Option<Daemon>,
}

impl Contender {
    pub fn named(name: &str) -> Self {
        Peer::ALL.into_iter().find(|peer| peer.name() == name).map_or(Self::Larder, Self::Peer)
    }

    /// Larder is installed already.
    pub fn start(self, env: &TestEnv) -> RunningOperator {
        let Self::Peer(peer) = self else {
            let leader = text(&operator::leader()["metadata"]["name"]);
            let found = env.lab.pod_processes(operator::NAMESPACE, &leader, "larder-operator");
            return RunningOperator { process: found.unwrap().remove(0).process, _daemon: None };
        };
        let daemon = peer.start(&env.lab).unwrap();
        RunningOperator { process: daemon.process().unwrap(), _daemon: Some(daemon) }
    }

    pub fn account(self) -> &'static str {
        if self == Self::Larder { operator::ACCOUNT } else { Peer::ACCOUNT }
    }

    /// Admits the peers' pods, which do not pass the `restricted` level, and has the password for those that take one.
    pub fn namespace() -> TestEnv {
        let env = TestEnv::unlocked();
        env.kubectl(&["label", "namespace", &env.namespace, "pod-security.kubernetes.io/enforce-"]);
        env.put_secret("password", "password", PASSWORD.as_bytes());
        env
    }

    /// Three engines, with the operator's defaults wherever the lab allows. A change of `memory` rolls the pods out.
    pub fn manifest(self, name: &str, memory: &str) -> Value {
        let (image, resources) = (format!("{REGISTRY}/{IMAGE}"), json!({"requests": {"memory": memory}}));
        let of_peer = |version: &str, kind: &str, spec: Value| {
            let metadata = json!({"name": name, "labels": {Peer::GROUP_LABEL: Peer::GROUP}});
            json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})
        };
        match self {
            Self::Larder => Resource::manifest("RedisCluster", name, json!({"resources": resources})),
            Self::Peer(Peer::Freshworks) => {
                let (redis, auth) =
                    (json!({"image": image, "resources": resources}), json!({"secretPath": "password"}));
                let spec = json!({"redis": redis, "sentinel": {"image": image}, "auth": auth});
                of_peer("databases.spotahome.com/v1", "RedisFailover", spec)
            }
            Self::Peer(Peer::ValkeyOperator) => {
                let mut spec = json!({"shards": 1, "replicas": 2, "image": image, "resources": resources});
                spec["exporter"] = json!({"enabled": false});
                of_peer("valkey.io/v1alpha1", "ValkeyCluster", spec)
            }
            Self::Peer(Peer::Opstree) => {
                let spec = json!({"clusterSize": 3, "kubernetesConfig": {"image": image, "resources": resources}});
                of_peer("redis.redis.opstreelabs.in/v1beta2", "RedisReplication", spec)
            }
        }
    }
}
