//! Secrets and pods that have nothing to do with Larder.

use anyhow::ensure;
use larder_e2e::{World, api, eventually, plain_pod};
use serde_json::json;

use crate::crowd::for_each;

pub fn add(world: &World, count: usize) {
    eventually("the namespace's account", || {
        ensure!(api::count(&world.namespace, "serviceaccount")? == 1);
        Ok(())
    });
    let spec = json!({"schedulerName": "nobody", "containers": [plain_pod::container("a", "a:1", &["a"])]});
    for_each(count, |number| {
        let (name, data) = (format!("stranger-{number}"), json!({"key": "x".repeat(1000)}));
        api::create(
            &world.namespace,
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}),
        )?;
        api::create(&world.namespace, &plain_pod::manifest(&name, spec.clone()))
    });
}
