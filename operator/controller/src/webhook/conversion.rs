//! The conversion webhook. A list is converted one object at a time, so that it is never all parsed at once.

use std::sync::Arc;

use axum::{Json, extract};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use larder_api::{memcached::convert::convert, webhook::CONVERT_PATH};
use serde::{Deserialize, Serialize};
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

use super::{
    metrics::version_label,
    review::{ReviewRequest, ReviewResponse},
    state::State,
};
use crate::runtime::AnyObject;

#[derive(Deserialize)]
pub(super) struct Request {
    uid: String,
    #[serde(rename = "desiredAPIVersion")]
    to: String,
    objects: Vec<Box<RawValue>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Response {
    uid: String,
    result: Status,
    converted_objects: Vec<Box<RawValue>>,
}

pub(super) async fn handle(
    extract::State(state): extract::State<Arc<State>>,
    review: Json<ReviewRequest<Request>>,
) -> Json<ReviewResponse<Response>> {
    let Request { uid, to, objects } = review.0.request;
    let all = || objects.into_iter().map(|object| convert_one(&state, &object, &to)).collect();
    let (result, converted_objects) = match state.metrics.timed(CONVERT_PATH, all) {
        Ok(converted) => (Status { status: Some("Success".into()), ..Status::default() }, converted),
        Err(error) => {
            state.metrics.failed_conversions.inc();
            tracing::warn!(error, "a conversion failed");
            (Status { status: Some("Failure".into()), message: Some(error), ..Status::default() }, Vec::new())
        }
    };
    let response = Response { uid, result, converted_objects };
    Json(ReviewResponse { api_version: "apiextensions.k8s.io/v1", kind: "ConversionReview", response })
}

fn convert_one(state: &State, object: &RawValue, to: &str) -> Result<Box<RawValue>, String> {
    let object: Value =
        serde_json::from_str(object.get()).map_err(|error| format!("cannot read an object: {error}"))?;
    let AnyObject { api_version, metadata, .. } = AnyObject::of(&object);
    let (from, name) = (version_label(&api_version.unwrap_or_default()), metadata.name.unwrap_or_default());
    let converted = convert(object, to).map_err(|error| format!("Memcached {name:?}: {error}"))?;
    state.metrics.conversions.get_or_create(&vec![("from", from), ("to", version_label(to))]).inc();
    to_raw_value(&converted).map_err(|error| error.to_string())
}
