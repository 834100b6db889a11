//! Rules for `resources`, `podTemplate` and labels, which both RedisCluster and Memcached have.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Findings;
use crate::{
    metadata::{CommonMetadata, is_reserved},
    names::CONTAINER,
    pod::{ContainerResources, PodTemplate},
    quantity::{Quantity, nanos},
};

/// A pod has its common annotations twice, and all its annotations must fit in 256 KiB.
const MAX_METADATA_BYTES: usize = 16 * 1024;

/// The memory limit of the cache container, in bytes. A limit in the pod template overrides the one in `resources`.
pub(crate) fn memory_limit(resources: Option<&ContainerResources>, template: Option<&PodTemplate>) -> Option<u64> {
    let containers = template.and_then(|template| template.0.get("spec")?["containers"].as_array());
    let cache = containers.into_iter().flatten().find(|container| container["name"] == CONTAINER);
    match cache.and_then(|cache| cache["resources"]["limits"].get("memory")) {
        Some(overridden) => Quantity::deserialize(overridden).ok()?.units(),
        None => resources.cloned().unwrap_or_default().limits.get("memory")?.units(),
    }
}

impl Findings {
    /// `unlimited` describes the consequence of having no memory limit, for the warning.
    pub(super) fn pod(
        &mut self,
        resources: Option<&ContainerResources>,
        template: Option<&PodTemplate>,
        unlimited: &str,
    ) {
        if memory_limit(resources, template).is_none() {
            self.warning("spec.resources.limits.memory", format!("is not set, so {unlimited}"), "set a limit");
        }
        if let Some(resources) = resources {
            self.requests(resources);
        }
        for (key, value) in template.iter().flat_map(|template| &template.0) {
            let path = format!("spec.podTemplate.{key}");
            if !matches!(key.as_str(), "metadata" | "spec") {
                let fix = "move it under spec.podTemplate.spec or spec.podTemplate.metadata";
                self.error(path, "a pod template has only `metadata` and `spec`", fix);
            } else if !value.is_object() {
                self.error(path, "must be an object", "give it fields, or remove it");
            }
        }
    }

    fn requests(&mut self, ContainerResources { limits, requests }: &ContainerResources) {
        let amount = |quantity: &Quantity| nanos(&quantity.to_string());
        for (list, amounts) in [("limits", limits), ("requests", requests)] {
            amounts.iter().for_each(|(name, it)| self.amount(&format!("spec.resources.{list}[{name}]"), it));
        }
        for (name, request) in requests {
            if let Some(limit) = limits.get(name).filter(|limit| amount(request) > amount(limit)) {
                let cause = format!("{request} is above the limit of {limit}");
                self.error(format!("spec.resources.requests[{name}]"), cause, "lower the request, or raise the limit");
            }
        }
    }

    pub(super) fn amount(&mut self, path: &str, amount: &Quantity) {
        if amount.units().is_none() {
            self.error(path, format!("{amount} is too large"), "use a realistic amount, such as 5Gi");
        }
    }

    pub(super) fn common_metadata(&mut self, metadata: Option<&CommonMetadata>) {
        let Some(CommonMetadata { labels, annotations }) = metadata else { return };
        self.labels("spec.commonMetadata.labels", labels);
        self.keys("spec.commonMetadata.annotations", annotations.keys().map(|key| key.to_lowercase()));
        for (field, entries) in [("labels", labels), ("annotations", annotations)] {
            for key in entries.keys().filter(|key| is_reserved(key)) {
                self.error(
                    format!("spec.commonMetadata.{field}[{key}]"),
                    "is set by Larder or Kubernetes",
                    "remove it",
                );
            }
        }
        let bytes: usize = labels.iter().chain(annotations).map(|(key, value)| key.len() + value.len()).sum();
        if bytes > MAX_METADATA_BYTES {
            let cause = format!("has {bytes} bytes, but the maximum is {MAX_METADATA_BYTES}");
            self.error("spec.commonMetadata", cause, "shorten it");
        }
    }

    pub(super) fn keys(&mut self, path: &str, keys: impl Iterator<Item = String>) {
        for key in keys.filter(|key| !is_qualified_name(key)) {
            let fix = "use up to 63 letters, digits, `-`, `_` and `.`, after an optional domain and `/`";
            self.error(format!("{path}[{key}]"), "is not a valid key", fix);
        }
    }

    pub(super) fn labels(&mut self, path: &str, labels: &BTreeMap<String, String>) {
        self.keys(path, labels.keys().cloned());
        for (key, _) in labels.iter().filter(|(_, value)| !is_label_value(value)) {
            let fix = "use up to 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end";
            self.error(format!("{path}[{key}]"), "is not a valid label value", fix);
        }
    }
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || (text.len() <= 63 && is_word(text, "-_."))
}

/// Whether this is a valid label key. For an annotation key, convert it to lower case first.
pub fn is_qualified_name(key: &str) -> bool {
    let (domain, name) = key.split_once('/').map_or((None, key), |(domain, name)| (Some(domain), name));
    let is_domain = |domain: &str| {
        domain.len() <= 253 && !domain.contains(char::is_uppercase) && domain.split('.').all(|part| is_word(part, "-"))
    };
    !name.is_empty() && is_label_value(name) && domain.is_none_or(is_domain)
}

fn is_word(text: &str, inner: &str) -> bool {
    let is_plain = |character: char| character.is_ascii_alphanumeric();
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.chars().all(|it| is_plain(it) || inner.contains(it))
}
