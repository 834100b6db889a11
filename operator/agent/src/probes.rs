//! Serves the kubelet's probes and the engine's metrics. For Valkey and Redis, readiness is decided by the `status`
//! method of the topology's state machine in `larder_protocol`.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use larder_link::listen;
use larder_protocol::launch::PROBE_PORT;
use larder_telemetry::series::{self, MetricSet};
use tokio::{
    sync::{Mutex, watch},
    time::timeout,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProbeState {
    pub live: bool,
    pub ready: bool,
}

/// An engine that takes longer is reported as down.
const SCRAPE_TIMEOUT: Duration = Duration::from_secs(3);

/// Reads an engine's metrics.
pub trait Scraper: Default + Send + 'static {
    /// The metric that says whether the engine answered.
    const UP: &str;

    /// Keeps its connection between calls, so that an engine at its client limit can still be scraped.
    fn read(&mut self) -> impl Future<Output = anyhow::Result<MetricSet>> + Send;
}

async fn scrape<M: Scraper>(scraper: &Mutex<M>) -> String {
    let read = async {
        let mut kept = scraper.lock().await;
        // The scraper is taken out of the mutex, so that a read that times out drops its half-read connection.
        for mut scraper in [std::mem::take(&mut *kept), M::default()] {
            if let Ok(snapshot) = scraper.read().await {
                *kept = scraper;
                return Some(snapshot);
            }
        }
        None
    };
    let answer = timeout(SCRAPE_TIMEOUT, read).await.ok().flatten();
    let up = f64::from(answer.is_some());
    let mut snapshot = answer.unwrap_or_default();
    snapshot.add_one(M::UP, "1 if the engine answers", Some(up));
    snapshot.encode(&Default::default())
}

/// Serves `/metrics`, `/healthz` and `/readyz`. The two probes report what is sent into the returned channel.
pub fn serve<M: Scraper>() -> anyhow::Result<watch::Sender<ProbeState>> {
    let scraper = Arc::new(Mutex::new(M::default()));
    let metrics = move || async move { ([(CONTENT_TYPE, series::CONTENT_TYPE)], scrape(&scraper).await) };
    let (sender, health) = watch::channel(ProbeState { live: true, ready: false });
    let probe = |passes: fn(ProbeState) -> bool| {
        let health = health.clone();
        get(
            move || async move { if passes(*health.borrow()) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE } },
        )
    };
    let routes = Router::new()
        .route("/healthz", probe(|it| it.live))
        .route("/readyz", probe(|it| it.ready))
        .route("/metrics", get(metrics));
    tokio::spawn(axum::serve(listen::on_all_addresses(PROBE_PORT)?, routes).into_future());
    Ok(sender)
}
