//! The engines' own failover: three shards of two plain Valkey pods, with a node timeout of 5 s.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use larder_e2e::{
    TestEnv, Writer, WriterOptions, connect, eventually,
    plain_pod::{self, container},
};
use larder_lab::NODES;
use redis::{Connection, cluster::ClusterClient, cmd};
use serde_json::json;

use crate::{CUT, Case, Round, WRITER};

/// Its slot is in the first shard.
const TAG: &str = "{b}";

fn open(address: IpAddr) -> Result<Connection> {
    // With no password set, the default user takes any.
    connect((address, 6379).into(), "default", b"any", CUT)
}

/// The first three are the primaries. Each has its replica on the next node.
fn deploy(env: &TestEnv) -> Vec<(u8, IpAddr)> {
    let command = "valkey-server --protected-mode no --repl-diskless-sync-delay 0 --cluster-enabled yes --cluster-node-timeout 5000";
    let start = |(index, node): (usize, &u8)| {
        let (name, engine) =
            (format!("engine-{index}"), container("valkey", "valkey:9.1", &Vec::from_iter(command.split(' '))));
        let spec = json!({"nodeName": format!("node{node}"), "containers": [engine]});
        eventually("the namespace's account", || env.try_apply(&plain_pod::manifest(&name, spec.clone())));
        (*node, eventually("the pod", || env.pod_address(&name).and_then(|address| open(address).map(|_| address))))
    };
    let pods = Vec::from_iter(NODES.iter().chain(NODES.iter().cycle().skip(1).take(3)).enumerate().map(start));
    for (_, address) in &pods[1..] {
        cmd("CLUSTER").arg("MEET").arg(address.to_string()).arg(6379).exec(&mut open(pods[0].1).unwrap()).unwrap();
    }
    for (shard, slots) in [[0, 5460], [5461, 10922], [10923, 16383]].iter().enumerate() {
        let mut primary = open(pods[shard].1).unwrap();
        cmd("CLUSTER").arg("ADDSLOTSRANGE").arg(slots).exec(&mut primary).unwrap();
        let id: String = cmd("CLUSTER").arg("MYID").query(&mut primary).unwrap();
        eventually("a replica", || Ok(cmd("CLUSTER").arg("REPLICATE").arg(&id).exec(&mut open(pods[shard + 3].1)?)?));
    }
    pods
}

/// The node of the first shard's primary, once all engines agree and each replica is in sync.
fn settled(pods: &[(u8, IpAddr)]) -> Result<u8> {
    let mut primaries = Vec::new();
    for (index, (node, address)) in pods.iter().enumerate() {
        let nodes: String = cmd("CLUSTER").arg("NODES").query(&mut open(*address)?)?;
        let info: String = cmd("INFO").arg("replication").query(&mut open(*address)?)?;
        ensure!(nodes.matches("slave").count() == 3 && !nodes.contains("fail") && !info.contains("link_status:down"));
        primaries.extend((index % 3 == 0 && info.contains("role:master")).then_some(*node));
    }
    primaries.pop().filter(|_| primaries.is_empty()).context("the first shard does not have one primary")
}

pub fn cut(rounds: usize) -> Case {
    let env = TestEnv::exclusive();
    let pods = deploy(&env);
    Case::measure("The engines alone: node cut off, 3 shards", rounds, |_| {
        let old = eventually("the engines to settle", || settled(&pods));
        // The engines hold back an election for two node timeouts after the last one.
        std::thread::sleep(CUT);
        // The client starts from a node that the fault does not touch, which is the engines' best case.
        let seed = pods.iter().find(|(node, _)| *node != old).unwrap().1;
        let builder = ClusterClient::builder([format!("redis://{seed}")]).min_retry_wait(10).max_retry_wait(200);
        let client = builder.connection_timeout(WRITER.timeout).response_timeout(WRITER.timeout).build().unwrap();
        let writers = [Some(old), None]
            .map(|node| Writer::with_cluster_client(&env.lab, WriterOptions { node, ..WRITER }, TAG, client.clone()));
        env.cut_for(old, CUT);
        eventually("the engines to settle", || settled(&pods));
        Round::evaluate_shards(writers, || eventually("a connection", || Ok(client.get_connection()?)))
    })
}
