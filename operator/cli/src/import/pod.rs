//! The settings that all charts and operators take from Kubernetes's own types.

use larder_api::quantity::Quantity;
use serde::Deserialize;
use serde_json::Value;

use super::{
    draft::Draft,
    settings::{Setting, Settings, text},
};

pub fn scheduling(pod: &mut Settings, draft: &mut Draft) {
    for field in ["tolerations", "priorityClassName", "schedulerName"] {
        draft.copy(&["podTemplate", "spec", field], pod.take(field));
    }
    draft.copy_map(&["podTemplate", "spec", "nodeSelector"], pod.take("nodeSelector"));
    draft.copy(&["podTemplate", "spec", "affinity", "nodeAffinity"], pod.take("affinity.nodeAffinity"));
    draft.copy_map(&["podTemplate", "metadata", "labels"], pod.take("podLabels"));
    draft.copy_map(&["podTemplate", "metadata", "annotations"], pod.take("podAnnotations"));
}

pub fn resources(setting: Setting, draft: &mut Draft) {
    let mut all = Settings::new(setting.value);
    for kind in ["limits", "requests"] {
        for (name, amount) in all.take(kind).value.as_object().into_iter().flatten() {
            draft.set(&["resources", kind, name], text(amount), &format!("{}.{kind}.{name}", setting.path));
        }
    }
}

pub fn bytes(quantity: &Value) -> Option<u64> {
    Quantity::deserialize(quantity).ok()?.units()
}

/// Sets a memory limit that has `room` for these bytes, unless the input has a limit or the default is enough.
pub fn fit_memory_limit(draft: &mut Draft, needed: u64, room: impl Fn(u64) -> u64) {
    const STEP: u64 = 256 << 20;
    let enough = (2..1 << 16).map(|steps| steps * STEP).find(|limit| room(*limit) >= needed);
    let is_default = draft.spec["resources"].is_null();
    if let Some(limit) =
        enough.filter(|it| draft.spec["resources"]["limits"]["memory"].is_null() && !(is_default && *it == 2 * STEP))
    {
        draft.set(&["resources", "limits", "memory"], format!("{}Mi", limit >> 20), "the memory setting");
        draft.remark("spec.resources.limits.memory", "was chosen to leave room above the memory for data");
    }
}

/// Takes the version from an image's tag, such as `7.2.5-debian-12-r0` or `v7.0.15`.
pub fn version(tag: &Setting, draft: &mut Draft) {
    let Some(written) = tag.text() else { return };
    let numbers = written.trim_start_matches('v').split('-').next().unwrap_or_default().split('.');
    let numbers = Vec::from_iter(numbers.map_while(|number| number.parse::<u32>().ok()));
    let oldest = match draft.spec["engine"].as_str() {
        Some("valkey") => 9,
        Some(_) => 7,
        None => 1,
    };
    match numbers[..] {
        [major, ..] if major < oldest => {
            draft.leave(&tag.path, "that version is too old; Larder's default can read its data")
        }
        [major, minor, ..] => draft.set(&["version"], format!("{major}.{minor}"), &tag.path),
        _ => draft.leave(&tag.path, "it names no minor version, so Larder's default is used"),
    }
}
