//! Secrets and pods that have nothing to do with Larder.

use anyhow::ensure;
use larder_e2e::{World, api, eventually};
use serde_json::json;

use crate::crowd::for_each;

pub fn add(world: &World, count: usize) {
    eventually("the namespace's account", || {
        ensure!(api::count(&world.namespace, "serviceaccount")? == 1);
        Ok(())
    });
    let security = json!({"runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"}});
    let spec =
        json!({"schedulerName": "nobody", "containers": [{"name": "a", "image": "a:1", "securityContext": security}]});
    for_each(count, |number| {
        let (metadata, data) = (json!({"name": format!("stranger-{number}")}), json!({"key": "x".repeat(1000)}));
        api::create(
            &world.namespace,
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}),
        )?;
        api::create(&world.namespace, &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
    });
}

pub fn remove(world: &World) {
    for kind in ["pod", "secret"] {
        let path = format!("/api/v1/namespaces/{}/{kind}s?limit=2000", world.namespace);
        while api::count(&world.namespace, kind).unwrap() > 0 {
            world.kubectl(&["delete", "--raw", &path]);
        }
    }
}
