use std::{fs, time::Duration};

use anyhow::ensure;
use larder_e2e::{
    Dataset, RedisCluster, Resource, S3, TestEnv, Trace, Writer, WriterOptions, consistently, eventually, operator,
    text,
};
use larder_lab::{Run, Toolset};
use redis::cmd;
use serde_json::{Value, json};

use super::{files, folder, request, wait_for};

#[test]
fn a_replicas_backup_restores_every_key_type_and_ttl_and_only_once() {
    let env = TestEnv::shared();
    let s3 = S3::start(&env);
    let cache =
        RedisCluster::ready(&env, "shop", json!({"replicas": 2, "backup": {"store": s3.store_over_tls("a b")}}));
    Dataset::write(&mut cache.client());
    cmd("HEXPIRE").arg(&["hash", "9000", "FIELDS", "1", "member 1"]).exec(&mut cache.client()).unwrap();
    let field_expiry = |cache: &RedisCluster| {
        cmd("HPEXPIRETIME").arg(&["hash", "FIELDS", "1", "member 1"]).query::<[i64; 1]>(&mut cache.client()).unwrap()
    };
    cache.fill_megabytes(10);
    let (original, expiry, writer) = (
        Dataset::of(&mut cache.client()),
        field_expiry(&cache),
        Writer::start(&cache, WriterOptions { timeout: Duration::from_secs(10), ..WriterOptions::default() }),
    );

    let said = env.plugin(&["backup", "shop", "--backup-name=first"]).read().unwrap();
    assert_eq!(writer.finish().failures, [""; 0]);
    let status = wait_for(&env, "first", "Complete");
    assert!(said.contains(&folder(&status)) && status["pod"] == cache.replicas()[0], "{said} {status}");
    assert_eq!(s3.files("a b"), files(&status));
    let [rdb, manifest] = files(&status).map(|path| s3.get(&path));
    let taken_at = serde_json::from_slice::<Value>(&manifest).unwrap()["files"][0]["takenAt"].as_u64().unwrap();
    assert!(std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() - taken_at < 600);
    let file = json!({"name": "dump.rdb", "bytes": rdb.len(), "sha256": status["sha256"], "takenAt": taken_at});
    let expected = json!({"format": 1, "engine": "valkey", "engineVersion": "9.1.0", "files": [file]});
    assert_eq!(serde_json::from_slice::<Value>(&manifest).unwrap(), expected);
    let copy = tempfile::NamedTempFile::new().unwrap();
    fs::write(&copy, &rdb).unwrap();
    assert!(larder_lab::sha256(copy.path()).unwrap().ends_with(status["sha256"].as_str().unwrap()));
    Toolset::Valkey.command("valkey-check-rdb").unwrap().arg(copy.path()).read().unwrap();
    let trace = Trace::wait_for(&env, "shop", &[("transfer", "began the backup"), ("transfer", "ended the backup")]);
    assert!(trace.tree(&env).contains("RedisBackup first added"), "{}", trace.tree(&env));

    let by_name = json!({"replicas": 2, "storage": {"size": "1Gi"}, "restore": {"backupName": "first"}});
    let durable = RedisCluster::ready(&env, "durable", by_name.clone());
    let hold_pod = |finalizers| env.patch("pod", "shop-redis-1", json!({"metadata": {"finalizers": finalizers}}));
    hold_pod(json!(["example.com/slow"]));
    env.kubectl(&["delete", "rediscluster/shop", "redisbackup/first"]);
    // A later backup that was cut short.
    s3.put(&format!("a b/{}/shop/99990101T000000000Z-0/dump.rdb", env.namespace), &rdb[..1000]);
    let newest = s3.store(&format!("a b/{}/shop/", env.namespace));
    let volatile = RedisCluster::create(&env, "shop", json!({"replicas": 1, "restore": {"store": newest}}));
    eventually("the new cluster to wait for the pod of the old one", || {
        let waiting = volatile.condition("Progressing")?;
        ensure!(text(&waiting["message"]).contains("Pod shop-redis-1"), "{waiting}");
        Ok(())
    });
    assert!(env.try_get("lease", "shop-redis").is_err(), "an old agent could write to it");
    hold_pod(json!([]));
    volatile.wait_ready();
    for cache in [&durable, &volatile] {
        Dataset::of(&mut cache.client()).assert_same_as(&original);
        assert_eq!((field_expiry(cache), &cache.status()["origin"]), (expiry, &json!("Restored")));
        assert_eq!(cmd("FCALL").arg("answer").arg(0).query(&mut cache.client()), Ok(42));
    }
    let refusal = env.try_apply(&Resource::manifest("RedisCluster", "both", json!({"restore": {}}))).unwrap_err();
    assert!(refusal.to_string().contains("either backupName or store"), "{refusal}");

    // After a crash the pod starts from its local copy, or else empty, but never from the backup again.
    let local_copy = volatile.data_dir(&volatile.pod(0)).join("appendonlydir/appendonly.aof.manifest");
    let crash = || {
        let epoch = volatile.epoch();
        volatile.engine(&volatile.pod(0)).kill().unwrap();
        volatile.wait_recovered_from(epoch);
    };
    cmd("DEL").arg("list").exec(&mut volatile.client()).unwrap();
    let changed = Dataset::of(&mut volatile.client());
    eventually("a local copy", || Ok(fs::metadata(&local_copy)?));
    crash();
    Dataset::of(&mut volatile.client()).assert_same_as(&changed);
    fs::remove_file(&local_copy).unwrap();
    crash();
    assert_eq!(cmd("DBSIZE").query(&mut volatile.client()), Ok(0));

    cmd("DEL").arg("list").exec(&mut durable.client()).unwrap();
    durable.fill();
    let changed = Dataset::of(&mut durable.client());
    durable.delete();
    let mut again = by_name;
    again["restore"] = json!({"store": status["store"]});
    let durable = RedisCluster::ready(&env, "durable", again);
    Dataset::of(&mut durable.client()).assert_same_as(&changed);
    assert_eq!(durable.status()["origin"], "RestoreSkipped");
    assert!(!operator::logs_about(&env.namespace).contains(S3::SECRET_KEY));
}

