//! The way to the other agents. Each agent dials every peer and only sends on that link; see `callers` for the rest.
//!
//! Addresses come from DNS, from the operator and from callers' greetings. A peer once met is remembered, so a
//! running cluster needs neither DNS nor the operator.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
    time::Duration,
};

use larder_link::{Credentials, Link};
use larder_protocol::{
    failover::Beacon,
    launch::AGENT_PORT,
    wire::{Frame, Hello, PodRef, Settings},
};
use tokio::{
    sync::watch,
    task::JoinHandle,
    time::{Instant, sleep},
};

/// A peer that was replaced or scaled away is forgotten after this much silence.
const FORGET_AFTER: Duration = Duration::from_secs(10);
/// A pod that is unheard for this long is missing, and DNS is asked where it is.
const MISSING_AFTER: Duration = Duration::from_secs(2);
const REDIAL: Duration = Duration::from_millis(250);

pub struct Mesh {
    hello: Hello,
    credentials: watch::Receiver<Credentials>,
    /// Beacons are rarer with a longer fence time, so no shorter silence means anything.
    fence: Duration,
    /// By UID, with the time of the last word.
    met: BTreeMap<String, (PodRef, Instant)>,
    briefed: BTreeSet<IpAddr>,
    resolved: watch::Sender<BTreeSet<IpAddr>>,
    lookup: Option<JoinHandle<()>>,
    outboxes: BTreeMap<IpAddr, Outbox>,
    latest: Option<Arc<Frame>>,
}

/// Holds only the newest beacon: each one makes those before it worthless.
struct Outbox {
    next: watch::Sender<Option<Arc<Frame>>>,
    task: JoinHandle<()>,
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Mesh {
    pub fn new(hello: Hello, credentials: watch::Receiver<Credentials>) -> Self {
        Self {
            hello,
            credentials,
            fence: Duration::ZERO,
            met: BTreeMap::new(),
            briefed: BTreeSet::new(),
            resolved: watch::Sender::default(),
            lookup: None,
            outboxes: BTreeMap::new(),
            latest: None,
        }
    }

    pub fn send(&mut self, to: Option<IpAddr>, beacon: Box<Beacon>) {
        self.latest = Some(Arc::new(Frame::Beacon(beacon)));
        for (_, outbox) in self.outboxes.iter().filter(|(address, _)| to.is_none_or(|to| to == **address)) {
            outbox.next.send_replace(self.latest.clone());
        }
    }

    pub fn meet(&mut self, pod: PodRef) {
        if self.met.insert(pod.uid.clone(), (pod, Instant::now())).is_none() {
            self.dial_all();
        }
    }

    pub fn brief(&mut self, addresses: impl Iterator<Item = IpAddr>) {
        self.briefed = addresses.collect();
        self.dial_all();
    }

    /// The peers that were heard lately.
    pub fn present(&self) -> impl Iterator<Item = &PodRef> {
        self.met.values().filter(|(_, heard)| heard.elapsed() < MISSING_AFTER.max(self.fence)).map(|(pod, _)| pod)
    }

    /// Forgets who is gone, and looks for who is missing. To be called about once a second.
    pub fn tend(&mut self, Settings { pods, fence_ms, .. }: &Settings, dns_name: &str) {
        self.fence = Duration::from_millis(*fence_ms);
        let known = self.met.clone();
        self.met.retain(|_, (pod, heard)| {
            let replaced = known.values().any(|(other, later)| other.name == pod.name && later > heard);
            heard.elapsed() < FORGET_AFTER.max(self.fence) || (pods.contains(&pod.name) && !replaced)
        });
        let is_here = |name: &String| self.present().chain(&self.hello.pod).any(|pod| pod.name == *name);
        if pods.iter().all(is_here) {
            self.resolved.send_replace(BTreeSet::new());
        } else if self.lookup.as_ref().is_none_or(JoinHandle::is_finished) {
            let (name, resolved) = (dns_name.to_owned(), self.resolved.clone());
            self.lookup = Some(tokio::spawn(async move {
                if let Ok(found) = tokio::net::lookup_host((name, AGENT_PORT)).await {
                    resolved.send_replace(found.map(|socket| socket.ip()).collect());
                }
            }));
        }
        self.dial_all();
    }

    fn dial_all(&mut self) {
        let mut wanted: BTreeSet<IpAddr> = self.met.values().map(|(pod, _)| pod.address).collect();
        wanted.extend(self.briefed.iter().chain(self.resolved.borrow().iter()));
        wanted.retain(|address| self.hello.pod.as_ref().is_none_or(|me| me.address != *address));
        self.outboxes.retain(|address, _| wanted.contains(address));
        for address in wanted {
            self.outboxes.entry(address).or_insert_with(|| {
                let (next, frames) = watch::channel(self.latest.clone());
                Outbox {
                    next,
                    task: tokio::spawn(deliver(address, self.hello.clone(), self.credentials.clone(), frames)),
                }
            });
        }
    }
}

async fn deliver(
    to: IpAddr,
    hello: Hello,
    credentials: watch::Receiver<Credentials>,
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
            tracing::debug!(peer = %to, %error, "no link to a peer");
        }
        sleep(REDIAL).await;
    }
}
