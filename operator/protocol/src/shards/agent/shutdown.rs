//! From SIGTERM until the engine may stop. A primary first finishes its open slots and hands over to a replica.

use std::time::Duration;

use super::io::{ShardAction, ShardEvent};
use crate::{
    failover::Time,
    shards::{command::FailoverMode, report::NodeReport},
};

/// The engine abandons a manual failover after 5 s. A second one must not start before then.
const RETRY_AFTER_REQUEST: Duration = Duration::from_secs(6);
const RETRY_WITHOUT_CANDIDATE: Duration = Duration::from_millis(500);
/// How long a former primary keeps running, so that its clients get a redirection and not a closed connection.
const REDIRECT_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub(super) struct GracefulShutdown {
    pub started: Time,
    limit: Duration,
    /// When the next search for a successor may start. `None` while one is running.
    next_search: Option<Time>,
    was_primary_at: Option<Time>,
}

impl GracefulShutdown {
    pub fn new(now: Time, limit: Duration) -> Self {
        Self { started: now, limit, next_search: Some(now), was_primary_at: None }
    }

    pub fn search_finished(&mut self, now: Time, asked: bool) {
        self.next_search = Some(now + if asked { RETRY_AFTER_REQUEST } else { RETRY_WITHOUT_CANDIDATE });
    }

    /// `replica_may_join` tells whether it is worth waiting for a replica when there is none now.
    pub fn step(&mut self, now: Time, node: Option<&NodeReport>, replica_may_join: bool) -> Vec<ShardAction> {
        let Some(node) = node.filter(|node| node.is_primary() && node.serving) else {
            let is_redirecting = self.was_primary_at.is_some_and(|at| now <= at + REDIRECT_TIME);
            return if is_redirecting { Vec::new() } else { vec![ShardAction::Exit] };
        };
        // A promoted replica does not always inherit the migrating or importing state of a slot.
        if (node.migrating || !node.view.open_slots.is_empty()) && now < self.started + self.limit / 2 {
            return Vec::new();
        }
        if !node.owns_slots() {
            return vec![ShardAction::Exit];
        }
        self.was_primary_at = Some(now);
        let has_replica = node.view.my_replicas().any(|replica| replica.reachable);
        if now > self.started + self.limit || !(has_replica || replica_may_join) {
            return vec![ShardAction::Log(ShardEvent::NoSuccessor), ShardAction::Exit];
        }
        match self.next_search.take_if(|due| now >= *due) {
            Some(_) => vec![ShardAction::FindSuccessor { view: node.view.clone(), mode: FailoverMode::Handover }],
            None => Vec::new(),
        }
    }
}
