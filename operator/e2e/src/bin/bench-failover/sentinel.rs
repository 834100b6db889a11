//! Sentinel's cases: three Valkey pods, each with a Sentinel beside it and `down-after-milliseconds` at 5 s.

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use larder_e2e::{
    TestEnv, Writer, WriterOptions, connect, eventually,
    plain_pod::{self, container},
};
use redis::{Connection, cmd};
use serde_json::json;

use crate::{CUT, Case, Round, WRITER};

const NAME: &str = "mymaster";
const FAILOVER_TIMEOUT: Duration = Duration::from_secs(5);

fn open(address: IpAddr, port: u16) -> Result<Connection> {
    // With no password set, the default user takes any.
    connect((address, port).into(), "default", b"any", WRITER.timeout)
}

fn ask_for_primary(sentinel: IpAddr) -> Result<IpAddr> {
    let (address, _): (String, u16) =
        cmd("SENTINEL").arg(&["get-master-addr-by-name", NAME]).query(&mut open(sentinel, 26379)?)?;
    Ok(address.parse()?)
}

/// Finds the primary as client libraries do: a Sentinel that fails goes to the end of the list, and the server's role
/// is checked.
fn dial(sentinels: &mut [IpAddr]) -> Result<Connection> {
    let primary = ask_for_primary(sentinels[0]).inspect_err(|_| sentinels.rotate_left(1))?;
    let mut connection = open(primary, 6379)?;
    ensure!(cmd("INFO").arg("replication").query::<String>(&mut connection)?.contains("role:master"));
    Ok(connection)
}

fn deploy(env: &TestEnv) -> Vec<IpAddr> {
    let spec = |node: u8| {
        json!({
            "nodeName": format!("node{node}"),
            "initContainers": [container("config", "busybox:1", &["sh", "-c", "echo protected-mode no >sentinel.conf"])],
            "containers": [
                container("valkey", "valkey:9.1", &["valkey-server", "--protected-mode", "no", "--save", "", "--repl-diskless-sync-delay", "0"]),
                container("sentinel", "valkey:9.1", &["valkey-server", "/data/sentinel.conf", "--sentinel"]),
            ],
        })
    };
    let pods = larder_lab::NODES.map(|node| {
        let name = format!("sentinel-{node}");
        eventually("the namespace's account", || env.try_apply(&plain_pod::manifest(&name, spec(node))));
        eventually("the pod", || {
            env.pod_address(&name).and_then(|address| open(address, 6379).and(open(address, 26379)).map(|_| address))
        })
    });
    let first = pods[0].to_string();
    for (index, pod) in pods.into_iter().enumerate() {
        if index > 0 {
            cmd("REPLICAOF").arg(&first).arg(6379).exec(&mut open(pod, 6379).unwrap()).unwrap();
        }
    }
    for pod in pods {
        let mut sentinel = open(pod, 26379).unwrap();
        cmd("SENTINEL").arg(&["monitor", NAME, &first, "6379", "2"]).exec(&mut sentinel).unwrap();
        let timeout = FAILOVER_TIMEOUT.as_millis().to_string();
        cmd("SENTINEL")
            .arg(&["set", NAME, "down-after-milliseconds", "5000", "failover-timeout", &timeout])
            .exec(&mut sentinel)
            .unwrap();
    }
    pods.into()
}

/// The primary, once every Sentinel agrees on it, knows the others, and sees both replicas in sync.
fn settled(pods: &[IpAddr]) -> Result<IpAddr> {
    let primary = ask_for_primary(pods[0])?;
    for pod in pods {
        let mut sentinel = open(*pod, 26379)?;
        let mut list =
            |question| cmd("SENTINEL").arg(&[question, NAME]).query::<Vec<BTreeMap<String, String>>>(&mut sentinel);
        let in_sync =
            list("replicas")?.iter().filter(|it| it["flags"] == "slave" && it["master-link-status"] == "ok").count();
        ensure!(ask_for_primary(*pod)? == primary && in_sync == 2 && list("sentinels")?.len() == 2);
    }
    Ok(primary)
}

pub fn cases(rounds: usize) -> [Case; 2] {
    let env = TestEnv::exclusive();
    let pods = deploy(&env);
    let round = |fault: &dyn Fn(u8)| {
        let old = eventually("Sentinel to settle", || settled(&pods));
        let node = pods.iter().position(|pod| *pod == old).unwrap();
        cmd("FLUSHALL").exec(&mut open(old, 6379).unwrap()).unwrap();
        // Sentinel holds back a failover for twice its timeout after the last one.
        std::thread::sleep(FAILOVER_TIMEOUT * 2);
        // The remote writer starts with a Sentinel that the fault does not touch, which is Sentinel's best case.
        let writers = [(Some(node as u8 + 1), node), (None, (node + 1) % 3)].map(|(on, first)| {
            let mut sentinels = pods.clone();
            sentinels.rotate_left(first);
            Writer::with_connector(&env.lab, WriterOptions { node: on, ..WRITER }, move || dial(&mut sentinels))
        });
        fault(node as u8 + 1);
        let new =
            eventually("a new primary", || Some(settled(&pods)?).filter(|new| *new != old).context("it is the same"));
        Round::evaluate(writers, || connect((new, 6379).into(), "default", b"any", CUT).unwrap())
    };
    let coordinate = |node: u8| {
        cmd("SENTINEL")
            .arg(&["failover", NAME, "coordinated"])
            .exec(&mut open(pods[node as usize % 3], 26379).unwrap())
            .unwrap()
    };
    let cut = |node: u8| {
        env.lab.cut(node).unwrap();
        std::thread::sleep(CUT);
        // After a split vote, Sentinel needs longer.
        let (old, other) = (pods[node as usize - 1], pods[node as usize % 3]);
        eventually("Sentinel to fail over", || (ask_for_primary(other)? != old).then_some(()).context("it has not"));
        env.lab.heal(node).unwrap();
    };
    [
        Case::measure("Sentinel: coordinated failover", rounds, |_| round(&coordinate)),
        Case::measure("Sentinel: node cut off", rounds, |_| round(&cut)),
    ]
}
