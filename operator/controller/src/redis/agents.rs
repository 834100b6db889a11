//! The links to the agents. Each agent reports when its state changes, so nothing is polled.

use std::{
    collections::{BTreeMap, HashMap},
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use larder_protocol::{
    launch::AGENT_PORT,
    wire::{Briefing, Change, Command, Frame},
};
use larder_telemetry::{Context, event};
use tokio::{
    sync::{mpsc, watch},
    task::AbortHandle,
};

use super::{
    dialler::{Contact, Dialler},
    identity::Identity,
    plan::Order,
};
use crate::{
    runtime::{Key, Queue},
    workload::Pod,
};

const UNSENT_FRAMES: usize = 8;

pub struct Agents {
    clusters: Mutex<HashMap<Key, Cluster>>,
    pub queue: Queue,
}

struct Cluster {
    identity: Arc<Identity>,
    briefing: watch::Sender<Briefing>,
    change: watch::Sender<Change>,
    /// By pod UID.
    agents: BTreeMap<String, Agent>,
}

struct Agent {
    pod: String,
    address: SocketAddr,
    contact: watch::Receiver<Contact>,
    command: watch::Sender<Vec<Command>>,
    mail: mpsc::Sender<Frame>,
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
            change: watch::Sender::default(),
            agents: BTreeMap::new(),
        });
        cluster.briefing.send_if_modified(|old| {
            let is_news = (&old.settings, &old.addresses) != (&briefing.settings, &briefing.addresses);
            if is_news {
                *old = Briefing { traceparent: larder_telemetry::current().map(|it| it.to_string()), ..briefing };
            }
            is_news
        });

        let address = |pod: &Pod| pod.address.map(|address| SocketAddr::new(address, AGENT_PORT));
        cluster
            .agents
            .retain(|uid, agent| pods.iter().any(|pod| pod.uid == *uid && address(pod) == Some(agent.address)));
        for (pod, address) in pods.iter().filter_map(|pod| Some((pod, address(pod)?))) {
            cluster.agents.entry(pod.uid.clone()).or_insert_with(|| {
                let ((contact, watched), (command, commands)) =
                    (watch::channel(Contact::Dialling), watch::channel(Vec::new()));
                let (mail, outbox) = mpsc::channel(UNSENT_FRAMES);
                let dialler = Dialler {
                    outbox,
                    cluster: key.clone(),
                    pod: pod.name.clone(),
                    uid: pod.uid.clone(),
                    change: cluster.change.subscribe(),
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
                    mail,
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

    /// Tells the agents which trace their part belongs in, and whether the start of an epoch does too.
    pub fn tell_change(&self, key: &Key, context: Option<Context>, epoch: Option<u64>) {
        let clusters = self.lock();
        let Some(cluster) = clusters.get(key) else { return };
        cluster.change.send_if_modified(|told| {
            let trace = told.traceparent.as_ref().and_then(|text| Some(text.parse::<Context>().ok()?.trace));
            let is_news = (trace, told.epoch) != (context.map(|it| it.trace), epoch);
            *told = Change { traceparent: context.map(|it| it.to_string()), epoch };
            is_news
        });
    }

    /// Sends each command to its pod's agent, if that is connected now.
    pub fn command(&self, key: &Key, orders: &[Order]) {
        for (pod, command) in orders {
            match command {
                Command::Handover { to, .. } => {
                    tracing::info!(event = event::COMMAND, pod, "asked {pod} to hand over to {to}")
                }
                Command::Force { .. } => tracing::info!(event = event::COMMAND, pod, "asked {pod} to take over"),
                // An agent logs these when it carries them out.
                Command::Vacant { .. } | Command::Shard(_) => {}
            }
        }
        for agent in self.lock().get(key).into_iter().flat_map(|cluster| cluster.agents.values()) {
            let own = orders.iter().filter(|(pod, _)| *pod == agent.pod).map(|(_, command)| command.clone());
            agent.command.send_if_modified(|commands| {
                *commands = own.collect();
                !commands.is_empty()
            });
        }
    }

    /// The frame may be lost, so it is for the caller to repeat. Gives `false` if the agent is known to be away.
    pub fn send(&self, key: &Key, uid: &str, frame: Frame) -> bool {
        let clusters = self.lock();
        let Some(agent) = clusters.get(key).and_then(|cluster| cluster.agents.get(uid)) else { return true };
        let _ = agent.mail.try_send(frame);
        *agent.contact.borrow() != Contact::Down
    }

    pub fn forget(&self, key: &Key) {
        self.lock().remove(key);
    }
}
