//! All that can happen to a cluster, planned or not.

use std::time::Duration;

use larder_protocol::failover::Input;

use crate::{
    engine::{Stall, Volume},
    network::{CONTROL_PLANE, Cut},
    pod::Life,
    world::{World, ms, trace},
};

/// What happens to one pod.
#[derive(Clone, Copy, Debug)]
pub enum Blow {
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
    /// Replication to it takes the first duration, for the second.
    Lag(Duration, Duration),
    Isolate(Duration),
    Deafen(Duration),
    Mute(Duration),
    CutFromApi(Duration),
    /// Nothing that it sends reaches this other pod.
    CutTo(usize, Duration),
    CutBetween(usize, Duration),
    Force,
}

/// What happens to the cluster.
#[derive(Clone, Copy, Debug)]
pub enum Upset {
    ApiAway(Duration),
    OperatorAway(Duration),
    LoseSwapReplies(Duration),
    HoldSwaps(Duration),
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
        self.network.cuts.retain(|cut| self.now < cut.until);
        self.network.cuts.push(Cut { from, to, until: self.now + span });
    }

    fn cut_both_ways(&mut self, one: Option<u64>, other: Option<u64>, span: Duration) {
        self.cut(one, other, span);
        self.cut(other, one, span);
    }

    pub fn strike(&mut self, pod: usize, blow: Blow) {
        if self.pods[pod].life == Life::Gone {
            return;
        }
        trace!(self, "* {}: {blow:?}", self.pods[pod].uid);
        let (now, machine, ordinal) = (self.now, Some(self.pods[pod].machine), self.pods[pod].ordinal);
        match blow {
            Blow::CrashEngine => self.crash_engine(pod),
            Blow::CrashContainer => self.end_container(pod),
            Blow::PowerCut(span) => {
                self.operator.pending_until[ordinal] = now + span;
                self.replace_pod(pod, |volume| {
                    if now < volume.synced.1 + ms(1000) {
                        volume.keys = volume.synced.0;
                    }
                });
            }
            Blow::Evict(span) => {
                self.operator.pending_until[ordinal] = now + span;
                self.terminate(pod);
            }
            Blow::ForceDelete => self.force_delete(pod),
            Blow::FullSync => self.force_full_sync(pod),
            Blow::LoseVolume => self.replace_pod(pod, |volume| *volume = Volume::default()),
            Blow::RollBackVolume => self.replace_pod(pod, |volume| {
                let (keys, stamp) = volume.snapshot;
                *volume = Volume { keys, stamp, synced: (keys, now), is_old_copy: true, ..*volume };
            }),
            Blow::FreezeAgent(span) => {
                self.pods[pod].agent.iter_mut().for_each(|it| it.frozen_until = it.frozen_until.max(now + span))
            }
            Blow::StallEngine(stall, span) => {
                self.pods[pod].engine.iter_mut().for_each(|it| it.stalled = Some((stall, now + span)));
            }
            Blow::Lag(lag, span) => self.pods[pod].lag = (now + span, lag),
            Blow::Isolate(span) => self.cut_both_ways(machine, None, span),
            Blow::Deafen(span) => self.cut(None, machine, span),
            Blow::Mute(span) => self.cut(machine, None, span),
            Blow::CutFromApi(span) => self.cut_both_ways(machine, Some(CONTROL_PLANE), span),
            Blow::CutTo(other, span) => self.cut(machine, Some(self.pods[other].machine), span),
            Blow::CutBetween(other, span) => self.cut_both_ways(machine, Some(self.pods[other].machine), span),
            Blow::Force => {
                let epoch = self.status(pod).map_or(0, |status| status.epoch);
                self.tell(pod, Input::Force { epoch });
            }
        }
    }

    fn replace_pod(&mut self, pod: usize, change: impl FnOnce(&mut Volume)) {
        self.volume(pod).map(change);
        self.end_pod(pod);
    }

    pub fn upset(&mut self, upset: Upset) {
        trace!(self, "* {upset:?}");
        let (now, operator) = (self.now, &mut self.operator);
        match upset {
            Upset::ApiAway(span) => self.cut_both_ways(Some(CONTROL_PLANE), None, span),
            Upset::OperatorAway(span) => operator.away_until = now + span,
            Upset::LoseSwapReplies(span) => self.api.mute_until = now + span,
            Upset::HoldSwaps(span) => self.api.late_until = now + span,
            Upset::LossyNetwork(span) => self.network.lossy_until = now + span,
            Upset::DeleteLease => self.api.lease = None,
            Upset::DamageLease => self.damage_lease(),
            Upset::SnapshotVolumes => self.volumes.iter_mut().for_each(|it| it.snapshot = (it.keys, it.stamp)),
            Upset::Scale(pods) => operator.wanted = pods,
            Upset::SetFence(fence) => operator.fence = fence,
            Upset::Switchover(to) => operator.switchover = Some(to),
            Upset::Restart => operator.revision += 1,
            Upset::Upgrade => {
                (operator.version.major, operator.version.minor) = (operator.version.major + 1, 1);
                operator.revision += 1;
            }
            Upset::Downgrade => (operator.version.minor, operator.revision) = (0, operator.revision + 1),
        }
    }

    /// Ends every fault. Force-deleted pods are stopped, as their kubelets would on coming back.
    pub fn heal(&mut self) {
        trace!(self, "* all faults end");
        (self.chaos, self.network) = Default::default();
        (self.api.mute_until, self.api.late_until) = Default::default();
        (self.operator.away_until, self.operator.pending_until) = Default::default();
        for pod in 0..self.pods.len() {
            let it = &mut self.pods[pod];
            it.lag = Default::default();
            it.engine.iter_mut().for_each(|engine| engine.stalled = None);
            if it.life == Life::ForceDeleted {
                self.end_pod(pod);
            }
        }
    }
}
