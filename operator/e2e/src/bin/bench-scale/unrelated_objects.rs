//! Secrets and pods that have nothing to do with Larder.

use anyhow::ensure;
use larder_e2e::{TestEnv, api, eventually, plain_pod};
use serde_json::json;

use crate::cluster_set::in_parallel;

pub fn add(env: &TestEnv, count: usize) {
    eventually("the namespace's account", || {
        ensure!(api::count(&env.namespace, "serviceaccount")? == 1);
        Ok(())
    });
    let spec = json!({"schedulerName": "nobody", "containers": [plain_pod::container("a", "a:1", &["a"])]});
    in_parallel(0..count, |number| {
        let (name, data) = (format!("unrelated-{number}"), json!({"key": "x".repeat(1000)}));
        api::create(
            &env.namespace,
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}),
        )?;
        api::create(&env.namespace, &plain_pod::manifest(&name, spec.clone()))
    });
}
