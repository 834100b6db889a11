use anyhow::{Context, ensure};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use larder_e2e::{RedisCluster, S3, TestEnv, eventually, text};
use redis::cmd;
use serde_json::{Value, json};

use super::{files, request, wait_for};

/// Makes a pod's engine spend this long on each key of a snapshot.
fn slow_down(cache: &RedisCluster, pod: &str, milliseconds: u32) {
    cmd("CONFIG").arg(&["SET", "rdb-key-save-delay"]).arg(milliseconds * 1000).exec(&mut cache.admin(pod)).unwrap();
}

fn scheduled(env: &TestEnv, phase: &str) -> Vec<Value> {
    let all = env.list("redisbackup", "cache.larder.dev/scheduled-by");
    all.into_iter().filter(|backup| backup["status"]["phase"] == phase).collect()
}

#[test]
#[ignore = "slow: it waits out the retries of an upload"]
fn retention_keeps_the_newest_complete_backups_when_the_server_dies_in_mid_upload() {
    let env = TestEnv::shared();
    let mut s3 = S3::start(&env);
    let cache =
        RedisCluster::ready(&env, "shop", json!({"replicas": 1, "backup": {"store": s3.store("backups"), "keep": 1}}));
    cache.fill_megabytes(60);
    request(&env, "by-hand", "shop", "Retain");
    let by_hand = wait_for(&env, "by-hand", "Complete");
    let newest = |other_than: &str| {
        eventually("a scheduled backup", || {
            let status = cache.status()["backup"].take();
            Ok(status["newest"].as_str().filter(|name| *name != other_than).context(status.clone())?.to_owned())
        })
    };
    let settle = || {
        // A schedule that never comes due. Removing it would also stop retention.
        cache.change(json!({"backup": {"schedule": "0 0 0 1 1 * 2100"}}));
        eventually("one scheduled backup to be left", || {
            let (all, status) = (env.list("redisbackup", ""), cache.status()["backup"].take());
            ensure!(
                all.len() == 2 && scheduled(&env, "Ready").len() == 1 && text(&status["next"]).starts_with("2100"),
                "{}",
                json!(all)
            );
            Ok(scheduled(&env, "Ready").remove(0))
        })
    };
    let every_few_seconds = json!({"backup": {"schedule": "*/4 * * * * *"}});
    cache.change(every_few_seconds.clone());
    newest(&newest(""));
    let good = settle();
    let complete = [files(&by_hand), files(&good["status"])].concat();
    assert_eq!(s3.files("backups"), complete);

    // The snapshot then takes a minute. It must, since the S3 server can take ten seconds to list the upload.
    slow_down(&cache, &cache.pod(0), 100);
    cache.change(every_few_seconds);
    eventually("a part of an upload", || s3.files(".uploads").pop().context("there is none"));
    s3.kill();
    assert!(cache.wait_for_reason("Degraded", "BackupFailing").contains("error"));
    cache.check_ready().unwrap();
    let (failed, status) = (scheduled(&env, "Failed").remove(0), cache.status()["backup"].take());
    assert!(text(&status["due"]) <= text(&failed["metadata"]["creationTimestamp"]), "{status} {failed}");
    assert_eq!((scheduled(&env, "Ready"), &status["newest"]), (vec![good.clone()], &good["metadata"]["name"]));
    cache.annotate("paused", Some("true"));
    cache.wait_for_reason("Progressing", "Paused");
    s3.restart();
    assert!(s3.files(&super::folder(&failed["status"])).is_empty() && s3.files("backups").starts_with(&complete));

    slow_down(&cache, &cache.pod(0), 0);
    cache.annotate("paused", None);
    newest(&text(&good["metadata"]["name"]));
    let last = settle();
    assert_eq!(s3.files("backups"), [files(&by_hand), files(&last["status"])].concat());
    cache.wait_for_reason("Degraded", "AsExpected");
}

