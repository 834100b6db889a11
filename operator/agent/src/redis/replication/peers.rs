//! Sends heartbeats to the other agents. Each agent connects to every peer and only sends on that connection. It
//! receives on the connections that its `server` accepts.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use larder_link::{Link, LinkCredentials};
use larder_protocol::{
    failover::Heartbeat,
    launch::AGENT_PORT,
    peer_discovery::PeerDirectory,
    wire::{Frame, Hello, PodRef, Settings, VERSION},
};
use tokio::{net::lookup_host, sync::watch, task::JoinHandle, time::sleep};

use crate::redis::clock;

const RECONNECT_DELAY: Duration = Duration::from_millis(250);

pub struct PeerLinks {
    hello: Hello,
    credentials: watch::Receiver<LinkCredentials>,
    directory: PeerDirectory,
    lookup: Option<JoinHandle<()>>,
    /// The result of a DNS lookup, until the directory takes it.
    resolved: watch::Sender<Option<BTreeSet<IpAddr>>>,
    links: BTreeMap<IpAddr, PeerLink>,
    latest: Option<Arc<Frame>>,
}

/// Queues only the newest heartbeat, since each one supersedes those before it.
struct PeerLink {
    next: watch::Sender<Option<Arc<Frame>>>,
    task: JoinHandle<()>,
}

impl Drop for PeerLink {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl PeerLinks {
    pub fn new(me: PodRef, credentials: watch::Receiver<LinkCredentials>) -> Self {
        Self {
            hello: Hello { version: VERSION, pod: Some(me.clone()) },
            credentials,
            directory: PeerDirectory::new(me),
            lookup: None,
            resolved: watch::Sender::default(),
            links: BTreeMap::new(),
            latest: None,
        }
    }

    /// Sends to the peer at this address, or to all.
    pub fn send(&mut self, to: Option<IpAddr>, heartbeat: Box<Heartbeat>) {
        self.latest = Some(Arc::new(Frame::Heartbeat(heartbeat)));
        for (_, link) in self.links.iter().filter(|(address, _)| to.is_none_or(|to| to == **address)) {
            link.next.send_replace(self.latest.clone());
        }
    }

    pub fn heard_from(&mut self, pod: PodRef) {
        if self.directory.heard_from(clock::now(), pod) {
            self.update_links();
        }
    }

    pub fn set_operator_addresses(&mut self, addresses: BTreeSet<IpAddr>) {
        self.directory.set_operator_addresses(addresses);
        self.update_links();
    }

    pub fn present(&self) -> impl Iterator<Item = &PodRef> {
        self.directory.present(clock::now())
    }

    /// Drops the links to peers that are gone, and looks up missing ones. Call it about once a second.
    pub fn refresh(&mut self, settings: &Settings, dns_names: impl FnOnce() -> Vec<String>) {
        self.take_dns_result();
        let needs_lookup = self.directory.refresh(clock::now(), settings);
        if needs_lookup && self.lookup.as_ref().is_none_or(JoinHandle::is_finished) {
            let (names, resolved) = (dns_names(), self.resolved.clone());
            self.lookup = Some(tokio::spawn(async move {
                let answers = join_all(names.into_iter().map(|name| lookup_host((name, AGENT_PORT)))).await;
                if answers.iter().any(Result::is_ok) {
                    resolved.send_replace(Some(answers.into_iter().flatten().flatten().map(|it| it.ip()).collect()));
                }
            }));
        }
        self.update_links();
    }

    fn take_dns_result(&mut self) {
        if let Some(addresses) = self.resolved.send_replace(None) {
            self.directory.set_dns_addresses(addresses);
        }
    }

    fn update_links(&mut self) {
        self.take_dns_result();
        let addresses = self.directory.addresses();
        self.links.retain(|address, _| addresses.contains(address));
        for address in addresses {
            self.links.entry(address).or_insert_with(|| {
                let (next, frames) = watch::channel(self.latest.clone());
                let task = tokio::spawn(deliver(address, self.hello.clone(), self.credentials.clone(), frames));
                PeerLink { next, task }
            });
        }
    }
}

async fn deliver(
    to: IpAddr,
    hello: Hello,
    credentials: watch::Receiver<LinkCredentials>,
    mut frames: watch::Receiver<Option<Arc<Frame>>>,
) {
    loop {
        let credentials = credentials.borrow().clone();
        let session = async {
            let (mut link, _) = Link::connect((to, AGENT_PORT).into(), &credentials, &hello).await?;
            loop {
                let frame = frames.borrow_and_update().clone();
                if let Some(frame) = frame {
                    link.send(&frame).await?;
                }
                tokio::select! {
                    Ok(()) = frames.changed() => {}
                    closed = link.receive() => return closed.map(drop),
                }
            }
        };
        if let Err(error) = session.await {
            tracing::debug!(peer = %to, %error, "no connection to a peer");
        }
        sleep(RECONNECT_DELAY).await;
    }
}
