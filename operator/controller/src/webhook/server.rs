//! HTTPS for the webhooks, with bounds on what a caller can hold, and a drain at the end.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    extract::{DefaultBodyLimit, Request, State},
    http::header::CONTENT_LENGTH,
    middleware::{self, Next},
    response::Response,
};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use larder_link::listen;
use rustls::{ServerConfig, server::ResolvesServerCert};
use tokio::{
    net::TcpStream,
    sync::{Semaphore, oneshot},
    task::{JoinHandle, JoinSet},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

/// All bodies that are being handled, together. A list of 10,000 Memcacheds fits.
const MAX_BYTES: u32 = 32 << 20;
const MAX_CONNECTIONS: usize = 512;
/// The API server itself waits no longer for a conversion.
const CONNECTION_LIFE: Duration = Duration::from_secs(30);
/// Callers still arrive until every kube-proxy and API server has heard that the pod is stopping.
const LINGER: Duration = Duration::from_secs(4);
const LAST_ANSWERS: Duration = Duration::from_secs(2);

pub struct Server {
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Server {
    pub(super) fn start(port: u16, certificate: Arc<dyn ResolvesServerCert>, routes: Router) -> anyhow::Result<Self> {
        let mut config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(certificate);
        config.send_tls13_tickets = 0;
        let routes = routes
            .layer(DefaultBodyLimit::max(MAX_BYTES as usize))
            .layer(middleware::from_fn_with_state(Arc::new(Semaphore::new(MAX_BYTES as usize)), within_budget));
        let (listener, acceptor) = (listen::on_all_addresses(port)?, TlsAcceptor::from(Arc::new(config)));
        let (stop, mut stopped) = oneshot::channel();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                tokio::select! {
                    socket = listen::accept(&listener), if connections.len() < MAX_CONNECTIONS => {
                        connections.spawn(timeout(CONNECTION_LIFE, answer(socket, acceptor.clone(), routes.clone())));
                    }
                    Some(_) = connections.join_next() => {}
                    _ = &mut stopped => break,
                }
            }
            drop(listener);
            while connections.join_next().await.is_some() {}
        });
        Ok(Self { stop, task })
    }

    pub async fn drain(self) {
        sleep(LINGER).await;
        drop(self.stop);
        let _ = timeout(LAST_ANSWERS, self.task).await;
    }
}

/// One request to a connection. A kept one would go on leading to a pod that has stopped or been cut off.
async fn answer(socket: TcpStream, acceptor: TlsAcceptor, routes: Router) {
    let _ = socket.set_nodelay(true);
    let served = async {
        let stream = TokioIo::new(acceptor.accept(socket).await?);
        let mut http = hyper::server::conn::http1::Builder::new();
        anyhow::Ok(http.keep_alive(false).serve_connection(stream, TowerToHyperService::new(routes)).await?)
    };
    if let Err(error) = served.await {
        tracing::debug!(%error, "a webhook's connection failed");
    }
}

async fn within_budget(State(budget): State<Arc<Semaphore>>, request: Request, next: Next) -> Response {
    let length = request.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    let _share = budget.acquire_many(length.unwrap_or(MAX_BYTES).min(MAX_BYTES)).await;
    next.run(request).await
}
