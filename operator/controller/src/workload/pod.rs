use std::net::IpAddr;

use larder_api::names::{CONTAINER, DATA_VOLUME, REVISION_ANNOTATION};
use serde_json::Value;

use super::trouble;
use crate::{reconcile::Problem, runtime::Object};

/// What a reconcile needs to know of a pod.
#[derive(Clone, Debug, Default)]
pub struct Pod {
    pub name: String,
    pub uid: String,
    /// The UID of its StatefulSet.
    pub owner: Option<String>,
    pub ordinal: u32,
    pub revision: String,
    /// The StatefulSet controller's own hash of the template.
    pub template_hash: String,
    pub address: Option<IpAddr>,
    /// Its node.
    pub host: Option<String>,
    /// The cache container runs.
    pub running: bool,
    pub ready: bool,
    pub terminating: bool,
    pub has_claim: bool,
    pub created: Option<k8s_openapi::jiff::Timestamp>,
    pub trouble: Option<Problem>,
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl Pod {
    pub fn new(object: &Object, ordinal: u32) -> Self {
        let pod = object.value();
        let (meta, status) = (&pod["metadata"], &pod["status"]);
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let ready =
            items(&status["conditions"]).any(|condition| condition["type"] == "Ready" && condition["status"] == "True");
        Self {
            name: object.key.name.clone(),
            uid: object.uid.clone(),
            owner: object.owner.clone(),
            ordinal,
            revision: text(&meta["annotations"][REVISION_ANNOTATION]),
            template_hash: text(&meta["labels"]["controller-revision-hash"]),
            address: text(&status["podIP"]).parse().ok(),
            host: pod["spec"]["nodeName"].as_str().map(String::from),
            running: items(&status["containerStatuses"])
                .any(|it| it["name"] == CONTAINER && it["state"]["running"].is_object()),
            ready: ready && !object.deleting,
            terminating: object.deleting,
            has_claim: items(&pod["spec"]["volumes"]).any(|volume| volume["name"] == DATA_VOLUME),
            created: text(&meta["creationTimestamp"]).parse().ok(),
            trouble: if ready || object.deleting { None } else { trouble::in_status(&object.key.name, status) },
        }
    }

    pub fn has_trouble(&self, reason: &str) -> bool {
        self.trouble.as_ref().is_some_and(|trouble| trouble.reason == reason)
    }
}