#[test]
#[ignore = "slow: it waits out the pause before a retry"]
fn a_schedule_keeps_to_its_time_zone_and_a_failed_backup_is_tried_again_before_the_next() {
    let env = TestEnv::shared();
    let s3 = S3::start(&env);
    let put_keys = |secret: &[u8]| {
        let keys = json!({"AWS_ACCESS_KEY_ID": "tests", "AWS_SECRET_ACCESS_KEY": String::from_utf8_lossy(secret)});
        env.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": keys}));
    };
    let mut store = s3.store("backups");
    let right_key =
        env.secret(&text(&std::mem::replace(&mut store["secretName"], json!("keys"))), "AWS_SECRET_ACCESS_KEY");
    put_keys(b"another-key");
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 1, "backup": {"store": store}}));

    // Once a day, a few seconds from now. Nepal is 5:45 ahead of UTC all year.
    let due = Timestamp::from_second(Timestamp::now().as_second() + 8).unwrap();
    let schedule = (due + SignedDuration::from_mins(5 * 60 + 45)).strftime("%-S %-M %-H * * *").to_string();
    cache.change(json!({"backup": {"schedule": schedule, "timeZone": "Asia/Kathmandu"}}));
    let failed = eventually("the scheduled backup to fail", || scheduled(&env, "Failed").pop().context("none has"));
    assert_eq!(failed["metadata"]["name"], format!("shop-{}", due.strftime("%Y%m%d-%H%M%S")));
    assert!(cache.wait_for_reason("Degraded", "BackupFailing").contains("SignatureDoesNotMatch"));
    let tomorrow = json!((due + SignedDuration::from_hours(24)).to_string());
    let status = cache.status()["backup"].take();
    assert_eq!((&status["next"], &status["due"]), (&tomorrow, &json!(due.to_string())));

    put_keys(&right_key);
    let retried = eventually("the retry", || scheduled(&env, "Ready").pop().context("none is complete"));
    let created: Timestamp = text(&retried["metadata"]["creationTimestamp"]).parse().unwrap();
    assert!(due.duration_until(created) >= SignedDuration::from_secs(30), "{created}");
    assert_eq!(s3.files("backups"), files(&retried["status"]));
    cache.wait_for_reason("Degraded", "AsExpected");
    env.wait_for_field("rediscluster", "shop", "/status/backup/due", &tomorrow);
    assert_eq!(cache.status()["backup"]["next"], tomorrow);
}

#[test]
fn a_backup_waits_for_its_keys_and_moves_to_another_pod_when_its_own_is_deleted() {
    let env = TestEnv::shared();
    let s3 = S3::start(&env);
    request(&env, "early", "shop", "Retain");
    wait_for(&env, "early", "ClusterNotFound");
    let mut store = s3.store("backups");
    store["secretName"] = json!("wrong-keys");
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 2, "backup": {"store": store}}));
    wait_for(&env, "early", "StoreKeysUnavailable");
    let keys = json!({"AWS_ACCESS_KEY_ID": "tests", "AWS_SECRET_ACCESS_KEY": "another-key"});
    env.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "wrong-keys"}, "stringData": keys}));
    assert!(wait_for(&env, "early", "BackupFailed").to_string().contains("SignatureDoesNotMatch"));

    cache.reconfigure(json!({"backup": {"store": s3.store("backups")}}));
    cache.fill_megabytes(20);
    let replica = cache.replicas().remove(0);
    slow_down(&cache, &replica, 1000);
    request(&env, "moved", "shop", "Retain");
    eventually("the snapshot to begin", || {
        ensure!(cache.try_info(&replica, "rdb_bgsave_in_progress")? == "1");
        Ok(())
    });
    let first = wait_for(&env, "moved", "Uploading");
    env.kubectl(&["delete", "pod", &text(&first["pod"]), "--wait=false"]);
    let done = wait_for(&env, "moved", "Complete");
    assert!(done["podUid"] != first["podUid"] && done["bytes"].as_u64() > Some(20_000_000), "{done}");
    assert!(s3.files("backups").ends_with(&files(&done)));
}
