//! The links to the agents. Each agent reports when its state changes, so nothing is polled.

use std::{
    collections::{BTreeMap, HashMap},
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use larder_link::{Credentials, Error, Link};
use larder_protocol::{
    launch::AGENT_PORT,
    wire::{Briefing, Command, Frame, Hello, Report, VERSION},
};
use tokio::{sync::watch, task::AbortHandle, time::timeout};

use super::{SETTLE, identity::Identity, plan::Order};
use crate::{
    runtime::{Key, Queue},
    workload::Pod,
};

const FIRST_REDIAL: Duration = Duration::from_millis(200);
const LAST_REDIAL: Duration = Duration::from_secs(2);
const FIRST_REPORT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Contact {
    /// The first try is not over.
    Dialling,
    Up(Report),
    Down,
}

pub struct Agents {
    clusters: Mutex<HashMap<Key, Cluster>>,
    queue: Queue,
}

struct Cluster {
    identity: Arc<Identity>,
    briefing: watch::Sender<Briefing>,
    /// By pod UID.
    agents: BTreeMap<String, Agent>,
}

struct Agent {
    pod: String,
    address: SocketAddr,
    contact: watch::Receiver<Contact>,
    command: watch::Sender<Vec<Command>>,
    task: AbortHandle,
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Agents {
    pub fn new(queue: Queue) -> Self {
        Self { clusters: Mutex::default(), queue }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Key, Cluster>> {
        self.clusters.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Links to these pods and to no other, and briefs them.
    pub fn connect(&self, key: &Key, identity: &Arc<Identity>, briefing: Briefing, pods: &[Pod]) {
        let mut clusters = self.lock();
        if clusters.get(key).is_some_and(|cluster| !Arc::ptr_eq(&cluster.identity, identity)) {
            clusters.remove(key);
        }
        let cluster = clusters.entry(key.clone()).or_insert_with(|| Cluster {
            identity: identity.clone(),
            briefing: watch::Sender::default(),
            agents: BTreeMap::new(),
        });
        cluster.briefing.send_if_modified(|old| std::mem::replace(old, briefing) != *old);

        let address = |pod: &Pod| pod.address.map(|address| SocketAddr::new(address, AGENT_PORT));
        cluster
            .agents
            .retain(|uid, agent| pods.iter().any(|pod| pod.uid == *uid && address(pod) == Some(agent.address)));
        for (pod, address) in pods.iter().filter_map(|pod| Some((pod, address(pod)?))) {
            cluster.agents.entry(pod.uid.clone()).or_insert_with(|| {
                let ((contact, watched), (command, commands)) =
                    (watch::channel(Contact::Dialling), watch::channel(Vec::new()));
                let dialler = Dialler {
                    cluster: key.clone(),
                    uid: pod.uid.clone(),
                    credentials: identity.credentials.clone(),
                    briefing: cluster.briefing.subscribe(),
                    queue: self.queue.clone(),
                    address,
                    contact,
                    commands,
                };
                Agent {
                    pod: pod.name.clone(),
                    address,
                    contact: watched,
                    command,
                    task: tokio::spawn(dialler.run()).abort_handle(),
                }
            });
        }
    }

    pub fn contacts(&self, key: &Key) -> BTreeMap<String, Contact> {
        let clusters = self.lock();
        let agents = clusters.get(key).into_iter().flat_map(|cluster| &cluster.agents);
        agents.map(|(uid, agent)| (uid.clone(), agent.contact.borrow().clone())).collect()
    }

    /// Sends each command to its pod's agent, if that is connected now.
    pub fn command(&self, key: &Key, orders: &[Order]) {
        for agent in self.lock().get(key).into_iter().flat_map(|cluster| cluster.agents.values()) {
            let own = orders.iter().filter(|(pod, _)| *pod == agent.pod).map(|(_, command)| command.clone());
            agent.command.send_if_modified(|commands| {
                *commands = own.collect();
                !commands.is_empty()
            });
        }
    }

    pub fn forget(&self, key: &Key) {
        self.lock().remove(key);
    }
}

struct Dialler {
    cluster: Key,
    uid: String,
    address: SocketAddr,
    credentials: Credentials,
    briefing: watch::Receiver<Briefing>,
    commands: watch::Receiver<Vec<Command>>,
    contact: watch::Sender<Contact>,
    queue: Queue,
}

impl Dialler {
    async fn run(mut self) {
        let mut pause = FIRST_REDIAL;
        loop {
            if let Err(error) = self.converse().await {
                tracing::debug!(namespace = self.cluster.namespace, agent = %self.address, %error, "no link to an agent");
            }
            let was_up = matches!(*self.contact.borrow(), Contact::Up(_));
            pause = if was_up { FIRST_REDIAL } else { (pause * 3 / 2).min(LAST_REDIAL) };
            self.publish(Contact::Down);
            tokio::time::sleep(pause).await;
        }
    }

    async fn converse(&mut self) -> Result<(), Error> {
        let (mut link, hello) =
            Link::connect(self.address, &self.credentials, &Hello { version: VERSION, pod: None }).await?;
        if hello.pod.is_none_or(|pod| pod.uid != self.uid) {
            // The address has gone to another pod of this cluster.
            return Err(Error::NoGreeting);
        }
        self.take(timeout(FIRST_REPORT, link.receive()).await??);
        self.briefing.mark_changed();
        self.commands.mark_unchanged();
        loop {
            let frames = tokio::select! {
                frame = link.receive() => {
                    self.take(frame?);
                    continue;
                }
                Ok(()) = self.briefing.changed() => vec![Frame::Briefing(self.briefing.borrow_and_update().clone())],
                Ok(()) = self.commands.changed() => self.commands.borrow_and_update().iter().cloned().map(Frame::Command).collect(),
            };
            for frame in frames {
                link.send(&frame).await?;
            }
        }
    }

    fn take(&self, frame: Frame) {
        if let Frame::Report(report) = frame {
            self.publish(Contact::Up(report));
        }
    }

    fn publish(&self, contact: Contact) {
        if self.contact.send_replace(contact.clone()) != contact {
            self.queue.push_after(self.cluster.clone(), SETTLE);
        }
    }
}
