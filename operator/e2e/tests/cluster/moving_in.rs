//! A new cluster follows a server elsewhere, and is cut over.

use std::{net::IpAddr, process::Command, time::Duration};

use anyhow::{Context, ensure};
use larder_e2e::{
    Contents, Habit, RedisCluster, World, Writer, connect, eventually, http_get, items, operator,
    plain_pod::{self, container},
};
use larder_lab::Run;
use redis::cmd;
use serde_json::{Value, json};

use crate::tls::Trust;

const GUIDE: &str = include_str!("../../../../docs/moving-in.md");
const PASSWORD: &str = "the old password";
const HABIT: Habit = Habit { node: None, confirms: false, stubborn: true, timeout: Duration::from_secs(10) };

/// The guide's blocks of code in this language.
fn blocks(language: &str) -> Vec<&'static str> {
    GUIDE.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)).collect()
}

fn run(world: &World, script: &str) -> String {
    let kubectl =
        format!("kubectl() {{ verb=$1; shift; command kubectl \"$verb\" --namespace {} \"$@\"; }}", world.namespace);
    Command::new("sh").arg("-ec").arg(format!("{kubectl}\n{script}")).read().unwrap()
}

/// A Redis and its Sentinel, with the names that the guide assumes.
fn deploy_old(world: &World) -> IpAddr {
    world.put_secret("old-redis", "redis-password", PASSWORD.as_bytes());
    let sentinel = format!(
        "printf 'sentinel monitor old 127.0.0.1 6379 1\\nsentinel auth-pass old \"{PASSWORD}\"\\nprotected-mode no' >s.conf"
    );
    let server = [
        "redis-server",
        "--requirepass",
        PASSWORD,
        "--repl-diskless-sync-delay",
        "0",
        "--rename-command",
        "FLUSHALL",
        "",
    ];
    let pod = plain_pod::manifest(
        "old",
        json!({
            "initContainers": [container("config", "busybox:1", &["sh", "-c", &sentinel])],
            "containers": [container("redis", "redis:7.0", &server), container("sentinel", "redis:7.0", &["redis-server", "s.conf", "--sentinel"])],
        }),
    );
    eventually("the namespace's account", || world.try_apply(&pod));
    let spec = json!({"selector": {"app": "old"}, "ports": [{"port": 6379}]});
    world
        .apply(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "old-redis-master"}, "spec": spec}));
    eventually("the old pod", || world.pod_address("old"))
}

fn fail_over(cache: &RedisCluster) {
    let epoch = cache.epoch();
    cache.engine(&cache.primary()).kill().unwrap();
    cache.wait_recovered_from(epoch);
}

