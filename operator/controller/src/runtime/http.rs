//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use tokio::sync::watch;

use super::Metrics;

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Serves in the background. `/readyz` passes once `true` is put into the returned channel.
pub fn serve(port: u16, metrics: Arc<Metrics>) -> anyhow::Result<watch::Sender<bool>> {
    let (sender, ready) = watch::channel(false);
    let readiness =
        move || async move { if *ready.borrow() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE } };
    let routes = Router::new()
        .route("/healthz", get(|| async { StatusCode::OK }))
        .route("/readyz", get(readiness))
        .route("/metrics", get(move || async move { ([(CONTENT_TYPE, OPENMETRICS)], metrics.encode()) }));
    tokio::spawn(axum::serve(larder_link::listen::on_all_addresses(port)?, routes).into_future());
    Ok(sender)
}
