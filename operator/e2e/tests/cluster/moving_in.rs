//! A new cluster follows a server elsewhere, and is cut over.

use std::{net::IpAddr, process::Command, time::Duration};

use anyhow::{Context, ensure};
use larder_e2e::{
    Dataset, RedisCluster, TestEnv, Writer, WriterOptions, connect, eventually, http_get, items, operator,
    plain_pod::{self, container},
};
use larder_lab::Run;
use redis::cmd;
use serde_json::{Value, json};

use crate::tls::TlsClient;

const GUIDE: &str = include_str!("../../../../docs/moving-in.md");
pub const PASSWORD: &str = "the old password";
const WRITER: WriterOptions = WriterOptions {
    node: None,
    waits_for_replica: false,
    keeps_connection: true,
    timeout: Duration::from_secs(10),
    is_early: false,
};

/// The guide's blocks of code in this language.
fn blocks(language: &str) -> Vec<&'static str> {
    GUIDE.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)).collect()
}

fn run(env: &TestEnv, script: &str) -> String {
    let kubectl =
        format!("kubectl() {{ verb=$1; shift; command kubectl \"$verb\" --namespace {} \"$@\"; }}", env.namespace);
    Command::new("sh").arg("-ec").arg(format!("{kubectl}\n{script}")).read().unwrap()
}

/// A Redis and its Sentinel, with the names that the guide assumes.
pub fn deploy_old(env: &TestEnv) -> IpAddr {
    env.put_secret("old-redis", "redis-password", PASSWORD.as_bytes());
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
    eventually("the namespace's account", || env.try_apply(&pod));
    let spec = json!({"selector": {"app": "old"}, "ports": [{"port": 6379}]});
    env.apply(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "old-redis-master"}, "spec": spec}));
    eventually("the old pod", || env.pod_address("old"))
}

fn fail_over(cache: &RedisCluster) {
    let epoch = cache.epoch();
    cache.engine(&cache.primary()).kill().unwrap();
    cache.wait_recovered_from(epoch);
}

#[test]
fn the_guide_moves_a_redis_with_sentinel_in_and_loses_nothing() {
    let env = TestEnv::shared();
    let address = deploy_old(&env);
    let dial = move || connect((address, 6379).into(), "default", PASSWORD.as_bytes(), WRITER.timeout);
    let mut old = eventually("the old Redis", dial);
    Dataset::write(&mut old);
    let writer = Writer::with_connector(&env.lab, WRITER, dial);
    let (manifest, scripts) = (serde_yaml::from_str::<Value>(blocks("yaml")[0]).unwrap(), blocks("sh"));
    let [watch, cut_over] = scripts[..] else { panic!("the guide has other steps than this test: {scripts:?}") };

    let cache = RedisCluster::create(&env, manifest["metadata"]["name"].as_str().unwrap(), manifest["spec"].clone());
    assert!(run(&env, watch).contains("follower"));
    let refusal =
        cmd("SET").arg(&["a", "1"]).exec(&mut cache.try_client(env.pod_address(&cache.primary()).unwrap()).unwrap());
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
    let history = writer.finish();
    eventually("the lag to show", || {
        let status: Value = serde_json::from_str(&env.plugin(&["status", "shop", "-ojson"]).read()?)?;
        let own = items(&status["pods"]).iter().find(|pod| pod["role"] == "follower").context("no follower")?;
        ensure!(own["lagBytes"].as_u64() > Some(2000), "{own}");
        ensure!(http_get((env.pod_address(&follower)?, 9121).into(), "/metrics")?.contains("\nlarder_source_up 1"));
        Ok(())
    });
    std::thread::scope(|scope| {
        scope.spawn(|| run(&env, cut_over));
        cache.wait_for_reason("Ready", "CuttingOver");
        larder_e2e::consistently(3, "it waits", || {
            ensure!(cache.info(&follower, "role") == "slave");
            Ok(())
        });
        cmd("CLIENT").arg("UNPAUSE").exec(&mut cache.admin(&follower)).unwrap();
    });
    assert_eq!(history.failures, [""; 0]);
    history.assert_nothing_lost(&cache);
    Dataset::of(&mut cache.client()).assert_same_as(&Dataset::of(&mut old));

    cache.wait_ready();
    cache.fill();
    fail_over(&cache);
    cache.assert_filled();
    assert!(env.try_apply(&manifest).unwrap_err().to_string().contains("follow with a new RedisCluster"));
    assert!(!operator::logs_about(&env.namespace).contains(PASSWORD));
}

#[test]
fn a_source_with_tls_is_checked_by_name_and_neither_its_restart_nor_its_absence_costs_data_unasked() {
    let env = TestEnv::shared();
    // So that it keeps no local copy, and restarts empty.
    let in_memory = json!({"spec": {"volumes": [{"name": "data", "emptyDir": {"medium": "Memory"}}]}});
    let old = RedisCluster::create(
        &env,
        "old",
        json!({"replicas": 1, "tls": {"requireClientCertificate": true, "allowPlaintext": true}, "podTemplate": in_memory}),
    );
    old.wait_ready();
    let follow = json!({"host": env.service_address(&old.base), "port": 6380, "username": "larder-operator",
        "passwordSecretRef": {"name": "old-redis-system", "key": "replication-password"}, "tls": {"secretName": "old-redis"}});
    let cache = RedisCluster::create(
        &env,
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
    cache.change(json!({"follow": {"host": format!("old-redis.{}.svc", env.namespace)}}));
    expect("WRONGPASS");
    cache.reconfigure(json!({"follow": {"passwordSecretRef": {"key": "operator-password"}}}));
    let (tls_client, uri) = (TlsClient::of(&cache), env.secret_text(&cache.base, "uri"));
    let wait_for_keys = |count: u32| {
        eventually(&format!("{count} keys"), || {
            ensure!(cmd("DBSIZE").query::<u32>(&mut tls_client.redis(&uri)?)? == count);
            ensure!(cache.status()["readyReplicas"] == 2);
            cache.check_ready()
        })
    };
    wait_for_keys(10);
    cache.switch_to(&cache.replicas()[0]);

    // The source restarts empty.
    fail_over(&old);
    let question = cache.wait_for_reason("Ready", "SourceDiverged");
    old.fill();
    assert_eq!(cmd("DBSIZE").query(&mut tls_client.redis(&uri).unwrap()), Ok(10));
    let history = question.split_once("accept-source=").unwrap().1.split(';').next();
    cache.annotate("accept-source", history);
    wait_for_keys(1001);

    old.while_stopped(&old.pod(0), || {
        cache.change(json!({"follow": null}));
        cache.wait_for_reason("Ready", "CutOverBlocked");
        let refusal = cmd("SET").arg(&["own", "1"]).exec(&mut tls_client.redis(&uri).unwrap());
        assert_eq!(refusal.unwrap_err().code(), Some("READONLY"));
        cache.annotate("force-cut-over", Some("true"));
        cache.wait_ready();
    });
    assert_eq!(cache.status()["origin"], "CutOver");
    cmd("SET").arg(&["own", "1"]).exec(&mut tls_client.redis(&uri).unwrap()).unwrap();
    cache.switch_to(&cache.replicas()[0]);
    wait_for_keys(1002);

    cache.delete();
    RedisCluster::create(&env, "shop", json!({"storage": {"size": "1Gi"}, "follow": follow}))
        .wait_for_reason("Ready", "VolumesExist");
    assert!(cache.pods().is_empty());
}
