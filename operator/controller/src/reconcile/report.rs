//! Writes the status if it has changed, and an Event for each transition.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use larder_api::status::{Condition, Phase, Status};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Event, Judgement, Pass, status_log};
use crate::runtime::Result;

impl Pass {
    pub fn generation(&self) -> Option<i64> {
        self.root["metadata"]["generation"].as_i64()
    }

    /// The last status, with a new phase and conditions. A condition keeps its time until it flips.
    pub fn judged(&self, phase: Phase, judgements: Vec<Judgement>) -> Status {
        let now = json!(Time(Timestamp::now())).as_str().unwrap_or_default().to_owned();
        let conditions = judgements.into_iter().map(|Judgement { name, holds, reason, message }| {
            let unchanged = self.status.condition(name).filter(|old| old.is_true() == holds);
            Condition {
                name: name.into(),
                status: if holds { "True" } else { "False" }.into(),
                reason: reason.into(),
                message,
                last_transition_time: unchanged.map_or(&now, |old| &old.last_transition_time).clone(),
                observed_generation: self.generation(),
            }
        });
        Status {
            phase: Some(phase),
            observed_generation: self.generation(),
            selector: Some(self.owner.selector_text()),
            conditions: conditions.collect(),
            ..self.status.clone()
        }
    }

    /// Writes a cache's status, and keeps its metrics.
    pub async fn report(&self, status: &impl Serialize, common: &Status, events: Vec<Event>) -> Result<()> {
        let (owner, context, root, new) = (&self.owner, &self.context, &self.root, json!(status));
        let seconds = |time: &Value| Some(time.as_str()?.parse::<Timestamp>().ok()?.as_second());
        context.metrics.resources.update(owner.kind, &owner.key, |figures| {
            figures.phase = common.phase;
            (figures.wanted, figures.ready) =
                (root["spec"]["replicas"].as_i64().unwrap_or(0), common.ready_replicas.into());
            let has_one = |it: &Value| it["primary"].is_string() || it["slots"] == "";
            let has_all = new["shards"].as_array().map_or(has_one(&new), |shards| shards.iter().all(has_one));
            figures.has_primary = new["epoch"].is_number().then_some(has_all);
            figures.certificate_expiry = seconds(&new["certificate"]["notAfter"]);
            figures.backup_due = seconds(&new["backup"]["due"]);
            figures.older_agent =
                common.runtime.as_ref().is_some_and(|it| it.agent_image != context.images.agent_image);
        });
        self.write_status(status, common, events).await
    }

    /// `status` is the kind's own, and `common` its shared part. The Events go out only if the write lands.
    pub async fn write_status(&self, status: &impl Serialize, common: &Status, events: Vec<Event>) -> Result<()> {
        let (owner, context) = (&self.owner, &self.context);
        let mut root = self.root.clone();
        root["status"] = json!(status);
        let (old, new) = (&self.root["status"], root["status"].clone());
        if new == *old {
            return Ok(());
        }
        // It carries the version that was read: a status computed from an older object is refused, not merged.
        (root["apiVersion"], root["kind"]) = (json!(owner.kind.resource().api_version), json!(owner.kind.to_string()));
        let cached = context.cache.get(owner.kind, &owner.key);
        cached.iter().for_each(|cached| cached.expect_status(Some(new.clone())));
        let written = context.api.replace_status(owner.kind, &owner.key, &root).await;
        let written = written.map(|written| context.cache.remember(owner.kind, written));
        cached.iter().for_each(|cached| cached.expect_status(None));
        if let Err(error) = written {
            if error.code() == Some(409) {
                context.metrics.status_conflict(owner.kind);
            }
            status_log::failed(&new, &error);
            return Err(error);
        }
        status_log::written(old, &new, &self.status, common);
        for event in &events {
            context.metrics.resources.update(owner.kind, &owner.key, |figures| {
                figures.failovers += u32::from(["FailedOver", "Recovered", "Promoted"].contains(&&*event.reason));
                figures.handovers += u32::from(event.reason == "HandedOver");
            });
        }
        for event in events.into_iter().chain(transitions(&self.status, common)) {
            self.publish(event).await;
        }
        Ok(())
    }
}

fn transitions(old: &Status, new: &Status) -> Vec<Event> {
    let mut events = Vec::new();
    // Each invalid spec is news, also after another.
    let differ = |old: &Condition, new: &Condition| {
        old.reason != new.reason
            || (new.reason == Condition::INVALID_SPEC && old.observed_generation != new.observed_generation)
    };
    let moved = |name| new.condition(name).filter(|new| old.condition(name).is_none_or(|old| differ(old, new)));
    if let Some((phase, ready)) = new.phase.zip(new.condition(Condition::READY))
        && (old.phase != new.phase || moved(Condition::READY).is_some())
    {
        let degraded = new.condition(Condition::DEGRADED).is_some_and(Condition::is_true);
        events.push(Event::new(degraded, &ready.reason, format!("{phase:?}: {}", ready.message)));
    }
    let was = |name, test: fn(&Condition) -> bool| old.condition(name).is_some_and(test);
    if let Some(progressing) = moved(Condition::PROGRESSING) {
        if progressing.reason == Condition::PAUSED {
            events.push(Event::normal(Condition::PAUSED, progressing.message.clone()));
        } else if was(Condition::PROGRESSING, |old| old.reason == Condition::PAUSED) {
            events.push(Event::normal("Resumed", "the operator is at work again".into()));
        }
    }
    if let Some(failover) = new.condition(Condition::FAILOVER_READY)
        && failover.is_true() != was(Condition::FAILOVER_READY, Condition::is_true)
    {
        let reason = if failover.is_true() { "FailoverReady" } else { "FailoverNotReady" };
        events.push(Event::new(!failover.is_true(), reason, &failover.message));
    }
    events
}
