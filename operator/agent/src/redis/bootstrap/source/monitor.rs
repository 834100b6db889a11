//! Polls the replication offsets of the source and of the local engine.

use std::time::Duration;

use anyhow::Result;
use larder_protocol::{
    bootstrap::source::{History, LinkMonitor, SourceInput, SyncProgress},
    source::{SourceLink, SourceStatus},
};
use redis::{aio::MultiplexedConnection, cmd};
use tokio::{sync::watch::Receiver, time::timeout};

use super::finder::SourceFinder;
use crate::redis::{
    clock,
    engine::{connection::connect_with_mounted_password, info::Info, metrics::set_source_lag, refusal::truncate},
    event::{AgentEvent, EventSender},
};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const CATCH_UP_POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct SourceMonitor {
    revision: String,
    finder: SourceFinder,
    diverged: Receiver<Option<History>>,
    to_engine: Option<MultiplexedConnection>,
}

impl SourceMonitor {
    pub fn new(revision: String, finder: SourceFinder, diverged: Receiver<Option<History>>) -> Self {
        Self { revision, finder, diverged, to_engine: None }
    }

    /// Reports the link's state. Once `catch_up` is set, it ends as soon as the engine has all that the source had then.
    pub async fn run(mut self, mut catch_up: Receiver<bool>, events: EventSender) {
        let (mut monitor, mut target) = (LinkMonitor::new(clock::now()), None);
        loop {
            let is_catching_up = *catch_up.borrow_and_update();
            let source = self.finder.query().await.map_err(|error| truncate(&format!("{error:#}")));
            let history = source.iter().flatten().find_map(|info| info.text("master_replid"));
            let progress = self.engine_progress(history).await.ok();
            let source_offset = source.map(|info| info.map_or(0, |info| info.number("master_repl_offset")));
            // An offset counts only while the link stays up, since the source may return with another history.
            let is_linked = is_catching_up && progress.is_some_and(|progress| progress.link_up);
            target = target.or(source_offset.clone().ok()).filter(|_| is_linked);
            if progress.zip(target).is_some_and(|(progress, offset)| progress.has_reached(offset)) {
                return drop(events.send(AgentEvent::Source(SourceInput::CaughtUp)));
            }
            let (link, lag) = monitor.step(clock::now(), source_offset, progress);
            let link = match self.diverged.borrow().clone() {
                Some(source) => SourceLink::Diverged { history: source.id, is_empty: !source.has_keys },
                None => link,
            };
            set_source_lag(Some(lag));
            let status = SourceStatus { revision: self.revision.clone(), link, layout: self.finder.layout.clone() };
            let _ = events.send(AgentEvent::Source(SourceInput::Status(status)));
            let _ = timeout(if target.is_some() { CATCH_UP_POLL_INTERVAL } else { POLL_INTERVAL }, catch_up.changed())
                .await;
        }
    }

    /// `history` is the source's replication ID, without which the offsets cannot be compared.
    async fn engine_progress(&mut self, history: Option<&str>) -> Result<SyncProgress> {
        let mut engine = match self.to_engine.take() {
            Some(engine) => engine,
            None => connect_with_mounted_password().await?,
        };
        let info = Info(cmd("INFO").arg(&["replication", "persistence"]).query_async(&mut engine).await?);
        self.to_engine = Some(engine);
        Ok(SyncProgress {
            link_up: info.is_link_up() && info.text("master_replid") == history,
            copying: info.any(&["master_sync_in_progress", "loading"]),
            offset: info.number("master_repl_offset"),
        })
    }
}
