//! The part of the ClusterServiceVersion that people see in OperatorHub and in a console.

use std::fs;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::bundle::ReleaseInfo;
use crate::{cargo, yaml};

const SUMMARY: &str = "Runs Valkey, Redis and Memcached, and keeps their data through failovers and upgrades";
const EXAMPLES: [&str; 4] = ["rediscluster.yaml", "redisbackup.yaml", "memcached.yaml", "memcached-v1alpha1.yaml"];

/// The widgets that a console shows fields with.
const WIDGETS: [(&str, &str); 7] = [
    ("spec.replicas", "urn:alm:descriptor:com.tectonic.ui:podCount"),
    ("spec.size", "urn:alm:descriptor:com.tectonic.ui:podCount"),
    ("spec.resources", "urn:alm:descriptor:com.tectonic.ui:resourceRequirements"),
    ("spec.podTemplate", "urn:alm:descriptor:com.tectonic.ui:advanced"),
    ("spec.v1Fields", "urn:alm:descriptor:com.tectonic.ui:hidden"),
    ("status.conditions", "urn:alm:descriptor:io.kubernetes.conditions"),
    ("status.phase", "urn:alm:descriptor:io.kubernetes.phase"),
];

fn icon() -> Value {
    json!({"base64data": BASE64_STANDARD.encode(include_str!("icon.svg")), "mediatype": "image/svg+xml"})
}

pub fn package() -> Value {
    json!({"schema": "olm.package", "name": "larder", "description": SUMMARY, "icon": icon()})
}

/// `objects` has the CRDs.
pub fn csv(release_info: &ReleaseInfo, objects: &[Value]) -> Result<Value> {
    let example = |name| yaml::read(&fs::read_to_string(cargo::root().join("examples").join(name))?);
    let mut examples = EXAMPLES.into_iter().map(example).collect::<Result<Value>>()?;
    examples.sort_all_objects();
    let mut annotations = json!({
        "alm-examples": format!("{examples:#}"),
        "capabilities": "Full Lifecycle",
        "categories": "Database",
        "description": SUMMARY,
        "operatorframework.io/suggested-namespace": crate::install::NAMESPACE,
        "features.operators.openshift.io/disconnected": "true",
    });
    release_info.created.into_iter().for_each(|created| annotations["createdAt"] = json!(created));
    let labels = json!({"operatorframework.io/arch.amd64": "supported", "operatorframework.io/arch.arm64": "supported", "operatorframework.io/os.linux": "supported"});
    let links = [
        ("Larder", release_info.url),
        ("Valkey", "https://valkey.io"),
        ("Redis", "https://redis.io"),
        ("Memcached", "https://memcached.org"),
    ];
    let links: Vec<_> =
        links.iter().filter(|(_, url)| !url.is_empty()).map(|(name, url)| json!({"name": name, "url": url})).collect();
    // A conversion webhook allows no other mode.
    let modes = ["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"];
    let owned = objects
        .iter()
        .flat_map(|crd| crd["spec"]["versions"].as_array().into_iter().flatten().map(|version| owned(crd, version)));
    let spec = json!({
        "displayName": "Larder",
        "description": include_str!("description.md"),
        "icon": [icon()],
        "keywords": ["valkey", "redis", "memcached", "cache"],
        "maturity": "beta",
        "provider": {"name": "Larder"},
        "maintainers": [{"name": "Larder", "email": release_info.contact.unwrap_or("maintainers@example.com")}],
        "links": links,
        "installModes": modes.map(|mode| json!({"type": mode, "supported": mode == "AllNamespaces"})),
        "customresourcedefinitions": {"owned": owned.collect::<Vec<_>>()},
    });
    Ok(
        json!({"apiVersion": "operators.coreos.com/v1alpha1", "kind": "ClusterServiceVersion", "metadata": {"annotations": annotations, "labels": labels}, "spec": spec}),
    )
}

fn owned(crd: &Value, version: &Value) -> Value {
    let (kind, schema) = (&crd["spec"]["names"]["kind"], &version["schema"]["openAPIV3Schema"]);
    let descriptors = |part: &str| -> Vec<Value> {
        let descriptor = |(name, field): (&String, &Value)| {
            let description = field["description"].as_str().unwrap_or_default().replace('\n', " ");
            let mut descriptor = json!({"path": name, "displayName": title(name), "description": description});
            let widget = WIDGETS.iter().find(|(path, _)| *path == format!("{part}.{name}"));
            widget.into_iter().for_each(|(_, widget)| descriptor["x-descriptors"] = json!([widget]));
            descriptor
        };
        schema["properties"][part]["properties"].as_object().into_iter().flatten().map(descriptor).collect()
    };
    let children: &[_] = if kind == "RedisBackup" { &["Pod"] } else { &["StatefulSet", "Pod", "Service", "Secret"] };
    json!({
        "name": crd["metadata"]["name"],
        "kind": kind,
        "version": version["name"],
        "displayName": kind,
        "description": schema["description"],
        "resources": Vec::from_iter(children.iter().map(|kind| json!({"kind": kind, "name": "", "version": "v1"}))),
        "specDescriptors": descriptors("spec"),
        "statusDescriptors": descriptors("status"),
    })
}

/// `podTemplate` gives "Pod template".
fn title(field: &str) -> String {
    let spell = |(index, letter): (usize, char)| match index {
        0 => letter.to_uppercase().to_string(),
        _ if letter.is_uppercase() => format!(" {}", letter.to_lowercase()),
        _ => letter.to_string(),
    };
    field.chars().enumerate().map(spell).collect()
}
