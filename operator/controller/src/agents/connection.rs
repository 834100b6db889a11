//! Keeps the connection to one agent open.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use larder_link::{Link, LinkCredentials, LinkError};
use larder_protocol::wire::{AgentCommand, AgentReport, Frame, Hello, OperatorTrace, SettingsUpdate, VERSION};
use larder_telemetry::{LogLine, TraceContext, event};
use tokio::{
    sync::{mpsc, watch},
    time::timeout,
};

use crate::runtime::{Cause, CauseKind, Key, Lead, Queue};

/// How long a reconcile waits after a report or a change of the Lease. A change of primary takes several of each, and
/// is usually over by then.
pub const SETTLE: Duration = Duration::from_millis(200);

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LAST_RETRY: Duration = Duration::from_secs(2);
const FIRST_REPORT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Connection {
    /// The first attempt has not ended yet.
    Connecting,
    Up(Arc<AgentReport>),
    Down,
}

pub(super) struct ConnectionTask {
    pub cluster: Key,
    pub pod: String,
    pub uid: String,
    pub address: SocketAddr,
    pub credentials: LinkCredentials,
    pub briefing: watch::Receiver<SettingsUpdate>,
    pub trace: watch::Receiver<OperatorTrace>,
    pub commands: watch::Receiver<Vec<AgentCommand>>,
    /// Boxed, since the channel allocates room for 32 at once.
    pub frames: mpsc::Receiver<Box<Frame>>,
    pub state: watch::Sender<Connection>,
    pub queue: Queue,
    /// Without it, reports are still read, but nothing is sent.
    pub lead: Lead,
}

impl ConnectionTask {
    pub async fn run(mut self) {
        let mut pause = FIRST_RETRY;
        loop {
            Box::pin(self.lead.held()).await;
            if let Err(error) = self.exchange_frames().await {
                tracing::debug!(namespace = self.cluster.namespace, agent = %self.address, %error, "no connection to an agent");
            }
            let was_up = matches!(*self.state.borrow(), Connection::Up(_));
            pause = if was_up { FIRST_RETRY } else { (pause * 3 / 2).min(LAST_RETRY) };
            self.publish(Connection::Down);
            tokio::time::sleep(pause).await;
        }
    }

    async fn connect(&self) -> Result<Box<Link>, LinkError> {
        let hello = Hello { version: VERSION, pod: None };
        let (mut link, hello) = Link::connect(self.address, &self.credentials, &hello).await?;
        if hello.pod.is_none_or(|pod| pod.uid != self.uid) {
            // Another pod of this cluster has the address now.
            return Err(LinkError::NoHello);
        }
        self.receive(timeout(FIRST_REPORT_TIMEOUT, link.receive()).await??);
        Ok(link.into())
    }

    /// The rare steps are boxed, so that they do not add to the size of every connection.
    async fn exchange_frames(&mut self) -> Result<(), LinkError> {
        let mut link = Box::pin(self.connect()).await?;
        self.trace.mark_changed();
        self.briefing.mark_changed();
        self.commands.mark_unchanged();
        while self.frames.try_recv().is_ok() {}
        loop {
            let frames = tokio::select! {
                // An agent must have the trace and the settings before the commands that depend on them.
                biased;
                Ok(()) = self.trace.changed() => vec![Frame::Trace(self.trace.borrow_and_update().clone())],
                Ok(()) = self.briefing.changed() => vec![Frame::Settings(self.briefing.borrow_and_update().clone().into())],
                Ok(()) = self.commands.changed() => self.commands.borrow_and_update().iter().cloned().map(Frame::Command).collect(),
                Some(frame) = self.frames.recv() => vec![*frame],
                frame = link.receive() => {
                    self.receive(frame?);
                    continue;
                }
            };
            for frame in frames {
                Box::pin(self.lead.run(link.send(&frame))).await.ok_or(LinkError::Closed)??;
            }
        }
    }

    fn receive(&self, frame: Frame) {
        match frame {
            Frame::Report(report) => self.publish(Connection::Up(report.into())),
            Frame::Log(text) => LogLine::parse(&text).iter().for_each(|line| self.relay(line)),
            _ => {}
        }
    }

    fn relay(&self, line: &LogLine) {
        let _span = tracing::info_span!(
            "agent",
            trace_id = line.trace_id,
            namespace = self.cluster.namespace,
            resource_kind = "RedisCluster",
            resource = self.cluster.name,
            pod = self.pod,
        )
        .entered();
        tracing::info!(event = event::RELAYED, json.line = %serde_json::json!(line), "{}", line.message);
    }

    fn publish(&self, connection: Connection) {
        let before = self.state.send_replace(connection.clone());
        let trace = |connection: &Connection| match connection {
            Connection::Up(report) => Some(report.traceparent.as_ref()?.parse::<TraceContext>().ok()?.trace),
            Connection::Connecting | Connection::Down => None,
        };
        // A busy cache's memory changes all the time, and only a reconcile that is under way anyway needs the figure.
        let without_memory = |connection: &Connection| {
            let mut connection = connection.clone();
            if let Connection::Up(report) = &mut connection {
                Arc::make_mut(report).health.memory.used = 0;
            }
            connection
        };
        let cause = Cause::wake(match &connection {
            _ if without_memory(&connection) == without_memory(&before) => return,
            Connection::Up(report) => format!("the agent of {} reports {:?}", self.pod, report.status.state),
            Connection::Connecting | Connection::Down => format!("the agent of {} cannot be reached", self.pod),
        });
        let cause = match trace(&connection).filter(|new| Some(*new) != trace(&before)) {
            Some(trace) => cause.in_trace(CauseKind::Failover, trace),
            None => cause,
        };
        self.queue.push_after(self.cluster.clone(), cause, SETTLE);
    }
}
