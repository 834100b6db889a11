//! Images that a node cannot tell apart, or that change under their tag.

use std::collections::BTreeSet;

use larder_e2e::{RedisCluster, TestEnv, crane, plain_pod::container};
use larder_lab::REGISTRY;
use serde_json::{Value, json};

#[test]
#[ignore = "slow"]
fn a_tag_that_has_moved_is_reported_until_the_version_is_pinned() {
    let env = TestEnv::shared();
    let [old, new, floating] = ["9.0", "9.1", &env.namespace].map(|tag| format!("{REGISTRY}/valkey:{tag}"));
    crane(&["copy", &old, &floating]);
    let apart = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"cache.larder.dev/name": "shop"}}}]);
    let template =
        json!({"spec": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}}});
    let cache = RedisCluster::ready(&env, "shop", json!({"image": floating, "replicas": 2, "podTemplate": template}));
    cache.fill();

    // Only the third node has yet to pull the tag.
    crane(&["copy", &new, &floating]);
    cache.change(json!({"replicas": 3}));
    let message = cache.wait_for_reason("Degraded", "MixedVersions");
    assert!(message.contains("runs 9.0 and shop-redis-2 runs 9.1"), "{message}");

    cache.reconfigure(json!({"image": new}));
    assert_eq!(cache.condition("Degraded").unwrap()["status"], "False");
    let versions = BTreeSet::from_iter((0..3).map(|ordinal| cache.info(&cache.pod(ordinal), "valkey_version")));
    assert!(versions.len() == 1 && versions.iter().all(|it| it.starts_with("9.1.")), "{versions:?}");
    cache.assert_filled();
}

/// CRI-O gives this error for a short name. The lab's containerd gives it for the start of an ID that two images share.
#[test]
#[ignore = "slow"]
fn an_image_that_the_runtime_cannot_inspect_shows_in_status() {
    let env = TestEnv::shared();
    let start_of_id = |image: &str| {
        let manifest: Value = serde_json::from_str(&crane(&["manifest", image])).unwrap();
        manifest["config"]["digest"].as_str().unwrap()[.."sha256:0".len()].to_owned()
    };
    let [first, second] = ["1", &env.namespace].map(|tag| format!("{REGISTRY}/busybox:{tag}"));
    let ambiguous = start_of_id(&first);
    (0..).find(|number| {
        crane(&["mutate", &first, "--label", &format!("number={number}"), "--tag", &second]);
        start_of_id(&second) == ambiguous
    });
    let pulls = [("first", "1"), ("second", &env.namespace)];
    let pulls = pulls.map(|(name, tag)| container(name, &format!("busybox:{tag}"), &["true"]));
    let spec = json!({"replicas": 1, "image": ambiguous, "podTemplate": {"spec": {"initContainers": pulls}}});
    let cache = RedisCluster::create(&env, "shop", spec);

    let message = cache.wait_for_reason("Ready", "ImagePullFailed");
    assert!(message.contains(&ambiguous) && message.contains("ambiguous"), "{message}");
    let state = cache.pods()[0]["status"]["containerStatuses"][0]["state"].take();
    assert_eq!(state["waiting"]["reason"], "ImageInspectError");
}
