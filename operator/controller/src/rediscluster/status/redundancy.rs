//! Whether the data would survive the loss of any one pod or node.

use crate::{
    kubernetes::Reason,
    rediscluster::snapshot::{ReplicationGroup, Snapshot, Topology},
};

/// The reason for the condition `Redundant`, as `Ok` if that is true.
pub fn describe(snapshot: &Snapshot, topology: &Topology, replicas: u32) -> Result<Reason, Reason> {
    let serves = |group: &&ReplicationGroup| !snapshot.sharded || snapshot.had_slots(group.index());
    let groups = Vec::from_iter(snapshot.groups.iter().filter(serves));
    if let Some(risk) = groups.iter().find_map(|group| risk(topology, group, replicas)) {
        Err(risk)
    } else if groups.is_empty() {
        Err(not_in_sync())
    } else if groups.iter().all(|group| snapshot.record_of(group).gated) {
        Ok(Reason::new("Replicated", "every acknowledged write is on two or more nodes"))
    } else {
        Ok(Reason::new("Async", "the data is on two or more nodes, but a failover can lose the last writes"))
    }
}

fn risk(topology: &Topology, group: &ReplicationGroup, replicas: u32) -> Option<Reason> {
    let copies = Vec::from_iter(group.workload.pods.iter().filter(|pod| topology.is_in_sync(group, pod)));
    match copies[..] {
        [] => Some(not_in_sync()),
        [pod] if replicas == 1 => Some(Reason::new("SinglePod", format!("{} has the only copy", pod.name))),
        [pod] => Some(Reason::new("OneCopy", format!("{} has the only copy, since no replica is in sync", pod.name))),
        [first, ..] => copies.iter().all(|pod| pod.node == first.node).then(|| {
            let node = first.node.as_deref().unwrap_or_default();
            Reason::new("OneNode", format!("{} and every other pod with its data run on the node {node}", first.name))
        }),
    }
}

fn not_in_sync() -> Reason {
    Reason::new("NoCopy", "no pod is known to have the current data")
}
