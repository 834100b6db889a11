//! The admission policy that keeps an uninstall from deleting the CRDs, and with them every cache.
//!
//! `kubectl delete --filename install.yaml` would do that, and so would any installer that makes itself their owner.

use k8s_openapi::api::admissionregistration::v1::ValidatingAdmissionPolicySpec;
use larder_api::GROUP;

use super::spec::{requests, require};

const ALLOW_DELETION: &str = "cache.larder.dev/allow-deletion";

pub fn policy() -> ValidatingAdmissionPolicySpec {
    // By group and not by `resourceNames`, since the deletion of a whole collection has no name.
    let allowed = format!(
        "oldObject.spec.group != '{GROUP}' || oldObject.metadata.?annotations[?'{ALLOW_DELETION}'].orValue('') == 'true'"
    );
    let message = format!(
        "this would delete every resource of that kind; to confirm, annotate the CRD with {ALLOW_DELETION}=true"
    );
    require(requests("DELETE", "apiextensions.k8s.io", "customresourcedefinitions"), [allowed], &message)
}
