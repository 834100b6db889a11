//! A loopback port that an engine takes for its primary, so that the agent decides where the replication stream comes from.
//! `spec.follow`, `spec.standby` and cluster mode each give it their own way to relay a connection.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use anyhow::{Context, Result};
use larder_link::listen;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
    time::timeout,
};

use crate::{error_chain::one_line, stream};

/// Dropping it closes the port and its connections.
pub struct Tunnel {
    pub address: SocketAddr,
    _task: JoinSet<()>,
}

impl Tunnel {
    /// Listens on a free port, in the current runtime.
    pub fn open<Relay>(relay: impl Fn(TcpStream) -> Relay + Send + 'static) -> io::Result<Self>
    where
        Relay: Future<Output = Result<()>> + Send + 'static,
    {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let (address, listener, mut task) = (listener.local_addr()?, TcpListener::from_std(listener)?, JoinSet::new());
        task.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let engine = listen::accept(&listener).await;
                while connections.try_join_next().is_some() {}
                let relayed = stream::tune(&engine).map(|()| relay(engine));
                connections.spawn(async {
                    if let Err(error) = async { relayed?.await }.await {
                        tracing::debug!(error = one_line(&error), "a connection through the tunnel has ended");
                    }
                });
            }
        });
        Ok(Self { address, _task: task })
    }
}

/// Waits up to `patience` for a destination, and relays to it until it changes.
pub async fn relay_until_changed<Destination: Clone, Relay: Future<Output = Result<()>>>(
    mut destination: watch::Receiver<Option<Destination>>,
    patience: Duration,
    relay: impl FnOnce(Destination) -> Relay,
) -> Result<()> {
    let current = timeout(patience, destination.wait_for(Option::is_some)).await??.clone();
    let relayed = relay(current.context("there is no destination")?);
    tokio::select! {
        biased;
        _ = destination.changed() => Ok(()),
        result = relayed => result,
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn a_connection_ends_when_its_destination_changes_or_the_tunnel_is_dropped() {
        let (destination, current) = watch::channel(Some(b'a'));
        let tunnel = Tunnel::open(move |mut engine| {
            relay_until_changed(current.clone(), Duration::from_secs(60), |name| async move {
                engine.write_u8(name).await?;
                std::future::pending().await
            })
        })
        .unwrap();
        let mut first = TcpStream::connect(tunnel.address).await.unwrap();
        assert_eq!(first.read_u8().await.unwrap(), b'a');
        destination.send_replace(Some(b'b'));
        assert_eq!(first.read(&mut [0]).await.unwrap(), 0);
        let mut second = TcpStream::connect(tunnel.address).await.unwrap();
        assert_eq!(second.read_u8().await.unwrap(), b'b');
        drop(tunnel);
        assert_eq!(second.read(&mut [0]).await.unwrap(), 0);
    }
}
