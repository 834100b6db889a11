//! A loopback port through which an engine in cluster mode replicates from a server that is not a primary of its cluster: an
//! external source, a pod that follows one, or a pod that is not in cluster mode.
//!
//! Cluster mode refuses `REPLICAOF`. So the engine follows the placeholder, which has this port.

use std::{io, net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use larder_link::listen;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    runtime::Handle,
    sync::watch,
    time::timeout,
};

use crate::{redis::tls, stream};

/// A connection waits this long for a destination, since the engine would dial again only after a second.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq, Eq)]
pub struct Destination {
    pub address: SocketAddr,
    pub certificate: Certificate,
}

/// What a destination serves.
#[derive(Clone, PartialEq, Eq)]
pub enum Certificate {
    None,
    Internal,
    /// The one for clients, as PEM.
    Public(String),
}

#[derive(Clone)]
pub struct Tunnel {
    pub port: u16,
    destination: watch::Sender<Option<Destination>>,
}

impl Tunnel {
    /// It runs until the agent exits.
    pub fn start(runtime: &Handle) -> io::Result<Self> {
        let _entered = runtime.enter();
        let listener = stream::listen_on_loopback()?;
        let tunnel = Self { port: listener.local_addr()?.port(), destination: watch::Sender::default() };
        runtime.spawn(serve(listener, tunnel.destination.subscribe()));
        Ok(tunnel)
    }

    /// A change closes the connections to the last destination.
    pub fn point_at(&self, wanted: Option<Destination>) {
        self.destination.send_if_modified(|current| std::mem::replace(current, wanted.clone()) != wanted);
    }
}

async fn serve(listener: TcpListener, destination: watch::Receiver<Option<Destination>>) {
    loop {
        let (engine, destination) = (listen::accept(&listener).await, destination.clone());
        tokio::spawn(async move {
            if let Err(error) = relay(engine, destination).await {
                tracing::debug!(error = format!("{error:#}"), "a connection through the tunnel has ended");
            }
        });
    }
}

async fn relay(engine: TcpStream, mut destination: watch::Receiver<Option<Destination>>) -> Result<()> {
    let current = timeout(PATIENCE, destination.wait_for(Option::is_some)).await??.clone();
    let Destination { address, certificate } = current.context("there is no destination")?;
    let copy = async {
        // The engine always uses TLS for replication.
        let internal = tls::internal()?;
        stream::tune(&engine)?;
        let mut engine = tls::acceptor(&internal)?.accept(engine).await?;
        let served = match &certificate {
            Certificate::None => None,
            Certificate::Internal => Some(&*internal.certificate),
            Certificate::Public(pem) => Some(&**pem),
        };
        copy_bidirectional(&mut engine, &mut tls::connect_to_sibling(address, served).await?).await?;
        Ok(())
    };
    tokio::select! {
        biased;
        _ = destination.changed() => Ok(()),
        result = copy => result,
    }
}
