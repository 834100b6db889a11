//! Someone restores an old copy of a volume or of the Lease, while a pod has newer data.

use std::process::Command;

use anyhow::ensure;
use larder_e2e::{RedisCluster, TestEnv, consistently, eventually};
use larder_lab::Run;
use redis::cmd;
use serde_json::json;

#[test]
fn a_primary_whose_volume_is_rolled_back_does_not_wipe_its_replica() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 2, "storage": {"size": "1Gi"}}));
    let (primary, replica, snapshot) = (cache.primary(), cache.replicas().remove(0), tempfile::tempdir().unwrap());
    let copy = |from: &std::path::Path, to: &std::path::Path| {
        Command::new("cp").arg("--archive").arg(from.join(".")).arg(to).read().unwrap()
    };
    copy(&cache.data_dir(&primary), snapshot.path());
    cache.fill();
    eventually("the replica to have saved its position", || {
        let file = std::fs::read(cache.data_dir(&replica).join("larder-position.json"))?;
        ensure!(serde_json::from_slice::<serde_json::Value>(&file)?["offset"].as_u64() > Some(50_000));
        Ok(())
    });

    // Both pods stop as in a power cut, so that neither hands over, and return as new pods.
    let (before, data) = (cache.pod_instances(), cache.data_dir(&primary));
    let processes = [&primary, &replica].map(|pod| [cache.agent(pod), cache.engine(pod)]);
    processes.iter().flatten().for_each(|process| process.freeze().unwrap());
    copy(snapshot.path(), &data);
    env.kubectl(&["delete", "pod", "--grace-period=1", &primary, &replica]);
    cache.wait_replaced(&before);
    cache.wait_recovered();
    cache.assert_filled();
}

#[test]
fn a_restored_lease_does_not_let_the_old_primary_go_on_alone() {
    let env = TestEnv::shared();
    for recreates in [false, true] {
        let cache = RedisCluster::ready(&env, &format!("shop-{recreates}"), json!({"replicas": 2}));
        let (old, new, record) = (cache.primary(), cache.replicas().remove(0), cache.lease_record());
        let mut backup = env.get("lease", &cache.base);
        ["uid", "resourceVersion"].iter().for_each(|field| backup["metadata"][field] = json!(null));
        let (old_agent, new_agent) = (cache.agent(&old), cache.agent(&new));

        old_agent.freeze_cgroup(true).unwrap();
        eventually("a write to the new primary", || {
            let mut client = cache.try_client(env.pod_address(&new)?)?;
            Ok(cmd("SET").arg(&["newer", "1"]).exec(&mut client)?)
        });
        new_agent.freeze_cgroup(true).unwrap();
        if recreates {
            cache.annotate("paused", Some("true"));
            cache.wait_for_reason("Progressing", "Paused");
            env.kubectl(&["delete", "lease", &cache.base]);
            env.apply(&backup);
            // As Velero does.
            let managers = json!([{"manager": "larder-agent", "operation": "Update", "apiVersion": "coordination.k8s.io/v1",
                "fieldsType": "FieldsV1", "fieldsV1": {"f:metadata": {"f:annotations": {"f:cache.larder.dev/record": {}}}}}]);
            env.patch("lease", &cache.base, json!({"metadata": {"managedFields": managers}}));
        } else {
            env.patch("lease", &cache.base, json!({"metadata": {"annotations": backup["metadata"]["annotations"]}}));
        }
        old_agent.freeze_cgroup(false).unwrap();
        consistently(8, "the old primary leaves the Lease alone", || {
            ensure!(cache.lease_record() == record);
            Ok(())
        });

        new_agent.freeze_cgroup(false).unwrap();
        cache.annotate("paused", None);
        cache.wait_recovered();
        assert_eq!(cmd("GET").arg("newer").query(&mut cache.client()), Ok(1));
    }
}
