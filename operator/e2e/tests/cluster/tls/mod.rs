//! TLS is turned on, renewed and turned off while clients write.

mod clients;

use std::time::Duration;

use anyhow::ensure;
use larder_e2e::{Memcached, RedisCluster, TestEnv, Writer, WriterOptions, eventually, operator};
use redis::cmd;
use serde_json::json;

pub use self::clients::TlsClient;
use self::clients::issue;

pub fn writer(cache: &RedisCluster, tls_client: &TlsClient) -> Writer {
    let (tls_client, uri) = (tls_client.clone(), cache.env.secret_text(&cache.base, "uri"));
    Writer::with_connector(&cache.env.lab, WriterOptions::default(), move || tls_client.redis(&uri))
}

#[track_caller]
fn expect_served(cache: &larder_e2e::Resource, tls_client: &TlsClient, address: &str) {
    eventually(&format!("{address} to serve the certificate that status names"), || {
        ensure!(cache.status()["certificate"]["sha256"] == tls_client.stream(address)?.fingerprint());
        cache.check_ready()
    });
}

#[test]
fn tls_from_larders_ca_comes_and_goes_with_no_restart_and_no_full_sync() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 2, "sentinel": {"allowAnonymous": true}}));
    let host = |service: &str| format!("shop-redis{service}.{}.svc", env.namespace);
    let (primary, replica, before) = (cache.primary(), cache.replicas().remove(0), cache.pod_instances());
    let plain_writer =
        Writer::start(&cache, WriterOptions { timeout: Duration::from_secs(10), ..WriterOptions::default() });
    let mut plain = cache.client();

    cache.reconfigure(json!({"tls": {"allowPlaintext": true, "requireClientCertificate": true}}));
    let (tls_client, uri) = (TlsClient::of(&cache), env.secret_text(&cache.base, "uri"));
    let tls_writer = writer(&cache, &tls_client);
    assert!(tls_client.anonymous().redis(&uri).is_err());
    eventually("the replica to be back", || {
        ensure!(cache.info(&replica, "master_port") == "6380" && cache.info(&replica, "master_link_status") == "up");
        Ok(())
    });
    assert_eq!(cache.info(&primary, "sync_full"), "1");
    let mut history = plain_writer.finish();
    assert_eq!(history.failures, [""; 0]);

    let first = cache.status()["certificate"].take();
    cache.reconfigure(json!({"tls": {"allowPlaintext": null, "dnsNames": ["cache.example"]}}));
    assert!(cache.status()["certificate"] != first && TlsClient::of(&cache).authorities == tls_client.authorities);
    for address in [host("") + ":6380", host("") + ":6379", host("-ro") + ":6380", host("-sentinel") + ":26379"] {
        expect_served(&cache, &tls_client, &address);
    }
    assert!(cmd("PING").exec(&mut plain).is_err() && cache.try_admin(&primary).is_err());
    let tls_history = tls_writer.finish();
    assert_eq!(tls_history.failures, [""; 0]);
    history.acks.extend(tls_history.acks);

    let tls_writer = writer(&cache, &tls_client);
    cache.switch_to(&replica);
    let sentinel = format!("rediss://{}:26380", host("-sentinel"));
    let found: (String, u16) = cmd("SENTINEL")
        .arg(&["get-master-addr-by-name", "mymaster"])
        .query(&mut tls_client.redis(&sentinel).unwrap())
        .unwrap();
    assert_eq!(found, (format!("{replica}.{}", host("-pods")), 6380));
    expect_served(&cache, &tls_client, &format!("{}:{}", found.0, found.1));
    assert!(tls_client.anonymous().redis(&sentinel).is_err());
    history.acks.extend(tls_writer.finish().acks);

    cache.reconfigure(json!({"tls": null}));
    assert!(cache.status()["certificate"].is_null() && env.secret_text(&cache.base, "uri").starts_with("redis://"));
    history.assert_nothing_lost(&cache);
    cache.fill();
    assert_eq!((cache.info(&primary, "master_port"), cache.pod_instances()), ("6379".into(), before));
    assert!(!operator::logs_about(&env.namespace).contains("PRIVATE KEY"));
}

