use anyhow::ensure;
use larder_e2e::{RedisCluster, S3, TestEnv, eventually, text};
use serde_json::json;

use super::{files, request, wait_for};

#[track_caller]
fn wait_until_gone(env: &TestEnv, kind: &str, name: &str) {
    eventually(&format!("{kind} {name} to go"), || {
        let left = env.list(kind, "").into_iter().find(|object| object["metadata"]["name"] == name);
        ensure!(left.is_none(), "{}", json!(left));
        Ok(())
    });
}

#[test]
#[ignore = "slow: four backups and a restore"]
fn a_last_backup_comes_before_the_deletion_and_files_go_only_where_asked() {
    let env = TestEnv::shared();
    let s3 = S3::start(&env);
    let store = s3.store_over_tls("$(AWS_ACCESS_KEY_ID)");
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 2, "backup": {"store": store}}));
    let [kept, ..] = [("kept", "Retain"), ("by-agent", "Delete"), ("by-pod", "Delete")].map(|(name, policy)| {
        request(&env, name, "shop", policy);
        wait_for(&env, name, "Complete")
    });
    assert!(
        [cache.try_get().unwrap(), env.get("redisbackup", "kept")]
            .iter()
            .all(|it| it["metadata"]["finalizers"].is_null())
    );
    env.kubectl(&["delete", "redisbackup", "kept", "by-agent", "--timeout=120s"]);

    cache.reconfigure(json!({"backup": {"beforeDeletion": true}}));
    cache.fill();
    cache.delete();
    assert!(cache.wait_for_events("LastBackup")[0].starts_with("Terminating"));
    env.kubectl(&["delete", "redisbackup", "by-pod", "--timeout=120s"]);
    let last = env.list("redisbackup", "").remove(0);
    assert_eq!(s3.files("$(AWS_ACCESS_KEY_ID)"), [files(&kept), files(&last["status"])].concat());
    let restore = json!({"backupName": last["metadata"]["name"]});
    RedisCluster::ready(&env, "shop", json!({"replicas": 1, "restore": restore})).assert_filled();
}

#[test]
#[ignore = "slow: it waits out retries"]
fn a_deletion_that_cannot_finish_says_why_and_has_a_way_out() {
    let env = TestEnv::shared();
    let mut s3 = S3::start(&env);
    let spec = json!({"replicas": 1, "backup": {"store": s3.store("backups"), "beforeDeletion": true}});
    let caches = ["shop", "other"].map(|name| RedisCluster::create(&env, name, spec.clone()));
    for cache in &caches {
        cache.wait_ready();
        request(&env, &cache.name, "other", "Delete");
        wait_for(&env, &cache.name, "Complete");
    }
    let unblock_deletion = |cache: &RedisCluster, cause: &str| {
        eventually(cause, || {
            let said = [
                cache.wait_for_reason("Ready", "LastBackupFailing"),
                text(&wait_for(&env, &cache.name, "FilesNotRemoved")["conditions"][0]["message"]),
            ];
            ensure!(said[0].contains("beforeDeletion") && said[1].contains("whenDeleted"), "{said:?}");
            ensure!(said[0].contains(cause) && cache.status()["phase"] == "Terminating", "{said:?}");
            Ok(())
        });
        cache.change(json!({"backup": {"beforeDeletion": false}}));
        env.patch("redisbackup", &cache.name, json!({"spec": {"whenDeleted": "Retain"}}));
        ["rediscluster", "redisbackup"].into_iter().for_each(|kind| wait_until_gone(&env, kind, &cache.name));
    };

    s3.kill();
    env.kubectl(&["delete", "rediscluster/shop", "redisbackup/shop", "--wait=false"]);
    unblock_deletion(&caches[0], "Connection refused");
    env.kubectl(&["delete", "namespace", &env.namespace, "--wait=false"]);
    unblock_deletion(&caches[1], "being terminated");
    env.kubectl(&["wait", "--for=delete", "namespace", &env.namespace, "--timeout=170s"]);
}

#[test]
#[ignore = "slow: two backups and a restore"]
fn the_last_backup_is_taken_under_foreground_deletion_and_orphans_stay() {
    let env = TestEnv::shared();
    let s3 = S3::start(&env);
    let spec = json!({"replicas": 2, "backup": {"store": s3.store("backups"), "beforeDeletion": true}});
    let [cache, orphaned] = ["shop", "orphaned"].map(|name| RedisCluster::create(&env, name, spec.clone()));
    [&cache, &orphaned].into_iter().for_each(|cache| cache.wait_ready());
    cache.fill();
    // The snapshot then takes ten seconds, which is longer than a pod of a deleted cluster stays.
    for pod in cache.pod_instances().keys() {
        redis::cmd("CONFIG").arg(&["SET", "rdb-key-save-delay", "10000"]).exec(&mut cache.admin(pod)).unwrap();
    }
    env.kubectl(&["delete", &cache.id(), "--cascade=foreground", "--timeout=120s"]);
    eventually("the children to go", || {
        ensure!(cache.children().is_empty(), "{:?} are left", cache.children());
        Ok(())
    });
    let restore = json!({"backupName": env.list("redisbackup", "")[0]["metadata"]["name"]});
    RedisCluster::ready(&env, "copy", json!({"replicas": 1, "restore": restore})).assert_filled();

    let (children, pods) = (orphaned.children().len(), orphaned.pod_instances());
    env.kubectl(&["delete", &orphaned.id(), "--cascade=orphan", "--timeout=120s"]);
    eventually("only the hold to go", || {
        ensure!(orphaned.children().len() == children - 1);
        ensure!(env.get("statefulset", &orphaned.base)["metadata"]["ownerReferences"].is_null());
        Ok(())
    });
    assert_eq!(orphaned.pod_instances(), pods);
}
