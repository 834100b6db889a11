//! A pair that is made from manifests alone, and what a standby refuses to copy.

use anyhow::ensure;
use larder_e2e::{RedisCluster, TestEnv, TwoClusters, consistently, eventually, text};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use redis::cmd;
use serde_json::{Value, json};

type Authority = CertifiedIssuer<'static, KeyPair>;

fn authority(name: &str) -> Authority {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
}

/// The first of the `trusted` signs the certificate.
fn put_link_secret(env: &TestEnv, name: &str, trusted: &[&Authority]) {
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, trusted[0]).unwrap();
    let authorities = String::from_iter(trusted.iter().map(|authority| authority.pem()));
    let data = json!({"tls.crt": certificate.pem(), "tls.key": key.serialize_pem(), "ca.crt": authorities});
    env.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "link"}, "stringData": data}));
}

fn address_of(clusters: &TwoClusters, cache: &RedisCluster) -> Value {
    let find =
        || Some(cache.standby_status()["address"].take()).filter(Value::is_object).ok_or(anyhow::anyhow!("none"));
    clusters.with_load_balancers(|| eventually("an address", find))
}

#[test]
#[ignore = "it needs two labs"]
fn a_standby_copies_nothing_with_a_wrong_certificate_or_version_or_from_a_source_with_other_data() {
    let clusters = TwoClusters::connect();
    let ([near, far], [first, second]) = (&clusters.sides, ["first", "second"].map(authority));
    let link = |role: &str| json!({"role": role, "secretName": "link", "service": {"type": "LoadBalancer"}});
    let source = RedisCluster::ready(near, "shop", json!({"version": "9.1", "replicas": 1, "standby": link("Source")}));
    source.fill();
    assert!(source.wait_for_reason("StandbyInSync", "CertificateUnavailable").contains("does not exist"));
    put_link_secret(near, "shop.link", &[&first]);
    source.wait_for_reason("StandbyInSync", "NoPeer");

    let mut own = link("Standby");
    own["peer"] = address_of(&clusters, &source);
    put_link_secret(far, "shop.link", &[&second]);
    let standby = RedisCluster::create(far, "shop", json!({"version": "9.0", "replicas": 2, "standby": own}));
    standby.wait_for_reason("Ready", "PeerNotTrusted");
    put_link_secret(far, "shop.link", &[&second, &first]);
    standby.wait_for_reason("Ready", "CertificateRefused");
    // The right CA, which has signed this one for another cache.
    put_link_secret(far, "other.link", &[&first]);
    assert!(standby.wait_for_reason("Ready", "PeerNotTrusted").contains("other.link"));
    put_link_secret(far, "shop.link", &[&first]);
    assert!(standby.wait_for_reason("Ready", "Incompatible").contains("runs version 9.1, and this cache only 9.0"));
    assert_eq!(source.info(&source.primary(), "sync_full"), "0");
    standby.change(json!({"version": "9.1"}));
    standby.wait_in_sync_as("Standby");
    let peer = json!({"standby": {"peer": address_of(&clusters, &standby)}});
    source.change(peer.clone());
    source.wait_in_sync_as("Source");
    far.inside(|| standby.assert_filled());

    // The only pod feeds the standby itself.
    let mut client = source.client();
    cmd("SET").arg("counted").arg(1).exec(&mut client).unwrap();
    assert_eq!(cmd("WAIT").arg(1).arg(2500).query(&mut client), Ok(0));
    assert_eq!(source.condition("Redundant").unwrap()["reason"], "SinglePod");

    // A CA is replaced in three steps, and whoever keeps the old one gets no more data.
    put_link_secret(near, "shop.link", &[&first, &second]);
    put_link_secret(far, "shop.link", &[&second, &first]);
    put_link_secret(near, "shop.link", &[&second]);
    standby.wait_in_sync_as("Standby");
    put_link_secret(far, "shop.link", &[&first, &second]);
    standby.wait_for_reason("StandbyInSync", "CertificateRefused");
    assert_eq!(source.info(&source.primary(), "connected_slaves"), "0");
    put_link_secret(far, "shop.link", &[&second]);
    standby.wait_in_sync_as("Standby");
    assert_eq!(source.info(&source.primary(), "sync_full"), "1");

    let keeps_its_copy = |before: &str| {
        let token = eventually("the standby to stop", || {
            let token = standby.standby_status()["acceptanceToken"].take();
            ensure!(token.is_string() && token != before, "{token}");
            Ok(text(&token))
        });
        assert!(standby.wait_for_reason("Ready", "SourceDiverged").contains("keeps its copy"));
        consistently(3, "the standby keeps its copy", || {
            far.inside(|| standby.assert_filled());
            Ok(())
        });
        token
    };
    near.kubectl(&["delete", "pod", &source.pod(0), "--grace-period=0", "--force"]);
    source.wait_for_reason("DataLost", "AllCopiesLost");
    let emptied = keeps_its_copy("");
    source.wait_for_reason("StandbyInSync", "SourceDiverged");

    source.delete();
    let other = RedisCluster::ready(near, "shop", json!({"version": "9.1", "replicas": 1, "standby": link("Source")}));
    other.change(peer);
    cmd("SET").arg("other").arg(1).exec(&mut other.client()).unwrap();
    standby.change(json!({"standby": {"peer": address_of(&clusters, &other)}}));
    let token = keeps_its_copy(&emptied);
    standby.annotate("accept-source", Some(&emptied));
    assert_eq!(keeps_its_copy(&emptied), token);
    standby.annotate("accept-source", Some(&token));
    standby.wait_in_sync_as("Standby");
    eventually("the other cache's data", || {
        ensure!(far.inside(|| cmd("DBSIZE").query(&mut standby.admin(&standby.primary()))) == Ok(1));
        Ok(())
    });

    // Without the field it stays read-only, until a user forces the promotion.
    standby.change(json!({"standby": null}));
    standby.wait_for_reason("Ready", "PromotionBlocked");
    standby.annotate("force-promotion", standby.standby_status()["promotionToken"].as_str());
    standby.wait_for_reason("DataLost", "StandbyPromoted");
    far.wait_for_field("rediscluster", "shop", "/status/standby", &Value::Null);
    far.inside(|| cmd("SET").arg("own").arg(1).exec(&mut standby.client())).unwrap();
}

#[test]
#[ignore = "it needs two labs"]
fn a_standby_that_has_restarted_from_its_volumes_can_be_upgraded_after_its_source() {
    let clusters = TwoClusters::connect();
    let spec = json!({"version": "9.0", "replicas": 2, "storage": {"size": "1Gi"}});
    RedisCluster::ready(&clusters.sides[0], "shop", spec).fill();
    let [source, standby] = clusters.create_standby("shop");
    source.reconfigure(json!({"version": "9.1"}));
    standby.wait_for_reason("StandbyInSync", "Incompatible");

    let epoch = standby.epoch();
    standby.env.inside(|| standby.kill_all_containers());
    eventually("a new follower", || {
        ensure!(standby.epoch() > epoch && standby.status()["primary"].is_string());
        Ok(())
    });
    standby.change(json!({"version": "9.1"}));
    standby.wait_in_sync_as("Standby");
    standby.wait_ready();
    standby.env.inside(|| standby.assert_filled());
}
