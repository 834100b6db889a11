//! Keeps the link to one agent.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use larder_link::{Credentials, Error, Link};
use larder_protocol::wire::{Briefing, Change, Command, Frame, Hello, Report, VERSION};
use larder_telemetry::{Context, Line, event};
use tokio::{
    sync::{mpsc, watch},
    time::timeout,
};

use super::SETTLE;
use crate::runtime::{Cause, Key, Opens, Queue};

const FIRST_REDIAL: Duration = Duration::from_millis(200);
const LAST_REDIAL: Duration = Duration::from_secs(2);
const FIRST_REPORT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Contact {
    /// The first try is not over.
    Dialling,
    Up(Arc<Report>),
    Down,
}

pub struct Dialler {
    pub cluster: Key,
    pub pod: String,
    pub uid: String,
    pub address: SocketAddr,
    pub credentials: Credentials,
    pub briefing: watch::Receiver<Briefing>,
    pub change: watch::Receiver<Change>,
    pub commands: watch::Receiver<Vec<Command>>,
    pub outbox: mpsc::Receiver<Frame>,
    pub contact: watch::Sender<Contact>,
    pub queue: Queue,
}

impl Dialler {
    pub async fn run(mut self) {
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
        self.change.mark_changed();
        self.briefing.mark_changed();
        self.commands.mark_unchanged();
        while self.outbox.try_recv().is_ok() {}
        loop {
            let frames = tokio::select! {
                // An agent must know of a change before it is asked to do its part.
                biased;
                Ok(()) = self.change.changed() => vec![Frame::Change(self.change.borrow_and_update().clone())],
                Ok(()) = self.briefing.changed() => vec![Frame::Briefing(self.briefing.borrow_and_update().clone().into())],
                Ok(()) = self.commands.changed() => self.commands.borrow_and_update().iter().cloned().map(Frame::Command).collect(),
                Some(frame) = self.outbox.recv() => vec![frame],
                frame = link.receive() => {
                    self.take(frame?);
                    continue;
                }
            };
            for frame in frames {
                link.send(&frame).await?;
            }
        }
    }

    fn take(&self, frame: Frame) {
        match frame {
            Frame::Report(report) => self.publish(Contact::Up(report.into())),
            Frame::Log(text) => Line::parse(&text).iter().for_each(|line| self.relay(line)),
            _ => {}
        }
    }

    fn relay(&self, line: &Line) {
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

    fn publish(&self, contact: Contact) {
        let before = self.contact.send_replace(contact.clone());
        let trace = |contact: &Contact| match contact {
            Contact::Up(report) => Some(report.traceparent.as_ref()?.parse::<Context>().ok()?.trace),
            Contact::Dialling | Contact::Down => None,
        };
        let cause = Cause::wake(match &contact {
            _ if contact == before => return,
            Contact::Up(report) => format!("the agent of {} reports {:?}", self.pod, report.status.state),
            Contact::Dialling | Contact::Down => format!("the agent of {} cannot be reached", self.pod),
        });
        let cause = match trace(&contact).filter(|new| Some(*new) != trace(&before)) {
            Some(trace) => cause.opening(Opens::Failover, trace),
            None => cause,
        };
        self.queue.push_after(self.cluster.clone(), cause, SETTLE);
    }
}
