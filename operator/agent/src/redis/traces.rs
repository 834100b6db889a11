//! Logs the agent's part in a change, in that change's trace.
//!
//! The operator names the trace of what it has planned. That of a failover is computed from the epoch that it leads
//! to, so that pods which cannot reach each other agree on it.

use std::process::ExitStatus;

use larder_protocol::{
    failover::{Note, State, Status, StopCause},
    record::Record,
    shards::Peer,
    wire::{Change, Logs, PodRef, Taken},
};
use larder_telemetry::{Context, Origin, TraceId, event};
use tracing::{Span, info, warn};

#[derive(Default)]
pub struct Traces {
    resource_uid: String,
    /// The change that the operator is in the middle of, and the last epoch that it has planned.
    told: Option<(Context, Option<u64>)>,
    part: Option<Part>,
    /// The epoch in which this pod is, or last was, the primary.
    served: u64,
    is_primary: bool,
}

/// A change that this agent is not yet through.
#[derive(Clone, Copy)]
struct Part {
    context: Context,
    leads_to: Option<u64>,
    began_here: bool,
}

pub fn span(context: Option<Context>) -> Span {
    context.map_or(Span::none(), |it| tracing::info_span!("agent", trace_id = %it.trace, parent_span_id = %it.span))
}

impl Traces {
    pub fn configure(&mut self, logs: &Logs, pod: PodRef) {
        let Logs { env, cluster_id, namespace, resource, resource_uid } = logs.clone();
        let subject = vec![
            ("namespace", namespace),
            ("resource_kind", "RedisCluster".into()),
            ("resource", resource),
            ("pod", pod.name),
        ];
        larder_telemetry::set_origin(Origin { env, cluster_id, pod_uid: pod.uid, subject });
        self.resource_uid = resource_uid;
    }

    pub fn hear(&mut self, change: Change) {
        self.told = change.traceparent.and_then(|text| Some((text.parse().ok()?, change.epoch)));
    }

    pub fn context(&self) -> Option<Context> {
        self.part.map(|part| part.context).or(self.told.map(|(context, _)| context))
    }

    /// For the operator, which knows of its own changes.
    pub fn news(&self) -> Option<String> {
        self.part.filter(|part| part.began_here).map(|part| part.context.to_string())
    }

    fn head_for(&mut self, epoch: u64) {
        if self.part.is_none_or(|part| part.leads_to != Some(epoch)) {
            let planned = self.told.filter(|(_, last)| Some(epoch) <= *last).map(|(context, _)| context);
            let context = planned.unwrap_or_else(|| Context::new(TraceId::of_epoch(&self.resource_uid, epoch)));
            self.part = Some(Part { context, leads_to: Some(epoch), began_here: planned.is_none() });
        }
    }

    /// With shards: this primary is about to be replaced, or has been.
    pub fn replace(&mut self, primary: &Peer) {
        let planned = self.told.filter(|(_, epoch)| epoch.is_some()).map(|(context, _)| context);
        let context = planned.unwrap_or_else(|| Context::new(TraceId::of_epoch(&primary.id, primary.epoch)));
        self.part.get_or_insert(Part { context, leads_to: None, began_here: planned.is_none() });
    }

    /// With shards: this pod is through its change.
    pub fn settle(&mut self) {
        self.part = None;
    }

    fn lose_engine(&mut self) {
        if self.is_primary {
            self.head_for(self.served + 1);
        } else if self.context().is_none() {
            self.part = Some(Part { context: Context::new(TraceId::random()), leads_to: None, began_here: true });
        }
    }

    pub fn engine_ended(&mut self, status: ExitStatus) {
        self.lose_engine();
        span(self.context())
            .in_scope(|| warn!(event = event::CRASH, %status, "the engine has ended, and is started again"));
    }

    /// Logs those that are new.
    pub fn refusals(&self, before: &Taken, now: &Taken) {
        let _entered = span(self.context()).entered();
        for (what, before, now) in [
            ("setting", &before.refused_at_start, &now.refused_at_start),
            ("setting", &before.refused_settings, &now.refused_settings),
            ("user", &before.refused_users, &now.refused_users),
        ] {
            for (name, error) in now.iter().filter(|(name, words)| before.get(*name) != Some(words)) {
                warn!(event = event::SETTINGS, error, "the engine refuses the {what} {name}");
            }
        }
        if let Some(error) = now.refused_tls.as_ref().filter(|_| now.refused_tls != before.refused_tls) {
            warn!(event = event::SETTINGS, error, "the engine refuses TLS");
        }
    }

    pub fn asked_to_stop(&mut self) {
        if self.is_primary {
            self.head_for(self.served + 1);
        }
        span(self.context()).in_scope(|| info!("asked to stop"));
    }

    pub fn note(&mut self, note: &Note) {
        let (event, leads_to) = match note {
            Note::Electing { epoch, holder_stopped: false } if *epoch > 0 => (event::SILENCE, Some(epoch + 1)),
            Note::Electing { epoch, .. } => (event::ELECTION, Some(epoch + 1)),
            Note::Claiming { epoch, .. } => (event::ELECTION, Some(*epoch)),
            Note::Promoted { epoch, .. } => {
                self.served = *epoch;
                (event::PROMOTION, Some(*epoch))
            }
            Note::Stopping(StopCause::NotPromoted) => (event::ELECTION, None),
            Note::HandingOver { .. } | Note::HandoverAbandoned { .. } | Note::Stopping(StopCause::Handover) => {
                (event::HANDOVER, Some(self.served + 1))
            }
            Note::Stopping(_) | Note::KilledToFence => (event::FENCE, Some(self.served + 1)),
            Note::KilledForHanging => {
                self.lose_engine();
                (event::CRASH, None)
            }
            Note::Following { .. } | Note::Eligible(_) => (event::REPLICATION, None),
        };
        leads_to.into_iter().for_each(|epoch| self.head_for(epoch));
        span(self.context()).in_scope(|| match note {
            Note::KilledToFence | Note::KilledForHanging => warn!(event, "{note}"),
            _ => info!(event, "{note}"),
        });
        if matches!(note, Note::HandoverAbandoned { .. }) {
            self.part = None;
        }
    }

    /// To be called after each step of the node.
    pub fn follow(&mut self, status: &Status, record: Option<&Record>) {
        self.is_primary = status.state == State::Primary;
        let has_arrived =
            |part: &Part| part.leads_to <= Some(status.epoch) && record.is_some_and(|it| it.takeover.is_none());
        self.part.take_if(|part| status.state == State::Replica || (self.is_primary && has_arrived(part)));
    }
}
