//! Replicating from an external server, the *source*, until the user cuts over.
//!
//! The Lease's holder replicates from the source and takes no writes. The other pods replicate from the holder as
//! usual, and the failover protocol treats it like any primary. All pods share the source's replication ID and
//! offsets, so after a failover the new holder continues with a partial sync.
//!
//! A cluster with shards has one shard for each primary of the source, with the same slots, until the cut-over.

use std::time::Duration;

use crate::{
    failover::Time,
    source::{Source, SourceLink, SourceStatus},
};

/// If the source answers but the engine has not begun to sync after this long, the link is reported as failed.
const SYNC_START_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub enum SourceInput {
    /// The settings or the Lease may have changed. `following` is from the settings, and `epoch` from the Lease.
    Update {
        following: bool,
        force_cut_over: bool,
        epoch: Option<u64>,
    },
    /// The operator names the source to the primary of this epoch.
    Follow {
        epoch: u64,
        source: Box<Source>,
    },
    /// The agent could not carry out [`SourceAction::Connect`].
    ConnectFailed,
    Status(SourceStatus),
    /// The reply to [`SourceAction::CatchUp`].
    CaughtUp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SourceAction {
    Connect {
        epoch: u64,
        source: Box<Source>,
    },
    Disconnect,
    /// Start or stop waiting until the engine has all that the source has now, however long it is out of reach.
    CatchUp(bool),
    LogLink(SourceLink),
    LogCutOver,
}

#[derive(Clone, Debug, Default)]
pub struct SourceMachine {
    following: bool,
    epoch: Option<u64>,
    connection: Option<SourceConnection>,
}

#[derive(Clone, Debug)]
struct SourceConnection {
    epoch: u64,
    source: Box<Source>,
    status: Option<SourceStatus>,
    catching_up: bool,
}

impl SourceMachine {
    pub fn step(&mut self, input: SourceInput) -> Vec<SourceAction> {
        let mut out = Vec::new();
        match input {
            SourceInput::Update { following, force_cut_over, epoch } => {
                (self.following, self.epoch) = (following, epoch);
                out.extend(self.connection.take_if(|it| Some(it.epoch) != epoch).map(|_| SourceAction::Disconnect));
                if !following && force_cut_over && self.connection.take().is_some() {
                    out.extend([SourceAction::LogCutOver, SourceAction::Disconnect]);
                }
                if let Some(connection) = self.connection.as_mut().filter(|it| it.catching_up == following) {
                    connection.catching_up = !following;
                    out.push(SourceAction::CatchUp(!following));
                }
            }
            SourceInput::Follow { epoch, source } => {
                let is_repeat = self.connection.as_ref().is_some_and(|it| (it.epoch, &it.source) == (epoch, &source));
                if self.following && self.epoch == Some(epoch) && !is_repeat {
                    let new = SourceConnection { epoch, source: source.clone(), status: None, catching_up: false };
                    out.extend(self.connection.replace(new).map(|_| SourceAction::Disconnect));
                    out.push(SourceAction::Connect { epoch, source });
                }
            }
            SourceInput::ConnectFailed => self.connection = None,
            SourceInput::Status(status) => {
                let current = self.connection.as_mut().filter(|it| it.source.revision == status.revision);
                if let Some(connection) = current.filter(|it| it.status.as_ref() != Some(&status)) {
                    let is_news = connection.status.as_ref().is_none_or(|last| last.link != status.link);
                    out.extend(is_news.then(|| SourceAction::LogLink(status.link.clone())));
                    connection.status = Some(status);
                }
            }
            SourceInput::CaughtUp if self.following => {
                out.extend(self.connection.take().map(|_| SourceAction::Disconnect))
            }
            SourceInput::CaughtUp => {
                out.push(SourceAction::LogCutOver);
                out.extend(self.connection.take().map(|_| SourceAction::Disconnect));
            }
        }
        out
    }

    /// Whether this pod may take writes when it is the primary.
    pub fn allows_writes(&self) -> bool {
        !self.following && self.connection.is_none()
    }

    pub fn status(&self) -> Option<&SourceStatus> {
        self.connection.as_ref()?.status.as_ref()
    }
}

/// The local engine's progress as a replica of the source.
#[derive(Clone, Copy, Debug)]
pub struct SyncProgress {
    pub link_up: bool,
    /// The engine is receiving or loading a full copy.
    pub copying: bool,
    pub offset: u64,
}

impl SyncProgress {
    /// Whether the engine has all that the source had at this offset.
    pub fn has_reached(self, offset: u64) -> bool {
        self.link_up && !self.copying && self.offset >= offset
    }
}

/// A server's replication history, from `INFO`.
#[derive(Clone, Debug, Default)]
pub struct History {
    pub id: String,
    pub offset: u64,
    /// The ID from before its last promotion or restart, and the first offset that is not part of that history.
    pub previous: (String, u64),
    pub has_keys: bool,
}

impl History {
    /// Whether syncing with `source` loses nothing that this copy has, or the user has accepted that it does.
    pub fn may_sync_with(&self, source: &Self, accepted: Option<&str>) -> bool {
        let continues = (self.id == source.id && self.offset <= source.offset)
            || (self.id == source.previous.0 && self.offset < source.previous.1);
        !self.has_keys || continues || accepted.is_some_and(|ids| ids.split(',').any(|id| id.trim() == source.id))
    }
}

/// Judges the link by comparing the engine with the source. The engine knows neither its lag nor why it cannot sync.
#[derive(Clone, Debug)]
pub struct LinkMonitor {
    /// The last time at which the engine was syncing, or could not have been.
    waiting_since: Time,
}

impl LinkMonitor {
    pub fn new(now: Time) -> Self {
        Self { waiting_since: now }
    }

    /// Returns the link's state and, while it is up, the lag in bytes. `engine` is `None` if it did not answer.
    pub fn step(
        &mut self,
        now: Time,
        source_offset: Result<u64, String>,
        engine: Option<SyncProgress>,
    ) -> (SourceLink, Option<u64>) {
        if source_offset.is_err() || engine.is_some_and(|engine| engine.link_up || engine.copying) {
            self.waiting_since = now;
        }
        match (source_offset, engine.filter(|engine| engine.link_up)) {
            (Err(error), _) => (SourceLink::Failed(error), None),
            (Ok(offset), Some(engine)) => (SourceLink::Up, Some(offset.saturating_sub(engine.offset))),
            (Ok(_), None) if now < self.waiting_since + SYNC_START_TIMEOUT => (SourceLink::Copying, None),
            (Ok(_), None) => {
                let error = "it answers, but the engine cannot replicate from it; the pod's log says why";
                (SourceLink::Failed(error.into()), None)
            }
        }
    }
}
