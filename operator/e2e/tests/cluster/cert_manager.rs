//! Certificates that cert-manager issues and renews: the webhooks', and a cache's.

use anyhow::ensure;
use larder_e2e::{
    RedisCluster, World, eventually, operator,
    webhook::{self, Applier, EXPIRY},
};
use larder_lab::CertManager;
use serde_json::json;

use crate::tls::{Trust, writer};

/// Waits until the API server trusts the Secret's CA, and both replicas serve a certificate that ends after `old`.
fn wait_served_after(old: f64) -> (String, f64) {
    eventually("cert-manager's certificate to be served", || {
        operator::refresh_mounts()?;
        let expiries = operator::metric_of_each(EXPIRY)?;
        ensure!(expiries.len() == 2 && expiries[0] == expiries[1] && expiries[0] > old, "{expiries:?}");
        let (authority, trusted) = webhook::authorities("larder-webhook-tls")?;
        ensure!(!authority.is_empty() && trusted.iter().all(|it| it.contains(&authority)), "its CA is not trusted");
        Ok((authority, expiries[0]))
    })
}

/// As `cmctl renew` asks for it.
fn renew(namespace: &str, certificate: &str) {
    let issuing = json!({"type": "Issuing", "status": "True", "reason": "ManuallyTriggered"});
    let patch = json!([{"op": "add", "path": "/status/conditions/-", "value": issuing}]).to_string();
    let target = ["--namespace", namespace, "patch", "certificate", certificate, "--subresource=status"];
    operator::kubectl(&[&target[..], &["--type=json", "--patch", &patch]].concat()).unwrap();
}

#[test]
#[ignore = "builds cert-manager"]
fn the_webhooks_certificate_and_its_ca_are_renewed_with_no_failed_request() {
    let world = World::alone();
    let _cert_manager = CertManager::build().and_then(|built| built.start(&world.lab)).unwrap();
    operator::kubectl(&["delete", "secret", "larder-webhook-tls", "--ignore-not-found"]).unwrap();
    operator::upgrade(&["webhook.certificate.source=cert-manager", "webhook.failurePolicy=Fail"]);
    let (first_ca, first_expiry) = wait_served_after(0.0);
    eventually("the webhook", || webhook::check_refuses(&world.namespace));

    let (applier, runs) = (Applier::start(&world), operator::runs());
    renew(operator::NAMESPACE, "larder-authority");
    eventually("a new CA", || {
        ensure!(webhook::authorities("larder-authority")?.0 != first_ca);
        Ok(())
    });
    renew(operator::NAMESPACE, "larder-webhook");
    assert_ne!(wait_served_after(first_expiry).0, first_ca);
    applier.assert_none_failed();
    assert_eq!(operator::runs(), runs);
}

#[test]
#[ignore = "builds cert-manager"]
fn a_caches_certificate_is_renewed_with_no_dropped_connection() {
    let world = World::alone();
    let _cert_manager = CertManager::build().and_then(|built| built.start(&world.lab)).unwrap();
    let host = format!("shop-redis.{}.svc", world.namespace);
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
        world.apply(
            &json!({"apiVersion": "cert-manager.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}),
        );
    }
    let cache = RedisCluster::ready(&world, "shop", json!({"replicas": 2, "tls": {"secretName": "shop-tls"}}));
    let (trust, before) = (Trust::of(&cache), cache.incarnations());
    let (writer, served) =
        (writer(&cache, &trust), || trust.stream(&format!("{host}:6380")).map(|it| it.fingerprint()));
    let first = served().unwrap();
    renew(&world.namespace, "shop");
    eventually("the renewed certificate to be served", || {
        ensure!(served()? != first && cache.status()["certificate"]["sha256"] == served()?);
        cache.check_ready()
    });
    assert_eq!((writer.finish().failures, cache.incarnations()), (Vec::new(), before));
}
