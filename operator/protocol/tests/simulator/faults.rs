//! Everything that can happen to a cluster, planned or not.

use std::time::Duration;

use larder_protocol::failover::FailoverInput;

use crate::{
    engine::{Stall, Volume},
    network::{CONTROL_PLANE, Partition},
    pod::PodPhase,
    world::{World, ms, trace},
};

/// What happens to one pod.
#[derive(Clone, Copy, Debug)]
pub enum PodFault {
    CrashEngine,
    CrashContainer,
    /// Its machine loses power, and the pod is replaced after this long.
    PowerCut(Duration),
    /// It is stopped gracefully, and replaced after this long.
    Evict(Duration),
    ForceDelete,
    FullSync,
    LoseVolume,
    RollBackVolume,
    FreezeAgent(Duration),
    StallEngine(Stall, Duration),
    /// Replication to the pod lags by the first duration, and that lasts for the second.
    Lag(Duration, Duration),
    Isolate(Duration),
    DropInbound(Duration),
    DropOutbound(Duration),
    CutFromApi(Duration),
    /// Nothing that it sends reaches this other pod.
    CutTo(usize, Duration),
    CutBetween(usize, Duration),
    Force,
}

/// What happens to the cluster.
#[derive(Clone, Copy, Debug)]
pub enum ClusterFault {
    ApiOutage(Duration),
    OperatorOutage(Duration),
    LoseSwapReplies(Duration),
    DelaySwaps(Duration),
    LossyNetwork(Duration),
    DeleteLease,
    DamageLease,
    SnapshotVolumes,
    Scale(usize),
    SetFence(Duration),
    Switchover(usize),
    Restart,
    /// To a version whose data older engines cannot read.
    Upgrade,
    Downgrade,
}

impl World {
    fn cut(&mut self, from: Option<u64>, to: Option<u64>, span: Duration) {
        self.network.partitions.retain(|cut| self.now < cut.until);
        self.network.partitions.push(Partition { from, to, until: self.now + span });
    }

    fn cut_both_ways(&mut self, one: Option<u64>, other: Option<u64>, span: Duration) {
        self.cut(one, other, span);
        self.cut(other, one, span);
    }

    pub fn inject(&mut self, pod: usize, fault: PodFault) {
        if self.pods[pod].phase == PodPhase::Gone {
            return;
        }
        trace!(self, "* {}: {fault:?}", self.pods[pod].uid);
        let (now, machine, ordinal) = (self.now, Some(self.pods[pod].machine), self.pods[pod].ordinal);
        match fault {
            PodFault::CrashEngine => self.crash_engine(pod),
            PodFault::CrashContainer => self.end_container(pod),
            PodFault::PowerCut(span) => {
                self.operator.pending_until[ordinal] = now + span;
                self.replace_pod(pod, |volume| {
                    if now < volume.synced.1 + ms(1000) {
                        volume.keys = volume.synced.0;
                    }
                });
            }
            PodFault::Evict(span) => {
                self.operator.pending_until[ordinal] = now + span;
                self.terminate(pod);
            }
            PodFault::ForceDelete => self.force_delete(pod),
            PodFault::FullSync => self.force_full_sync(pod),
            PodFault::LoseVolume => self.replace_pod(pod, |volume| *volume = Volume::default()),
            PodFault::RollBackVolume => self.replace_pod(pod, |volume| {
                let (keys, position) = volume.snapshot;
                *volume = Volume { keys, position, synced: (keys, now), is_old_copy: true, ..*volume };
            }),
            PodFault::FreezeAgent(span) => {
                self.pods[pod].agent.iter_mut().for_each(|it| it.frozen_until = it.frozen_until.max(now + span))
            }
            PodFault::StallEngine(stall, span) => {
                self.pods[pod].engine.iter_mut().for_each(|it| it.stalled = Some((stall, now + span)));
            }
            PodFault::Lag(lag, span) => self.pods[pod].lag = (now + span, lag),
            PodFault::Isolate(span) => self.cut_both_ways(machine, None, span),
            PodFault::DropInbound(span) => self.cut(None, machine, span),
            PodFault::DropOutbound(span) => self.cut(machine, None, span),
            PodFault::CutFromApi(span) => self.cut_both_ways(machine, Some(CONTROL_PLANE), span),
            PodFault::CutTo(other, span) => self.cut(machine, Some(self.pods[other].machine), span),
            PodFault::CutBetween(other, span) => self.cut_both_ways(machine, Some(self.pods[other].machine), span),
            PodFault::Force => {
                let status = self.status(pod).unwrap_or_default();
                self.tell(pod, FailoverInput::Force { epoch: status.epoch, position: status.position });
            }
        }
    }

    fn replace_pod(&mut self, pod: usize, change: impl FnOnce(&mut Volume)) {
        self.volume(pod).map(change);
        self.end_pod(pod);
    }

    pub fn inject_cluster_fault(&mut self, fault: ClusterFault) {
        trace!(self, "* {fault:?}");
        let (now, operator) = (self.now, &mut self.operator);
        match fault {
            ClusterFault::ApiOutage(span) => self.cut_both_ways(Some(CONTROL_PLANE), None, span),
            ClusterFault::OperatorOutage(span) => operator.away_until = now + span,
            ClusterFault::LoseSwapReplies(span) => self.api.replies_lost_until = now + span,
            ClusterFault::DelaySwaps(span) => self.api.swaps_delayed_until = now + span,
            ClusterFault::LossyNetwork(span) => self.network.lossy_until = now + span,
            ClusterFault::DeleteLease => self.api.lease = None,
            ClusterFault::DamageLease => self.damage_lease(),
            ClusterFault::SnapshotVolumes => {
                self.volumes.iter_mut().for_each(|it| it.snapshot = (it.keys, it.position))
            }
            ClusterFault::Scale(pods) => operator.wanted = pods,
            ClusterFault::SetFence(fence) => operator.fence = fence,
            ClusterFault::Switchover(to) => operator.switchover = Some(to),
            ClusterFault::Restart => operator.revision += 1,
            ClusterFault::Upgrade => {
                (operator.version.major, operator.version.minor) = (operator.version.major + 1, 1);
                operator.revision += 1;
            }
            ClusterFault::Downgrade => (operator.version.minor, operator.revision) = (0, operator.revision + 1),
        }
    }

    /// Ends every fault. Force-deleted pods are stopped, as their kubelets would on coming back.
    pub fn heal(&mut self) {
        trace!(self, "* all faults end");
        (self.chaos, self.network) = Default::default();
        (self.api.replies_lost_until, self.api.swaps_delayed_until) = Default::default();
        (self.operator.away_until, self.operator.pending_until) = Default::default();
        for pod in 0..self.pods.len() {
            let it = &mut self.pods[pod];
            it.lag = Default::default();
            it.engine.iter_mut().for_each(|engine| engine.stalled = None);
            if it.phase == PodPhase::ForceDeleted {
                self.end_pod(pod);
            }
        }
    }
}
