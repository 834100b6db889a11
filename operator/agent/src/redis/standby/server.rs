//! The port for the peer. A client can only ask for the groups' status, and replicate.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures::future::join_all;
use larder_protocol::{
    failover::StandbyDuties,
    standby::{LinkCertificate, LinkRequest, LinkResponse, PeerView, ReplicationRequest},
    wire::TlsSettings,
};
use rustls::{client::verify_server_name, server::ParsedCertificate};
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::{Semaphore, watch},
    task::JoinSet,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;

use super::{connection::Connection, feeder, siblings::Siblings};
use crate::{
    error_chain::one_line,
    redis::tls::{self, AcceptorCache},
    stream,
};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// Strangers may reach the port, and must not use up the agent's files.
const MAX_HANDSHAKES: usize = 128;
/// A peer that is there polls far more often.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Server {
    pub pod: String,
    pub group: u32,
    /// A change closes all connections, so that a certificate which is no longer trusted gets no more data.
    pub certificate: watch::Receiver<LinkCertificate>,
    pub siblings: watch::Receiver<Arc<Siblings>>,
    pub duties: watch::Receiver<StandbyDuties>,
}

impl Server {
    pub async fn serve(self, listener: TcpListener) {
        let (mut connections, mut acceptors) = (JoinSet::new(), AcceptorCache::default());
        let handshakes = Arc::new(Semaphore::new(MAX_HANDSHAKES));
        loop {
            let (socket, mut server) = (larder_link::listen::accept(&listener).await, self.clone());
            while connections.try_join_next().is_some() {}
            let (Ok(permit), Ok(internal)) = (handshakes.clone().try_acquire_owned(), tls::internal()) else {
                continue;
            };
            let LinkCertificate { certificate, key, authorities, name } =
                server.certificate.borrow_and_update().clone();
            let authorities = format!("{authorities}\n{}", internal.certificate);
            let Some(acceptor) = acceptors.get(&TlsSettings { certificate, key, authorities, ..internal.clone() })
            else {
                continue;
            };
            let mut certificate = server.certificate.clone();
            let session = async move {
                let client =
                    timeout(HANDSHAKE_TIMEOUT, identify(socket, acceptor, &name, &internal.certificate)).await??;
                drop(permit);
                server.answer(client).await
            };
            connections.spawn(async move {
                tokio::select! {
                    result = session => result.unwrap_or_else(|error| {
                        tracing::debug!(error = one_line(&error), "a connection from the peer has ended")
                    }),
                    _ = certificate.changed() => {}
                }
            });
        }
    }

    async fn answer(&self, Client { mut connection, is_sibling }: Client) -> Result<()> {
        let mut holders = BTreeMap::new();
        connection.send(&LinkResponse::Welcome).await?;
        loop {
            match timeout(IDLE_TIMEOUT, connection.receive()).await?? {
                LinkRequest::Status(groups) => {
                    let view = self.status(groups, (!is_sibling).then_some(&mut holders)).await;
                    connection.send(&LinkResponse::Status(view)).await?
                }
                LinkRequest::Replicate(request) => return self.replicate(connection, request, is_sibling).await,
            }
        }
    }

    /// With `holders`, it also asks other pods, and keeps its connections to those that have answered.
    async fn status(&self, mut groups: Vec<u32>, holders: Option<&mut BTreeMap<u32, Connection>>) -> PeerView {
        let own = self.duties.borrow().status.clone().filter(|_| groups.contains(&self.group));
        let mut view = PeerView::from_iter(own.map(|status| (self.group, status)));
        let (Some(holders), siblings) = (holders, self.siblings.borrow().clone()) else { return view };
        groups.sort();
        groups.dedup();
        groups.retain(|group| !view.contains_key(group));
        let answers = join_all(groups.iter().map(|group| siblings.status(*group, holders.remove(group)))).await;
        for (group, (connection, status)) in
            groups.into_iter().zip(answers).filter_map(|(group, it)| Some((group, it?)))
        {
            holders.insert(group, connection);
            view.insert(group, status);
        }
        view
    }

    async fn replicate(&self, mut client: Connection, request: ReplicationRequest, is_sibling: bool) -> Result<()> {
        if request.pod == self.pod {
            return feeder::serve(client, request, self.duties.clone()).await;
        }
        ensure!(!is_sibling, "another pod has taken this one for {}", request.pod);
        let siblings = self.siblings.borrow().clone();
        let mut feeder = siblings.connect(&request.pod).await?;
        feeder.send(&LinkRequest::Replicate(request)).await?;
        copy_bidirectional(&mut client.0, &mut feeder.0).await?;
        Ok(())
    }
}

struct Client {
    connection: Connection,
    /// Another pod of this cache, which passes on a request of the peer.
    is_sibling: bool,
}

/// `name` is the one that the peer's certificate must have, and `internal` the certificate of this cache's pods.
async fn identify(socket: TcpStream, acceptor: TlsAcceptor, name: &str, internal: &str) -> Result<Client> {
    stream::tune(&socket)?;
    let stream = acceptor.accept(socket).await?;
    let presented = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).context("it has no certificate")?;
    let is_sibling = tls::certificates(internal).first() == Some(presented);
    let has_name = verify_server_name(&ParsedCertificate::try_from(presented)?, &name.try_into()?).is_ok();
    let mut connection = Connection::new(Box::new(stream));
    if !is_sibling && !has_name {
        connection.send(&LinkResponse::Refused(format!("the certificate is not valid for {name}"))).await?;
        bail!("its certificate has another name");
    }
    Ok(Client { connection, is_sibling })
}
