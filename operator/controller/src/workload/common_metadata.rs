//! Brings `spec.commonMetadata` to pods and claims that exist already. New ones get it from the StatefulSet's templates.

use std::collections::BTreeMap;

use kube::api::ObjectMeta;
use larder_api::metadata::CommonMetadata;
use serde_json::{Value, json};

/// On a pod or claim: the common metadata that it was given, as JSON. It shows which keys are Larder's to remove.
const GIVEN: &str = "cache.larder.dev/common-metadata";

pub fn given_to(metadata: &ObjectMeta) -> CommonMetadata {
    metadata.annotations.iter().find_map(|all| serde_json::from_str(all.get(GIVEN)?).ok()).unwrap_or_default()
}

/// The metadata for a template.
pub fn for_template(common: &CommonMetadata) -> ObjectMeta {
    let unless_empty = |entries: BTreeMap<String, String>| (!entries.is_empty()).then_some(entries);
    let CommonMetadata { labels, mut annotations } = common.clone();
    annotations.extend((*common != CommonMetadata::default()).then(|| (GIVEN.into(), json!(common).to_string())));
    ObjectMeta { labels: unless_empty(labels), annotations: unless_empty(annotations), ..ObjectMeta::default() }
}

/// A merge patch for the object with this UID, if it needs one. It is untyped, since a null removes a key.
pub fn patch(uid: &str, given: &CommonMetadata, wanted: &CommonMetadata) -> Option<Value> {
    let changes = |old: Option<BTreeMap<String, String>>, new: Option<BTreeMap<String, String>>| {
        let removed = old.into_iter().flatten().map(|(key, _)| (key, None));
        BTreeMap::from_iter(removed.chain(new.into_iter().flatten().map(|(key, value)| (key, Some(value)))))
    };
    (given != wanted).then(|| {
        let (old, new) = (for_template(given), for_template(wanted));
        let (labels, annotations) = (changes(old.labels, new.labels), changes(old.annotations, new.annotations));
        json!({"metadata": {"uid": uid, "labels": labels, "annotations": annotations}})
    })
}
