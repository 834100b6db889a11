//! Keeps the connection to one agent open.

use std::{
    collections::VecDeque,
    net::SocketAddr,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use larder_link::{Link, LinkCredentials, LinkError};
use larder_protocol::wire::{AgentCommand, AgentReport, Frame, Hello, OperatorTrace, SettingsUpdate, VERSION};
use larder_telemetry::{LogLine, TraceContext, event};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use crate::runtime::{Cause, CauseKind, Key, Lead, Queue};

/// How long a reconcile waits after a report or a change of the Lease. A change of primary takes several of each, and
/// is usually over by then.
pub const SETTLE: Duration = Duration::from_millis(200);

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LAST_RETRY: Duration = Duration::from_secs(2);
const FIRST_REPORT_TIMEOUT: Duration = Duration::from_secs(5);
/// One lost packet can end an idle link, and with thousands of links some always do. Status must not change for that.
const REOPEN_TIME: Duration = Duration::from_secs(1);
const MAX_UNSENT_FRAMES: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Connection {
    /// The first attempt has not ended yet.
    #[default]
    Connecting,
    Up(Arc<AgentReport>),
    Down,
}

/// What the links of one cluster share.
pub(super) struct ClusterLinks {
    pub key: Key,
    pub credentials: LinkCredentials,
    pub briefing: Mutex<Briefing>,
    /// The RedisClusters' queue, which each report wakes.
    pub queue: Queue,
    /// Without it, reports are still read, but nothing is sent.
    pub lead: Lead,
}

/// What each agent is sent when its link opens, and when that changes.
#[derive(Default)]
pub(super) struct Briefing {
    pub trace: OperatorTrace,
    pub settings: SettingsUpdate,
}

/// A mutex stands in for channels, which would take several times the memory.
pub(super) struct AgentLink {
    cluster: Arc<ClusterLinks>,
    pub pod: Box<str>,
    pub uid: Box<str>,
    pub address: SocketAddr,
    state: Mutex<(Connection, Outbox)>,
    has_outgoing: Notify,
}

/// What is still to be sent.
#[derive(Default)]
pub(super) struct Outbox {
    pub trace: bool,
    pub settings: bool,
    pub commands: VecDeque<AgentCommand>,
    frames: VecDeque<Frame>,
}

impl Outbox {
    /// Drops the frame if too many are waiting.
    pub fn offer(&mut self, frame: Frame) {
        self.frames.extend((self.frames.len() < MAX_UNSENT_FRAMES).then_some(frame));
    }

    /// An agent must have the trace and the settings before the commands that depend on them.
    fn pop(&mut self, briefing: &Briefing) -> Option<Frame> {
        if std::mem::take(&mut self.trace) {
            return Some(Frame::Trace(briefing.trace.clone()));
        }
        if std::mem::take(&mut self.settings) {
            return Some(Frame::Settings(briefing.settings.clone().into()));
        }
        let frame = self.commands.pop_front().map(Frame::Command).or_else(|| self.frames.pop_front());
        if frame.is_none() {
            // This frees the queues' memory.
            *self = Self::default();
        }
        frame
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl AgentLink {
    pub fn new(cluster: Arc<ClusterLinks>, pod: &str, uid: &str, address: SocketAddr) -> Self {
        Self {
            cluster,
            pod: pod.into(),
            uid: uid.into(),
            address,
            state: Mutex::default(),
            has_outgoing: Notify::new(),
        }
    }

    pub fn connection(&self) -> Connection {
        lock(&self.state).0.clone()
    }

    pub fn update_outbox(&self, update: impl FnOnce(&mut Outbox)) {
        update(&mut lock(&self.state).1);
        self.has_outgoing.notify_one();
    }

    /// The rare steps are boxed, so that they do not add to the size of every link's task.
    pub async fn run(self: Arc<Self>) {
        loop {
            let mut link = Box::pin(self.open()).await;
            let opened = Instant::now();
            self.log_failure(&self.exchange_frames(&mut link).await);
            drop(link);
            if opened.elapsed() < FIRST_RETRY {
                self.publish(Connection::Down);
                Box::pin(sleep(FIRST_RETRY)).await;
            }
        }
    }

    /// Tries until it succeeds.
    async fn open(&self) -> Box<Link> {
        let mut pause = FIRST_RETRY;
        loop {
            let mut attempt = pin!(async {
                self.cluster.lead.held().await;
                self.connect().await
            });
            let result = match timeout(REOPEN_TIME, &mut attempt).await {
                Ok(result) => result,
                Err(_) if self.connection() == Connection::Connecting => attempt.await,
                Err(_) => {
                    self.publish(Connection::Down);
                    attempt.await
                }
            };
            match result {
                Ok(link) => return link,
                Err(error) => self.log_failure(&error),
            }
            self.publish(Connection::Down);
            sleep(pause).await;
            pause = (pause * 3 / 2).min(LAST_RETRY);
        }
    }

    async fn connect(&self) -> Result<Box<Link>, LinkError> {
        let hello = Hello { version: VERSION, pod: None };
        let (mut link, hello) = Link::connect(self.address, &self.cluster.credentials, &hello).await?;
        if hello.pod.is_none_or(|pod| pod.uid != *self.uid) {
            // Another pod of this cluster has the address now.
            return Err(LinkError::NoHello);
        }
        let first = timeout(FIRST_REPORT_TIMEOUT, link.receive()).await??;
        self.update_outbox(|outbox| *outbox = Outbox { trace: true, settings: true, ..Outbox::default() });
        if matches!(self.connection(), Connection::Up(_)) {
            // Commands may have been lost with the last link, and only a reconcile repeats them.
            self.wake(Cause::wake(format!("the link to the agent of {} was opened again", self.pod)));
        }
        self.receive(first);
        Ok(link.into())
    }

    async fn exchange_frames(&self, link: &mut Link) -> LinkError {
        loop {
            let step = tokio::select! {
                biased;
                () = self.has_outgoing.notified() => Box::pin(self.send_all(link)).await,
                frame = link.receive() => frame.map(|frame| self.receive(frame)),
            };
            if let Err(error) = step {
                return error;
            }
        }
    }

    async fn send_all(&self, link: &mut Link) -> Result<(), LinkError> {
        let next = || {
            let briefing = lock(&self.cluster.briefing);
            lock(&self.state).1.pop(&briefing)
        };
        while let Some(frame) = next() {
            self.cluster.lead.run(link.send(&frame)).await.ok_or(LinkError::Closed)??;
        }
        Ok(())
    }

    fn log_failure(&self, error: &LinkError) {
        tracing::debug!(namespace = self.cluster.key.namespace, agent = %self.address, %error, "no connection to an agent");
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
            namespace = self.cluster.key.namespace,
            resource_kind = "RedisCluster",
            resource = self.cluster.key.name,
            pod = &*self.pod,
        )
        .entered();
        tracing::info!(event = event::RELAYED, json.line = %serde_json::json!(line), "{}", line.message);
    }

    fn publish(&self, connection: Connection) {
        let before = std::mem::replace(&mut lock(&self.state).0, connection.clone());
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
        self.wake(cause);
    }

    fn wake(&self, cause: Cause) {
        self.cluster.queue.push_after(self.cluster.key.clone(), cause, SETTLE);
    }
}

#[cfg(test)]
mod tests {
    use larder_link::SERVER_NAME;
    use larder_protocol::wire::PodRef;
    use tokio::net::TcpListener;

    use super::*;
    use crate::runtime::{Kind, ReconcileLogger, Scope};

    #[tokio::test]
    async fn a_link_that_opens_again_at_once_is_never_down_but_one_that_does_not_is() {
        let made = rcgen::generate_simple_self_signed([SERVER_NAME.to_owned()]).unwrap();
        let (certificate, key) = (made.cert.pem(), made.signing_key.serialize_pem());
        let credentials = LinkCredentials::from_pem(certificate.as_bytes(), key.as_bytes()).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, lead) = (listener.local_addr().unwrap(), Lead::default());
        let logger = ReconcileLogger { controller: "test", kind: Kind::RedisCluster, quiet: false };
        let queue = Queue::new(logger, Arc::default(), Scope::default(), lead.clone());
        let (key, briefing) = (Key::global("shop"), Mutex::default());
        let cluster = ClusterLinks { key, credentials: credentials.clone(), briefing, queue, lead };
        let agent = Arc::new(AgentLink::new(cluster.into(), "shop-redis-0", "uid", address));
        tokio::spawn(agent.clone().run());

        let pod = PodRef { name: "shop-redis-0".into(), uid: "uid".into(), address: address.ip() };
        let hello = Hello { version: VERSION, pod: Some(pod) };
        let mut expected = Connection::Connecting;
        for _ in 0..2 {
            let (socket, _) = listener.accept().await.unwrap();
            assert_eq!(agent.connection(), expected);
            let (mut link, _) = Link::accept(socket, &credentials, &hello).await.unwrap();
            link.send(&Frame::Report(Box::default())).await.unwrap();
            assert!(matches!(link.receive().await, Ok(Frame::Trace(_))));
            assert!(matches!(link.receive().await, Ok(Frame::Settings(_))));
            expected = Connection::Up(Arc::default());
            sleep(FIRST_RETRY).await;
        }
        let _silent = listener.accept().await.unwrap();
        assert_eq!(agent.connection(), expected);
        sleep(REOPEN_TIME * 2).await;
        assert_eq!(agent.connection(), Connection::Down);
    }
}
