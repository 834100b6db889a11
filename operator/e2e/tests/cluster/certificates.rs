//! The webhooks' certificate changes, and their pods stop, with no request failing.

use anyhow::ensure;
use aws_lc_rs::{
    encoding::AsDer,
    signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use larder_e2e::{
    Memcached, Resource, TestEnv, eventually, operator, text,
    webhook::{self, ApplyLoop, EXPIRY},
};
use larder_lab::Run;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

/// Waits until both replicas serve a certificate of another CA than `old`, and the API server trusts that CA alone.
fn wait_rotated_from(old: &str) -> String {
    eventually("a whole rotation", || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        let (authority, trusted) = webhook::ca_bundles("larder-webhook-ca")?;
        ensure!(authority != old, "the CA is the same");
        ensure!(trusted.iter().all(|bundle| *bundle == authority), "another CA is trusted too");
        let expiries = operator::metric_of_each(EXPIRY)?;
        ensure!(expiries.len() == 2 && expiries[0] == expiries[1], "{expiries:?}");
        Ok(authority)
    })
}

#[test]
#[ignore = "slow: three rotations"]
fn no_apply_fails_in_a_rotation_or_a_restart_and_nothing_is_locked_under_fail() {
    let env = TestEnv::exclusive();
    let held = Memcached::ready(&env, "held", json!({"replicas": 0}));
    let first = wait_rotated_from("");
    // Under Fail, a call that does not get through is a request that fails.
    operator::upgrade(&["webhook.failurePolicy=Fail", "webhook.certificate.lifetimeSeconds=60"]);
    let (short_lived, runs) = (wait_rotated_from(&first), operator::pod_instances());

    let apply_loop = ApplyLoop::start(&env);
    let renewed = wait_rotated_from(&short_lived);
    operator::kubectl(&["delete", "secret", "larder-webhook-ca"]).unwrap();
    wait_rotated_from(&renewed);
    assert_eq!(operator::pod_instances(), runs);
    for pod in operator::pods().unwrap() {
        operator::kubectl(&["delete", "pod", &text(&pod["metadata"]["name"])]).unwrap();
        operator::leader();
    }
    apply_loop.assert_none_failed();

    operator::stop();
    let refusal = env.try_apply(&Resource::manifest("Memcached", "held", json!({"replicas": 2}))).unwrap_err();
    assert!(refusal.to_string().contains("failed calling webhook"), "{refusal}");
    env.put_secret("unrelated", "a", b"b");
    env.patch("memcached", "held", json!({"metadata": {"finalizers": ["example.com/a", "example.com/b"]}}));
    env.patch("memcached", "held", json!({"metadata": {"finalizers": ["example.com/a"]}}));
    env.kubectl(&[
        "patch",
        &held.id(),
        "--subresource=status",
        "--type=merge",
        r#"--patch={"status":{"phase":"Running"}}"#,
    ]);
    env.kubectl(&["delete", &held.id(), "--wait=false"]);
    env.patch("memcached", "held", json!({"metadata": {"finalizers": null}}));
    assert!(held.try_get().is_err());
}

/// In OLM's layout: no CA, and a SEC1 key.
fn mount(authority: &CertifiedIssuer<KeyPair>, until_year: i32) -> f64 {
    let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).unwrap();
    let key = KeyPair::try_from(pair.to_pkcs8v1().unwrap().as_ref()).unwrap();
    let mut leaf = CertificateParams::new([format!("larder-webhook.{}.svc", operator::NAMESPACE)]).unwrap();
    leaf.not_after = rcgen::date_time_ymd(until_year, 1, 1);
    let sec1 = BASE64_STANDARD.encode(pair.private_key().as_der().unwrap().as_ref());
    let files = json!({
        "tls.crt": leaf.signed_by(&key, authority).unwrap().pem(),
        "tls.key": format!("-----BEGIN EC PRIVATE KEY-----\n{sec1}\n-----END EC PRIVATE KEY-----\n"),
    });
    let metadata = json!({"name": "larder-webhook-tls", "namespace": operator::NAMESPACE});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": files});
    std::process::Command::new("kubectl").args(["apply", "-f", "-"]).feed(&secret.to_string()).unwrap();
    leaf.not_after.unix_timestamp() as f64
}

#[test]
fn a_mounted_certificate_is_reloaded_with_no_restart() {
    let env = TestEnv::exclusive();
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "a team's CA");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    mount(&authority, 2100);
    let ca = format!("webhook.certificate.ca={}", authority.pem());
    operator::upgrade(&["webhook.certificate.source=secret", &ca, "webhook.failurePolicy=Fail", "--force-conflicts"]);
    eventually("the webhook", || webhook::check_refuses(&env.namespace));

    let (apply_loop, runs, expiry) = (ApplyLoop::start(&env), operator::pod_instances(), mount(&authority, 2101));
    eventually("both replicas to serve the new certificate", || {
        operator::refresh_mounts()?;
        ensure!(operator::metric_of_each(EXPIRY)? == [expiry, expiry]);
        Ok(())
    });
    apply_loop.assert_none_failed();
    assert_eq!(operator::pod_instances(), runs);
}

#[test]
#[ignore = "two more rollouts of the operator"]
fn webhooks_can_be_turned_off() {
    let env = TestEnv::exclusive();
    operator::upgrade(&["webhook.enabled=false"]);
    assert!(env.server_apply(&webhook::sample("pages", 1)).is_err(), "v1alpha1 is not served");
    let pages = Memcached::create(&env, "pages", json!({"replicas": 1, "config": {"maxItemSize": "1Gi"}}));
    pages.wait_for_reason("Ready", "InvalidSpec");
    pages.reconfigure(json!({"config": null}));
}
