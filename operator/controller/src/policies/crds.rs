//! The admission policy that keeps an uninstall from deleting the CRDs, and with them every cache.
//!
//! `kubectl delete --filename install.yaml` would do that, and so would the deletion of an OLM v1 ClusterExtension.

use k8s_openapi::api::admissionregistration::v1::{
    MatchResources, NamedRuleWithOperations, ValidatingAdmissionPolicySpec, Validation,
};
use larder_api::GROUP;

const ALLOW_DELETION: &str = "cache.larder.dev/allow-deletion";

pub fn policy() -> ValidatingAdmissionPolicySpec {
    let list = |item: &str| Some(vec![item.to_owned()]);
    let deletions = NamedRuleWithOperations {
        api_groups: list("apiextensions.k8s.io"),
        api_versions: list("v1"),
        operations: list("DELETE"),
        resources: list("customresourcedefinitions"),
        ..NamedRuleWithOperations::default()
    };
    let validation = Validation {
        // By group and not by `resourceNames`, since the deletion of a whole collection has no name.
        expression: format!(
            "oldObject.spec.group != '{GROUP}' || oldObject.metadata.?annotations[?'{ALLOW_DELETION}'].orValue('') == 'true'"
        ),
        message: Some(format!(
            "this would delete every resource of that kind; to confirm, annotate the CRD with {ALLOW_DELETION}=true"
        )),
        reason: Some("Forbidden".into()),
        message_expression: None,
    };
    ValidatingAdmissionPolicySpec {
        failure_policy: Some("Fail".into()),
        match_constraints: Some(MatchResources { resource_rules: Some(vec![deletions]), ..MatchResources::default() }),
        validations: Some(vec![validation]),
        ..ValidatingAdmissionPolicySpec::default()
    }
}
