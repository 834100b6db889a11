//! Tracks which trace the agent's log lines belong to, and logs the steps of a failover in it.
//!
//! The operator sends the trace ID of a change that it has planned. The ID of an unplanned failover is computed from
//! the epoch that it leads to, so that pods which cannot reach each other still use the same one.

use std::process::ExitStatus;

use larder_protocol::{
    failover::{AgentState, AgentStatus, FailoverEvent, StopCause},
    record::{LeaseRecord, group_id},
    shards::{ShardCommand, agent::ShardEvent},
    wire::{AppliedConfig, LogFields, OperatorTrace, PodRef},
};
use larder_telemetry::{LogOrigin, TraceContext, TraceId, event};
use tracing::{Span, info, warn};

#[derive(Default)]
pub struct TraceTracker {
    /// Names the replication group in the ID of a trace.
    group: String,
    /// The trace of the change that the operator is making, and the last epoch that it has planned.
    from_operator: Option<(TraceContext, Option<u64>)>,
    open: Option<OpenTrace>,
    /// The epoch in which this pod is, or last was, the primary.
    last_served_epoch: u64,
    is_primary: bool,
}

/// The trace of a failover or restart in which this agent still has a part to play.
#[derive(Clone, Copy)]
struct OpenTrace {
    context: TraceContext,
    target_epoch: Option<u64>,
    started_here: bool,
}

fn span(context: Option<TraceContext>) -> Span {
    context.map_or(Span::none(), |it| tracing::info_span!("agent", trace_id = %it.trace, parent_span_id = %it.span))
}

pub fn span_of(traceparent: Option<&str>) -> Span {
    span(traceparent.and_then(|text| text.parse().ok()))
}

impl TraceTracker {
    pub fn configure(&mut self, fields: &LogFields, pod: PodRef, shard: Option<u32>) {
        let LogFields { env, cluster_id, namespace, resource, resource_uid } = fields.clone();
        let subject = vec![
            ("namespace", namespace),
            ("resource_kind", "RedisCluster".into()),
            ("resource", resource),
            ("pod", pod.name),
        ];
        larder_telemetry::set_origin(LogOrigin { env, cluster_id, pod_uid: pod.uid, subject });
        self.group = group_id(&resource_uid, shard);
    }

    pub fn set_operator_trace(&mut self, trace: OperatorTrace) {
        self.from_operator = trace.traceparent.and_then(|text| Some((text.parse().ok()?, trace.epoch)));
    }

    fn context(&self) -> Option<TraceContext> {
        self.open.map(|open| open.context).or(self.from_operator.map(|(context, _)| context))
    }

    /// Lines that are logged in this span belong to the current trace.
    pub fn span(&self) -> Span {
        span(self.context())
    }

    /// The `traceparent` of the open trace, unless it is the operator's own.
    pub fn started_here(&self) -> Option<String> {
        self.open.filter(|open| open.started_here).map(|open| open.context.to_string())
    }

    fn begin_for_epoch(&mut self, epoch: u64) {
        if self.open.is_none_or(|open| open.target_epoch != Some(epoch)) {
            let planned = self.from_operator.filter(|(_, last)| Some(epoch) <= *last).map(|(context, _)| context);
            let context = planned.unwrap_or_else(|| TraceContext::new(TraceId::of_epoch(&self.group, epoch)));
            self.open = Some(OpenTrace { context, target_epoch: Some(epoch), started_here: planned.is_none() });
        }
    }

    fn begin_for_crash(&mut self) {
        if self.is_primary {
            self.begin_for_epoch(self.last_served_epoch + 1);
        } else if self.context().is_none() {
            let context = TraceContext::new(TraceId::random());
            self.open = Some(OpenTrace { context, target_epoch: None, started_here: true });
        }
    }

    pub fn end(&mut self) {
        self.open = None;
    }

    /// Ends the open trace once this pod has its new role. Call it after each failover step.
    pub fn end_if_settled(&mut self, status: &AgentStatus, record: Option<&LeaseRecord>) {
        self.is_primary = status.state == AgentState::Primary;
        let is_complete = |open: &OpenTrace| {
            open.target_epoch <= Some(status.epoch) && record.is_some_and(|record| record.takeover.is_none())
        };
        self.open.take_if(|open| status.state == AgentState::Replica || (self.is_primary && is_complete(open)));
    }

