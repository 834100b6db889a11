//! The validating webhook. It reads nothing but the request, so it answers as long as the process runs.

use std::sync::Arc;

use axum::{Json, extract};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Status, StatusCause, StatusDetails};
use larder_api::{
    memcached::convert::path_in_v1alpha1,
    validate::{self, Finding},
    webhook::VALIDATE_PATH,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::{
    metrics::{one_of, version_label},
    review::{ReviewRequest, ReviewResponse},
    state::State,
};
use crate::{images::Images, runtime::AnyObject};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Request {
    uid: String,
    name: String,
    /// What the client sent. The objects have been converted to `v1`.
    request_kind: Version,
    sub_resource: String,
    object: Option<Box<RawValue>>,
    old_object: Option<Box<RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    kind: String,
    version: String,
}

#[derive(Serialize)]
pub(super) struct Response {
    uid: String,
    allowed: bool,
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
}

pub(super) async fn handle(
    extract::State(state): extract::State<Arc<State>>,
    review: Json<ReviewRequest<Request>>,
) -> Json<ReviewResponse<Response>> {
    let request = &review.request;
    let response = state.metrics.timed(VALIDATE_PATH, || respond(request, findings(request, &state.images)));
    let labels = vec![
        ("kind", one_of(&["RedisCluster", "Memcached"], &request.request_kind.kind)),
        ("version", version_label(&request.request_kind.version)),
        ("result", if response.allowed { "allowed" } else { "refused" }.into()),
    ];
    state.metrics.reviews.get_or_create(&labels).inc();
    Json(ReviewResponse { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response })
}

fn findings(request: &Request, images: &Images) -> Vec<Finding> {
    let read = |raw: &Option<Box<RawValue>>| raw.as_ref().map(|raw| serde_json::from_str::<Value>(raw.get()));
    let old = read(&request.old_object);
    // Writes to a subresource, and updates that leave the spec alone, are always allowed. The chart's webhook
    // configuration does not even send them, but OLM's cannot filter them out.
    let object = match read(&request.object).filter(|_| request.sub_resource.is_empty()) {
        None => return Vec::new(),
        Some(Ok(object)) => object,
        Some(Err(_)) if matches!(old, Some(Err(_))) => return Vec::new(),
        Some(Err(_)) => return vec![validate::too_deep()],
    };
    let old = old.and_then(Result::ok);
    let is_exempt =
        |old: AnyObject| old.spec == AnyObject::of(&object).spec || old.metadata.deletion_timestamp.is_some();
    if old.as_ref().map(AnyObject::of).is_some_and(is_exempt) {
        return Vec::new();
    }
    let mut findings = validate::review(&object, old.as_ref(), Some(images.default_version_for(&object)));
    if request.request_kind.version == "v1alpha1" {
        findings.iter_mut().for_each(|finding| finding.path = path_in_v1alpha1(&finding.path).into());
    }
    findings
}

fn respond(request: &Request, findings: Vec<Finding>) -> Response {
    let (errors, warnings): (Vec<_>, Vec<_>) = findings.into_iter().partition(Finding::is_error);
    Response {
        uid: request.uid.clone(),
        allowed: errors.is_empty(),
        warnings: warnings.iter().map(Finding::to_string).collect(),
        status: (!errors.is_empty()).then(|| refusal(request, &errors)),
    }
}

/// With causes, kubectl prints one line for each error, as it does for the schema's.
fn refusal(request: &Request, errors: &[Finding]) -> Status {
    let cause = |error: &Finding| StatusCause {
        reason: Some("FieldValueInvalid".into()),
        field: Some(error.path.clone()),
        message: Some(format!("{}; {}", error.cause, error.fix)),
    };
    let details = StatusDetails {
        group: Some(larder_api::GROUP.into()),
        kind: Some(request.request_kind.kind.clone()),
        name: Some(request.name.clone()),
        causes: Some(errors.iter().map(cause).collect()),
        ..StatusDetails::default()
    };
    Status {
        code: Some(422),
        reason: Some("Invalid".into()),
        message: Some(Vec::from_iter(errors.iter().map(Finding::to_string)).join(" | ")),
        details: Some(details),
        ..Status::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::images::tests::images;

    fn is_allowed(request: Value) -> bool {
        let request: Request = serde_json::from_str(&request.to_string()).unwrap();
        respond(&request, findings(&request, &images(&["--agent-image=a"]))).allowed
    }

    #[test]
    fn only_a_new_or_changed_spec_of_a_living_resource_is_refused() {
        let cache = |setting: &str, metadata| json!({"kind": "RedisCluster", "metadata": metadata, "spec": {"config": {setting: 1}}});
        let (bad, held) = (cache("port", json!({})), cache("port", json!({"finalizers": ["a"]})));
        let dying = cache("hz", json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}));
        assert!(!is_allowed(json!({"object": bad})));
        assert!(!is_allowed(json!({"object": bad, "oldObject": cache("hz", json!({}))})));
        assert!(is_allowed(json!({"object": bad, "oldObject": held})));
        assert!(is_allowed(json!({"object": bad, "oldObject": dying})));
        assert!(is_allowed(json!({"object": null, "oldObject": bad})));
        assert!(is_allowed(json!({"object": bad, "subResource": "status"})));
    }
}
