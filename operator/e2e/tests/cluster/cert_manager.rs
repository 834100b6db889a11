//! Certificates that cert-manager issues and renews: the webhooks', and a cache's.

use anyhow::ensure;
use larder_e2e::{
    RedisCluster, TestEnv, eventually, operator,
    webhook::{self, ApplyLoop, EXPIRY},
};
use larder_lab::CertManager;
use serde_json::json;

use crate::tls::{TlsClient, writer};

/// Waits until the API server trusts the Secret's CA, and both replicas serve a certificate that ends after `old`.
fn wait_served_after(old: f64) -> (String, f64) {
    eventually("cert-manager's certificate to be served", || {
        operator::refresh_mounts()?;
        let expiries = operator::metric_of_each(EXPIRY)?;
        ensure!(expiries.len() == 2 && expiries[0] == expiries[1] && expiries[0] > old, "{expiries:?}");
        let (authority, trusted) = webhook::ca_bundles("larder-webhook-tls")?;
        ensure!(!authority.is_empty() && trusted.iter().all(|it| it.contains(&authority)), "its CA is not trusted");
        Ok((authority, expiries[0]))
    })
}

/// Requests a renewal in the way that `cmctl renew` does.
fn renew(namespace: &str, certificate: &str) {
    let issuing = json!({"type": "Issuing", "status": "True", "reason": "ManuallyTriggered"});
    let patch = json!([{"op": "add", "path": "/status/conditions/-", "value": issuing}]).to_string();
    let target = ["--namespace", namespace, "patch", "certificate", certificate, "--subresource=status"];
    operator::kubectl(&[&target[..], &["--type=json", "--patch", &patch]].concat()).unwrap();
}

#[test]
#[ignore = "builds cert-manager"]
fn the_webhooks_certificate_and_its_ca_are_renewed_with_no_failed_request() {
    let env = TestEnv::exclusive();
    let _cert_manager = CertManager::build().and_then(|built| built.start(&env.lab)).unwrap();
    operator::kubectl(&["delete", "secret", "larder-webhook-tls", "--ignore-not-found"]).unwrap();
    operator::upgrade(&["webhook.certificate.source=cert-manager", "webhook.failurePolicy=Fail"]);
    let (first_ca, first_expiry) = wait_served_after(0.0);
    eventually("the webhook", || webhook::check_refuses(&env.namespace));

    let (apply_loop, runs) = (ApplyLoop::start(&env), operator::pod_instances());
    renew(operator::NAMESPACE, "larder-authority");
    eventually("a new CA", || {
        ensure!(webhook::ca_bundles("larder-authority")?.0 != first_ca);
        Ok(())
    });
    renew(operator::NAMESPACE, "larder-webhook");
    assert_ne!(wait_served_after(first_expiry).0, first_ca);
    apply_loop.assert_none_failed();
    assert_eq!(operator::pod_instances(), runs);
}

#[test]
#[ignore = "builds cert-manager"]
fn a_caches_certificate_is_renewed_with_no_dropped_connection() {
    let env = TestEnv::exclusive();
    let _cert_manager = CertManager::build().and_then(|built| built.start(&env.lab)).unwrap();
    let host = format!("shop-redis.{}.svc", env.namespace);
    for (kind, name, spec) in [
        ("Issuer", "self", json!({"selfSigned": {}})),
        (
            "Certificate",
            "root",
            json!({"isCA": true, "commonName": "root", "secretName": "root", "issuerRef": {"name": "self"}}),
        ),
        ("Issuer", "team", json!({"ca": {"secretName": "root"}})),
        ("Certificate", "shop", json!({"dnsNames": [host], "secretName": "shop-tls", "issuerRef": {"name": "team"}})),
    ] {
        env.apply(&json!({"apiVersion": "cert-manager.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}));
    }
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 2, "tls": {"secretName": "shop-tls"}}));
    let (tls_client, before) = (TlsClient::of(&cache), cache.pod_instances());
    let (writer, served) =
        (writer(&cache, &tls_client), || tls_client.stream(&format!("{host}:6380")).map(|it| it.fingerprint()));
    let first = served().unwrap();
    renew(&env.namespace, "shop");
    eventually("the renewed certificate to be served", || {
        ensure!(served()? != first && cache.status()["certificate"]["sha256"] == served()?);
        cache.check_ready()
    });
    assert_eq!((writer.finish().failures, cache.pod_instances()), (Vec::new(), before));
}
