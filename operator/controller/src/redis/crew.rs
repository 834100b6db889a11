//! A cluster's agents, as the RedisBackup controller sees them.

use std::sync::Arc;

use larder_api::{
    backup::Store,
    redis::{RedisClusterSpec, RedisClusterStatus},
    status::Condition,
};
use larder_protocol::{
    failover::State,
    transfer::{Progress, Task},
    wire::Frame,
};

use super::{Redis, observe::Observed};
use crate::{
    reconcile::{Context, Pass},
    runtime::{Cause, Key, Kind},
    workload::Pod,
};

pub struct Crew<'a> {
    redis: &'a Redis,
    key: Key,
    seen: Observed,
    spec: Option<RedisClusterSpec>,
    /// Slots are yet to move, and nothing halts that.
    is_resharding: bool,
}

impl Redis {
    pub fn crew(&self, context: &Arc<Context>, key: &Key) -> Option<Crew<'_>> {
        let pass = Pass::begin(context, Kind::RedisCluster, key)?;
        let seen = Observed { contacts: self.agents.contacts(key), ..Observed::from_cache(&pass) };
        let (spec, _) = pass.spec(seen.workload.applied_spec.as_deref());
        let is_resharding = pass.full_status::<RedisClusterStatus>().resharding.is_some()
            && pass.status.condition(Condition::PROGRESSING).is_some_and(Condition::is_true);
        Some(Crew { redis: self, key: key.clone(), seen, spec, is_resharding })
    }

    pub fn wake(&self, key: Key, why: String) {
        self.agents.queue.push(key, Cause::wake(why));
    }
}

impl Crew<'_> {
    pub fn store(&self) -> Option<&Store> {
        Some(&self.spec.as_ref()?.backup.as_ref()?.store)
    }

    fn staying(&self) -> impl DoubleEndedIterator<Item = &Pod> {
        self.seen.workload.pods.iter().filter(|pod| !pod.terminating)
    }

    pub fn has(&self, uid: &str) -> bool {
        self.staying().any(|pod| pod.uid == uid)
    }

    /// One that can be reached.
    pub fn any(&self, preferred: Option<&str>) -> Option<&Pod> {
        self.staying().filter(|pod| self.seen.report(pod).is_some()).min_by_key(|pod| Some(&*pod.uid) != preferred)
    }

    /// A replica that is in sync or, with none, the primary. None while the cluster has yet to get its first data.
    pub fn best_to_back_up(&self) -> Option<&Pod> {
        let seen = &self.seen;
        let primary = seen.primary().filter(|primary| seen.report(primary).is_some() && !seen.is_regrouping())?;
        let is_able = |pod: &&Pod| seen.is_eligible(pod) && seen.state(pod) == Some(&State::Replica);
        let awaits_source = self.spec.as_ref().is_some_and(|spec| spec.follow.is_some()) && !seen.has_source_data();
        self.staying().rfind(is_able).or(Some(primary).filter(|pod| !pod.terminating)).filter(|_| !awaits_source)
    }

    pub fn is_sharded(&self) -> bool {
        self.seen.is_sharded
    }

    pub fn is_resharding(&self) -> bool {
        self.is_resharding || self.seen.cluster().is_moving()
    }

    /// The shards that own slots, with those, while all agree on them.
    pub fn layout(&self) -> Option<Vec<(u32, String)>> {
        let cluster = self.seen.cluster();
        let leaders = cluster.shards.iter().filter_map(|shard| Some((shard.index, cluster.leader(shard)?.1)));
        let layout =
            leaders.filter(|(_, node)| node.owns_slots()).map(|(index, node)| (index, node.view.me.slots.to_string()));
        (cluster.is_agreed() && !cluster.is_moving()).then(|| layout.collect())
    }

    pub fn best_of_shard(&self, index: u32) -> Option<&Pod> {
        let cluster = self.seen.cluster();
        let (primary, leader) = cluster.leader(cluster.shard(index)?).filter(|(_, node)| node.owns_slots())?;
        let able = self.staying().filter(|pod| self.seen.is_in_step(pod, Some(leader)));
        able.max_by_key(|pod| pod.name != primary.pod)
    }

    pub fn progress(&self, uid: &str, task: &str) -> Option<&Progress> {
        self.seen.report(self.seen.workload.pods.iter().find(|pod| pod.uid == uid)?)?.tasks.get(task)
    }

    /// Gives whether the agent can be reached, or may be in a moment.
    pub fn assign(&self, uid: &str, task: Task) -> bool {
        self.redis.agents.send(&self.key, uid, Frame::Task(task.into()))
    }
}
