//! Carries out the actions of the [`SourceMachine`].

use std::{io, sync::Arc};

use larder_protocol::{
    bootstrap::source::{SourceAction, SourceInput, SourceMachine},
    source::{Source, SourceLink, SourceStatus},
};
use larder_telemetry::event;
use tokio::{sync::watch, task::AbortHandle};
use tracing::{info, warn};

use super::{finder::SourceFinder, monitor::SourceMonitor, relay::SourceRelay};
use crate::redis::{
    engine::{metrics::set_source_lag, upstream::Upstream},
    event::EventSender,
    trace::TraceTracker,
    tunnel::Tunnel,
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
    monitor: AbortHandle,
    _tunnel: Tunnel,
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
        let (finder, diverged, catch_up) =
            (SourceFinder::new(source.clone()), watch::Sender::new(None), watch::Sender::new(false));
        let (endpoint, refusals) = (finder.endpoint.subscribe(), diverged.subscribe());
        let relay = SourceRelay { source: source.clone(), endpoint, diverged };
        let tunnel = Tunnel::open(move |engine| relay.clone().run(engine))?;
        let monitor = SourceMonitor::new(source.revision.clone(), finder, refusals);
        let monitor = tokio::spawn(monitor.run(catch_up.subscribe(), events)).abort_handle();
        let upstream = Upstream::Source { epoch, address: tunnel.address, source };
        Ok(Self { upstream, catch_up, monitor, _tunnel: tunnel })
    }
}

impl Drop for SourceSession {
    fn drop(&mut self) {
        self.monitor.abort();
        set_source_lag(None);
    }
}
