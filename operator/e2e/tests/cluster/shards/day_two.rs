use std::time::Duration;

use anyhow::ensure;
use larder_e2e::{
    RedisCluster, S3, ShardedCluster, ShardedDataset, TestEnv, consistently, eventually, http_get, items, text,
};
use larder_lab::Run;
use redis::cmd;
use serde_json::{Value, json};

use super::{SHORT_TIMEOUT, wait_until_resharding};
use crate::tls::TlsClient;

#[test]
#[ignore = "slow: it restarts every pod twice"]
fn a_switchover_an_upgrade_that_adds_volumes_and_a_change_of_replicas_lose_nothing() {
    let env = TestEnv::shared();
    let cache = ShardedCluster::ready(&env, "shop", json!({"version": "9.0", "shards": 3, "replicas": 2}));
    let (dataset, writer) = (ShardedDataset::write(&mut cache.client(), 6000), cache.writer(SHORT_TIMEOUT, ""));
    let said = env.plugin(&["switchover", "shop", "--to", &cache.replica_of(1)]).read().unwrap();
    assert!(said.contains("Done"), "{said}");
    // Spreading the primaries may have caused earlier ones.
    eventually("the handover's Event", || {
        ensure!(cache.wait_for_events("HandedOver").iter().any(|event| event.contains("of shard 1")));
        Ok(())
    });
    cache.wait_ready();

    let pods = cache.pod_instances();
    cache.change(json!({"version": "9.1", "storage": {"size": "1Gi"}}));
    cache.wait_replaced(&pods);
    for replicas in [3, 1] {
        env.kubectl(&["scale", &cache.id(), &format!("--replicas={replicas}")]);
        cache.assert_healthy(3);
        assert_eq!((cache.pods().len(), &cache.status()["replicas"]), (replicas * 3, &json!(replicas)));
    }
    cache.assert_nothing_lost(&writer.finish());
    dataset.assert_intact(&mut cache.client());
    assert!(env.list("event", "").iter().all(|event| event["reason"] != "FailedOver"));
    assert_eq!(env.plugin(&["cli", "shop", "--", "GET", "sample:6"]).read().unwrap().trim(), "value 6");
    let writes = env.operator_writes();
    consistently(5, "nothing is written", || {
        ensure!(env.operator_writes() == writes);
        Ok(())
    });
}

#[test]
#[ignore = "slow: two engines"]
fn tls_users_rotation_settings_and_metrics_work_with_shards() {
    let env = TestEnv::shared();
    for (name, engine, version) in [("shop", "valkey", "9.1"), ("old", "redis", "7.0")] {
        ["app", "reader"].into_iter().for_each(|secret| env.put_secret(secret, "password", b"first"));
        let reference = |name: &str| json!({"name": name, "key": "password"});
        let spec = json!({"engine": engine, "version": version, "shards": 2, "replicas": 2, "networkPolicy": {"clients": []},
            "tls": {"requireClientCertificate": true}, "auth": {"passwordSecretRef": reference("app"), "overlapSeconds": 600}});
        let cache = ShardedCluster::ready(&env, name, spec);
        let certificates = TlsClient::of(&cache).certificates();
        let builder = || cache.builder(Duration::from_secs(2)).certs(certificates.clone());
        let client = || builder().build().unwrap().get_connection().unwrap();
        let (dataset, writer, pods) = (
            ShardedDataset::write(&mut client(), 6000),
            cache.writer_with(builder(), SHORT_TIMEOUT, ""),
            cache.pod_instances(),
        );

        env.put_secret("app", "password", b"second");
        let users = json!([{"name": "reader", "passwordSecretRef": reference("reader"), "rules": "~* +@read +@connection +cluster"}]);
        let tls = json!({"dnsNames": ["cache.example"]});
        cache.reconfigure(
            json!({"shards": 3, "users": users, "tls": tls, "config": {"maxmemory-policy": "allkeys-lru"}}),
        );
        assert_eq!(cache.password(), b"second");
        for pod in cache.pod_instances().keys() {
            let uri = format!("rediss://reader:first@{pod}.{}-pods.{}.svc:6380", cache.base, env.namespace);
            let mut reader = TlsClient::of(&cache).redis(&uri).unwrap();
            assert_eq!(cmd("CLUSTER").arg("RESET").exec(&mut reader).unwrap_err().code(), Some("NOPERM"));
            let address = env.pod_address(pod).unwrap();
            assert!(cache.try_client(address).is_err(), "{pod} takes plaintext");
            let metrics = http_get((address, 9121).into(), "/metrics").unwrap();
            for wanted in
                ["\nredis_cluster_slots_ok 16384", "\nredis_cluster_size 3", "maxmemory_policy=\"allkeys-lru\""]
            {
                assert!(metrics.contains(wanted), "{wanted} in {metrics}");
            }
        }
        assert!(pods.iter().all(|(pod, then)| cache.pod_instances().get(pod) == Some(then)), "a pod was restarted");
        let primary = cache.primary_of(2);
        let replaced = cache.pod_instances().into_iter().filter(|(pod, _)| *pod == primary).collect();
        env.kubectl(&["delete", "pod", &primary]);
        cache.wait_replaced(&replaced);
        assert!(ShardedCluster::lost(&mut client(), &writer.finish()).is_empty());
        dataset.assert_intact(&mut client());
        assert_eq!(env.plugin(&["cli", name, "--", "GET", "sample:6"]).read().unwrap().trim(), "value 6");
        cache.delete();
    }
}