#[test]
fn a_bad_file_fails_in_plain_words_and_no_primary_starts_until_a_good_one_is_named() {
    let env = TestEnv::shared();
    let s3 = S3::start(&env);
    let config = json!({"repl-diskless-sync": false});
    let old = json!({"engine": "redis", "version": "7.0", "replicas": 1, "config": config, "backup": {"store": s3.store("")}});
    let old = RedisCluster::ready(&env, "old", old);
    Dataset::write(&mut old.client());
    request(&env, "old", "old", "Retain");
    let status = wait_for(&env, "old", "Complete");
    let [rdb, manifest] = files(&status).map(|path| s3.get(&path));
    let added = old
        .env
        .command(&["patch", &old.id(), "--type=merge", r#"-p={"spec":{"restore":{"backupName":"old"}}}"#])
        .read();
    assert!(added.unwrap_err().to_string().contains("run kubectl larder restore"));

    let flipped =
        rdb.windows(8).position(|bytes| bytes == b"member 5").map(|at| [&rdb[..at], b"M", &rdb[at + 1..]].concat());
    s3.put("flipped", flipped.as_ref().unwrap());
    s3.put("folder/dump.rdb", flipped.as_ref().unwrap());
    s3.put("folder/manifest.json", &manifest);
    s3.put("later/manifest.json", br#"{"format": 2}"#);
    s3.put("short", &rdb[..rdb.len() / 2]);
    s3.put("too-new", &[b"REDIS0099", &rdb[9..]].concat());
    s3.put("unfinished/dump.rdb", &rdb);
    s3.put("good", &rdb);
    let caches = [
        ("volatile", json!({"replicas": 2})),
        ("durable", json!({"engine": "redis", "replicas": 1, "storage": {"size": "1Gi"}})),
    ]
    .map(|(name, mut spec)| {
        spec["restore"] = json!({"store": s3.store("absent")});
        RedisCluster::create(&env, name, spec)
    });
    for (path, words) in [
        ("absent", "no complete backup"),
        ("unfinished", "no complete backup"),
        ("others/file", "is no RDB file"),
        ("folder", "its manifest says"),
        ("later", "needs a later Larder"),
        ("flipped", "the engine cannot load the file"),
        ("short", "the engine cannot load the file"),
        ("too-new", "RDB format version 99"),
    ] {
        caches.iter().for_each(|cache| cache.change(json!({"restore": {"store": s3.store(path)}})));
        for cache in &caches {
            let message = cache.wait_for_reason("Ready", "RestoreFailed");
            assert!(message.contains(words) && message.contains(path), "{message}");
            println!("{message}");
        }
    }
    consistently(3, "no pod is the primary", || {
        anyhow::ensure!(
            caches.iter().all(|cache| cache.lease_record()["holder"].is_null() && cache.status()["phase"] == "Failed")
        );
        Ok(())
    });
    let original = Dataset::of(&mut old.client());
    for cache in &caches {
        cache.reconfigure(json!({"restore": {"store": s3.store("good")}}));
        Dataset::of(&mut cache.client()).assert_same_as(&original);
    }
}
