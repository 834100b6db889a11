//! The admission policy under which a primary's agent may route the write Service while no operator runs.
//!
//! RBAC can only allow every change to a Service. With that, a compromised cache pod could expose other pods, or take
//! over addresses. The policy allows one change: a pod may select itself.

use k8s_openapi::api::admissionregistration::v1::{MatchCondition, ValidatingAdmissionPolicySpec};
use larder_api::names::{KIND_LABEL, NAME_LABEL};
use larder_protocol::{
    launch::external_service,
    record::{POD_NAME_LABEL, ROUTED_EPOCH},
};

use super::spec::{requests, require};

/// CEL for: the maps at this path are the same before and after, except for one key.
fn same_except(path: &str, key: &str) -> String {
    let (new, old) = (format!("dyn(object.{path})"), format!("dyn(oldObject.{path})"));
    format!(
        "{new}.all(key, key == '{key}' || (key in {old} && {new}[key] == {old}[key])) && {old}.all(key, key in {new})"
    )
}

pub fn policy() -> ValidatingAdmissionPolicySpec {
    // A cache's ServiceAccount has the name of its write Service. The one for outside clients adds a suffix.
    let suffix = external_service("");
    let by_a_cache_pod = format!(
        "'system:serviceaccount:' + request.namespace + ':' + request.name \
         in [request.userInfo.username, request.userInfo.username + '{suffix}'] \
         && oldObject.metadata.?labels[?'{KIND_LABEL}'].orValue('') == 'RedisCluster'"
    );
    let selects_itself = format!(
        "object.spec.selector == {{'{KIND_LABEL}': dyn('RedisCluster'), '{NAME_LABEL}': dyn(oldObject.metadata.labels['{NAME_LABEL}']), \
         '{POD_NAME_LABEL}': dyn(request.userInfo.extra['authentication.kubernetes.io/pod-name'][0])}}"
    );
    let unchanged = |field| format!("object.metadata.?{field} == oldObject.metadata.?{field}");
    let rules = [selects_itself, same_except("spec", "selector"), same_except("metadata.annotations", ROUTED_EPOCH)];
    let rules = rules.into_iter().chain(["labels", "ownerReferences", "finalizers"].map(unchanged));
    ValidatingAdmissionPolicySpec {
        match_conditions: Some(vec![MatchCondition { name: "by-a-cache-pod".into(), expression: by_a_cache_pod }]),
        ..require(requests("UPDATE", "", "services"), rules, "a cache pod may only point its write Service at itself")
    }
}
