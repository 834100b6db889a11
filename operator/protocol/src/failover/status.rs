//! What a node reports: its status for the operator and the probes, and events for the log.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Dataset, EngineMode, EngineVersion, FailoverMachine, LocalCopy, Position, Role, Time};
use crate::{record::PromotionReason, standby::Transition};

/// No field changes in a healthy cluster, so the agent sends this only when it changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentStatus {
    pub state: AgentState,
    pub epoch: u64,
    /// Loaded and in sync.
    pub ready: bool,
    pub reaches_api: bool,
    pub version: EngineVersion,
    /// Set only during an election, when the position no longer changes.
    pub position: Option<Position>,
    /// The engine is past the hang timeout, and is left running because no other pod is known to have its data.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hung: bool,
    /// The engine accepts no client until its local copy is complete.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub saving: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AgentState {
    #[default]
    Starting,
    Loading,
    Syncing,
    Replica,
    /// Detached, because the primary runs a newer engine.
    AwaitingUpgrade,
    Electing(ElectionWait),
    Promoting,
    Primary,
    Fencing,
}

/// Why there is no primary yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ElectionWait {
    Election,
    ApiServer,
    /// These pods may have newer data.
    Pods(Vec<String>),
    /// Only stale data is left, so a user must force a promotion. This pod has the newest.
    Force {
        newest: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FailoverEvent {
    Following { pod: String, epoch: u64 },
    Electing { epoch: u64, holder_stopped: bool },
    Claiming { epoch: u64, reason: PromotionReason },
    Promoted { epoch: u64, reason: Option<PromotionReason> },
    PromotedAgain,
    Eligible(Vec<String>),
    Lagging { pod: String },
    HandingOver { to: String },
    HandoverAbandoned { to: String },
    Stopping(StopCause),
    Suspending,
    Resuming,
    Frozen,
    KilledAfterFreeze,
    KilledForHanging,
    KilledToFollow,
    FilesSetAside,
    LocalCopy(bool),
    Standby(Transition),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopCause {
    Handover,
    PermitEnded,
    Replaced,
    Terminating,
    NotPromoted,
    Hung,
    Standby,
}

impl fmt::Display for FailoverEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Following { pod, epoch } => write!(f, "following {pod}, the primary of epoch {epoch}"),
            Self::Electing { epoch, holder_stopped: true } => write!(f, "the primary of epoch {epoch} has stopped"),
            Self::Electing { epoch, .. } => write!(f, "no heartbeat from a primary in epoch {epoch}"),
            Self::Claiming { epoch, reason } => write!(f, "claiming epoch {epoch} ({reason:?})"),
            Self::Promoted { epoch, reason } => {
                write!(f, "promoted to primary of epoch {epoch} ({:?})", reason.unwrap_or(PromotionReason::Unknown))
            }
            Self::PromotedAgain => {
                write!(f, "promoting the engine again: gossip has demoted it, but the Lease has not")
            }
            Self::Eligible(pods) => write!(f, "the eligible replicas are now [{}]", pods.join(", ")),
            Self::Lagging { pod } => write!(f, "{pod} keeps writes waiting, so it will no longer be eligible"),
            Self::HandingOver { to } => write!(f, "pausing writes to hand over to {to}"),
            Self::HandoverAbandoned { to } => write!(f, "resuming writes: {to} did not catch up"),
            Self::Stopping(StopCause::Handover) => write!(f, "stepping down: the successor has every write"),
            Self::Suspending => write!(f, "fencing: no answer from the replicas or the Lease, so writes are paused"),
            Self::Resuming => write!(f, "resuming writes: no other pod has taken over"),
            Self::Stopping(StopCause::PermitEnded) => {
                write!(f, "stepping down: the replicas and the Lease stay silent")
            }
            Self::Stopping(StopCause::Hung) => {
                write!(f, "stepping down: the engine did not answer within failover.hangSeconds")
            }
            Self::Stopping(StopCause::Replaced) => write!(f, "fencing: the Lease names another holder"),
            Self::Stopping(StopCause::Terminating) => write!(f, "stepping down with no successor: the pod must stop"),
            Self::Stopping(StopCause::NotPromoted) => write!(f, "giving up the Lease without having been promoted"),
            Self::Stopping(StopCause::Standby) => write!(f, "stepping down: the cache is no longer the source"),
            Self::Standby(transition) => transition.fmt(f),
            Self::Frozen => write!(f, "froze the engine: it did not stop taking writes in time"),
            Self::KilledAfterFreeze => write!(f, "killed the frozen engine: another pod now serves the data"),
            Self::KilledToFollow => {
                write!(f, "restarting the engine, to follow a pod that is not a primary of its cluster")
            }
            Self::FilesSetAside => write!(f, "set the damaged files aside, to copy the primary's data instead"),
            Self::LocalCopy(true) => write!(f, "saving the data to this pod's disk, in case its engine crashes"),
            Self::LocalCopy(false) => write!(f, "deleting the copy on this pod's disk: other pods have the data"),
            Self::KilledForHanging => write!(f, "killed the engine: it did not answer within failover.hangSeconds"),
        }
    }
}

impl FailoverMachine {
    pub fn status(&self, now: Time) -> AgentStatus {
        let record = self.lease.record();
        let mut status = AgentStatus {
            epoch: record.map_or(0, |record| record.epoch),
            reaches_api: self.lease.reachable_since.is_some(),
            ..AgentStatus::default()
        };
        let Some(engine) = &self.engine else { return status };
        // A member stays ready during an election, so that the disruption budget protects the last copies.
        let informed = self.replica.holder_heard_at.max(self.lease.confirmed).max(Some(self.lease.epoch_since));
        let in_sync = self.is_member()
            && engine.data().live().is_some()
            && informed.is_some_and(|at| now < at + self.timing().fence * 3);
        let in_sync = in_sync || (self.shard.older_primary.is_some() && engine.sample.link_up);
        let too_old =
            record.and_then(|record| self.holder_heartbeat(record)).is_some_and(|peer| self.is_too_old_for(peer));
        status.state = match (&self.role, engine.request.mode) {
            _ if engine.data() == Dataset::Loading => AgentState::Loading,
            (Role::Primary(primary), _) if primary.suspended_since.is_some() => AgentState::Fencing,
            (Role::Primary(primary), _) if self.is_promoted(primary) => AgentState::Primary,
            (Role::Primary(_) | Role::Preparing, _) => AgentState::Promoting,
            (Role::Fencing { .. }, _) => AgentState::Fencing,
            (Role::Electing(election), _) => AgentState::Electing(election.waiting.clone()),
            (Role::Replica, _) if too_old => AgentState::AwaitingUpgrade,
            (Role::Replica, _) if in_sync => AgentState::Replica,
            (Role::Replica, EngineMode::Follow { .. }) => AgentState::Syncing,
            (Role::Replica, _) => AgentState::Starting,
        };
        status.saving = engine.sample.local_copy == LocalCopy::Saving && engine.writable_from.is_none();
        status.hung = self.is_hung(now, false);
        status.ready = status.state == AgentState::Primary || (in_sync && !status.saving);
        status.version = engine.sample.version;
        status.position = engine.data().position().filter(|_| matches!(self.role, Role::Electing(_)));
        status
    }
}
