//! The source's Kubernetes cluster is lost, and returns.

use anyhow::ensure;
use larder_e2e::{RedisCluster, S3, TwoClusters, Writer, consistently, text};
use larder_lab::Run;
use redis::cmd;
use serde_json::json;

use super::{MEGABYTES, Traffic, assert_one_source, wait_until_refused};

#[test]
#[ignore = "it needs two labs"]
fn a_source_that_returns_after_a_forced_promotion_takes_no_write_and_keeps_its_data_until_it_rejoins() {
    let clusters = TwoClusters::connect();
    let s3 = S3::start(&clusters.sides[0]);
    RedisCluster::ready(&clusters.sides[0], "shop", json!({"storage": {"size": "1Gi"}})).fill_megabytes(MEGABYTES);
    let [old, new] = clusters.create_standby("shop");
    old.reconfigure(json!({"backup": {"store": s3.store("backups")}}));
    let writer = Writer::on_node(&old);
    writer.wait_for_writes();
    let copied = writer.history();
    writer.wait_for_writes();

    clusters.wan.set_cut(true).unwrap();
    new.wait_for_reason("StandbyInSync", "PeerUnreachable");
    let last_sync = text(&new.standby_status()["lastSyncTime"]);
    // The spec alone promotes nothing.
    new.change(json!({"standby": {"role": "Source"}}));
    assert!(new.wait_for_reason("Ready", "PromotionBlocked").contains(&last_sync));
    let refusal = clusters.plugin(1, &["promote", "shop"]).read().unwrap_err().to_string();
    assert!(refusal.contains(&format!("after {last_sync}")) && refusal.contains("--force"), "{refusal}");
    assert_eq!(new.standby_status()["role"], "Standby");
    clusters.plugin(1, &["promote", "shop", "--force"]).read().unwrap();
    assert!(new.wait_for_reason("DataLost", "StandbyPromoted").contains(&last_sync));
    new.wait_for_events("DataLost");
    new.wait_ready();
    new.env.inside(|| copied.assert_nothing_lost(&new));
    let new_writer = Writer::on_node(&new);
    let diverged = writer.finish();
    assert!(!new.env.inside(|| diverged.lost(&mut new.client()).is_empty()));

    // The old source starts from its volumes, with the link up and `role: Source` in its spec.
    let agents = Vec::from_iter(old.pod_instances().keys().map(|pod| old.agent(pod)));
    agents.iter().for_each(|agent| agent.freeze().unwrap());
    clusters.wan.set_cut(false).unwrap();
    let returned = Writer::expecting_refusals(&old);
    agents.iter().for_each(|agent| agent.kill().unwrap());
    assert!(old.wait_for_reason("Ready", "Diverged").contains("accept-source"));
    new.wait_for_reason("StandbyInSync", "PeerDiverged");
    wait_until_refused(|| Ok(cmd("SET").arg("a").arg(1).exec(&mut old.client())?), "NOREPLICAS");
    old.change(json!({"standby": {"role": "Standby"}}));
    consistently(5, "the old source keeps its data", || {
        ensure!(old.standby_status()["role"] == "Diverged" && diverged.lost(&mut old.client()).is_empty());
        Ok(())
    });
    assert!(returned.stop().acks.is_empty());
    assert!(clusters.plugin(0, &["rejoin", "shop"]).read().unwrap_err().to_string().contains("--replace-data"));
    old.env.plugin(&["backup", "shop", "--backup-name=diverged"]).read().unwrap();
    let saved = RedisCluster::ready(old.env, "saved", json!({"replicas": 1, "restore": {"backupName": "diverged"}}));
    diverged.assert_nothing_lost(&saved);
    saved.delete();

    clusters.plugin(0, &["rejoin", "shop", "--replace-data"]).read().unwrap();
    old.wait_in_sync_as("Standby");
    new.wait_in_sync_as("Source");
    let (mut traffic, back) = (Traffic::from_now(&clusters), Writer::expecting_refusals(&old));
    clusters.plugin_for_both(0, &["switch", "shop"]).read().unwrap();
    let (back, promoted) = (back.finish(), new_writer.stop());
    assert_one_source(&promoted, &back);
    promoted.assert_nothing_lost(&old);
    assert!(!diverged.lost(&mut old.client()).is_empty());
    new.wait_in_sync_as("Standby");
    traffic.assert_no_full_copy(1, "the switch back");
}
