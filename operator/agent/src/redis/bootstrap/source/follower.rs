//! Carries out the actions of the [`SourceMachine`].

use std::{io, sync::Arc};

use larder_protocol::{
    bootstrap::source::{SourceAction, SourceInput, SourceMachine},
    source::{Source, SourceLink, SourceStatus},
};
use larder_telemetry::event;
use tokio::{sync::watch, task::AbortHandle};
use tracing::{info, warn};

use super::{finder::SourceFinder, monitor::SourceMonitor, tunnel};
use crate::{
    redis::{
        engine::{metrics::set_source_lag, upstream::Upstream},
        event::EventSender,
        trace::TraceTracker,
    },
    stream,
};

pub struct SourceFollower {
    machine: SourceMachine,
    session: Option<SourceSession>,
    events: EventSender,
}

/// The tunnel to the source, and its monitor. Dropping it stops both.
struct SourceSession {
    upstream: Upstream,
    catch_up: watch::Sender<bool>,
    task: AbortHandle,
}

impl SourceFollower {
    pub fn new(events: EventSender) -> Self {
        Self { machine: SourceMachine::default(), session: None, events }
    }

    pub fn step(&mut self, input: SourceInput, trace: &TraceTracker) {
        for action in self.machine.step(input) {
            let _entered = trace.span().entered();
            match action {
                SourceAction::Connect { epoch, source } => {
                    info!(event = event::TRANSFER, "following the source {}:{}", source.host, source.port);
                    match SourceSession::start(epoch, source.into(), self.events.clone()) {
                        Ok(session) => self.session = Some(session),
                        Err(error) => {
                            warn!(%error, "cannot open a loopback port for the tunnel to the source");
                            self.step(SourceInput::ConnectFailed, trace);
                        }
                    }
                }
                SourceAction::Disconnect => self.session = None,
                SourceAction::CatchUp(wanted) => {
                    self.session.iter().for_each(|session| _ = session.catch_up.send_replace(wanted))
                }
                SourceAction::LogLink(SourceLink::Copying) => {
                    info!(event = event::TRANSFER, "copying the source's data")
                }
                SourceAction::LogLink(SourceLink::Up) => info!(event = event::TRANSFER, "in sync with the source"),
                SourceAction::LogLink(SourceLink::Failed(error)) => {
                    warn!(event = event::TRANSFER, error, "cannot follow the source")
                }
                SourceAction::LogLink(SourceLink::Diverged { history, .. }) => {
                    warn!(event = event::TRANSFER, history, "not following the source: its data has been replaced")
                }
                SourceAction::LogCutOver => {
                    info!(event = event::TRANSFER, "stopped following the source, to take writes")
                }
            }
        }
    }

    pub fn upstream(&self) -> Upstream {
        match &self.session {
            Some(session) => session.upstream.clone(),
            None if self.machine.allows_writes() => Upstream::None,
            None => Upstream::Pending,
        }
    }

    pub fn status(&self) -> Option<&SourceStatus> {
        self.machine.status()
    }
}

impl SourceSession {
    fn start(epoch: u64, source: Arc<Source>, events: EventSender) -> io::Result<Self> {
        let (listener, finder) = (stream::listen_on_loopback()?, SourceFinder::new(source.clone()));
        let (address, endpoint) = (listener.local_addr()?, finder.endpoint.subscribe());
        let (diverged, catch_up) = (watch::Sender::new(None), watch::Sender::new(false));
        let monitor = SourceMonitor::new(source.revision.clone(), finder, diverged.subscribe());
        let monitor = monitor.run(catch_up.subscribe(), events);
        let tunnel = tunnel::serve(listener, source.clone(), endpoint, diverged);
        let task = tokio::spawn(async { futures::join!(monitor, tunnel) }).abort_handle();
        Ok(Self { upstream: Upstream::Source { epoch, address, source }, catch_up, task })
    }
}

impl Drop for SourceSession {
    fn drop(&mut self) {
        self.task.abort();
        set_source_lag(None);
    }
}
