//! The envelope that both webhooks receive and return.

use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
pub struct ReviewRequest<T> {
    pub request: T,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReviewResponse<T> {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub response: T,
}
