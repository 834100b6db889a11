//! The objects for an Open Cluster Management hub. No I/O.
//!
//! A Placement gives all of its clusters the same template. So the rings that share a catalog and a channel form one
//! Placement, and are its decision groups.

mod placement;
mod workload;

use anyhow::Result;
use serde_json::{Value, json};

use self::workload::CheckSettings;
use super::{catalog::Target, config::FleetConfig, manifests::NAME};

const ADDON_GROUP: &str = "addon.open-cluster-management.io";
const ADDON_API: &str = "addon.open-cluster-management.io/v1alpha1";

/// `plugin_image` gives the image that checks a cluster which is to run that target.
pub fn objects(
    fleet: &FleetConfig,
    targets: &[Target],
    plugin_image: impl Fn(&Target) -> Result<String>,
) -> Result<Vec<Value>> {
    let metadata = |name: &str| json!({"name": name, "namespace": fleet.namespace});
    let mut objects = vec![
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": fleet.namespace}}),
        json!({"apiVersion": "cluster.open-cluster-management.io/v1beta2", "kind": "ManagedClusterSetBinding",
            "metadata": metadata(&fleet.cluster_set), "spec": {"clusterSet": fleet.cluster_set}}),
        json!({"apiVersion": ADDON_API, "kind": "AddOnDeploymentConfig", "metadata": metadata(NAME),
            "spec": {"agentInstallNamespace": fleet.namespace}}),
    ];
    let mut strategies = Vec::new();
    for sequence in sequences(fleet, targets) {
        let (first, settings) = (sequence[0], CheckSettings::of(&sequence));
        let (template, spec) = workload::for_target(&fleet.namespace, first, &settings, &plugin_image(first)?);
        objects.push(json!({"apiVersion": ADDON_API, "kind": "AddOnTemplate", "metadata": {"name": template},
            "spec": {"addonName": NAME, "agentSpec": spec}}));
        // By number, since a ring's name can be any text.
        let name = format!("{NAME}-{}", strategies.len() + 1);
        let rings = Vec::from_iter(sequence.iter().map(|target| target.ring));
        objects.push(json!({"apiVersion": "cluster.open-cluster-management.io/v1beta1", "kind": "Placement",
            "metadata": metadata(&name), "spec": placement::spec(fleet, &rings)}));
        // The soak is the Job's. During `minSuccessTime`, the hub would notice no failure.
        let order = json!({"maxFailures": 0, "progressDeadline": format!("{}s", settings.deadline().as_secs())});
        strategies.push(json!({"name": name, "namespace": fleet.namespace,
            "configs": [{"group": ADDON_GROUP, "resource": "addontemplates", "name": template}],
            "rolloutStrategy": {"type": "ProgressivePerGroup", "progressivePerGroup": order}}));
    }
    // The hub takes the update strategies from the default template, for all clusters. They are the same in each.
    let default_template = json!({"name": strategies[0]["configs"][0]["name"]});
    let configs = [("addontemplates", default_template), ("addondeploymentconfigs", metadata(NAME))]
        .map(|(resource, default)| json!({"group": ADDON_GROUP, "resource": resource, "defaultConfig": default}));
    objects.push(
        json!({"apiVersion": ADDON_API, "kind": "ClusterManagementAddOn", "metadata": {"name": NAME}, "spec": {
            "addOnMeta": {"displayName": "Larder", "description": "Runs Valkey, Redis and Memcached"},
            "supportedConfigs": configs,
            "installStrategy": {"type": "Placements", "placements": strategies},
        }}),
    );
    Ok(objects)
}

/// Groups the rings by catalog and channel, and keeps their order.
fn sequences<'a>(fleet: &'a FleetConfig, targets: &'a [Target]) -> Vec<Vec<&'a Target<'a>>> {
    // Not by digest: two tags may agree for a while, and no cluster should change its Placement over that.
    let key = |target: &'a Target| (fleet.catalog_of(target.ring), &target.ring.channel);
    let mut sequences: Vec<Vec<&Target>> = Vec::new();
    for target in targets {
        match sequences.iter_mut().find(|sequence| key(sequence[0]) == key(target)) {
            Some(sequence) => sequence.push(target),
            None => sequences.push(vec![target]),
        }
    }
    sequences
}
