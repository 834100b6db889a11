//! The validation rules that a CRD's schema cannot express. The webhook, the controller and the lint all use them.

mod backup;
mod external;
mod finding;
mod memcached;
mod network;
mod pod;
mod redis;
pub mod series;
pub mod settings;
mod standby;
mod users;

pub use finding::{Finding, Severity};
pub(crate) use pod::memory_limit;
pub use pod::{is_label_value, is_qualified_name};
pub use redis::MAX_CONFIG_BYTES;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use self::finding::Findings;
use crate::{memcached::MemcachedSpec, redis::RedisClusterSpec};

/// The operator keeps a copy of the spec in an annotation, and all annotations of an object must fit in 256 KiB.
pub const MAX_SPEC_BYTES: usize = 128 * 1024;

/// Well below 128 levels, at which the JSON parser would reject a whole list of resources.
pub const MAX_SPEC_DEPTH: usize = 32;
/// The placeholder for a spec that is nested too deeply to be parsed.
pub const TOO_DEEP: &str = "nested too deeply";

/// The engine versions that are needed to tell whether an update is a downgrade.
#[derive(Clone, Copy, Default)]
pub struct VersionContext<'a> {
    /// The version of the engine that holds the data.
    pub data_version: Option<&'a str>,
    /// The version that the operator would choose.
    pub default_version: Option<&'a str>,
}

impl<'a> VersionContext<'a> {
    /// Reads the versions from the resource as it was before the update.
    pub fn of(resource: &'a Value, default_version: Option<&'a str>) -> Self {
        let status = &resource["status"];
        Self {
            data_version: status["engineVersion"].as_str().or(status["runtime"]["version"].as_str()),
            default_version,
        }
    }
}

pub trait ValidateSpec: Serialize + DeserializeOwned {
    /// The errors and warnings for this spec on its own.
    fn findings(&self) -> Vec<Finding>;

    /// The errors and warnings for the update from `old` to this spec.
    fn findings_after(&self, _old: &Self, _history: VersionContext) -> Vec<Finding> {
        Vec::new()
    }
}

/// Returns errors first. An error that `old` also has becomes a warning, so that a release with stricter rules never
/// blocks updates to an existing resource.
pub fn check<S: ValidateSpec>(spec: &S, old: Option<&S>, history: VersionContext) -> Vec<Finding> {
    let mut findings = own_findings(spec);
    if let Some(old) = old {
        let inherited = own_findings(old);
        for finding in findings.iter_mut().filter(|finding| inherited.contains(finding)) {
            finding.severity = Severity::Warning;
        }
        findings.extend(spec.findings_after(old, history));
    }
    findings.sort_by_key(|finding| finding.severity);
    findings
}

fn own_findings(spec: &impl ValidateSpec) -> Vec<Finding> {
    let (mut findings, spec) = (Findings(spec.findings()), json!(spec));
    findings.0.extend((depth(&spec) > MAX_SPEC_DEPTH).then(too_deep));
    let bytes = spec.to_string().len();
    if bytes > MAX_SPEC_BYTES {
        let cause = format!("has {bytes} bytes, but the maximum is {MAX_SPEC_BYTES}");
        findings.error("spec", cause, "move large values into a ConfigMap or a Secret");
    }
    findings.0
}

fn depth(value: &Value) -> usize {
    let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    fields.chain(value.as_array().into_iter().flatten()).map(|inner| 1 + depth(inner)).max().unwrap_or(0)
}

pub fn too_deep() -> Finding {
    Finding::error("spec", format!("has more than {MAX_SPEC_DEPTH} levels"), "remove the deeply nested value")
}

/// Checks a whole `v1` resource that has passed its schema, as an update if there is an `old` one.
pub fn review(object: &Value, old: Option<&Value>, default_version: Option<&str>) -> Vec<Finding> {
    let history = VersionContext::of(old.unwrap_or(&Value::Null), default_version);
    match object["kind"].as_str() {
        Some("RedisCluster") => review_as::<RedisClusterSpec>(object, old, history),
        Some("Memcached") => review_as::<MemcachedSpec>(object, old, history),
        _ => Vec::new(),
    }
}

fn review_as<S: ValidateSpec>(object: &Value, old: Option<&Value>, history: VersionContext) -> Vec<Finding> {
    match read_spec::<S>(object) {
        Ok(spec) => check(&spec, old.and_then(|old| read_spec(old).ok()).as_ref(), history),
        Err(finding) => vec![finding],
    }
}

pub fn read_spec<S: ValidateSpec>(object: &Value) -> Result<S, Finding> {
    let empty = json!({});
    let spec = object.get("spec").filter(|spec| !spec.is_null()).unwrap_or(&empty);
    if spec == TOO_DEEP {
        return Err(too_deep());
    }
    S::deserialize(spec)
        .map_err(|error| Finding::error("spec", format!("cannot be read: {error}"), "correct the value that is named"))
}

#[cfg(test)]
mod tests;
