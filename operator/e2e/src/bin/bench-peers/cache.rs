//! One running cache of any contender, as its clients see it.

use std::{
    net::{IpAddr, SocketAddr, ToSocketAddrs},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use larder_e2e::{TestEnv, Writer, WriterOptions, api, connect, eventually, items, text};
use larder_lab::Peer;
use redis::{Connection, cluster::ClusterClient, cmd};
use serde_json::{Value, json};

use crate::contender::{Contender, PASSWORD};

const NAME: &str = "shop";
/// It puts all keys into one shard.
const TAG: &str = "{a}";
const VALKEY_OPERATOR: Contender = Contender::Peer(Peer::ValkeyOperator);
const FRESHWORKS: Contender = Contender::Peer(Peer::Freshworks);
const TIMEOUT: Duration = Duration::from_millis(500);

pub struct Cache<'a> {
    pub env: &'a TestEnv,
    pub contender: Contender,
}

fn resolve(host: &str, port: u16) -> Result<SocketAddr> {
    (host, port).to_socket_addrs()?.next().context("the name has no address")
}

/// Asks a Sentinel behind their Service, and checks the role, as client libraries do.
fn dial_through_sentinel(service: SocketAddr) -> Result<Connection> {
    let mut sentinel = connect(service, "default", b"any", TIMEOUT)?;
    let (host, port): (String, u16) =
        cmd("SENTINEL").arg(&["get-master-addr-by-name", "mymaster"]).query(&mut sentinel)?;
    let mut primary = connect(resolve(&host, port)?, "default", PASSWORD.as_bytes(), TIMEOUT)?;
    ensure!(cmd("INFO").arg("replication").query::<String>(&mut primary)?.contains("role:master"));
    Ok(primary)
}

impl Cache<'_> {
    pub fn apply(&self, memory: &str) {
        let mut manifest = self.contender.manifest(NAME, memory);
        if self.contender == VALKEY_OPERATOR {
            // The layout of its own sample. The engines elect, which takes a majority of three primaries.
            (manifest["spec"]["shards"], manifest["spec"]["replicas"]) = (json!(3), json!(1));
        }
        eventually("the manifest to be accepted", || api::apply(&self.env.namespace, &manifest, false));
    }

    fn password(&self) -> Vec<u8> {
        if self.contender == Contender::Larder { self.env.secret("shop-redis", "password") } else { PASSWORD.into() }
    }

    /// Returns at once, or as soon as the cache has its Service. After any error, the writer reconnects.
    pub fn writer(&self, node: Option<u8>) -> Writer {
        let options = WriterOptions { node, is_early: true, keeps_connection: false, ..WriterOptions::default() };
        let service = |name| eventually("the Service", || self.env.try_get("service", name));
        let address = |name, port| resolve(&text(&service(name)["spec"]["clusterIP"]), port).unwrap();
        match self.contender {
            VALKEY_OPERATOR => {
                let seeds = [format!("redis://valkey-shop.{}.svc.cluster.local", self.env.namespace)];
                let client = ClusterClient::builder(seeds).connection_timeout(TIMEOUT).response_timeout(TIMEOUT);
                let client = client.min_retry_wait(10).max_retry_wait(200).build().unwrap();
                Writer::with_cluster_client(&self.env.lab, options, TAG, client)
            }
            FRESHWORKS => {
                let sentinels = address("rfs-shop", 26379);
                Writer::with_connector(&self.env.lab, options, move || dial_through_sentinel(sentinels))
            }
            _ => {
                eventually("the Secret", || self.env.try_get("secret", "shop-redis"));
                let (primary, password) = (address("shop-redis", 6379), self.password());
                Writer::with_connector(&self.env.lab, options, move || connect(primary, "default", &password, TIMEOUT))
            }
        }
    }

    /// The pods with an engine, without those that are Sentinels.
    pub fn engine_pods(&self) -> Result<Vec<Value>> {
        api::list(&self.env.namespace, "pod", "app.kubernetes.io/component!=sentinel")
    }

    /// The pod whose engine takes the writers' keys, and a connection to it, once all pods are ready and in sync.
    pub fn settled_primary(&self) -> Result<(Value, Connection)> {
        let (engines, replicas) = if self.contender == VALKEY_OPERATOR { (6, 1) } else { (3, 2) };
        let is_ready = |pod: &Value| {
            let is_true = |it: &Value| it["type"] == "Ready" && it["status"] == "True";
            items(&pod["status"]["conditions"]).iter().any(is_true) && pod["metadata"]["deletionTimestamp"].is_null()
        };
        let pods = self.engine_pods()?;
        ensure!(pods.len() == engines, "there are {} engines", pods.len());
        ensure!(api::list(&self.env.namespace, "pod", "")?.iter().all(is_ready), "a pod is not ready");
        let as_primary = |pod: Value| -> Result<_> {
            let address: IpAddr = text(&pod["status"]["podIP"]).parse()?;
            let mut engine = connect((address, 6379).into(), "default", &self.password(), TIMEOUT * 20)?;
            // Another shard's engine answers with MOVED.
            cmd("EXISTS").arg(TAG).exec(&mut engine)?;
            let info: String = cmd("INFO").arg("replication").query(&mut engine)?;
            ensure!(info.contains("role:master") && info.matches("state=online").count() == replicas);
            Ok((pod, engine))
        };
        pods.into_iter().find_map(|pod| as_primary(pod).ok()).context("no primary has all its replicas")
    }
}
