//! Applications that are configured for Sentinel, with two client libraries: redis-rs and fred.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use anyhow::ensure;
use fred::prelude::{Builder, ClientLike, Config, KeysInterface, ReconnectPolicy, ServerConfig};
use larder_e2e::{RedisCluster, TestEnv, Writer, WriterOptions, connect, consistently, eventually};
use redis::{
    RedisConnectionInfo, cmd,
    sentinel::{Sentinel, SentinelNodeConnectionInfo},
};
use serde_json::json;

type Entry = BTreeMap<String, String>;
const TIMEOUT: Duration = Duration::from_secs(20);

#[test]
fn clients_find_the_primary_and_follow_it() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({}));
    let before = cache.pod_instances();
    cache.reconfigure(json!({"sentinel": {"masterName": "orders"}}));
    let address = SocketAddr::new(env.service_address("shop-redis-sentinel"), 26379);
    let password = env.secret_text("shop-redis", "password");
    let in_secret = ["host", "port", "master"].map(|key| env.secret_text("shop-redis", &format!("sentinel-{key}")));
    assert_eq!(in_secret, [&format!("shop-redis-sentinel.{}.svc", env.namespace), "26379", "orders"]);
    let mut asker =
        eventually("the Service", || connect(address, "default", password.as_bytes(), Duration::from_secs(2)));

    let pod_address = |pod: &str| env.pod_address(pod).unwrap().to_string();
    let old = pod_address(&cache.primary());
    eventually("the whole topology", || {
        let mut ask = |question| cmd("SENTINEL").arg(question).arg("orders").query::<Vec<Entry>>(&mut asker);
        ensure!(ask("replicas")?.len() == 2 && ask("sentinels")?.len() == 1);
        Ok(())
    });
    let master: Entry = cmd("SENTINEL").arg(&["master", "orders"]).query(&mut asker).unwrap();
    assert_eq!([&master["ip"], &master["flags"], &master["num-slaves"]], [&old, "master", "2"]);
    assert_eq!(cmd("SENTINEL").arg("masters").query(&mut asker), Ok(vec![master]));
    assert_eq!(cmd("SENTINEL").arg(&["get-master-addr-by-name", "other"]).query(&mut asker), Ok(None::<Vec<String>>));
    assert!(cmd("SENTINEL").arg(&["failover", "orders"]).exec(&mut asker).is_err());
    let mut listener = asker.as_pubsub();
    listener.subscribe("+switch-master").unwrap();
    listener.set_read_timeout(Some(TIMEOUT)).unwrap();

    let node = SentinelNodeConnectionInfo::default()
        .set_redis_connection_info(RedisConnectionInfo::default().set_password(&password));
    let mut sentinel = Sentinel::build(vec![format!("redis://:{password}@{address}")]).unwrap();
    let mut replica = sentinel.replica_for("orders", Some(&node)).unwrap().get_connection().unwrap();
    assert_eq!(cmd("SET").arg("a").arg(1).exec(&mut replica).unwrap_err().code(), Some("READONLY"));
    let writer = Writer::with_connector(&env.lab, WriterOptions::default(), move || {
        Ok(sentinel.master_for("orders", Some(&node))?.get_connection()?)
    });

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let hosts = vec![(address.ip().to_string(), address.port()).into()];
    let server = ServerConfig::Sentinel {
        hosts,
        service_name: "orders".into(),
        username: None,
        password: Some(password.clone()),
    };
    let config = Config {
        server,
        password: Some(password.clone()),
        version: fred::types::RespVersion::RESP3,
        ..Config::default()
    };
    let fred = Builder::from_config(config).set_policy(ReconnectPolicy::new_constant(0, 50)).build().unwrap();
    runtime.block_on(fred.init()).unwrap();
    let count =
        || runtime.block_on(async { anyhow::Ok(tokio::time::timeout(TIMEOUT, fred.incr::<u32, _>("fred")).await??) });
    assert_eq!(count().unwrap(), 1);

    let target = cache.replicas().remove(0);
    cache.switch_to(&target);
    let switch: String = listener.get_message().unwrap().get_payload().unwrap();
    assert_eq!(switch, format!("orders {old} 6379 {} 6379", pod_address(&target)));
    assert_eq!(eventually("fred to follow a handover", count), 2);
    cache.wait_ready();
    writer.wait_for_writes();
    assert_eq!(cache.pod_instances(), before);
    writer.finish().assert_nothing_lost(&cache);

    cache.engine(&target).kill().unwrap();
    cache.wait_recovered_from(2);
    assert_eq!(eventually("fred to follow a failover", count), 3);
}

#[test]
fn discovery_is_off_or_needs_the_password_unless_told_otherwise() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 1}));
    let address = SocketAddr::new(env.pod_address(&cache.pod(0)).unwrap(), 26379);
    let expect = |words: &str| {
        eventually(&format!("the answer {words}"), || {
            let mut anonymous = redis::Client::open(format!("redis://{address}"))?.get_connection();
            let ask = |connection: &mut redis::Connection| {
                cmd("SENTINEL").arg(&["get-master-addr-by-name", "mymaster"]).query::<Vec<String>>(connection)
            };
            let answer = format!("{:?}", anonymous.as_mut().map(ask));
            ensure!(answer.contains(words), "{answer}");
            Ok(())
        });
    };
    cache.reconfigure(json!({"sentinel": {}}));
    expect("Authentication required");
    assert!(connect(address, "default", b"wrong", TIMEOUT).is_err());
    cache.reconfigure(json!({"sentinel": {"allowAnonymous": true}}));
    expect(&address.ip().to_string());
    cache.reconfigure(json!({"sentinel": null}));
    expect("discovery is off");
    assert!(env.try_get("service", "shop-redis-sentinel").is_err());
}

#[test]
fn a_long_fence_time_hides_no_replica_between_its_heartbeats() {
    let env = TestEnv::shared();
    let spec = json!({"replicas": 2, "sentinel": {}, "failover": {"fenceSeconds": 32}});
    let cache = RedisCluster::ready(&env, "shop", spec);
    let address = SocketAddr::new(env.pod_address(&cache.primary()).unwrap(), 26379);
    let mut asker = connect(address, "default", &cache.password(), TIMEOUT).unwrap();
    let mut has_replica = || {
        let replicas: Vec<Entry> = cmd("SENTINEL").arg(&["replicas", "mymaster"]).query(&mut asker)?;
        ensure!(replicas.len() == 1, "there are {}", replicas.len());
        Ok(())
    };
    eventually("the replica", &mut has_replica);
    // Two heartbeats.
    consistently(8, "the replica", has_replica);
}
