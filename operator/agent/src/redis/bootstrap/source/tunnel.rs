//! A loopback port that forwards to the source. The engine's own TLS would not verify the host name, and would trust
//! the source's CA for this cluster's clients too. The engine would also copy a source that has restarted empty.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use larder_protocol::{bootstrap::source::History, source::Source};
use tokio::{
    io::{BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
    time::timeout,
};

use super::history;
use crate::{redis::tls, stream::Stream};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

/// A host and a port.
pub type Endpoint = (String, u16);

/// Sets `diverged` while the engine is kept from syncing. All connections close when the `endpoint` changes, or the future is
/// dropped.
pub async fn serve(
    listener: TcpListener,
    source: Arc<Source>,
    endpoint: watch::Receiver<Option<Endpoint>>,
    diverged: watch::Sender<Option<History>>,
) -> Infallible {
    let mut connections = JoinSet::new();
    loop {
        let local = larder_link::listen::accept(&listener).await;
        let (source, mut endpoint, diverged) = (source.clone(), endpoint.clone(), diverged.clone());
        while connections.try_join_next().is_some() {}
        connections.spawn(async move {
            let _ = timeout(CONNECT_TIMEOUT, endpoint.wait_for(Option::is_some)).await;
            let Some(current) = endpoint.borrow_and_update().clone() else { return };
            tokio::select! {
                result = relay(local, &source, &current, &diverged) => result.unwrap_or_else(|error| {
                    tracing::debug!(error = format!("{error:#}"), "a connection to the source has ended")
                }),
                Ok(()) = endpoint.changed() => {}
            }
        });
    }
}

async fn relay(
    mut local: TcpStream,
    source: &Source,
    endpoint: &Endpoint,
    diverged: &watch::Sender<Option<History>>,
) -> Result<()> {
    let mut remote = BufReader::new(connect(source, endpoint).await?);
    let refused = timeout(CONNECT_TIMEOUT, history::diverged(&mut remote, source)).await??;
    diverged.send_replace(refused.clone());
    if refused.is_none() {
        local.set_nodelay(true)?;
        copy_bidirectional(&mut local, &mut remote).await?;
    }
    Ok(())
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
