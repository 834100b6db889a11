//! The default StorageClass: each volume is a folder on the node that its first pod was scheduled to.
//!
//! The provisioner and the reclaimer each follow one watch, and exit at the first error. The supervisor then restarts
//! them, and they list every object again.

mod expandable;

use std::fs;
use std::io::BufReader;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde_json::{Deserializer, Value, json};

use crate::cache::remove_dir;
use crate::command::Run;
use crate::host::Host;
use crate::lab::Lab;
use crate::node;

const PROVISIONER: &str = "lab.larder.dev/local";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

pub(crate) fn create_class(lab: &Lab) -> Result<()> {
    let mut class = class("standard", PROVISIONER);
    class["metadata"]["annotations"] = json!({"storageclass.kubernetes.io/is-default-class": "true"});
    create(lab.command("kubectl")?, &class)
}

fn class(name: &str, provisioner: &str) -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name},
        "provisioner": provisioner,
        "volumeBindingMode": "WaitForFirstConsumer",
        "reclaimPolicy": "Delete",
    })
}

pub(crate) fn provision(lab: &Lab) -> Result<()> {
    watch("persistentvolumeclaims", |claim| {
        let Some(volume) = volume_for(claim, PROVISIONER) else { return Ok(()) };
        let Some((host, path)) = location(&volume) else { return Ok(()) };
        // It belongs to root, like a new disk, so a pod that forgets fsGroup fails here as it would anywhere.
        fs::create_dir_all(node::outside_path(lab, host, &path))?;
        create(Command::new("kubectl"), &volume)
    })
}

pub(crate) fn reclaim(lab: &Lab) -> Result<()> {
    watch("persistentvolumes", |volume| {
        let Some((host, path)) = location(volume).filter(|_| is_reclaimable(volume)) else { return Ok(()) };
        remove_dir(&node::outside_path(lab, host, &path))?;
        let name = volume["metadata"]["name"].as_str().context("a volume has no name")?;
        Command::new("kubectl").args(["delete", "pv", name, "--ignore-not-found", "--wait=false"]).read().map(drop)
    })
}

/// The volume that a claim is waiting for, if it is waiting for one of this provisioner's.
fn volume_for(claim: &Value, provisioner: &str) -> Option<Value> {
    let (metadata, spec) = (&claim["metadata"], &claim["spec"]);
    let waiting = metadata["annotations"]["volume.kubernetes.io/storage-provisioner"] == provisioner
        && metadata["deletionTimestamp"].is_null()
        && spec["volumeName"].is_null();
    let node = metadata["annotations"][SELECTED_NODE].as_str().filter(|_| waiting)?;
    let name = format!("pvc-{}", metadata["uid"].as_str()?);
    // A `local` volume, because the kubelet does not apply fsGroup to a hostPath.
    Some(json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, "annotations": {PROVISIONED_BY: provisioner, SELECTED_NODE: node}},
        "spec": {
            "accessModes": spec["accessModes"],
            "capacity": {"storage": spec["resources"]["requests"]["storage"]},
            "claimRef": {"namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]},
            "local": {"path": path_on_node(&name)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [
                {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]},
            ]}},
            "persistentVolumeReclaimPolicy": "Delete",
            "storageClassName": spec["storageClassName"],
        },
    }))
}

fn is_reclaimable(volume: &Value) -> bool {
    volume["metadata"]["annotations"][PROVISIONED_BY] == PROVISIONER
        && volume["metadata"]["deletionTimestamp"].is_null()
        && volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
        && volume["status"]["phase"] == "Released"
}

fn location(volume: &Value) -> Option<(Host, String)> {
    let metadata = &volume["metadata"];
    let host = Host::all().find(|host| metadata["annotations"][SELECTED_NODE] == host.to_string())?;
    Some((host, path_on_node(metadata["name"].as_str()?)))
}

fn path_on_node(volume: &str) -> String {
    format!("/var/lib/volumes/{volume}")
}

fn create(mut kubectl: Command, object: &Value) -> Result<()> {
    // Validation would download the API's schema each time.
    match kubectl.args(["create", "--validate=false", "--filename=-"]).feed(&object.to_string()) {
        Err(error) if !error.to_string().contains("AlreadyExists") => Err(error),
        _ => Ok(()),
    }
}

fn watch(resource: &str, mut handle: impl FnMut(&Value) -> Result<()>) -> Result<()> {
    let mut kubectl = Command::new("kubectl")
        .args(["get", resource, "--all-namespaces", "--watch", "--output-watch-events", "--output=json"])
        .stdout(Stdio::piped())
        .spawn()?;
    let events = BufReader::new(kubectl.stdout.take().context("no pipe from kubectl")?);
    let outcome = Deserializer::from_reader(events).into_iter::<Value>().try_for_each(|event| match event? {
        event if event["type"] == "DELETED" => Ok(()),
        event => handle(&event["object"]),
    });
    kubectl.kill()?;
    kubectl.wait()?;
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scheduled_claim() -> Value {
        json!({
            "metadata": {"name": "data", "namespace": "shop", "uid": "42", "annotations": {
                "volume.kubernetes.io/storage-provisioner": PROVISIONER,
                SELECTED_NODE: "node2",
            }},
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
        })
    }

    #[test]
    fn a_scheduled_claim_gets_a_volume_of_its_own_on_its_node() {
        let volume = volume_for(&scheduled_claim(), PROVISIONER).unwrap();
        assert_eq!(location(&volume), Some((Host::Node(2), "/var/lib/volumes/pvc-42".into())));
        assert_eq!(volume["spec"]["claimRef"]["uid"], "42");
        assert_eq!(volume["spec"]["capacity"]["storage"], "1Gi");
    }

    #[test]
    fn a_claim_that_is_bound_or_not_scheduled_gets_none() {
        let mut bound = scheduled_claim();
        bound["spec"]["volumeName"] = "pvc-42".into();
        assert_eq!(volume_for(&bound, PROVISIONER), None);

        let mut unscheduled = scheduled_claim();
        unscheduled["metadata"]["annotations"][SELECTED_NODE] = Value::Null;
        assert_eq!(volume_for(&unscheduled, PROVISIONER), None);
    }

    #[test]
    fn a_volume_is_reclaimed_only_when_released_and_not_retained() {
        let mut volume = volume_for(&scheduled_claim(), PROVISIONER).unwrap();
        assert!(!is_reclaimable(&volume));
        volume["status"]["phase"] = "Released".into();
        assert!(is_reclaimable(&volume));
        volume["spec"]["persistentVolumeReclaimPolicy"] = "Retain".into();
        assert!(!is_reclaimable(&volume));
    }
}
