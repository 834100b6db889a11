//! What happens to a pair of caches from day to day.

use anyhow::ensure;
use larder_e2e::{
    Dataset, RedisCluster, TwoClusters, WriteHistory, Writer, consistently, eventually, http_get, report,
};
use larder_lab::Run;
use redis::cmd;
use serde_json::json;

use super::{MEGABYTES, Traffic, assert_one_source, wait_until_refused};

fn wait_until_copied(standby: &RedisCluster, history: &WriteHistory) {
    eventually("every pod of the standby to have every write", || {
        for pod in standby.pod_instances().keys() {
            let missing = history.lost(&mut standby.env.inside(|| standby.try_admin(pod))?).len();
            ensure!(missing == 0, "{pod} lacks {missing}");
        }
        Ok(())
    });
}

#[test]
#[ignore = "it needs two labs"]
fn a_standby_goes_on_without_a_full_copy_when_either_side_or_the_link_fails() {
    let clusters = TwoClusters::connect();
    let source = RedisCluster::ready(&clusters.sides[0], "shop", json!({"tls": {"allowPlaintext": true}}));
    Dataset::write(&mut source.client());
    source.fill_megabytes(MEGABYTES);
    let pods = source.pod_instances();
    let [source, standby] = clusters.create_standby("shop");
    assert_eq!(source.pod_instances(), pods);
    let mut reader = standby.env.inside(|| standby.try_client(standby.env.service_address("shop-redis-ro"))).unwrap();
    Dataset::of(&mut reader).assert_same_as(&Dataset::of(&mut source.client()));
    wait_until_refused(|| Ok(cmd("SET").arg("a").arg(1).exec(&mut reader)?), "READONLY");
    let (mut client, primary) = (source.client(), source.primary());
    cmd("SET").arg("counted").arg(1).exec(&mut client).unwrap();
    assert_eq!(cmd("WAIT").arg(3).arg(1500).query(&mut client), Ok(2));
    assert_eq!(source.info(&primary, "connected_slaves"), "2");
    let follower = standby.env.pod_address(&standby.primary()).unwrap();
    let metrics = standby.env.inside(|| http_get((follower, 9121).into(), "/metrics")).unwrap();
    assert!(metrics.contains("larder_source_up 1") && metrics.contains("larder_source_lag_bytes"), "{metrics}");

    let (writer, mut traffic) = (Writer::on_node(&source), Traffic::from_now(&clusters));
    let mut check = |during: &str| {
        source.wait_in_sync_as("Source");
        standby.wait_in_sync_as("Standby");
        writer.wait_for_writes();
        wait_until_copied(&standby, &writer.history());
        traffic.assert_no_full_copy(1, during);
    };
    for cache in [&source, &standby] {
        let epoch = cache.epoch();
        cache.engine(&cache.primary()).kill().unwrap();
        cache.wait_recovered_from(epoch);
        check("a failover");
        cache.env.plugin(&["restart", "shop"]).read().unwrap();
        check("a rollout");
    }

    let before = writer.history();
    clusters.wan.set_cut(true).unwrap();
    standby.wait_for_reason("StandbyInSync", "PeerUnreachable");
    source.wait_for_reason("StandbyInSync", "PeerUnreachable");
    let status = standby.standby_status();
    assert!(status["lagSeconds"].as_u64() >= Some(2) && status["lastSyncTime"].is_string(), "{status}");
    // Even now, a replica of the standby can restart and copy its holder.
    standby.engine(&standby.replicas()[0]).kill().unwrap();
    standby.env.inside(|| standby.wait_recovered());
    source.check_ready().unwrap();
    let during = writer.history();
    assert_eq!(during.failures.len(), before.failures.len(), "{:?}", during.failures.last());
    report(&format!("with no link, the source took {} writes", during.acks.len() - before.acks.len()));
    clusters.wan.set_cut(false).unwrap();
    check("an outage of the link");

    let certificate = source.env.secret("shop-standby-link", "tls.crt");
    clusters.plugin_for_both(0, &["rotate", "shop"]).read().unwrap();
    assert_ne!(standby.env.secret("shop-standby-link", "tls.crt"), certificate);
    check("a rotation");
    check("the time after a rotation");
    writer.finish().assert_nothing_lost(&source);

    let writes = [&source, &standby].map(|cache| cache.env.operator_writes().len());
    consistently(10, "neither operator writes", || {
        ensure!([&source, &standby].map(|cache| cache.env.operator_writes().len()) == writes);
        Ok(())
    });
}

#[test]
#[ignore = "it needs two labs"]
fn a_switch_by_one_command_or_two_commits_loses_no_write_and_copies_nothing() {
    let clusters = TwoClusters::connect();
    let specs = [
        json!({"storage": {"size": "1Gi"}}),
        json!({"engine": "redis", "version": "8.8", "replicas": 2, "durability": "Async"}),
        json!({"engine": "redis", "version": "7.0", "replicas": 1}),
    ];
    for (name, spec) in ["gated", "async", "single"].into_iter().zip(specs) {
        RedisCluster::ready(&clusters.sides[0], name, spec).fill_megabytes(MEGABYTES);
        let caches = clusters.create_standby(name);
        let mut traffic = Traffic::from_now(&clusters);
        for (round, from) in [0, 1, 0].into_iter().enumerate() {
            let (source, standby) = (&caches[from], &caches[1 - from]);
            let (old, new) = (Writer::on_node(source), Writer::expecting_refusals(standby));
            if round == 0 {
                clusters.plugin_for_both(1, &["switch", name]).read().unwrap();
            } else {
                let mut commits = [(source, "Standby"), (standby, "Source")];
                commits.rotate_left(round - 1);
                commits[0].0.change(json!({"standby": {"role": commits[0].1}}));
                assert!(commits[0].0.wait_for_reason("StandbyInSync", "SwitchPending").contains("must change too"));
                old.wait_for_writes();
                commits[1].0.change(json!({"standby": {"role": commits[1].1}}));
            }
            standby.wait_in_sync_as("Source");
            source.wait_in_sync_as("Standby");
            let (new, old) = (new.finish(), old.stop());
            assert_one_source(&old, &new);
            standby.env.inside(|| old.assert_nothing_lost(standby));
            wait_until_copied(source, &new);
            traffic.assert_no_full_copy(1, "a switch");
        }
        for cache in &caches {
            assert_eq!(cache.condition("DataLost").unwrap()["status"], "False");
            assert_eq!(cache.standby_status()["term"], 4);
            cache.delete();
        }
    }
}
