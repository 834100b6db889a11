//! From what was observed to the size, the runtime and at most one risky step. No I/O.

use larder_api::{redis::RedisClusterSpec, status::Runtime};
use larder_protocol::{
    rollout::{Primary, Step},
    wire::Command,
};

use super::observe::Observed;
use crate::{
    args::Images,
    workload::revision::{self, Inputs},
};

/// A command, and the pod whose agent gets it.
pub type Order = (String, Command);

pub struct Plan {
    pub runtime: Runtime,
    /// The size of the StatefulSet.
    pub size: u32,
    pub step: Option<Step>,
}

impl Plan {
    pub fn new(spec: &RedisClusterSpec, inputs: &Inputs, seen: &Observed, images: &Images) -> Self {
        let workload = &seen.workload;
        let runtime = revision::choose(inputs, workload.runtime.as_ref(), images, workload.is_stranded());
        let primary = seen.primary();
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
        // Right after a change of primary, a pod that is not in sync is only about to be.
        let settled = seen.record.takeover.is_none() || primary.is_none();
        Self { runtime, size: shard.safe_size(), step: shard.next_step().filter(|_| settled) }
    }

    pub fn is_destructive(&self, seen: &Observed) -> bool {
        self.size < seen.workload.size() || matches!(self.step, Some(Step::Restart(_)))
    }
}

/// Tells the agents of a cluster with no primary which pods they need not wait for.
pub fn vacancies(seen: &Observed) -> Vec<Order> {
    let workload = &seen.workload;
    let holds_nothing = |ordinal: &u32| {
        workload.pod(*ordinal).is_none_or(|pod| !pod.scheduled)
            && !seen.claims.iter().any(|claim| claim.ordinal == *ordinal && claim.bound)
    };
    let pods: Vec<String> =
        (0..workload.size()).filter(holds_nothing).map(|ordinal| workload.names.pod(ordinal)).collect();
    if seen.primary().is_some() || seen.record.fresh {
        return Vec::new();
    }
    let command = Command::Vacant { counter: seen.record.counter, pods };
    workload.pods.iter().map(|pod| (pod.name.clone(), command.clone())).collect()
}
