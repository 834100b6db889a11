//! Relays the engine's connections to the source. The engine's own TLS would not verify the host name, and would trust
//! the source's CA for this cluster's clients too. The engine would also copy a source that has restarted empty.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use larder_protocol::{bootstrap::source::History, source::Source};
use tokio::{
    io::{BufReader, copy_bidirectional},
    net::TcpStream,
    sync::watch,
    time::timeout,
};

use super::history;
use crate::{
    redis::{tls, tunnel::relay_until_changed},
    stream::Stream,
};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

/// A host and a port.
pub type Endpoint = (String, u16);

#[derive(Clone)]
pub struct SourceRelay {
    pub source: Arc<Source>,
    pub endpoint: watch::Receiver<Option<Endpoint>>,
    /// Set while the engine is kept from syncing.
    pub diverged: watch::Sender<Option<History>>,
}

impl SourceRelay {
    pub async fn run(self, mut engine: TcpStream) -> Result<()> {
        let Self { source, endpoint, diverged } = self;
        relay_until_changed(endpoint, CONNECT_TIMEOUT, |endpoint| async move {
            let mut remote = BufReader::new(connect(&source, &endpoint).await?);
            let refused = timeout(CONNECT_TIMEOUT, history::diverged(&mut remote, &source)).await??;
            diverged.send_replace(refused.clone());
            if refused.is_none() {
                copy_bidirectional(&mut engine, &mut remote).await?;
            }
            Ok(())
        })
        .await
    }
}

pub async fn connect(source: &Source, endpoint: &Endpoint) -> Result<Box<dyn Stream>> {
    timeout(CONNECT_TIMEOUT, dial(source, endpoint)).await.context("the connection timed out")?
}

/// Each server of the source must have a certificate for the name in the spec, since it may announce only an address.
async fn dial(source: &Source, (host, port): &Endpoint) -> Result<Box<dyn Stream>> {
    let socket = TcpStream::connect((&**host, *port)).await?;
    socket.set_nodelay(true)?;
    let Some(files) = &source.tls else { return Ok(Box::new(socket)) };
    tls::connect_to_server(socket, source.host.clone(), files).await
}
