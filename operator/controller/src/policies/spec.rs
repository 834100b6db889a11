//! The parts that Larder's admission policies share.

use k8s_openapi::api::admissionregistration::v1::{
    MatchResources, NamedRuleWithOperations, ValidatingAdmissionPolicySpec, Validation,
};

/// Matches one operation on one resource of an API group's `v1`.
pub fn requests(operation: &str, group: &str, resource: &str) -> NamedRuleWithOperations {
    let list = |item: &str| Some(vec![item.to_owned()]);
    NamedRuleWithOperations {
        api_groups: list(group),
        api_versions: list("v1"),
        operations: list(operation),
        resources: list(resource),
        ..NamedRuleWithOperations::default()
    }
}

/// A policy that refuses the requests with the message, unless every CEL expression is true.
pub fn require(
    requests: NamedRuleWithOperations,
    expressions: impl IntoIterator<Item = String>,
    message: &str,
) -> ValidatingAdmissionPolicySpec {
    let validation = |expression| Validation {
        expression,
        message: Some(message.into()),
        reason: Some("Forbidden".into()),
        message_expression: None,
    };
    ValidatingAdmissionPolicySpec {
        failure_policy: Some("Fail".into()),
        match_constraints: Some(MatchResources { resource_rules: Some(vec![requests]), ..MatchResources::default() }),
        validations: Some(expressions.into_iter().map(validation).collect()),
        ..ValidatingAdmissionPolicySpec::default()
    }
}