#[test]
fn a_users_certificate_and_ca_are_replaced_with_no_dropped_connection() {
    let env = TestEnv::shared();
    let tls = json!({"secretName": "mine", "requireClientCertificate": true});
    let cache =
        RedisCluster::create(&env, "shop", json!({"engine": "redis", "version": "7.0", "replicas": 2, "tls": tls}));
    assert!(cache.wait_for_reason("Ready", "CertificateUnavailable").contains("does not exist"));
    assert!(cache.pods().is_empty(), "no pod starts without TLS");
    let old = issue(&env, "mine");
    cache.wait_ready();
    let (address, uri) = (format!("shop-redis.{}.svc:6380", env.namespace), env.secret_text(&cache.base, "uri"));
    let (before, first_writer) = (cache.pod_instances(), writer(&cache, &old));

    let new = issue(&env, "mine");
    expect_served(&cache, &new, &address);
    assert_eq!(TlsClient::of(&cache).authorities, new.authorities);
    assert!(TlsClient { identity: old.identity, ..new.clone() }.redis(&uri).is_err());

    env.patch("secret", "mine", json!({"stringData": {"ca.crt": String::from_utf8(old.authorities).unwrap()}}));
    assert!(cache.wait_for_reason("Ready", "CertificateUnavailable").contains("does not lead to a root CA"));
    new.redis(&uri).unwrap();
    let mut history = first_writer.finish();
    assert_eq!(history.failures, [""; 0]);

    // Replicas dial only now, with the new CA.
    let newest = issue(&env, "mine");
    expect_served(&cache, &newest, &address);
    let (epoch, second_writer) = (cache.epoch(), writer(&cache, &newest));
    cache.switch_to(&cache.replicas()[0]);
    history.acks.extend(second_writer.finish().acks);
    cache.engine(&cache.primary()).kill().unwrap();
    cache.wait_recovered_from(epoch + 1);
    let lost = eventually("the new primary", || Ok(history.lost(&mut newest.redis(&uri)?).len()));
    assert_eq!((lost, cache.pod_instances()), (0, before));
}

#[test]
fn memcached_takes_a_new_certificate_and_keeps_its_items_and_connections() {
    let env = TestEnv::shared();
    let cache = Memcached::ready(&env, "pages", json!({"replicas": 1, "tls": {"requireClientCertificate": true}}));
    let (own, server, before) = (TlsClient::of(&cache), cache.servers().remove(0), cache.pod_instances());
    expect_served(&cache, &own, &server);
    expect_served(&cache, &own, &server.replace(":11212", ":11211"));
    assert!(own.anonymous().stream(&server).and_then(|mut stream| stream.ask("version")).is_err());
    let mut open = own.stream(&server).unwrap();
    assert_eq!(open.ask("set a 0 0 1\r\nx").unwrap(), "STORED");

    let users = issue(&env, "mine");
    cache.reconfigure(json!({"tls": {"secretName": "mine"}}));
    // Changing a pod makes its kubelet remount its Secrets, which otherwise takes up to a minute.
    env.patch("pod", &cache.pod(0), json!({"metadata": {"annotations": {"test": "hurry"}}}));
    expect_served(&cache, &users, &server);
    assert_eq!([open.ask("mg a v"), users.stream(&server).unwrap().ask("mg a v")].map(Result::unwrap), ["VA 1"; 2]);
    assert_eq!(cache.pod_instances(), before);

    cache.reconfigure(json!({"tls": {"allowPlaintext": true, "requireClientCertificate": null}}));
    expect_served(&cache, &users.anonymous(), &server);
    assert!(Memcached::ask(&server.replace(":11212", ":11211"), "version")[0].starts_with("VERSION"));
}