#[test]
fn what_shards_cannot_do_is_refused() {
    let env = TestEnv::shared();
    let manifest = |name: &str, spec: Value| {
        let mut manifest = larder_e2e::Resource::manifest("RedisCluster", name, spec);
        manifest["metadata"]["annotations"] = json!({"cache.larder.dev/paused": "true"});
        manifest
    };
    env.apply(&manifest("sharded", json!({"shards": 3})));
    let status = json!({"status": {"shards": [{"index": 0, "slots": "0-16383"}]}}).to_string();
    env.kubectl(&["patch", "rediscluster", "sharded", "--subresource=status", "--type=merge", "--patch", &status]);
    for (name, spec, words) in [
        ("sharded", json!({}), "cannot be removed; set it to 1 instead"),
        ("new", json!({"shards": 3, "sentinel": {}}), "use a client that supports cluster mode"),
        ("new", json!({"shards": 100, "replicas": 6}), "500 pods"),
    ] {
        let refusal = env.try_apply(&manifest(name, spec)).unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
#[ignore = "slow: five clusters"]
fn a_backup_waits_for_a_resharding_and_restores_into_any_number_of_shards() {
    let env = TestEnv::shared();
    let s3 = S3::start(&env);
    let cache = ShardedCluster::ready(
        &env,
        "shop",
        json!({"shards": 2, "replicas": 2, "backup": {"store": s3.store("backups")}}),
    );
    let dataset = ShardedDataset::write(&mut cache.client(), 20_000);
    cache.change(json!({"shards": 3}));
    wait_until_resharding(&cache, 3);
    let said = env.plugin(&["backup", "shop", "--backup-name=first"]).read().unwrap();
    assert!(said.contains("of 3 shards, taken less than "), "{said}");
    let files = s3.files("backups");
    let manifest: Value = serde_json::from_slice(&s3.get(&files[0])).unwrap();
    let slots = |list: &Value, pointer| Vec::from_iter(items(list).iter().map(|it| text(it.pointer(pointer).unwrap())));
    assert_eq!(
        (slots(&manifest["files"], "/shard/slots"), files.len()),
        (slots(&cache.status()["shards"], "/slots"), 4)
    );

    // The other way round, once the primaries have been spread.
    cache.wait_ready();
    let replica = cache.replica_of(0);
    cmd("CONFIG").arg(&["SET", "rdb-key-save-delay", "2000"]).exec(&mut cache.admin(&replica)).unwrap();
    let second = json!({"clusterName": "shop", "whenDeleted": "Delete"});
    env.apply(&larder_e2e::Resource::manifest("RedisBackup", "second", second));
    env.wait_for_field("redisbackup", "second", "/status/phase", &json!("Running"));
    let sources = env.get("redisbackup", "second")["status"]["shards"].take();
    assert!((0..3).all(|shard| sources[shard]["pod"] == cache.replica_of(shard)), "{sources}");
    cache.change(json!({"shards": 2}));
    eventually("the resharding to wait", || {
        ensure!(
            cache
                .wait_for_reason("Ready", "Resharding")
                .ends_with("0 of 5461 slots have moved, for 2 shards; waiting for RedisBackup second")
        );
        Ok(())
    });
    env.kubectl(&["delete", "pod", &replica]);
    env.wait_for_field("redisbackup", "second", "/status/phase", &json!("Ready"));
    let (first, second) = ["first", "second"].map(|name| env.get("redisbackup", name)["status"].take()).into();
    let times = Vec::from_iter(items(&manifest["files"]).iter().map(|file| file["takenAt"].as_u64().unwrap()));
    assert_eq!(first["spreadSeconds"], times.iter().max().unwrap() - times.iter().min().unwrap() + 1);
    assert!(second["spreadSeconds"].as_u64() > Some(1), "one file was taken again later: {second}");
    cache.assert_healthy(2);
    env.kubectl(&["delete", "redisbackup", "second", "--timeout=120s"]);
    assert_eq!(s3.files("backups"), files);
    cache.delete();

    let restore = json!({"store": s3.store(&format!("backups/{}/shop", env.namespace))});
    for (name, shards, storage) in [("fewer", 2, json!({"size": "1Gi"})), ("more", 4, Value::Null)] {
        let copy = ShardedCluster::ready(
            &env,
            name,
            json!({"shards": shards, "replicas": 2, "storage": storage, "restore": restore}),
        );
        copy.assert_healthy(shards);
        dataset.assert_intact(&mut copy.client());
        assert_eq!(copy.status()["origin"], "Restored");
        copy.delete();
    }
    let spec = json!({"replicas": 1, "restore": restore, "backup": {"store": s3.store("whole")}});
    let whole = RedisCluster::create(&env, "whole", spec);
    assert!(whole.wait_for_reason("Ready", "RestoreFailed").contains("it has 3 shards"));
    whole.reconfigure(json!({"restore": null}));
    whole.fill();
    env.plugin(&["backup", "whole", "--backup-name=whole"]).read().unwrap();
    let split =
        ShardedCluster::ready(&env, "split", json!({"shards": 2, "replicas": 1, "restore": {"backupName": "whole"}}));
    split.assert_healthy(2);
    assert_eq!(cmd("DBSIZE").query(&mut split.client()), Ok(1001));
}
