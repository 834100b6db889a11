use crate::{agents::PodCommand, workload::PodState};

/// A change that clients can notice. A plan has at most one, and the next is planned only once the cluster has recovered.
#[derive(Clone, Debug)]
pub enum DisruptiveStep {
    /// Deletes an outdated pod.
    Restart(Box<PodState>),
    Handover(PodCommand),
    MoveSlots(PodCommand),
    /// Deletes the StatefulSet of a shard that owns no slots.
    RemoveShard(u32),
}
