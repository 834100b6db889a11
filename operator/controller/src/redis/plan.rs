//! From what was observed to the size, the runtime and at most one risky step. No I/O.

use larder_api::{redis::RedisClusterSpec, status::Runtime};
use larder_protocol::{
    rollout::{Primary, Shard, Step},
    wire::Command,
};

use super::observe::Observed;
use crate::{
    args::Images,
    workload::{
        Pod,
        revision::{self, Inputs},
    },
};

/// A command, and the pod whose agent gets it.
pub type Order = (String, Command);

pub struct Plan {
    pub runtime: Runtime,
    /// The size of the StatefulSet.
    pub size: u32,
    /// Whether new pods get a volume.
    pub persistent: bool,
    pub step: Option<Step>,
}

impl Plan {
    pub fn new(spec: &RedisClusterSpec, inputs: &Inputs, seen: &Observed, images: &Images) -> Self {
        let workload = &seen.workload;
        let runtime = revision::choose(inputs, workload.runtime.as_ref(), images, workload.is_stranded());
        // The kubelet's word is not enough here: a dead node's pods stay ready for most of a minute.
        let primary = seen.primary().filter(|primary| seen.report(primary).is_some());
        // Heirs are not yet known to follow the new primary.
        let counts =
            |pod: &_| seen.is_in_sync(pod) && (primary.is_none_or(|it| it.uid == pod.uid) || seen.is_eligible(pod));
        let mut shard = workload.shard(spec.replicas as u32, &runtime.revision, spec.storage.is_some(), counts);
        let last = seen.record.holder_pod().and_then(|pod| workload.names.ordinal(pod));
        shard.primary = match primary {
            Some(primary) => Primary::Serving(primary.ordinal),
            // A lost Lease says nothing of who has data, so every pod is taken to.
            None if last.is_none() && !seen.record.fresh => {
                Primary::Absent { last: workload.pods.last().map(|pod| pod.ordinal) }
            }
            None => Primary::Absent { last },
        };
        let plan = Self::of(spec, seen, runtime, shard);
        Self { step: plan.step.filter(|_| !seen.is_regrouping()), ..plan }
    }

    /// For one StatefulSet, whose primary is known.
    pub fn of(spec: &RedisClusterSpec, seen: &Observed, runtime: Runtime, mut shard: Shard) -> Self {
        let deferred = shard.must_defer_volume();
        // A pod that was restarted now would come back without its volume.
        shard.pods.iter_mut().for_each(|pod| pod.lacks_volume &= !deferred);

        // If a new pod runs without a setting, more restarts would take its last good value from the others too.
        let is_unheard = |pod: &Pod| pod.ready && pod.revision == runtime.revision && seen.report(pod).is_none();
        if seen.refusal_at_start(&runtime.revision).is_some() || seen.workload.pods.iter().any(is_unheard) {
            shard.pods.iter_mut().for_each(|pod| pod.outdated &= !pod.in_sync);
        }

        Self {
            runtime,
            size: shard.safe_size(),
            persistent: spec.storage.is_some() && !deferred,
            step: shard.next_step(),
        }
    }

    pub fn is_destructive(&self, seen: &Observed) -> bool {
        self.size < seen.workload.size() || matches!(self.step, Some(Step::Restart(_)))
    }
}

/// The pods that the agents of a cluster with no primary need not wait for, since they can hold nothing.
pub fn vacant_pods(seen: &Observed) -> Vec<String> {
    let workload = &seen.workload;
    let holds_nothing = |ordinal: &u32| {
        let claim = seen.claims.iter().find(|claim| claim.ordinal == *ordinal);
        workload.pod(*ordinal).is_none_or(|pod| pod.host.is_none())
            && claim.map_or(!workload.has_volumes(), |claim| claim.blank)
    };
    (0..workload.size()).filter(holds_nothing).map(|ordinal| workload.names.pod(ordinal)).collect()
}
