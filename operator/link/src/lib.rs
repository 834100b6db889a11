//! The connection to an agent: frames of the protocol inside mutual TLS.
//!
//! Each cluster has one self-signed certificate. Its agents and the operator all present it, and trust no other. So
//! nobody without the cluster's system Secret can command an agent, or pose as one.

mod credentials;
pub mod listen;
mod tls_socket;

use std::{io, net::SocketAddr, time::Duration};

pub use credentials::{LinkCredentials, SERVER_NAME};
use larder_protocol::wire::{Frame, Hello, MAX_FRAME};
use rustls::{client::UnbufferedClientConnection, pki_types::ServerName, server::UnbufferedServerConnection};
use socket2::{SockRef, TcpKeepalive};
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::{TlsConnector, TlsStream};

use crate::tls_socket::{Session, TlsSocket};

/// Short, so that a healed partition is noticed at the next try and not at TCP's next retransmission.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_AFTER: Duration = Duration::from_secs(3);
const DEAD_AFTER: Duration = Duration::from_secs(4);

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Tls(#[from] rustls::Error),
    #[error("the certificate or its key is unusable: {0}")]
    Credentials(String),
    #[error("the other end did not answer in time")]
    Timeout(#[from] tokio::time::error::Elapsed),
    #[error("the other end closed the connection")]
    Closed,
    #[error("the other end did not start with a Hello frame")]
    NoHello,
    #[error("a frame is longer than {MAX_FRAME} bytes")]
    TooLong,
}

pub struct Link(TlsSocket);

impl Link {
    /// Connects to an agent. Returns the link and the agent's `Hello`.
    pub async fn connect(
        to: SocketAddr,
        credentials: &LinkCredentials,
        hello: &Hello,
    ) -> Result<(Self, Hello), LinkError> {
        let socket = dial(to).await?;
        let session = UnbufferedClientConnection::new(credentials.client.clone(), server_name()?);
        timeout(HANDSHAKE_TIMEOUT, Box::pin(Self::open(socket, Session::Client(session?), hello))).await?
    }

    /// Completes the handshake of an incoming connection. Returns the link and the client's `Hello`.
    pub async fn accept(
        socket: TcpStream,
        credentials: &LinkCredentials,
        hello: &Hello,
    ) -> Result<(Self, Hello), LinkError> {
        set_socket_options(&socket)?;
        let session = Session::Server(UnbufferedServerConnection::new(credentials.server()?)?);
        timeout(HANDSHAKE_TIMEOUT, Box::pin(Self::open(socket, session, hello))).await?
    }

    async fn open(socket: TcpStream, session: Session, hello: &Hello) -> Result<(Self, Hello), LinkError> {
        let mut link = Self(TlsSocket::handshake(socket, session).await?);
        link.send(&Frame::Hello(hello.clone())).await?;
        match link.receive().await? {
            Frame::Hello(theirs) => Ok((link, theirs)),
            _ => Err(LinkError::NoHello),
        }
    }

    pub async fn send(&mut self, frame: &Frame) -> Result<(), LinkError> {
        let mut line = serde_json::to_vec(frame).map_err(io::Error::other)?;
        line.push(b'\n');
        Ok(self.0.send(&line).await?)
    }

    /// Returns the next frame, and skips any that this release does not know. Safe to cancel.
    pub async fn receive(&mut self) -> Result<Frame, LinkError> {
        loop {
            let unread = &mut self.0.plaintext;
            while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
                let frame = serde_json::from_slice(&unread[..end]);
                unread.drain(..=end);
                if let Ok(frame) = frame {
                    return Ok(frame);
                }
            }
            if unread.len() > MAX_FRAME {
                return Err(LinkError::TooLong);
            }
            if !self.0.receive().await? {
                return Err(LinkError::Closed);
            }
        }
    }
}

/// Connects to an agent or an engine that has the cache's internal certificate.
pub async fn connect_tls(to: SocketAddr, credentials: &LinkCredentials) -> Result<TlsStream<TcpStream>, LinkError> {
    let handshake = TlsConnector::from(credentials.client.clone()).connect(server_name()?, dial(to).await?);
    Ok(timeout(HANDSHAKE_TIMEOUT, handshake).await??.into())
}

async fn dial(to: SocketAddr) -> Result<TcpStream, LinkError> {
    let socket = timeout(CONNECT_TIMEOUT, TcpStream::connect(to)).await??;
    set_socket_options(&socket)?;
    Ok(socket)
}

fn server_name() -> io::Result<ServerName<'static>> {
    SERVER_NAME.try_into().map_err(io::Error::other)
}

fn set_socket_options(socket: &TcpStream) -> io::Result<()> {
    let socket = SockRef::from(socket);
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(PROBE_AFTER).with_interval(Duration::from_secs(1)))?;
    socket.set_tcp_user_timeout(Some(DEAD_AFTER))
}
