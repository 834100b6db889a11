//! The data is gone all the same.

use anyhow::ensure;
use larder_e2e::{RedisCluster, S3, TestEnv, eventually, operator, text};
use larder_lab::Run;
use serde_json::{Value, json};

#[test]
fn a_total_loss_is_reported_and_keeps_the_last_good_backup_until_it_is_acknowledged() {
    let env = TestEnv::shared();
    let s3 = S3::start(&env);
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 2}));
    cache.fill();
    let complete = || {
        let all = env.list("redisbackup", "").into_iter().filter(|backup| backup["status"]["phase"] == "Ready");
        Vec::from_iter(
            all.map(|backup| (text(&backup["metadata"]["name"]), backup["status"]["bytes"].as_u64().unwrap())),
        )
    };
    let has_data = |(_, bytes): &(String, u64)| *bytes > 5000;
    cache.change(json!({"backup": {"store": s3.store("backups"), "schedule": "*/3 * * * * *", "keep": 1}}));
    eventually("a backup", || complete().into_iter().find(has_data).ok_or(anyhow::anyhow!("there is none")));

    cache.kill_all_containers();
    let message = cache.wait_for_reason("DataLost", "AllCopiesLost");
    cache.wait_ready();
    let status = cache.status();
    assert!(message.contains(&text(&status["dataLoss"]["time"])), "{message}");
    assert_eq!(
        (&status["failovers"][0]["possibleLoss"], &status["failovers"][0]["epoch"]),
        (&json!("everything"), &json!(2))
    );
    assert!(env.list("event", "").iter().any(|event| event["reason"] == "DataLost" && event["type"] == "Warning"));
    let series = format!("larder_data_lost{{kind=\"RedisCluster\",namespace=\"{}\",name=\"shop\"}} 1", env.namespace);
    assert!(operator::metrics(&operator::leader()).unwrap().contains(&series));
    let shown = env.plugin(&["status", "shop"]).read().unwrap();
    assert!(shown.contains("Data lost: ") && shown.contains("MAY BE LOST"), "{shown}");

    let mut empty = std::collections::BTreeSet::new();
    eventually("three backups of the empty cache", || {
        empty.extend(complete().into_iter().filter(|backup| !has_data(backup)));
        ensure!(empty.len() >= 3);
        Ok(())
    });
    assert!(complete().iter().any(has_data), "the last good backup is gone");

    env.plugin(&["acknowledge", "shop"]).read().unwrap();
    assert_eq!(cache.condition("DataLost").unwrap()["status"], Value::from("False"));
    eventually("the old backup to expire", || {
        ensure!(!complete().iter().any(has_data));
        Ok(())
    });
}
