//! Stores and credentials other than S3 with access keys.

use larder_e2e::{Dataset, RedisCluster, S3, TestEnv, text};
use serde_json::{Value, json};

use super::{request, wait_for};

/// Backs up to the store, restores the newest backup from it, and removes the backup's files.
fn round_trip(env: &TestEnv, s3: &S3, store: Value, pods: Value) {
    let spec = json!({"replicas": 1, "podTemplate": pods, "backup": {"store": store}});
    let cache = RedisCluster::ready(env, "shop", spec);
    Dataset::write(&mut cache.client());
    // More than one part.
    cache.fill_megabytes(10);
    request(env, "first", "shop", "Delete");
    wait_for(env, "first", "Complete");
    assert_eq!(s3.files("in").len(), 2);

    let mut newest = store.clone();
    newest["url"] = json!(format!("{}/{}/shop/", text(&store["url"]), env.namespace));
    let copy =
        RedisCluster::ready(env, "copy", json!({"replicas": 1, "podTemplate": pods, "restore": {"store": newest}}));
    Dataset::of(&mut copy.client()).assert_same_as(&Dataset::of(&mut cache.client()));
    env.kubectl(&["delete", "redisbackup", "first", "--timeout=120s"]);
    assert_eq!(s3.files("in"), [""; 0]);
}

/// As on EKS: the store's STS trades the ServiceAccount's token for keys.
#[test]
#[ignore = "rarely changes"]
fn a_pod_needs_no_keys_where_the_store_trusts_its_service_account() {
    let env = TestEnv::shared();
    let s3 = S3::trusting(&env, &["shop-redis", "copy-redis"]);
    let mut store = s3.store_over_tls("in");
    store.as_object_mut().unwrap().remove("secretName");
    let token = json!({"serviceAccountToken": {"audience": S3::AUDIENCE, "path": "token"}});
    let ca = json!({"secret": {"name": "store-keys", "items": [{"key": "ca.crt", "path": "ca.crt"}]}});
    let variables = [
        ("AWS_ROLE_ARN", S3::ROLE),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "/identity/token"),
        ("AWS_ENDPOINT_URL_STS", &text(&store["endpoint"])),
        ("SSL_CERT_FILE", "/identity/ca.crt"),
    ]
    .map(|(name, value)| json!({"name": name, "value": value}));
    let container =
        json!({"name": "cache", "env": variables, "volumeMounts": [{"name": "identity", "mountPath": "/identity"}]});
    let volume = json!({"name": "identity", "projected": {"sources": [token, ca]}});
    let pods = json!({"spec": {"containers": [container], "volumes": [volume]}});

    let stranger = json!({"replicas": 1, "podTemplate": pods, "restore": {"store": store}});
    let refusal = RedisCluster::create(&env, "stranger", stranger).wait_for_reason("Ready", "RestoreFailed");
    assert!(refusal.contains("AccessDenied"), "{refusal}");
    round_trip(&env, &s3, store, pods);
}

/// Google's XML API takes the same requests as S3, so this tests everything except obtaining a token.
#[test]
#[ignore = "rarely changes"]
fn the_client_for_google_cloud_storage_backs_up_and_restores() {
    let env = TestEnv::shared();
    let s3 = S3::trusting(&env, &["default"]);
    let token = env.kubectl(&["create", "token", "default", "--audience", S3::AUDIENCE]);
    env.put_secret("google", "GOOGLE_BEARER_TOKEN", token.as_bytes());
    let store = json!({"url": "gs://caches/in", "endpoint": s3.store("")["endpoint"], "secretName": "google"});
    round_trip(&env, &s3, store, Value::Null);
}
