//! The open connections, by cluster and pod.

use std::{
    collections::{BTreeMap, HashMap},
    net::{IpAddr, SocketAddr},
    sync::{Arc, Mutex, MutexGuard},
};

use larder_link::LinkCredentials;
use larder_protocol::{
    backup::StoreTask,
    launch::AGENT_PORT,
    standby::ShardRoute,
    wire::{AgentCommand, Frame, OperatorTrace, Settings, SettingsUpdate},
};
use larder_telemetry::{TraceContext, event};
use tokio::task::AbortHandle;

use super::connection::{AgentLink, ClusterLinks, Connection, Outbox, lock};
use crate::runtime::{Key, Lead, Queue};

/// A command, and the name of the pod whose agent gets it.
pub type PodCommand = (String, AgentCommand);

/// A pod that has an address.
pub struct Endpoint<'a> {
    pub pod: &'a str,
    pub uid: &'a str,
    pub address: IpAddr,
}

impl Endpoint<'_> {
    fn is_reached_by(&self, link: &AgentLink) -> bool {
        (self.uid, self.address) == (&link.uid, link.address.ip())
    }
}

pub struct Agents {
    clusters: Mutex<HashMap<Key, ClusterAgents>>,
    queue: Queue,
    lead: Lead,
}

struct ClusterAgents {
    shared: Arc<ClusterLinks>,
    agents: Vec<AgentHandle>,
}

impl ClusterAgents {
    fn agent(&self, uid: &str) -> Option<&AgentLink> {
        self.agents.iter().map(|agent| &*agent.link).find(|link| *link.uid == *uid)
    }

    fn update_outboxes(&self, update: impl Fn(&mut Outbox)) {
        self.agents.iter().for_each(|agent| agent.link.update_outbox(&update));
    }
}

struct AgentHandle {
    link: Arc<AgentLink>,
    task: AbortHandle,
}

impl Drop for AgentHandle {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Agents {
    pub fn new(queue: Queue, lead: Lead) -> Self {
        Self { clusters: Mutex::default(), queue, lead }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Key, ClusterAgents>> {
        lock(&self.clusters)
    }

    /// The state of the connection to this pod, if [`sync`](Self::sync) has been told of it at this address.
    pub fn connection(&self, cluster: &Key, pod: &Endpoint) -> Option<Connection> {
        self.lock().get(cluster)?.agent(pod.uid).filter(|link| pod.is_reached_by(link)).map(AgentLink::connection)
    }

    /// Keeps a connection to each of these pods and to no other, and sends them the settings if those have changed.
    pub fn sync(
        &self,
        key: &Key,
        credentials: &LinkCredentials,
        settings: &Settings,
        pods: &[Endpoint],
        routes: Vec<ShardRoute>,
    ) {
        let mut clusters = self.lock();
        if clusters.get(key).is_some_and(|cluster| !cluster.shared.credentials.has_certificate_of(credentials)) {
            clusters.remove(key);
        }
        let cluster = clusters.entry(key.clone()).or_insert_with(|| {
            let (key, credentials, queue, lead) =
                (key.clone(), credentials.clone(), self.queue.clone(), self.lead.clone());
            let shared = ClusterLinks { key, credentials, briefing: Mutex::default(), queue, lead }.into();
            ClusterAgents { shared, agents: Vec::new() }
        });
        cluster.agents.retain(|agent| pods.iter().any(|pod| pod.is_reached_by(&agent.link)));
        let addresses = BTreeMap::from_iter(pods.iter().map(|pod| (pod.pod.to_owned(), pod.address)));
        let sent = &mut lock(&cluster.shared.briefing).settings;
        if (&sent.settings, &sent.addresses, &sent.routes) != (settings, &addresses, &routes) {
            *sent = SettingsUpdate { settings: settings.clone(), addresses, routes, traceparent: traceparent() };
            cluster.update_outboxes(|outbox| outbox.settings = true);
        }
        for pod in pods {
            if cluster.agent(pod.uid).is_none() {
                let address = SocketAddr::new(pod.address, AGENT_PORT);
                let link = Arc::new(AgentLink::new(cluster.shared.clone(), pod.pod, pod.uid, address));
                cluster.agents.push(AgentHandle { task: tokio::spawn(link.clone().run()).abort_handle(), link });
            }
        }
    }

    /// Tells the agents which trace to log their work in. With `epoch`, the start of that epoch belongs in it too.
    pub fn set_trace(&self, key: &Key, context: Option<TraceContext>, epoch: Option<u64>) {
        let clusters = self.lock();
        let Some(cluster) = clusters.get(key) else { return };
        let sent = &mut lock(&cluster.shared.briefing).trace;
        let trace = sent.traceparent.as_ref().and_then(|text| Some(text.parse::<TraceContext>().ok()?.trace));
        if (trace, sent.epoch) != (context.map(|it| it.trace), epoch) {
            cluster.update_outboxes(|outbox| outbox.trace = true);
        }
        *sent = OperatorTrace { traceparent: context.map(|it| it.to_string()), epoch };
    }

    /// Sends each command to its pod's agent, if that is connected now. Commands that are still unsent are dropped.
    pub fn send_commands(&self, key: &Key, commands: &[PodCommand]) {
        for (pod, command) in commands {
            match command {
                AgentCommand::Handover { to, .. } => {
                    tracing::info!(event = event::COMMAND, pod, "asked {pod} to hand over to {to}")
                }
                AgentCommand::Force { .. } => tracing::info!(event = event::COMMAND, pod, "asked {pod} to take over"),
                // The agent logs these when it carries them out.
                AgentCommand::Vacant { .. } | AgentCommand::Shard(_) => {}
            }
        }
        for AgentHandle { link, .. } in self.lock().get(key).into_iter().flat_map(|cluster| &cluster.agents) {
            let own = commands.iter().filter(|(pod, _)| **pod == *link.pod).map(|(_, command)| command.clone());
            link.update_outbox(|outbox| outbox.commands = own.collect());
        }
    }

    /// The frame may be lost, so the caller repeats it until the agent's report shows its effect.
    pub fn send(&self, key: &Key, uid: &str, frame: Frame) {
        if let Some(agent) = self.lock().get(key).and_then(|cluster| cluster.agent(uid)) {
            agent.update_outbox(|outbox| outbox.offer(frame));
        }
    }

    /// Like [`send`](Self::send). The agent logs the task in the current trace.
    pub fn send_task(&self, key: &Key, uid: &str, task: &StoreTask) {
        self.send(key, uid, Frame::Task(StoreTask { traceparent: traceparent(), ..task.clone() }.into()));
    }

    pub fn forget(&self, key: &Key) {
        self.lock().remove(key);
    }
}

fn traceparent() -> Option<String> {
    larder_telemetry::current().map(|context| context.to_string())
}
