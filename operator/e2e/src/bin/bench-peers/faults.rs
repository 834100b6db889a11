//! The time to a new cache's first write, and how long writes stop and how many are lost when its primary goes.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use larder_e2e::{Writer, crane, eventually, node_number, table::without_target, text};
use larder_lab::{REGISTRY, wait_for};
use serde_json::Value;

use crate::{
    cache::Cache,
    contender::{Contender, IMAGE},
};

const LIMIT: Duration = Duration::from_secs(600);
const CUT: Duration = Duration::from_secs(15);
/// Sentinels hear of a replica within 10 s, and hold a failover back for 20 s after the last one.
const REST: Duration = Duration::from_secs(20);

pub fn measure(contender: Contender, rounds: usize) {
    let shell = tempfile::NamedTempFile::new().unwrap();
    let (shell_path, image) = (shell.path().to_str().unwrap(), |name| format!("{REGISTRY}/{name}"));
    crane(&["export", &image("busybox:1"), shell_path]);
    crane(&["append", "--base", &image("valkey:9.1"), "--new_layer", shell_path, "--new_tag", &image(IMAGE)]);
    let home = Contender::namespace();
    let _operator = contender.start(&home);
    sleep(Duration::from_secs(5));
    for _ in 0..rounds {
        let env = Contender::namespace();
        let (cache, started) = (Cache { env: &env, contender }, Instant::now());
        cache.apply("64Mi");
        let writer = cache.writer(None);
        let first = eventually("the first write", || writer.history().acks.first().cloned().context("there is none"));
        without_target("Time to the first write", (first.answered - started).as_secs_f64(), "s");
        drop(writer);

        disturb(&cache, "A crash of the primary's engine", |primary| {
            let (pod, lab) = (text(&primary["metadata"]["name"]), &env.lab);
            let engines = ["valkey-server", "redis-server"].map(|it| lab.pod_processes(&env.namespace, &pod, it));
            engines.into_iter().flat_map(Result::unwrap).next().expect("an engine").process.kill().unwrap();
            sleep(CUT);
        });
        disturb(&cache, "A rollout", |_| {
            let uids =
                || cache.engine_pods().map(|pods| Vec::from_iter(pods.iter().map(|it| text(&it["metadata"]["uid"]))));
            let old = uids().unwrap();
            cache.apply("96Mi");
            let check = || {
                sleep(Duration::from_secs(1));
                ensure!(!uids()?.iter().any(|uid| old.contains(uid)), "an old pod is left");
                Ok(())
            };
            wait_for("the rollout", LIMIT, check).unwrap();
        });
        disturb(&cache, "A cut of the primary's node", |primary| env.cut_for(node_number(primary), CUT));
    }
}

/// One writer is on the primary's node, and one is not. The gap is the second's, and lost writes are those of both.
fn disturb(cache: &Cache, name: &str, fault: impl FnOnce(&Value)) {
    let settled = || {
        let check = || {
            sleep(Duration::from_secs(1));
            cache.settled_primary()
        };
        wait_for("the cache to settle", LIMIT, check).unwrap()
    };
    settled();
    sleep(REST);
    let (primary, _) = settled();
    let writers = [Some(node_number(&primary)), None].map(|node| cache.writer(node));
    writers.iter().for_each(Writer::wait_for_writes);
    fault(&primary);
    settled();
    let histories = writers.map(Writer::finish);
    let (_, mut engine) = settled();
    let lost: usize = histories.iter().map(|history| history.lost(&mut engine).len()).sum();
    without_target(&format!("{name}: the gap in writes"), histories[1].longest_gap().as_secs_f64(), "s");
    without_target(&format!("{name}: acknowledged writes lost"), lost as f64, "");
}
