use anyhow::ensure;
use larder_e2e::{RedisCluster, S3, World, eventually, text};
use serde_json::json;

use super::{files, request, wait_for};

#[track_caller]
fn wait_until_gone(world: &World, kind: &str, name: &str) {
    eventually(&format!("{kind} {name} to go"), || {
        let left = world.list(kind, "").into_iter().find(|object| object["metadata"]["name"] == name);
        ensure!(left.is_none(), "{}", json!(left));
        Ok(())
    });
}

#[test]
#[ignore = "slow: four backups and a restore"]
fn a_last_backup_comes_before_the_deletion_and_files_go_only_where_asked() {
    let world = World::shared();
    let s3 = S3::start(&world);
    let store = s3.store_over_tls("$(AWS_ACCESS_KEY_ID)");
    let cache = RedisCluster::ready(&world, "shop", json!({"replicas": 2, "backup": {"store": store}}));
    let [kept, ..] = [("kept", "Retain"), ("by-agent", "Delete"), ("by-pod", "Delete")].map(|(name, fate)| {
        request(&world, name, "shop", fate);
        wait_for(&world, name, "Complete")
    });
    assert!(
        [cache.try_get().unwrap(), world.get("redisbackup", "kept")]
            .iter()
            .all(|it| it["metadata"]["finalizers"].is_null())
    );
    world.kubectl(&["delete", "redisbackup", "kept", "by-agent", "--timeout=120s"]);

    cache.reconfigure(json!({"backup": {"beforeDeletion": true}}));
    cache.fill();
    cache.delete();
    assert!(cache.wait_for_events("LastBackup")[0].starts_with("Terminating"));
    world.kubectl(&["delete", "redisbackup", "by-pod", "--timeout=120s"]);
    let last = world.list("redisbackup", "").remove(0);
    assert_eq!(s3.files("$(AWS_ACCESS_KEY_ID)"), [files(&kept), files(&last["status"])].concat());
    let restore = json!({"backupName": last["metadata"]["name"]});
    RedisCluster::ready(&world, "shop", json!({"replicas": 1, "restore": restore})).assert_filled();
}

#[test]
#[ignore = "slow: it waits out retries"]
fn a_deletion_that_cannot_finish_says_why_and_has_a_way_out() {
    let world = World::shared();
    let mut s3 = S3::start(&world);
    let spec = json!({"replicas": 1, "backup": {"store": s3.store("backups"), "beforeDeletion": true}});
    let caches = ["shop", "other"].map(|name| RedisCluster::create(&world, name, spec.clone()));
    for cache in &caches {
        cache.wait_ready();
        request(&world, &cache.name, "other", "Delete");
        wait_for(&world, &cache.name, "Complete");
    }
    let take_the_way_out = |cache: &RedisCluster, cause: &str| {
        eventually(cause, || {
            let said = [
                cache.wait_for_reason("Ready", "LastBackupFailing"),
                text(&wait_for(&world, &cache.name, "FilesNotRemoved")["conditions"][0]["message"]),
            ];
            ensure!(said[0].contains("beforeDeletion") && said[1].contains("whenDeleted"), "{said:?}");
            ensure!(said[0].contains(cause) && cache.status()["phase"] == "Terminating", "{said:?}");
            Ok(())
        });
        cache.change(json!({"backup": {"beforeDeletion": false}}));
        world.patch("redisbackup", &cache.name, json!({"spec": {"whenDeleted": "Retain"}}));
        ["rediscluster", "redisbackup"].into_iter().for_each(|kind| wait_until_gone(&world, kind, &cache.name));
    };

    s3.kill();
    world.kubectl(&["delete", "rediscluster/shop", "redisbackup/shop", "--wait=false"]);
    take_the_way_out(&caches[0], "Connection refused");
    world.kubectl(&["delete", "namespace", &world.namespace, "--wait=false"]);
    take_the_way_out(&caches[1], "being terminated");
    world.kubectl(&["wait", "--for=delete", "namespace", &world.namespace, "--timeout=170s"]);
}
