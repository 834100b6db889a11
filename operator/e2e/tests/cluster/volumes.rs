//! Volumes: added, grown, removed, and outliving their resource.

use std::{process::Command, time::Duration};

use anyhow::ensure;
use larder_e2e::{RedisCluster, TestEnv, Writer, WriterOptions, eventually};
use larder_lab::Run;
use serde_json::json;

const CLAIM: &str = "persistentvolumeclaim";

#[test]
#[ignore = "slow: two rollouts"]
fn volumes_are_added_and_removed_under_a_writer() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({}));
    let writer = Writer::start(&cache, WriterOptions::default());
    cache.reconfigure(json!({"storage": {"size": "1Gi"}}));
    assert_eq!((cache.setting("appendonly"), cache.setting("appendfsync")), ("yes".into(), "everysec".into()));
    assert_eq!(env.list(CLAIM, "").len(), 3);

    // The lab's class cannot grow a volume.
    let before = cache.pod_instances();
    cache.change(json!({"storage": {"size": "2Gi"}}));
    assert!(cache.wait_for_reason("Degraded", "VolumeCannotGrow").contains("must support resize"));
    cache.wait_ready();
    assert_eq!(cache.pod_instances(), before);

    cache.reconfigure(json!({"storage": null}));
    assert_eq!(cache.setting("appendonly"), "no");
    assert_eq!(env.list(CLAIM, "").len(), 3, "the volumes are kept");
    writer.finish().assert_nothing_lost(&cache);
}

#[test]
fn volumes_are_added_together_with_more_or_fewer_pods() {
    let env = TestEnv::shared();
    let caches = [(1, 2), (3, 2)]
        .map(|(from, to)| (RedisCluster::create(&env, &format!("from{from}"), json!({"replicas": from})), to));
    for (cache, to) in &caches {
        cache.wait_ready();
        cache.fill();
        cache.change(json!({"replicas": to, "storage": {"size": "1Gi"}}));
    }
    for (cache, to) in &caches {
        cache.wait_ready();
        assert_eq!((cache.pods().len(), cache.setting("appendonly")), (*to, "yes".into()));
        cache.assert_filled();
    }
}

#[test]
fn volumes_grow_under_a_writer_where_the_class_allows() {
    let env = TestEnv::shared();
    let cache = RedisCluster::create(
        &env,
        "shop",
        json!({"replicas": 1, "storage": {"size": "16Mi", "storageClassName": "expandable"}}),
    );
    let wait_for_size = |mebibytes: u64| {
        eventually(&format!("every engine to have {mebibytes} MiB"), || {
            env.lab.provision_expandable_volumes(&env.namespace)?;
            cache.check_ready()?;
            for pod in cache.pod_instances().keys() {
                let data = format!("/proc/{}/root/data", cache.engine(pod).pid());
                let blocks = Command::new("stat").args(["--file-system", "--format=%b %S", &data]).read()?;
                let bytes: u64 = blocks.split(' ').flat_map(str::parse::<u64>).product();
                ensure!(bytes == mebibytes << 20, "{pod} has {bytes} bytes");
            }
            Ok(())
        })
    };
    wait_for_size(16);
    let before = cache.pod_instances();
    let writer = Writer::start(&cache, WriterOptions { timeout: Duration::from_secs(10), ..WriterOptions::default() });
    cache.change(json!({"storage": {"size": "96Mi"}}));
    wait_for_size(96);
    cache.fill_megabytes(20);
    assert_eq!((cache.info(&cache.pod(0), "aof_last_write_status"), cache.pod_instances()), ("ok".into(), before));

    cache.change(json!({"replicas": 2}));
    wait_for_size(96);
    let history = writer.finish();
    assert_eq!((history.failures.len(), cache.pods().len()), (0, 2));
    history.assert_nothing_lost(&cache);
}

#[test]
fn data_outlives_the_resource_unless_it_is_told_not_to() {
    let env = TestEnv::shared();
    let uid = json!({"spec": {"securityContext": {"runAsUser": 1000650000, "runAsGroup": 0, "fsGroup": 1000650000}}});
    let spec = json!({"engine": "redis", "replicas": 2, "storage": {"size": "1Gi", "whenDeleted": "Delete"}, "podTemplate": uid});
    let cache = RedisCluster::ready(&env, "shop", spec.clone());
    // The newest data is then not on the first pod.
    cache.switch_to(&cache.pod(1));
    cache.fill();
    cache.reconfigure(json!({"storage": {"whenDeleted": null}}));
    cache.delete();
    assert_eq!(env.list(CLAIM, "").len(), 2);

    // A resource that never gets a pod must not take the volumes with it.
    let mut misspelt = spec.clone();
    misspelt["podTemplate"]["spec"]["nodeSelectr"] = json!({});
    let refused = RedisCluster::create(&env, "shop", misspelt);
    refused.wait_for_reason("Ready", "ChildRefused");
    assert!(env.list(CLAIM, "").iter().all(|claim| claim["metadata"]["ownerReferences"].is_null()));
    refused.delete();

    let cache = RedisCluster::ready(&env, "shop", spec);
    cache.assert_filled();
    cache.delete();
    eventually("the volumes to go", || {
        ensure!(env.list(CLAIM, "").is_empty());
        Ok(())
    });
}

#[test]
fn a_lone_pod_keeps_its_data_through_a_rollout() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 1, "storage": {"size": "1Gi"}}));
    let writer = Writer::start(&cache, WriterOptions::default());
    cache.reconfigure(json!({"config": {"databases": 20}}));
    writer.finish().assert_nothing_lost(&cache);
}
