//! The validating and the conversion webhook. Every replica serves them, and nothing else in the operator needs them.

mod admission;
mod certificates;
mod conversion;
mod metrics;
mod review;
mod server;
mod state;

use std::sync::Arc;

use axum::{Router, routing::post};
use larder_api::webhook::{CONVERT_PATH, VALIDATE_PATH};
pub use server::Server;
use tokio::task::JoinSet;

use self::{certificates::ServingCertificate, metrics::WebhookMetrics, state::State};
use crate::{
    args::{Args, Certificates},
    observability::{Metrics, endpoints::Readiness},
    runtime::Api,
};

/// Listens, unless webhooks are off. The pod is not ready until the API server can trust it.
pub fn start(
    args: &Args,
    api: &Api,
    namespace: &str,
    (metrics, readiness): (&Metrics, &Readiness),
    tasks: &mut JoinSet<()>,
) -> anyhow::Result<Option<Server>> {
    let (options, metrics) = (&args.webhooks, WebhookMetrics::register(metrics));
    let serving = Arc::new(ServingCertificate::new(metrics.expiry.clone()));
    match options.webhook_certificates {
        Certificates::Off => return Ok(None),
        Certificates::Own => {
            let rotator = certificates::CertificateRotator::new(api.clone(), namespace, options, serving.clone());
            tasks.spawn(rotator.run(readiness.block("the webhooks' certificate is not yet trusted")))
        }
        Certificates::Mounted => {
            let hold = readiness.block("the webhooks' certificate is not yet mounted");
            tasks.spawn(certificates::follow_files(options.webhook_certificate_dir.clone(), serving.clone(), hold))
        }
    };
    let routes = Router::new()
        .route(VALIDATE_PATH, post(admission::handle))
        .route(CONVERT_PATH, post(conversion::handle))
        .with_state(Arc::new(State { images: args.images.clone(), metrics }));
    Server::start(options.webhook_port, serving, routes).map(Some)
}
