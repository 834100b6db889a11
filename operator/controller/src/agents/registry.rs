//! The open connections, by cluster and pod.

use std::{
    collections::{BTreeMap, HashMap},
    net::{IpAddr, SocketAddr},
    sync::{Mutex, MutexGuard, PoisonError},
};

use larder_link::LinkCredentials;
use larder_protocol::{
    backup::StoreTask,
    launch::AGENT_PORT,
    standby::ShardRoute,
    wire::{AgentCommand, Frame, OperatorTrace, Settings, SettingsUpdate},
};
use larder_telemetry::{TraceContext, event};
use tokio::{
    sync::{mpsc, watch},
    task::AbortHandle,
};

use super::connection::{Connection, ConnectionTask};
use crate::runtime::{Key, Lead, Queue};

const MAX_UNSENT_FRAMES: usize = 8;

/// A command, and the name of the pod whose agent gets it.
pub type PodCommand = (String, AgentCommand);

/// A pod that has an address.
pub struct Endpoint<'a> {
    pub pod: &'a str,
    pub uid: &'a str,
    pub address: IpAddr,
}

pub struct Agents {
    clusters: Mutex<HashMap<Key, ClusterAgents>>,
    /// The RedisClusters' queue, which each report wakes.
    queue: Queue,
    lead: Lead,
}

struct ClusterAgents {
    /// The certificate that the connections were opened with.
    certificate: Vec<u8>,
    briefing: watch::Sender<SettingsUpdate>,
    trace: watch::Sender<OperatorTrace>,
    /// By pod UID.
    agents: BTreeMap<String, AgentHandle>,
}

struct AgentHandle {
    pod: String,
    address: IpAddr,
    connection: watch::Receiver<Connection>,
    commands: watch::Sender<Vec<AgentCommand>>,
    frames: mpsc::Sender<Box<Frame>>,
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
        self.clusters.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The state of the connection to this pod, if [`sync`](Self::sync) has been told of it at this address.
    pub fn connection(&self, cluster: &Key, pod: &Endpoint) -> Option<Connection> {
        let clusters = self.lock();
        let agent = clusters.get(cluster)?.agents.get(pod.uid).filter(|agent| agent.address == pod.address)?;
        Some(agent.connection.borrow().clone())
    }

    /// Keeps a connection to each of these pods and to no other, and sends them the settings if those have changed.
    pub fn sync(
        &self,
        key: &Key,
        certificate: &[u8],
        credentials: &LinkCredentials,
        settings: &Settings,
        pods: &[Endpoint],
        routes: Vec<ShardRoute>,
    ) {
        let mut clusters = self.lock();
        if clusters.get(key).is_some_and(|cluster| cluster.certificate != certificate) {
            clusters.remove(key);
        }
        let cluster = clusters.entry(key.clone()).or_insert_with(|| ClusterAgents {
            certificate: certificate.into(),
            briefing: watch::Sender::default(),
            trace: watch::Sender::default(),
            agents: BTreeMap::new(),
        });
        let addresses = BTreeMap::from_iter(pods.iter().map(|pod| (pod.pod.to_owned(), pod.address)));
        cluster.briefing.send_if_modified(|sent| {
            let has_changed = (&sent.settings, &sent.addresses, &sent.routes) != (settings, &addresses, &routes);
            if has_changed {
                *sent = SettingsUpdate { settings: settings.clone(), addresses, routes, traceparent: traceparent() };
            }
            has_changed
        });
        cluster.agents.retain(|uid, agent| pods.iter().any(|pod| pod.uid == uid && pod.address == agent.address));
        for pod in pods {
            if !cluster.agents.contains_key(pod.uid) {
                let agent = self.connect(key, cluster, credentials, pod);
                cluster.agents.insert(pod.uid.into(), agent);
            }
        }
    }

    fn connect(
        &self,
        key: &Key,
        cluster: &ClusterAgents,
        credentials: &LinkCredentials,
        pod: &Endpoint,
    ) -> AgentHandle {
        let (state, connection) = watch::channel(Connection::Connecting);
        let (commands, pending_commands) = watch::channel(Vec::new());
        let (frames, pending_frames) = mpsc::channel(MAX_UNSENT_FRAMES);
        let task = ConnectionTask {
            cluster: key.clone(),
            pod: pod.pod.into(),
            uid: pod.uid.into(),
            address: SocketAddr::new(pod.address, AGENT_PORT),
            credentials: credentials.clone(),
            briefing: cluster.briefing.subscribe(),
            trace: cluster.trace.subscribe(),
            commands: pending_commands,
            frames: pending_frames,
            state,
            queue: self.queue.clone(),
            lead: self.lead.clone(),
        };
        let task = tokio::spawn(task.run()).abort_handle();
        AgentHandle { pod: pod.pod.into(), address: pod.address, connection, commands, frames, task }
    }

    /// Tells the agents which trace to log their work in. With `epoch`, the start of that epoch belongs in it too.
    pub fn set_trace(&self, key: &Key, context: Option<TraceContext>, epoch: Option<u64>) {
        let clusters = self.lock();
        let Some(cluster) = clusters.get(key) else { return };
        cluster.trace.send_if_modified(|sent| {
            let trace = sent.traceparent.as_ref().and_then(|text| Some(text.parse::<TraceContext>().ok()?.trace));
            let has_changed = (trace, sent.epoch) != (context.map(|it| it.trace), epoch);
            *sent = OperatorTrace { traceparent: context.map(|it| it.to_string()), epoch };
            has_changed
        });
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
        for agent in self.lock().get(key).into_iter().flat_map(|cluster| cluster.agents.values()) {
            let own = commands.iter().filter(|(pod, _)| *pod == agent.pod).map(|(_, command)| command.clone());
            agent.commands.send_if_modified(|pending| {
                *pending = own.collect();
                !pending.is_empty()
            });
        }
    }

    /// The frame may be lost, so the caller repeats it until the agent's report shows its effect.
    pub fn send(&self, key: &Key, uid: &str, frame: Frame) {
        if let Some(agent) = self.lock().get(key).and_then(|cluster| cluster.agents.get(uid)) {
            let _ = agent.frames.try_send(frame.into());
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
