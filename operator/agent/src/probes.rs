//! The kubelet's probes.

use axum::{Router, http::StatusCode, routing::get};
use larder_protocol::launch::PROBE_PORT;
use tokio::sync::watch;

use larder_link::listen;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Health {
    pub live: bool,
    pub ready: bool,
}

/// Serves `/healthz` and `/readyz` from what is put into the returned channel.
pub fn serve() -> anyhow::Result<watch::Sender<Health>> {
    let (sender, health) = watch::channel(Health { live: true, ready: false });
    let probe = |passes: fn(Health) -> bool| {
        let health = health.clone();
        get(
            move || async move { if passes(*health.borrow()) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE } },
        )
    };
    let routes = Router::new().route("/healthz", probe(|it| it.live)).route("/readyz", probe(|it| it.ready));
    tokio::spawn(axum::serve(listen::on_all_addresses(PROBE_PORT)?, routes).into_future());
    Ok(sender)
}
