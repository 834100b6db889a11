//! Turns watch events into work: which queue gets which key, and which trace that would begin.

use std::{sync::Arc, time::Duration};

use larder_telemetry::TraceId;

use crate::{
    agents::SETTLE,
    kubernetes::Context,
    observability::Metrics,
    rediscluster::{failover_traces, snapshot::held_clusters},
    runtime::{Cause, CauseKind, EventType, Key, Kind, Lead, Notification, Queue, ReconcileLogger, Scope},
};

#[derive(Clone)]
pub struct Queues {
    pub clusters: Queue,
    pub memcached: Queue,
    pub backups: Queue,
    pub routing: Queue,
}

impl Queues {
    pub fn new(metrics: &Arc<Metrics>, scope: &Scope, lead: &Lead) -> Self {
        let queue = |controller, kind, is_routing: bool| {
            // Routing goes on in the namespaces that a canary serves, and in a pod that does not lead.
            let (scope, lead) = if is_routing { Default::default() } else { (scope.clone(), lead.clone()) };
            Queue::new(ReconcileLogger { controller, kind, quiet: is_routing }, metrics.clone(), scope, lead)
        };
        Self {
            clusters: queue("rediscluster", Kind::RedisCluster, false),
            memcached: queue("memcached", Kind::Memcached, false),
            backups: queue("redisbackup", Kind::RedisBackup, false),
            routing: queue("routing", Kind::RedisCluster, true),
        }
    }

    fn of(&self, kind: Kind) -> &Queue {
        match kind {
            Kind::Memcached => &self.memcached,
            Kind::RedisBackup => &self.backups,
            _ => &self.clusters,
        }
    }

    /// Queues every resource, once this operator pod leads. If the previous leading pod died before it had written a
    /// failover into status, that status write joins the failover's trace.
    pub fn on_leadership(&self, context: &Context) {
        Kind::ROOTS.into_iter().for_each(|kind| self.of(kind).open(|| context.store.keys(kind)));
        for key in
            held_clusters(&context.store).into_iter().filter(|it| context.store.get(Kind::RedisCluster, it).is_none())
        {
            self.clusters
                .push(key, Cause::wake("this replica has begun to lead, and finds a deleted cluster's children"));
        }
        for (key, trace) in failover_traces::unreported(&context.store) {
            let cause = Cause::wake("this replica has begun to lead, and finds a new primary");
            self.clusters.push(key, cause.in_trace(CauseKind::Failover, trace));
        }
    }

    pub fn close(&self, kind: Kind) -> Vec<Key> {
        self.of(kind).close()
    }

    /// Queues the resources of a namespace that this operator has begun to serve.
    pub fn on_handover(&self, context: &Context, namespace: &str) {
        let deleted = held_clusters(&context.store).into_iter().filter(|key| key.namespace == namespace);
        let existing = Kind::ROOTS
            .into_iter()
            .flat_map(|kind| context.in_namespace(kind, namespace).into_iter().map(move |it| (kind, it.key.clone())));
        for (kind, key) in existing.chain(deleted.map(|key| (Kind::RedisCluster, key))) {
            self.of(kind).push(key, Cause::wake("this operator has taken over the namespace"));
        }
    }

    /// Queues routing and the cluster's backups. They would miss what the reconcile wrote or read, because a watch event
    /// is ignored when the store has that version already.
    pub fn on_cluster_reconciled(&self, context: &Context, key: Key) {
        for (backup, _) in context.cluster_references.referrers(&key) {
            self.backups.push(backup, Cause::wake(format!("RedisCluster {} was reconciled", key.name)));
        }
        let cause = Cause::wake("a reconcile has ended");
        self.routing
            .push(key, Cause { trace: larder_telemetry::current().map_or(cause.trace, |it| it.trace), ..cause });
    }

    pub fn on_watch_event(&self, context: &Context, notification: Notification) {
        match notification {
            Notification::AnySecret { secret, event, listed } => {
                for (key, kind) in context.secret_references.referrers(&secret) {
                    let cause = if listed {
                        Cause::wake(format!("Secret {} was listed again, and may have changed", secret.name))
                    } else {
                        Cause { kind: CauseKind::Request, ..Cause::watch(event.clone()) }
                    };
                    self.of(kind).push(key, cause);
                }
            }
            Notification::Related { root: (kind, key), event, .. } if kind != Kind::RedisCluster => {
                self.of(kind).push(key, Cause::watch(event))
            }
            Notification::Related { root: (_, key), event, old, new } => {
                let changed = event.kind;
                let known_trace = match (event.action, changed, old) {
                    // The agents log their first election under this ID, so the creation uses it too.
                    (EventType::Added, Kind::RedisCluster, _) if new.parse().status.is_null() => {
                        Some((CauseKind::Request, TraceId::of_epoch(&new.uid, 1)))
                    }
                    (_, Kind::Lease, Some(old)) => {
                        failover_traces::of_new_epoch(old, new).map(|it| (CauseKind::Failover, it))
                    }
                    (_, Kind::Pod, Some(old)) if new.deleting && !old.deleting => {
                        failover_traces::of_replacing(&context.store, &key, new).map(|it| (CauseKind::ChildEdit, it))
                    }
                    _ => None,
                };
                let cause = known_trace
                    .into_iter()
                    .fold(Cause::watch(event), |cause, (kind, trace)| cause.in_trace(kind, trace));
                if matches!(changed, Kind::Lease | Kind::Service) {
                    self.routing.push(key.clone(), cause.clone());
                }
                // The delay lets routing go first, and lets a handover end before status is derived.
                self.clusters.push_after(key, cause, if changed == Kind::Lease { SETTLE } else { Duration::ZERO });
            }
        }
    }
}
