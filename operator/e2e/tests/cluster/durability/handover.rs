//! A planned handover behind the gate.

use std::{
    io::{Read, Write},
    time::Duration,
};

use larder_e2e::{RedisCluster, TestEnv, Writer, WriterOptions, eventually};
use redis::cmd;
use serde_json::json;

use super::{expect, raw_client};
use crate::tls::TlsClient;

const PATIENT: WriterOptions = WriterOptions {
    node: None,
    waits_for_replica: false,
    keeps_connection: true,
    timeout: Duration::from_secs(20),
    is_early: false,
};

#[test]
fn a_client_with_plain_commands_sees_no_error_and_the_others_are_disconnected() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({}));
    let writers = [(); 3].map(|()| Writer::start(&cache, PATIENT));
    let [mut idle, mut blocked, mut watching] = [(); 3].map(|()| raw_client(&cache));
    idle.write_all(b"SELECT 3\r\nCLIENT SETNAME till\r\nSET a 1\r\n").unwrap();
    expect(&mut idle, "+OK\r\n+OK\r\n+OK\r\n");
    blocked.write_all(b"BLPOP jobs 0\r\n").unwrap();
    watching.write_all(b"WATCH a\r\n").unwrap();
    expect(&mut watching, "+OK\r\n");

    let first = cache.primary();
    for (successor, count) in [(cache.replicas().remove(0), 2), (first, 3)] {
        cache.switch_to(&successor);
        idle.write_all(b"INCR a\r\nCLIENT GETNAME\r\n").unwrap();
        expect(&mut idle, &format!(":{count}\r\n$4\r\ntill\r\n"));
        writers.iter().for_each(Writer::wait_for_writes);
    }
    for mut client in [blocked, watching] {
        assert_eq!(client.read(&mut [0]).unwrap(), 0, "the connection is closed, with no error reply");
    }
    let history = Writer::finish_all(writers);
    assert_eq!(history.failures, [""; 0]);
    history.assert_nothing_lost(&cache);
}

#[test]
fn the_old_primary_keeps_nothing_of_later_clients_and_notices_when_its_successor_fails() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({}));
    let (old, successor, mut moved) = (cache.primary(), cache.replicas().remove(0), raw_client(&cache));
    cache.switch_to(&successor);
    moved.write_all(b"INCR a\r\n").unwrap();
    expect(&mut moved, ":1\r\n");

    let (agent, address, password) = (cache.agent(&old), env.pod_address(&old).unwrap(), cache.password());
    let dial = || larder_e2e::connect((address, 6379).into(), "default", &password, PATIENT.timeout);
    // A former primary disconnects all its clients twice.
    let visit = |_| drop(eventually("a connection", dial));
    // Until then, a new connection counts as one that came through the write Service.
    std::thread::sleep(Duration::from_secs(2));
    (0..200).for_each(visit);
    let before = agent.private_bytes().unwrap();
    (0..3000).for_each(visit);
    let growth = agent.private_bytes().unwrap().saturating_sub(before);
    assert!(growth < 1 << 20, "the agent has grown by {} KiB", growth >> 10);

    cache.while_stopped(&successor, || {
        moved.write_all(b"INCR a\r\n").unwrap();
        assert_eq!(moved.read(&mut [0]).unwrap(), 0, "the connection is closed");
    });
}

#[test]
fn commands_follow_the_primary_over_tls_with_client_certificates() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 2, "tls": {"requireClientCertificate": true}}));
    let mut client = eventually("a write", || {
        let mut client = TlsClient::of(&cache).redis(&env.secret_text(&cache.base, "uri"))?;
        cmd("SET").arg(&["n", "1"]).exec(&mut client).map(|()| client).map_err(Into::into)
    });
    cache.switch_to(&cache.replicas()[0]);
    assert_eq!(cmd("INCR").arg("n").query(&mut client), Ok(2));
}

#[test]
#[ignore = "slow: two rollouts"]
fn a_change_of_durability_is_a_rollout_that_loses_nothing() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 2}));
    let (writers, before) = (Writer::pair(&cache), cache.pod_instances());
    cache.reconfigure(json!({"durability": "Replicated"}));
    assert_eq!(cache.pod_instances(), before, "naming the default restarts nothing");
    for (durability, gated) in [(json!("Async"), json!(null)), (json!(null), json!(true))] {
        cache.reconfigure(json!({"durability": durability}));
        assert_eq!(cache.lease_record()["gated"], gated);
    }
    Writer::finish_all(writers).assert_nothing_lost(&cache);
}
