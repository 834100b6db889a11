//! Each shard's size, and the one planned change that may be made now. No I/O.
//!
//! Pods come before slots, so that a higher memory limit is in place before a scale-in that needs it.

use std::collections::BTreeMap;

use larder_api::{
    redis::{RedisClusterSpec, RedisClusterStatus},
    status::Runtime,
};
use larder_protocol::{
    rollout::{Primary, Step},
    shards::{self, Cluster, Member, Shard, Succession},
    wire::Command,
};

use super::observe::running_backup;
use crate::{
    reconcile::Pass,
    redis::{
        observe::Observed,
        plan::{Order, Plan},
    },
    workload::revision::{self, Inputs},
};

pub struct Plans {
    pub runtime: Runtime,
    /// But for the shards that have been removed, and whose pods are on their way out.
    pub shards: BTreeMap<u32, Plan>,
    pub change: Option<Change>,
}

pub enum Change {
    Restart { shard: u32, ordinal: u32 },
    Order(Order),
    Remove(u32),
}

pub fn to_pod((pod, order): (String, shards::Order)) -> Order {
    (pod, Command::Shard(order))
}

pub fn handover(cluster: &Cluster, shard: &Shard, to: &Member) -> Option<Order> {
    let of = cluster.leader(shard)?.1.id().into();
    Some(to_pod((to.pod.clone(), shards::Order::Succeed { of, how: Succession::Handover })))
}

impl Plans {
    pub fn new(pass: &Pass, spec: &RedisClusterSpec, inputs: &Inputs, seen: &Observed) -> Self {
        let (workload, cluster) = (&seen.workload, seen.cluster());
        let runtime = revision::choose(inputs, workload.runtime.as_ref(), &pass.context.images, workload.is_stranded());
        let before = pass.full_status::<RedisClusterStatus>().shards;
        let had_slots = |index: u32| before.iter().any(|it| it.index as u32 == index && !it.slots.is_empty());
        let is_spare = |shard: &Shard| {
            let has_slots = shard.nodes().any(|(_, node)| node.owns_slots());
            seen.formed && shard.index >= cluster.wanted && !has_slots && !had_slots(shard.index)
        };
        let kept = cluster.shards.iter().filter(|shard| !is_spare(shard) || seen.shards[&shard.index].exists());
        let shards = kept.map(|shard| (shard.index, plan(spec, seen, &cluster, shard, &runtime))).collect();
        let mut plans = Self { runtime, shards, change: None };

        // Once every primary knows the new number, none begins a move to a shard beyond it.
        let knows = |member: &Member| seen.pod_named(&member.pod).is_some_and(|pod| seen.taken(pod).is_some());
        let is_calm = cluster.is_agreed() && !cluster.is_moving() && seen.shards_in_settings == Some(cluster.wanted);
        let is_calm =
            is_calm && cluster.shards.iter().filter_map(|it| cluster.leader(it)).all(|(member, _)| knows(member));
        let spare =
            cluster.shards.iter().find(|shard| is_calm && is_spare(shard) && plans.shards.contains_key(&shard.index));
        plans.change =
            spare.map(|shard| Change::Remove(shard.index)).or_else(|| plans.next_change(pass, spec, seen, &cluster));
        plans
    }

    fn next_change(&self, pass: &Pass, spec: &RedisClusterSpec, seen: &Observed, cluster: &Cluster) -> Option<Change> {
        let shards = || cluster.shards.iter().filter_map(|shard| Some((shard, self.shards.get(&shard.index)?)));
        let is_well = |shard: &Shard, ordinal| {
            let pod = seen.shards[&shard.index].pod(ordinal);
            pod.is_some_and(|pod| pod.ready && seen.is_in_step(pod, cluster.leader(shard).map(|(_, node)| node)))
        };
        // A pod that serves nobody goes at once, so that a corrected spec is never stuck behind a broken one.
        let broken = shards().find_map(|(shard, plan)| match plan.step? {
            Step::Restart(ordinal) if !is_well(shard, ordinal) => Some(Change::Restart { shard: shard.index, ordinal }),
            _ => None,
        });
        if broken.is_some() || !seen.formed || !cluster.is_agreed() || cluster.is_moving() {
            return broken;
        }
        // One shard after the other.
        let is_unsettled = |(shard, plan): &(&Shard, &Plan)| {
            plan.step.is_some()
                || (shard.index < cluster.wanted && !(0..spec.replicas as u32).all(|it| is_well(shard, it)))
        };
        let Some((shard, plan)) = shards().find(is_unsettled) else {
            let spread = || cluster.relief().and_then(|(shard, to)| handover(cluster, shard, to));
            return match cluster.next_move() {
                Some(order) => running_backup(pass).is_none().then(|| Change::Order(to_pod(order))),
                None => spread().map(Change::Order),
            };
        };
        match plan.step? {
            Step::Restart(ordinal) => Some(Change::Restart { shard: shard.index, ordinal }),
            Step::Handover { to } => {
                let revision_of = |pod: &str| seen.pod_named(pod).map(|pod| &pod.revision);
                let first = seen.shards[&shard.index].names.pod(to);
                let is_as_good = |it: &Member| it.pod == first || revision_of(&it.pod) == Some(&self.runtime.revision);
                handover(cluster, shard, cluster.successor(shard, is_as_good)?).map(Change::Order)
            }
        }
    }

    pub fn is_destructive(&self, seen: &Observed) -> bool {
        matches!(self.change, Some(Change::Restart { .. } | Change::Remove(_)))
            || self.shards.iter().any(|(index, plan)| plan.size < seen.shards[index].size())
    }
}

fn plan(spec: &RedisClusterSpec, seen: &Observed, cluster: &Cluster, shard: &Shard, runtime: &Runtime) -> Plan {
    let workload = &seen.shards[&shard.index];
    let leader = cluster.leader(shard).filter(|(_, node)| node.serving);
    let in_sync = |pod: &_| seen.is_in_step(pod, leader.map(|(_, node)| node));
    let mut rollout = workload.shard(spec.replicas as u32, &runtime.revision, spec.storage.is_some(), in_sync);
    rollout.primary = match leader.and_then(|(member, node)| Some((workload.names.ordinal(&member.pod)?, node))) {
        Some((ordinal, node)) if node.owns_slots() || !node.view.marks.is_empty() => Primary::Serving(ordinal),
        // It has nothing to hand over, and the engine would hold no election for it.
        Some(_) => Primary::NotNeeded,
        None => Primary::Absent { last: workload.pods.last().map(|pod| pod.ordinal).filter(|_| seen.formed) },
    };
    Plan::of(spec, seen, runtime.clone(), rollout)
}
