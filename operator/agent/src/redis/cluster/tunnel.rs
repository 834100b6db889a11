//! The tunnel through which an engine in cluster mode replicates from a server that is not a primary of its cluster: an
//! external source, a pod that follows one, or a pod that is not in cluster mode.
//!
//! Cluster mode refuses `REPLICAOF`. So the engine follows the placeholder, which has this port.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Result;
use tokio::{io::copy_bidirectional, net::TcpStream, runtime::Handle, sync::watch};

use crate::redis::{
    tls,
    tunnel::{Tunnel, relay_until_changed},
};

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
pub struct ClusterTunnel {
    tunnel: Arc<Tunnel>,
    destination: watch::Sender<Option<Destination>>,
}

impl ClusterTunnel {
    pub fn start(runtime: &Handle) -> io::Result<Self> {
        let (_entered, (destination, current)) = (runtime.enter(), watch::channel(None));
        let tunnel =
            Tunnel::open(move |engine| relay_until_changed(current.clone(), PATIENCE, |to| relay(engine, to)))?;
        Ok(Self { tunnel: tunnel.into(), destination })
    }

    pub fn port(&self) -> u16 {
        self.tunnel.address.port()
    }

    /// A change closes the connections to the last destination.
    pub fn point_at(&self, wanted: Option<Destination>) {
        self.destination.send_if_modified(|current| std::mem::replace(current, wanted.clone()) != wanted);
    }
}

async fn relay(engine: TcpStream, Destination { address, certificate }: Destination) -> Result<()> {
    // The engine always uses TLS for replication.
    let internal = tls::internal()?;
    let mut engine = tls::acceptor(&internal)?.accept(engine).await?;
    let served = match &certificate {
        Certificate::None => None,
        Certificate::Internal => Some(&*internal.certificate),
        Certificate::Public(pem) => Some(&**pem),
    };
    copy_bidirectional(&mut engine, &mut tls::connect_to_sibling(address, served).await?).await?;
    Ok(())
}
