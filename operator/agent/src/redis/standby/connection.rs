//! One connection of the link: lines of JSON inside mutual TLS.

use std::{io, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use larder_protocol::{
    source::SourceTlsFiles,
    standby::{LinkCertificate, LinkFailure, LinkRequest, LinkResponse, StandbySettings},
    wire::MAX_FRAME,
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::timeout,
};

use crate::{
    error_chain::one_line,
    redis::{engine::refusal::truncate, tls},
    stream::{self, Stream},
};

/// For a request together with its connection, which take four round trips.
const TIMEOUT: Duration = Duration::from_secs(3);

/// After [`LinkResponse::Replicating`], the stream carries no more messages.
pub struct Connection(pub BufReader<Box<dyn Stream>>);

#[derive(Clone, PartialEq, Eq)]
pub struct Peer {
    address: (String, u16),
    certificate: LinkCertificate,
}

/// The other end has answered, and will not serve the request.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refusal(String);

impl Connection {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        Self(BufReader::new(stream))
    }

    /// The server speaks first. A client that wrote to a server which has refused its certificate would get a reset, and
    /// not the reason.
    pub async fn welcomed(stream: Box<dyn Stream>) -> Result<Self> {
        let mut connection = Self::new(stream);
        ensure!(connection.response().await? == LinkResponse::Welcome, "it is not the link of a standby");
        Ok(connection)
    }

    pub async fn send(&mut self, message: &impl Serialize) -> Result<()> {
        self.0.write_all(format!("{}\n", serde_json::to_string(message)?).as_bytes()).await?;
        Ok(self.0.flush().await?)
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut line = Vec::new();
        (&mut self.0).take(MAX_FRAME as u64).read_until(b'\n', &mut line).await?;
        ensure!(!line.is_empty(), "the connection was closed");
        serde_json::from_slice(&line).context("it is not the link of a standby")
    }

    async fn response(&mut self) -> Result<LinkResponse> {
        match self.receive().await? {
            LinkResponse::Refused(cause) => bail!(Refusal(cause)),
            response => Ok(response),
        }
    }

    pub async fn ask(&mut self, request: &LinkRequest) -> Result<LinkResponse> {
        self.send(request).await?;
        self.response().await
    }
}

impl Peer {
    pub fn new(settings: &StandbySettings) -> Option<Self> {
        Some(Self { address: settings.peer.clone()?, certificate: settings.certificate.clone()? })
    }

    /// Uses the connection that is `open`, or else a new one.
    pub async fn ask(
        &self,
        open: Option<Connection>,
        request: &LinkRequest,
    ) -> Result<(Connection, LinkResponse), LinkFailure> {
        let exchange = async {
            let mut connection = match open {
                Some(connection) => connection,
                None => self.dial().await?,
            };
            connection.ask(request).await.map(|response| (connection, response))
        };
        timeout(TIMEOUT, exchange).await.context("it does not answer").flatten().map_err(|error| failure(&error))
    }

    async fn dial(&self) -> Result<Connection> {
        let LinkCertificate { certificate, key, authorities, name } = self.certificate.clone();
        let files = SourceTlsFiles { authorities: Some(authorities), identity: Some((certificate, key)) };
        let socket = TcpStream::connect(&self.address).await?;
        stream::tune(&socket)?;
        Connection::welcomed(tls::connect_to_server(socket, name, &files).await?).await
    }
}

fn failure(error: &anyhow::Error) -> LinkFailure {
    let cause = truncate(&one_line(error));
    match error.downcast_ref::<io::Error>().and_then(|error| error.get_ref()?.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(_)) => LinkFailure::Untrusted(cause),
        Some(rustls::Error::AlertReceived(_)) => LinkFailure::Refused(cause),
        _ if error.is::<Refusal>() => LinkFailure::Refused(cause),
        _ => LinkFailure::Unreachable(cause),
    }
}