#[test]
fn the_guide_moves_a_redis_with_sentinel_in_and_loses_nothing() {
    let world = World::shared();
    let address = deploy_old(&world);
    let dial = move || connect((address, 6379).into(), "default", PASSWORD.as_bytes(), HABIT.timeout);
    let mut old = eventually("the old Redis", dial);
    Contents::write(&mut old);
    let writer = Writer::with_dialler(&world.lab, HABIT, dial);
    let (manifest, scripts) = (serde_yaml::from_str::<Value>(blocks("yaml")[0]).unwrap(), blocks("sh"));
    let [watch, cut_over] = scripts[..] else { panic!("the guide has other steps than this test: {scripts:?}") };

    let cache = RedisCluster::create(&world, manifest["metadata"]["name"].as_str().unwrap(), manifest["spec"].clone());
    assert!(run(&world, watch).contains("follower"));
    let refusal =
        cmd("SET").arg(&["a", "1"]).exec(&mut cache.try_client(world.pod_address(&cache.primary()).unwrap()).unwrap());
    assert_eq!(refusal.unwrap_err().code(), Some("READONLY"));
    let sentinel = || redis::Client::open((address.to_string(), 26379))?.get_connection();
    eventually("the old Sentinel to see a replica", || {
        ensure!(!cmd("SENTINEL").arg(&["replicas", "old"]).query::<Vec<redis::Value>>(&mut sentinel()?)?.is_empty());
        Ok(())
    });
    assert_eq!(
        cmd("SENTINEL").arg(&["failover", "old"]).exec(&mut sentinel().unwrap()).unwrap_err().code(),
        Some("NOGOODSLAVE")
    );

    fail_over(&cache);
    cache.switch_to(&cache.replicas()[0]);
    assert!(cmd("INFO").query::<String>(&mut old).unwrap().contains("sync_full:1\r"), "the source sent its data twice");

    // The follower falls behind, and the cut-over must wait for it.
    let follower = cache.primary();
    cmd("CLIENT").arg(&["PAUSE", "600000", "WRITE"]).exec(&mut cache.admin(&follower)).unwrap();
    let ledger = writer.finish();
    eventually("the lag to show", || {
        let status: Value = serde_json::from_str(&world.plugin(&["status", "shop", "-ojson"]).read()?)?;
        let own = items(&status["pods"]).iter().find(|pod| pod["role"] == "follower").context("no follower")?;
        ensure!(own["lagBytes"].as_u64() > Some(2000), "{own}");
        ensure!(http_get((world.pod_address(&follower)?, 9121).into(), "/metrics")?.contains("\nlarder_source_up 1"));
        Ok(())
    });
    std::thread::scope(|scope| {
        scope.spawn(|| run(&world, cut_over));
        cache.wait_for_reason("Ready", "CuttingOver");
        larder_e2e::throughout(3, "it waits", || {
            ensure!(cache.info(&follower, "role") == "slave");
            Ok(())
        });
        cmd("CLIENT").arg("UNPAUSE").exec(&mut cache.admin(&follower)).unwrap();
    });
    assert_eq!(ledger.failures, [""; 0]);
    ledger.assert_nothing_lost(&cache);
    Contents::of(&mut cache.client()).assert_same_as(&Contents::of(&mut old));

    cache.wait_ready();
    cache.fill();
    fail_over(&cache);
    cache.assert_filled();
    assert!(world.try_apply(&manifest).unwrap_err().to_string().contains("follow with a new RedisCluster"));
    assert!(!operator::logs_about(&world.namespace).contains(PASSWORD));
}

#[test]
fn a_source_with_tls_is_checked_by_name_and_followed_through_its_own_restart() {
    let world = World::shared();
    let old = RedisCluster::create(
        &world,
        "old",
        json!({"replicas": 1, "tls": {"requireClientCertificate": true, "allowPlaintext": true}}),
    );
    old.wait_ready();
    let follow = json!({"host": world.service_address(&old.base), "port": 6380, "username": "larder-operator",
        "passwordSecretRef": {"name": "old-redis-system", "key": "replication-password"}, "tls": {"secretName": "old-redis"}});
    let cache = RedisCluster::create(
        &world,
        "shop",
        json!({"replicas": 2, "tls": {}, "storage": {"size": "1Gi"}, "follow": follow}),
    );
    old.fill_megabytes(1);
    let expect = |words: &str| {
        eventually(words, || {
            let message = cache.wait_for_reason("Ready", "SourceUnavailable");
            ensure!(message.contains(words), "{message}");
            Ok(())
        })
    };
    expect("not valid for name");
    cache.change(json!({"follow": {"host": format!("old-redis.{}.svc", world.namespace)}}));
    expect("WRONGPASS");
    cache.reconfigure(json!({"follow": {"passwordSecretRef": {"key": "operator-password"}}}));
    let (trust, uri) = (Trust::of(&cache), world.secret_text(&cache.base, "uri"));
    let wait_for_keys = |count: u32| {
        eventually(&format!("{count} keys"), || {
            ensure!(cmd("DBSIZE").query::<u32>(&mut trust.redis(&uri)?)? == count);
            ensure!(cache.status()["readyReplicas"] == 2);
            cache.check_ready()
        })
    };
    wait_for_keys(10);
    cache.switch_to(&cache.replicas()[0]);

    // Its offsets start again from nothing.
    fail_over(&old);
    old.fill();
    wait_for_keys(1001);
    cache.reconfigure(json!({"follow": null}));
    assert_eq!(cache.status()["origin"], "CutOver");
    cmd("SET").arg(&["own", "1"]).exec(&mut trust.redis(&uri).unwrap()).unwrap();
    cache.switch_to(&cache.replicas()[0]);
    wait_for_keys(1002);

    cache.delete();
    RedisCluster::create(&world, "shop", json!({"storage": {"size": "1Gi"}, "follow": follow}))
        .wait_for_reason("Ready", "VolumesExist");
    assert!(cache.pods().is_empty());
}