    pub fn log_engine_exit(&mut self, status: ExitStatus) {
        self.begin_for_crash();
        self.span().in_scope(|| warn!(event = event::CRASH, %status, "the engine has ended, and is started again"));
    }

    pub fn log_new_refusals(&self, before: &AppliedConfig, now: &AppliedConfig) {
        let _entered = self.span().entered();
        for (kind, before, now) in [
            ("setting", &before.refused_at_start, &now.refused_at_start),
            ("setting", &before.refused_settings, &now.refused_settings),
            ("user", &before.refused_users, &now.refused_users),
        ] {
            for (name, error) in now.iter().filter(|(name, error)| before.get(*name) != Some(error)) {
                warn!(event = event::SETTINGS, error, "the engine refuses the {kind} {name}");
            }
        }
        if let Some(error) = now.refused_tls.as_ref().filter(|_| now.refused_tls != before.refused_tls) {
            warn!(event = event::SETTINGS, error, "the engine refuses TLS");
        }
    }

    pub fn log_sigterm(&mut self) {
        if self.is_primary {
            self.begin_for_epoch(self.last_served_epoch + 1);
        }
        self.span().in_scope(|| info!("received SIGTERM"));
    }

    pub fn log_failover_event(&mut self, entry: &FailoverEvent) {
        let (event, target_epoch) = match entry {
            FailoverEvent::Electing { epoch, holder_stopped: false } if *epoch > 0 => (event::SILENCE, Some(epoch + 1)),
            FailoverEvent::Electing { epoch, .. } => (event::ELECTION, Some(epoch + 1)),
            FailoverEvent::Claiming { epoch, .. } => (event::ELECTION, Some(*epoch)),
            FailoverEvent::Promoted { epoch, .. } => {
                self.last_served_epoch = *epoch;
                (event::PROMOTION, Some(*epoch))
            }
            FailoverEvent::PromotedAgain => (event::PROMOTION, None),
            FailoverEvent::Stopping(StopCause::NotPromoted) => (event::ELECTION, None),
            FailoverEvent::HandingOver { .. }
            | FailoverEvent::HandoverAbandoned { .. }
            | FailoverEvent::Stopping(StopCause::Handover) => (event::HANDOVER, Some(self.last_served_epoch + 1)),
            FailoverEvent::Stopping(_) | FailoverEvent::Suspending | FailoverEvent::Frozen => {
                (event::FENCE, Some(self.last_served_epoch + 1))
            }
            FailoverEvent::KilledForHanging => {
                self.begin_for_crash();
                (event::CRASH, None)
            }
            FailoverEvent::Resuming | FailoverEvent::KilledAfterFreeze => (event::FENCE, None),
            FailoverEvent::FilesSetAside | FailoverEvent::LocalCopy(_) => (event::CRASH, None),
            FailoverEvent::Standby(_) => (event::TRANSFER, None),
            FailoverEvent::Following { .. }
            | FailoverEvent::KilledToFollow
            | FailoverEvent::Eligible(_)
            | FailoverEvent::Lagging { .. } => (event::REPLICATION, None),
        };
        target_epoch.into_iter().for_each(|epoch| self.begin_for_epoch(epoch));
        self.span().in_scope(|| match entry {
            FailoverEvent::Frozen
            | FailoverEvent::KilledAfterFreeze
            | FailoverEvent::KilledForHanging
            | FailoverEvent::FilesSetAside => warn!(event, "{entry}"),
            _ => info!(event, "{entry}"),
        });
        if matches!(entry, FailoverEvent::HandoverAbandoned { .. } | FailoverEvent::Resuming) {
            self.end();
        }
    }

    pub fn log_shard_event(&self, entry: &ShardEvent) {
        let _entered = self.span().entered();
        match entry {
            ShardEvent::Command(ShardCommand::Migrate(it)) => {
                info!(event = event::RESHARDING, slots = %it.slots, "{entry}")
            }
            ShardEvent::Command(ShardCommand::Failover { .. }) => info!(event = event::ELECTION, "{entry}"),
            ShardEvent::Command(_) => info!(event = event::TOPOLOGY, "{entry}"),
            ShardEvent::TaskFailed(error) => warn!(event = event::RESHARDING, error, "{entry}"),
            ShardEvent::Settled { .. } => info!(event = event::RESHARDING, "{entry}"),
        }
    }
}
