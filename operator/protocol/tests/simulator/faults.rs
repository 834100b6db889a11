//! Everything that can happen to a cluster, planned or not.

use std::time::Duration;

use larder_protocol::failover::{FailoverInput, LocalCopy};

use crate::{
    disk::Volume,
    engine::Stall,
    network::{CONTROL_PLANE, Partition},
    pod::PodPhase,
    world::{World, ms, secs, trace},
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
    /// In a shard, an old claim with a higher config epoch reaches its engine.
    Gossip,
    LoseVolume,
    RollBackVolume,
    FreezeAgent(Duration),
    StallEngine(Stall, Duration),
    /// None of its processes runs.
    Stop(Duration),
    /// It is short of CPU: its processes run only in short bursts.
    Starve(Duration),
    /// Its engine crashes, and cannot load its files until they are repaired.
    DamageFiles,
    FillDisk(Duration),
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
    /// For this long, a client retries a command that has this effect on the pod that the write Service leads to.
    KillerCommand(PodFault, Duration),
    DeleteLease,
    DamageLease,
    BackUpLease,
    RestoreLease {
        recreates: bool,
    },
    SnapshotVolumes,
    Scale(usize),
    SetFence(Duration),
    Switchover(usize),
    Restart,
    /// From Replicated to Async, or back.
    ChangeDurability,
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
            PodFault::Gossip => {
                self.pods[pod].engine.iter_mut().for_each(|it| it.is_demoted = it.is_primary && self.setup.sharded)
            }
            PodFault::LoseVolume => self.replace_pod(pod, |volume| *volume = Volume::default()),
            PodFault::RollBackVolume => self.replace_pod(pod, |volume| {
                let (keys, position) = volume.snapshot;
                *volume = Volume { keys, position, synced: (keys, now), is_rolled_back: true, ..*volume };
            }),
            PodFault::FreezeAgent(span) => {
                self.pods[pod].agent.iter_mut().for_each(|it| it.frozen_until = it.frozen_until.max(now + span))
            }
            PodFault::StallEngine(stall, span) => {
                self.pods[pod].engine.iter_mut().for_each(|it| it.stalled = Some((stall, now + span)));
            }
            PodFault::Stop(span) => {
                self.inject(pod, PodFault::FreezeAgent(span));
                self.inject(pod, PodFault::StallEngine(Stall::Frozen, span));
            }
            PodFault::Starve(span) => {
                self.pods[pod].starved_until = now + span;
                self.starve(pod);
            }
            PodFault::DamageFiles => {
                self.volume(pod).into_iter().for_each(|volume| volume.is_damaged = true);
                self.crash_engine(pod);
            }
            PodFault::FillDisk(span) => self.pods[pod].disk_full_until = now + span,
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

    fn starve(&mut self, pod: usize) {
        if let Some(rest) = self.pods[pod].starved_until.checked_sub(self.now) {
            let (stall, burst) = (self.rng.millis(100, 4000).min(rest), self.rng.millis(20, 800));
            self.inject(pod, PodFault::Stop(stall));
            self.after(stall + burst, move |world| world.starve(pod));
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
            ClusterFault::KillerCommand(effect, span) => self.retry_killer_command(effect, now + span),
            ClusterFault::DeleteLease => self.api.lease = None,
            ClusterFault::DamageLease => self.damage_lease(),
            ClusterFault::BackUpLease => self.api.backup = self.api.lease.as_ref().map(|lease| lease.record.clone()),
            ClusterFault::RestoreLease { recreates } => self.restore_lease(recreates),
            ClusterFault::SnapshotVolumes => {
                self.volumes.iter_mut().for_each(|it| it.snapshot = (it.keys, it.position))
            }
            ClusterFault::Scale(pods) => operator.wanted = pods,
            ClusterFault::SetFence(fence) => operator.fence = fence,
            ClusterFault::Switchover(to) => operator.switchover = Some(to),
            ClusterFault::Restart => operator.revision += 1,
            ClusterFault::ChangeDurability => {
                (operator.gated, operator.revision) = (!operator.gated, operator.revision + 1)
            }
            ClusterFault::Upgrade => {
                (operator.version.major, operator.version.minor) = (operator.version.major + 1, 1);
                operator.revision += 1;
            }
            ClusterFault::Downgrade => (operator.version.minor, operator.revision) = (0, operator.revision + 1),
        }
    }

    fn retry_killer_command(&mut self, effect: PodFault, until: Duration) {
        let holder = self.api.last_written.holder.as_ref();
        let routed = self.running().find(|pod| holder.is_some_and(|holder| holder.uid == self.pods[*pod].uid));
        let is_reached = |pod: &usize| {
            self.pods[*pod].engine.as_ref().is_some_and(|engine| {
                // A replica answers reads too, unless it has yet to sync or is saving its local copy.
                let serves_stale = engine.stream.offset > 0 && engine.local_copy != LocalCopy::Saving;
                (engine.is_primary || serves_stale) && engine.stall(self.now).is_none() && self.admits_clients(*pod)
            })
        };
        if let Some(pod) = routed.filter(is_reached).filter(|_| self.now > self.api.last_claim + ms(50)) {
            self.counters.add("engines that ran out of memory", 1);
            self.inject(pod, effect);
        }
        let pause = self.rng.millis(200, 600);
        if self.now + pause < until {
            self.after(pause, move |world| world.retry_killer_command(effect, until));
        }
    }

    /// Ends every fault. Force-deleted pods are stopped, as their kubelets would on coming back. An agent
    /// that would stay frozen is restarted.
    pub fn heal(&mut self) {
        trace!(self, "* all faults end");
        (self.chaos, self.network) = Default::default();
        (self.api.replies_lost_until, self.api.swaps_delayed_until) = Default::default();
        (self.operator.away_until, self.operator.pending_until) = Default::default();
        for pod in 0..self.pods.len() {
            let it = &mut self.pods[pod];
            (it.lag, it.disk_full_until, it.starved_until) = Default::default();
            it.local_copy.iter_mut().chain(&mut self.volumes).for_each(|volume| volume.is_damaged = false);
            it.engine.iter_mut().for_each(|engine| engine.stalled = None);
            if it.phase == PodPhase::ForceDeleted {
                self.end_pod(pod);
            } else if it.agent.as_ref().is_some_and(|agent| agent.frozen_until > self.now + secs(60)) {
                self.end_container(pod);
            }
        }
    }
}
