//! Writes a status if it has changed, and then its Events.

use larder_api::status::{CommonStatus, Condition};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{context::resource_id, events::Event, status_log, writer::Writer};
use crate::{observability::CacheGauges, runtime::Result};

/// What the status stage returns.
#[derive(Debug)]
pub struct StatusUpdate<S> {
    pub status: S,
    /// Published only if the status is written, so that a retry repeats none of them.
    pub events: Vec<Event>,
    /// Absent for a RedisBackup.
    pub gauges: Option<CacheGauges>,
}

impl Writer<'_> {
    pub async fn write_status(&self, update: StatusUpdate<impl Serialize>) -> Result<()> {
        let (shared, kind, key) = (self.context.shared, self.owner().kind, &self.owner().key);
        update.gauges.into_iter().for_each(|gauges| shared.metrics.resources.set(resource_id(kind, key), gauges));
        let (mut resource, new) = (self.object.parse(), json!(update.status));
        let old = std::mem::replace(&mut resource.status, new.clone());
        if new == old {
            return Ok(());
        }
        // The resource version stays in the body, so a status that was computed from an older object is refused.
        (resource.api_version, resource.kind) = (Some(kind.resource().api_version), Some(kind.to_string()));
        let stored = shared.store.get(kind, key);
        stored.iter().for_each(|stored| stored.set_pending_status(Some(new.clone())));
        let written = shared.api.replace_status(kind, key, &resource).await.map(|it| self.record(kind, &it));
        stored.iter().for_each(|stored| stored.set_pending_status(None));
        if let Err(error) = written {
            if error.code() == Some(409) {
                shared.metrics.status_conflict(kind);
            }
            status_log::failed(&new, &error);
            return Err(error);
        }
        status_log::written(&old, &new, &self.context.status, &CommonStatus::deserialize(&new).unwrap_or_default());
        update.events.iter().for_each(|it| shared.metrics.resources.count_event(&resource_id(kind, key), &it.reason));
        for event in update.events {
            self.publish(event).await;
        }
        Ok(())
    }
}

/// The Events for the changes of phase and conditions between two statuses.
pub fn transition_events(old: &CommonStatus, new: &CommonStatus) -> Vec<Event> {
    let mut events = Vec::new();
    // Each invalid spec gets an Event, even right after another.
    let differ = |old: &Condition, new: &Condition| {
        old.reason != new.reason
            || (new.reason == Condition::INVALID_SPEC && old.observed_generation != new.observed_generation)
    };
    let changed = |name| new.condition(name).filter(|new| old.condition(name).is_none_or(|old| differ(old, new)));
    if let Some((phase, ready)) = new.phase.zip(new.condition(Condition::READY))
        && (old.phase != new.phase || changed(Condition::READY).is_some())
    {
        let degraded = new.is_true(Condition::DEGRADED);
        events.push(Event::new(degraded, &ready.reason, format!("{phase:?}: {}", ready.message)));
    }
    if let Some(progressing) = changed(Condition::PROGRESSING) {
        if progressing.reason == Condition::PAUSED {
            events.push(Event::normal(Condition::PAUSED, &progressing.message));
        } else if old.condition(Condition::PROGRESSING).is_some_and(|old| old.reason == Condition::PAUSED) {
            events.push(Event::normal("Resumed", "the pause has ended, and the operator applies the spec again"));
        }
    }
    if let Some(failover) = new.condition(Condition::FAILOVER_READY)
        && failover.is_true() != old.is_true(Condition::FAILOVER_READY)
    {
        let reason = if failover.is_true() { "FailoverReady" } else { "FailoverNotReady" };
        events.push(Event::new(!failover.is_true(), reason, &failover.message));
    }
    events
}
