//! Which queues a change wakes, and the trace that it would begin.

use std::{sync::Arc, time::Duration};

use larder_telemetry::TraceId;

use crate::{
    reconcile::Context,
    redis,
    runtime::{Action, Cause, Change, Key, Kind, Metrics, Opens, Queue, Voice},
};

#[derive(Clone)]
pub struct Queues {
    pub redis: Queue,
    pub memcached: Queue,
    pub backups: Queue,
    pub routing: Queue,
}

impl Queues {
    pub fn new(metrics: &Arc<Metrics>) -> Self {
        let queue = |controller, kind, quiet| Queue::new(Voice { controller, kind, quiet }, metrics.clone());
        Self {
            redis: queue("rediscluster", Kind::RedisCluster, false),
            memcached: queue("memcached", Kind::Memcached, false),
            backups: queue("redisbackup", Kind::RedisBackup, false),
            routing: queue("routing", Kind::RedisCluster, true),
        }
    }

    fn of(&self, kind: Kind) -> &Queue {
        match kind {
            Kind::Memcached => &self.memcached,
            Kind::RedisBackup => &self.backups,
            _ => &self.redis,
        }
    }

    /// A failover that took the last leader with it is told to its end in its own trace.
    pub fn take_the_lead(&self, context: &Context) {
        Kind::ROOTS.into_iter().for_each(|kind| self.of(kind).open(|| context.cache.keys(kind)));
        for (key, trace) in redis::unreported(&context.cache) {
            let cause = Cause::wake("this replica has begun to lead, and finds a new primary");
            self.redis.push(key, cause.opening(Opens::Failover, trace));
        }
    }

    /// What a reconcile wrote or reread is no news to the cache when the watch brings it, and wakes nobody.
    pub fn after_cluster(&self, context: &Context, key: Key) {
        for (backup, _) in context.waiters.of(&key) {
            self.backups.push(backup, Cause::wake(format!("RedisCluster {} was looked at", key.name)));
        }
        let cause = Cause::wake("a reconcile has ended");
        self.routing
            .push(key, Cause { trace: larder_telemetry::current().map_or(cause.trace, |it| it.trace), ..cause });
    }

    pub fn wake(&self, context: &Context, change: Change) {
        match change {
            Change::AnySecret { secret, event, listed } => {
                for (key, kind) in context.readers.of(&secret) {
                    let cause = if listed {
                        Cause::wake(format!("Secret {} was listed again, and may have changed", secret.name))
                    } else {
                        Cause { opens: Opens::Request, ..Cause::watch(event.clone()) }
                    };
                    self.of(kind).push(key, cause);
                }
            }
            Change::Family { root: (kind, key), event, .. } if kind != Kind::RedisCluster => {
                self.of(kind).push(key, Cause::watch(event))
            }
            Change::Family { root: (_, key), event, old, new } => {
                let (action, kind) = (event.action, event.kind);
                let opening = match (action, kind, old) {
                    // The agents' first election is part of it.
                    (Action::Added, Kind::RedisCluster, _) if new.value()["status"].is_null() => {
                        Some((Opens::Request, TraceId::of_epoch(&new.uid, 1)))
                    }
                    (_, Kind::Lease, Some(old)) => redis::new_epoch(old, new).map(|trace| (Opens::Failover, trace)),
                    (_, Kind::Pod, Some(old)) if new.deleting && !old.deleting => {
                        redis::succession(&context.cache, &key, new).map(|trace| (Opens::AtRest, trace))
                    }
                    _ => None,
                };
                let cause =
                    opening.into_iter().fold(Cause::watch(event), |cause, (opens, trace)| cause.opening(opens, trace));
                if matches!(kind, Kind::Lease | Kind::Service) {
                    self.routing.push(key.clone(), cause.clone());
                }
                // Routing goes first, and a handover is over before status looks at it.
                self.redis.push_after(key, cause, if kind == Kind::Lease { redis::SETTLE } else { Duration::ZERO });
            }
        }
    }
}
