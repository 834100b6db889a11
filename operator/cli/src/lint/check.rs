//! Validates one resource in the API server's order: defaults, schema, metadata, CEL rules, conversion, webhook.
//!
//! The API server stops at the first stage that fails. The lint continues where it can, so that one run shows every
//! error.

use larder_api::{
    memcached::convert::{self, V1, V1ALPHA1},
    schema::{self, UNKNOWN_FIELD},
    validate::{self, Finding},
};
use serde_json::Value;

use super::{
    against::ExistingResources,
    cel,
    crds::{CrdVersion, Crds},
    metadata, nulls,
    resources::ParsedResource,
};
use crate::yaml::YamlNode;

/// More findings would hide the first ones, and each costs a search for its line.
const MAX_FINDINGS: usize = 100;

pub struct CheckResult {
    /// Each finding with its line number.
    pub findings: Vec<(usize, Finding)>,
    pub is_checked: bool,
    pub is_update: bool,
}

pub fn resource(resource: &ParsedResource, crds: &Crds, existing: Option<&ExistingResources>) -> CheckResult {
    let locate = |finding: Finding| (resource.node.line_of(&finding.path), finding);
    let served = match &resource.served {
        Ok(served) => served,
        Err(finding) => {
            return CheckResult { findings: vec![locate(finding.clone())], is_checked: false, is_update: false };
        }
    };
    let (old, mut findings) = match existing.map_or(Ok(None), |existing| existing.find(resource, served)) {
        Ok(old) => (old, Vec::new()),
        Err(finding) => (None, vec![finding]),
    };
    findings.extend(object(&resource.defaulted(served), old.as_ref(), served));
    let spec = resource.node.get("spec").map(YamlNode::to_json).unwrap_or_default();
    add_unless_explained(&mut findings, nulls::check(&served.schema["properties"]["spec"], &spec, "spec"));
    findings.truncate(MAX_FINDINGS);
    findings.iter_mut().for_each(|finding| point_to_other_version(finding, served, crds));

    let mut located = Vec::new();
    resource.node.repeated_keys("", &mut located);
    located.sort_by_key(|(_, finding)| finding.severity);
    located.truncate(MAX_FINDINGS);
    located.extend(findings.into_iter().map(locate));
    located.sort_by_key(|(line, _)| *line);
    CheckResult { findings: located, is_checked: true, is_update: old.is_some() }
}

/// `old` is in the same version as `object`.
pub fn object(object: &Value, old: Option<&Value>, served: &CrdVersion) -> Vec<Finding> {
    let mut findings = schema::check(&served.schema, object, "");
    // The API server drops a manifest's status once it has looked for unknown fields.
    findings.retain(|finding| !is_within(&finding.path, "status") || finding.cause == UNKNOWN_FIELD);
    add_unless_explained(&mut findings, metadata::check(&object["metadata"]));

    let is_valid = !findings.iter().any(|finding| finding.is_error() && finding.cause != UNKNOWN_FIELD);
    let mut broken_rules = cel::check(served, object, old);
    broken_rules.retain(|finding| is_valid || finding.is_error());
    add_unless_explained(&mut findings, broken_rules);

    // The API server would already have rejected this spec, and checking thousands of unknown settings is slow.
    if !is_valid && object["spec"].to_string().len() > validate::MAX_SPEC_BYTES {
        return findings;
    }
    match review(object, old, served) {
        Ok(reviewed) => add_unless_explained(&mut findings, reviewed),
        Err(finding) => findings.extend(is_valid.then_some(finding)),
    }
    findings
}

/// The findings of the validating webhook, or the error of the conversion webhook.
fn review(object: &Value, old: Option<&Value>, served: &CrdVersion) -> Result<Vec<Finding>, Finding> {
    let stored = |object: &Value| convert::convert(object.clone(), V1).map_err(|error| failed_conversion(&error));
    let (object, old) = (stored(object)?, old.map(stored).transpose()?);
    if old.as_ref().is_some_and(|old| old["spec"] == object["spec"] || old["metadata"]["deletionTimestamp"].is_string())
    {
        return Ok(Vec::new());
    }
    let mut findings = validate::review(&object, old.as_ref(), None);
    if served.api_version == V1ALPHA1 {
        findings.iter_mut().for_each(|finding| finding.path = convert::path_in_v1alpha1(&finding.path).into());
    }
    Ok(findings)
}

fn failed_conversion(error: &str) -> Finding {
    let (path, rest) = error.split_once(": ").unwrap_or(("", error));
    let (cause, fix) = rest.rsplit_once("; ").unwrap_or((rest, "write it as v1"));
    Finding::error(path, cause, fix)
}

/// Adds the later findings, except those that only follow from an earlier error in the same field, a parent or a child.
fn add_unless_explained(findings: &mut Vec<Finding>, later: Vec<Finding>) {
    let dotted = |finding: &Finding| finding.path.replace('[', ".").replace(']', "");
    let faulty: Vec<_> = findings.iter().filter(|it| it.is_error() && it.cause != UNKNOWN_FIELD).map(dotted).collect();
    let is_explained = |path: String| faulty.iter().any(|known| is_within(known, &path) || is_within(&path, known));
    findings.extend(later.into_iter().filter(|finding| !is_explained(dotted(finding))).take(MAX_FINDINGS));
    findings.sort_by_key(|finding| finding.severity);
}

fn is_within(path: &str, parent: &str) -> bool {
    path.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

fn point_to_other_version(finding: &mut Finding, served: &CrdVersion, crds: &Crds) {
    let has_it = |other: &&CrdVersion| {
        finding.path.split('.').try_fold(&other.schema, |schema, name| schema["properties"].get(name)).is_some()
    };
    if finding.cause == UNKNOWN_FIELD
        && let Some(other) = crds.versions_of(&served.kind).find(has_it)
    {
        finding.fix = format!("use {}, which has it; otherwise {}", other.api_version, finding.fix);
    }
}
