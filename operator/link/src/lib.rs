//! The connection to an agent: frames of the protocol inside mutual TLS.
//!
//! Each cluster has one self-signed certificate. Its agents and the operator all present it, and trust no other. So
//! nobody without the cluster's system Secret can command an agent, or pose as one.

mod credentials;
pub mod listen;

use std::{io, net::SocketAddr, time::Duration};

pub use credentials::{LinkCredentials, SERVER_NAME};
use larder_protocol::wire::{Frame, Hello, MAX_FRAME};
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

/// Short, so that a healed partition is noticed at the next try and not at TCP's next retransmission.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const IDLE_BUFFER: usize = 64;
const DEAD_AFTER: Duration = Duration::from_secs(4);

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error(transparent)]
    Io(#[from] io::Error),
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

pub struct Link {
    stream: TlsStream<TcpStream>,
    unread: Vec<u8>,
}

impl Link {
    /// Connects to an agent. Returns the link and the agent's `Hello`.
    pub async fn connect(
        to: SocketAddr,
        credentials: &LinkCredentials,
        hello: &Hello,
    ) -> Result<(Self, Hello), LinkError> {
        let stream = Box::pin(connect_tls(to, credentials)).await?;
        timeout(HANDSHAKE_TIMEOUT, Box::pin(Self::exchange_hellos(stream, hello))).await?
    }

    /// Completes the handshake of an incoming connection. Returns the link and the client's `Hello`.
    pub async fn accept(
        socket: TcpStream,
        credentials: &LinkCredentials,
        hello: &Hello,
    ) -> Result<(Self, Hello), LinkError> {
        set_socket_options(&socket)?;
        let handshake = TlsAcceptor::from(credentials.server()?).accept(socket);
        timeout(HANDSHAKE_TIMEOUT, Box::pin(async { Self::exchange_hellos(handshake.await?.into(), hello).await }))
            .await?
    }

    async fn exchange_hellos(stream: TlsStream<TcpStream>, hello: &Hello) -> Result<(Self, Hello), LinkError> {
        let mut link = Self { stream, unread: Vec::new() };
        link.send(&Frame::Hello(hello.clone())).await?;
        match link.receive().await? {
            Frame::Hello(theirs) => Ok((link, theirs)),
            _ => Err(LinkError::NoHello),
        }
    }

    pub async fn send(&mut self, frame: &Frame) -> Result<(), LinkError> {
        let mut line = serde_json::to_vec(frame).map_err(io::Error::other)?;
        line.push(b'\n');
        self.stream.write_all(&line).await?;
        Ok(self.stream.flush().await?)
    }

    /// Returns the next frame, and skips any that this release does not know. Safe to cancel.
    pub async fn receive(&mut self) -> Result<Frame, LinkError> {
        loop {
            while let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                let frame = serde_json::from_slice(&self.unread[..end]);
                self.unread.drain(..=end);
                if let Ok(frame) = frame {
                    return Ok(frame);
                }
            }
            if self.unread.len() > MAX_FRAME {
                return Err(LinkError::TooLong);
            }
            // The operator has thousands of idle links.
            if self.unread.is_empty() {
                self.unread.shrink_to(IDLE_BUFFER);
            }
            self.unread.reserve(IDLE_BUFFER.max(self.unread.len()));
            if self.stream.read_buf(&mut self.unread).await? == 0 {
                return Err(LinkError::Closed);
            }
        }
    }
}

/// Connects to an agent or an engine that has the cache's internal certificate.
pub async fn connect_tls(to: SocketAddr, credentials: &LinkCredentials) -> Result<TlsStream<TcpStream>, LinkError> {
    let socket = timeout(CONNECT_TIMEOUT, TcpStream::connect(to)).await??;
    set_socket_options(&socket)?;
    let name = SERVER_NAME.try_into().map_err(io::Error::other)?;
    Ok(timeout(HANDSHAKE_TIMEOUT, TlsConnector::from(credentials.client.clone()).connect(name, socket)).await??.into())
}

fn set_socket_options(socket: &TcpStream) -> io::Result<()> {
    let socket = SockRef::from(socket);
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(DEAD_AFTER).with_interval(Duration::from_secs(1)))?;
    socket.set_tcp_user_timeout(Some(DEAD_AFTER))
}
