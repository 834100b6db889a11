//! `/healthz`, `/readyz` and `/metrics`.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use larder_telemetry::series;

use super::metrics::Metrics;

/// The reasons why the pod is not ready.
#[derive(Clone, Default)]
pub struct Readiness(Arc<Mutex<BTreeSet<&'static str>>>);

/// Keeps the pod unready until it is dropped.
pub struct NotReady(Readiness, &'static str);

impl Readiness {
    fn reasons(&self) -> MutexGuard<'_, BTreeSet<&'static str>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn block(&self, reason: &'static str) -> NotReady {
        self.reasons().insert(reason);
        NotReady(self.clone(), reason)
    }
}

impl Drop for NotReady {
    fn drop(&mut self) {
        self.0.reasons().remove(self.1);
    }
}

/// Serves in the background.
pub fn serve(port: u16, metrics: Arc<Metrics>, readiness: Readiness) -> anyhow::Result<()> {
    let ready = move || async move {
        readiness.reasons().first().map_or((StatusCode::OK, ""), |reason| (StatusCode::SERVICE_UNAVAILABLE, reason))
    };
    let routes = Router::new()
        .route("/healthz", get(|| async { StatusCode::OK }))
        .route("/readyz", get(ready))
        .route("/metrics", get(move || async move { ([(CONTENT_TYPE, series::CONTENT_TYPE)], metrics.encode()) }));
    tokio::spawn(axum::serve(larder_link::listen::on_all_addresses(port)?, routes).into_future());
    Ok(())
}
