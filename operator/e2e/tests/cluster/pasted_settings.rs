//! Settings and passwords as people bring them from other installations.

use std::{net::SocketAddr, time::Duration};

use anyhow::ensure;
use larder_e2e::{RedisCluster, Resource, TestEnv, connect, eventually};
use redis::{Value as Reply, cmd};
use serde_json::json;

const TIMEOUT: Duration = Duration::from_secs(5);

#[test]
fn lists_modules_and_redundant_settings_are_taken() {
    let env = TestEnv::shared();
    let config = json!({"appendonly": true, "save": "\"\"", "loadmodule": ["/opt/first.so"], "LOADMODULE": "/opt/second.so THREADS 2",
        "client-output-buffer-limit": ["normal 0 0 0", "pubsub 64mb 16mb 90"]});
    let image = format!("{}/valkey-bundle:9.1", larder_lab::REGISTRY);
    let cache = RedisCluster::ready(
        &env,
        "shop",
        json!({"replicas": 1, "image": image, "storage": {"size": "1Gi"}, "config": config}),
    );
    let modules = format!("{:?}", cmd("MODULE").arg("LIST").query::<Reply>(&mut cache.admin(&cache.pod(0))).unwrap());
    assert!(["first", "second", "THREADS", "libsearch"].iter().all(|word| modules.contains(word)), "{modules}");
    assert_eq!(cmd("FT._LIST").query(&mut cache.client()), Ok(Reply::Array(Vec::new())));
    assert!(cache.setting("client-output-buffer-limit").contains("pubsub 67108864 16777216 90"));
    assert_eq!(cache.setting("save"), "");
    cache.reconfigure(json!({"config": {"save": ["900 1", "300 10"]}}));
    assert_eq!(cache.setting("save"), "900 1 300 10");

    let single =
        Resource::manifest("RedisCluster", "single", json!({"replicas": 1, "config": {"min-replicas-to-write": 1}}));
    let refusal = format!("{:#}", env.try_apply(&single).unwrap_err());
    assert!(refusal.contains("min-replicas-to-write") && refusal.contains("spec.replicas is 1"), "{refusal}");
}

#[test]
#[ignore = "slow: it restarts every container"]
fn rules_restrict_applications_and_no_setting_shows_a_secret() {
    let env = TestEnv::shared();
    env.put_secret("mine", "password", b"from echo\n");
    let spec = json!({"replicas": 2, "storage": {"size": "1Gi"}, "auth": {"passwordSecretRef": {"name": "mine"}}});
    let cache = RedisCluster::ready(&env, "shop", spec);
    let service = SocketAddr::new(env.service_address(&cache.base), 6379);
    for password in ["from echo", "from echo\n"] {
        connect(service, "default", password.as_bytes(), TIMEOUT).unwrap();
    }
    redis::pipe().atomic().cmd("FLUSHDB").set("kept", 1).exec(&mut cache.client()).unwrap();
    cache.switch_to(&cache.replicas()[0]);
    let secrets = ["operator-password", "replication-password"].map(|key| env.secret_text("shop-redis-system", key));
    let all = cmd("CONFIG").arg(&["GET", "*"]).query::<Vec<String>>(&mut cache.client()).unwrap();
    assert!(
        all.contains(&"maxmemory".into()) && !all.iter().any(|it| secrets.contains(it) || it.contains("from echo"))
    );
    let mut replica = cache.try_client(env.pod_address(&cache.replicas()[0]).unwrap()).unwrap();
    assert_eq!(cmd("CONFIG").arg(&["GET", "*"]).exec(&mut replica).unwrap_err().code(), Some("NOPERM"));

    let pods = cache.pod_instances();
    cache.reconfigure(json!({"auth": {"rules": "-flushdb -keys", "allowAnonymous": true}}));
    let mut anonymous = redis::Client::open(format!("redis://{service}")).unwrap().get_connection().unwrap();
    assert_eq!(cmd("GET").arg("kept").query(&mut anonymous), Ok(1));
    assert_eq!(cmd("FLUSHDB").exec(&mut anonymous).unwrap_err().code(), Some("NOPERM"));
    assert_eq!(cache.pod_instances(), pods);

    // The append-only file has a transaction with a command that is now denied.
    let epoch = cache.epoch();
    cache.kill_all_containers();
    cache.wait_recovered_from(epoch);
    assert_eq!(cmd("GET").arg("kept").query(&mut cache.client()), Ok(1));
    cache.reconfigure(json!({"auth": {"allowAnonymous": null}}));
    let mut anonymous = redis::Client::open(format!("redis://{service}")).unwrap().get_connection().unwrap();
    assert_eq!(cmd("GET").arg("kept").exec(&mut anonymous).unwrap_err().code(), Some("NOAUTH"));
}

#[test]
#[ignore = "slow: it starts two caches, and replaces a pod of each"]
fn applications_that_use_up_maxclients_lock_out_no_replica() {
    let env = TestEnv::shared();
    for durability in ["Replicated", "Async"] {
        let spec = json!({"replicas": 2, "durability": durability, "config": {"maxclients": 20}});
        let cache = RedisCluster::ready(&env, &durability.to_lowercase(), spec);
        let (primary, password) = (SocketAddr::new(env.pod_address(&cache.primary()).unwrap(), 6379), cache.password());
        let mut open = Vec::new();
        // Without a gate, a connection is accepted at first, and then closed.
        eventually("no more than the limit to stay open", || {
            open.extend((0..300).filter_map(|_| connect(primary, "default", &password, TIMEOUT).ok()));
            std::thread::sleep(Duration::from_secs(1));
            open.retain_mut(|connection| cmd("PING").exec(connection).is_ok());
            // A replica that connected before the primary had heard of it takes one place.
            ensure!((19..=20).contains(&open.len()), "{} are open", open.len());
            Ok(())
        });
        cmd("SET").arg("a").arg(1).exec(&mut open[0]).unwrap();
        let (replica, pods) = (cache.replicas().remove(0), cache.pod_instances());
        env.kubectl(&["delete", "pod", &replica]);
        cache.wait_replaced(&pods.into_iter().filter(|(name, _)| *name == replica).collect());
        assert_eq!(cmd("DBSIZE").query(&mut cache.admin(&replica)), Ok(1));
    }
}

#[test]
#[ignore = "slow: it fills a cache"]
fn a_full_cache_that_may_not_evict_is_not_ready_until_it_takes_writes_again() {
    let env = TestEnv::shared();
    let config = json!({"maxmemory": "20mb", "maxmemory-policy": "noeviction"});
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 1, "config": config}));
    let mut client = cache.client();
    let refusal = (0..100).find_map(|key| cmd("SETRANGE").arg(key).arg(1 << 21).arg("x").exec(&mut client).err());
    assert_eq!(refusal.unwrap().code(), Some("OOM"));
    assert!(cache.wait_for_reason("Ready", "WritesRefused").contains("is at maxmemory"));
    cmd("FLUSHALL").exec(&mut client).unwrap();
    cache.wait_ready();
}
