//! Checks the promises of docs/failover.md, by their numbers, against what engines and volumes really hold, and not what nodes believe.

use std::time::Duration;

use larder_protocol::{
    failover::{AgentState, ElectionWait, EngineMode},
    record::{Loss, PromotionReason},
};

use crate::{
    engine::CLIENT_INTERVAL,
    faults::PodFault,
    history::KeySet,
    pod::pod_name,
    world::{World, ms, secs, trace},
};

/// How long a cluster may take to converge. A rolling restart of five pods fits in it.
const CONVERGENCE: Duration = secs(180);

/// The strongest guarantee that a run's faults allow. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guarantee {
    /// With any faults: no write older than the loss bound is lost while some pod still has it, and none at all if the
    /// record says so. Under each stronger guarantee, no write that a gate has acknowledged is lost.
    BoundedLoss,
    /// Stalls, starvation, or a command that kills engines: the bound holds, so the cache never ends up empty.
    KeepsData,
    /// One pod or node is lost from a healthy shard: the bound holds, and writes confirmed by `WAIT 1` survive.
    ConfirmedSurvive,
    /// Planned changes only.
    NoLoss,
    /// Only the control plane fails.
    NoFailedWrite,
}

#[derive(Clone, Debug)]
pub struct Violation {
    pub invariant: u8,
    pub what: String,
}

#[derive(Default)]
pub struct CheckResults {
    pub violation: Option<Violation>,
    /// The largest loss within the bound, as a percentage of the bound.
    pub worst_loss: u64,
}

impl World {
    pub fn violate(&mut self, invariant: u8, what: String) {
        if self.checks.violation.is_none() {
            trace!(self, "INVARIANT {invariant} IS VIOLATED: {what}");
            self.checks.violation = Some(Violation { invariant, what });
        }
    }

    /// Invariant 1.
    pub fn check_one_writer(&mut self) {
        if self.writers().nth(1).is_none() {
            return;
        }
        let covered = |pod: &usize| !self.pods[*pod].gated && self.is_fenced(*pod);
        let writers: Vec<&str> = self.writers().filter(covered).map(|pod| self.pods[pod].uid.as_str()).collect();
        if writers.len() > 1 {
            self.violate(1, format!("{} take writes", writers.join(" and ")));
        }
    }

    fn is_fenced(&self, pod: usize) -> bool {
        !self.limits.unfenced.iter().any(|member| self.pods[pod].runs(member))
    }

    /// Invariant 1 behind a gate, where an old primary may still run writes: it acknowledges none that its successor lacks.
    pub fn check_acknowledgement(&mut self, pod: usize, keys: KeySet) {
        let is_lost = self.history.share(self.history.latest(), keys.branch) < keys.len;
        if is_lost && self.is_fenced(pod) && self.limits.unfenced.is_empty() {
            self.violate(1, format!("{} acknowledges {keys:?}, which a later primary lacks", self.pods[pod].uid));
        }
    }

    /// Invariant 2, at the flush of a full sync: the flushed keys were already lost in a promotion, or the sync brings
    /// them back.
    pub fn check_overwrite(&mut self, pod: usize, incoming: KeySet) {
        let (held, latest) = (self.engine(pod).keys, self.history.latest());
        let destroyed = self.history.missing(held, incoming);
        let still_wanted = destroyed.iter().any(|(branch, gap)| self.history.share(latest, *branch) > gap.start);
        let source_is_current = self.history.missing(incoming, latest).is_empty() && incoming.branch >= held.branch;
        if still_wanted && !source_is_current && self.limits.unfenced.is_empty() {
            self.violate(2, format!("{} replaces {held:?} by {incoming:?}", self.pods[pod].uid));
        }
    }

    /// How much of its primary's last serving time a branch may lose.
    fn loss_bound(&self, branch: usize) -> Duration {
        let unsynced = if self.setup.volumes { secs(1) } else { Duration::ZERO };
        self.history.branches[branch].fence * 2 + unsynced + CLIENT_INTERVAL
    }

    /// A pod of the cluster that has this key, in its engine or on its volume.
    fn pod_with_key(&self, branch: usize, key: usize) -> Option<usize> {
        let has = |keys: KeySet| self.history.share(keys, branch) > key;
        (0..self.operator.size).find(|ordinal| {
            let engine = self.pod_at(*ordinal).and_then(|pod| self.pods[pod].engine.as_ref());
            let local_copy = self.pod_at(*ordinal).and_then(|pod| self.pods[pod].local_copy);
            engine.map_or(has(local_copy.unwrap_or(self.volumes[*ordinal]).keys), |engine| has(engine.keys))
        })
    }

    /// Invariants 2, 3, 4, 7 and 8, at the instant that decides which writes are lost.
    pub fn check_promotion(&mut self, pod: usize) {
        let (kept, guarantee, uid) = (self.engine(pod).keys, self.setup.guarantee, self.pods[pod].uid.clone());
        if self.take_unbounded(pod) {
            self.counters.add("promotions that the loss bound does not cover", 1);
            return;
        }
        for (index, gap) in self.history.missing(self.history.latest(), kept) {
            let gap = gap.start..gap.end.min(self.history.branches[index].acknowledged);
            if gap.is_empty() {
                continue;
            }
            self.counters.add("acknowledged writes lost", gap.len() as u64);
            let (branch, bound) = (&self.history.branches[index], self.loss_bound(index));
            let age = branch.served - branch.writes[gap.start];
            let what = format!("{uid} is promoted without keys {gap:?} of branch {index}, the last {age:?} of it");
            let owner = self.pod_with_key(index, gap.start);
            if guarantee >= Guarantee::NoLoss {
                self.violate(3, what);
            } else if branch.gated && (guarantee >= Guarantee::KeepsData || self.api.last_written.lossless) {
                self.violate(4, format!("{what}, which the gate acknowledged"));
            } else if guarantee >= Guarantee::ConfirmedSurvive && gap.start < branch.confirmed {
                self.violate(4, format!("{what}; WAIT 1 confirmed {}", branch.confirmed));
            } else if age <= bound {
                let share = age.as_millis() * 100 / bound.as_millis();
                self.checks.worst_loss = self.checks.worst_loss.max(if owner.is_some() { share as u64 } else { 0 });
            } else if guarantee >= Guarantee::ConfirmedSurvive {
                self.violate(4, what);
            } else if let Some(owner) = owner {
                self.violate(2, format!("{what}, which {} has", pod_name(owner)));
            } else if guarantee >= Guarantee::KeepsData {
                self.violate(7, what);
            } else if !self.is_loss_recorded() {
                self.violate(8, format!("{what}, and the record shows no loss"));
            }
        }
    }

    /// Of a Lease that was lost, the operator reports a start with no data by itself.
    fn is_loss_recorded(&self) -> bool {
        let (record, last_served) = (&self.api.last_written, self.history.branches[self.history.latest().branch].epoch);
        // A forced promotion may be interrupted, and finished in a later epoch.
        let is_forced = |loss: &Loss| loss.reason == PromotionReason::Forced && record.holder_pod() == Some(&loss.pod);
        record.last_loss.as_ref().is_some_and(|loss| loss.epoch > last_served || is_forced(loss))
            || self.limits.lost_history
    }

    /// Invariant 7, when an agent kills the engine process `run`, or sets its files aside: the group's newest primary
    /// is another engine, and was running as recently as a delayed heartbeat can show.
    pub fn check_discard(&mut self, pod: usize, run: Option<u64>) {
        let (primary, ended) = self.history.branches[self.history.latest().branch].engine;
        let is_gone = ended.is_some_and(|ended| self.now > ended + secs(6));
        // After a release of the source's role, the newest holder has the data without being a primary.
        let newest = self.history.latest();
        let others = || self.pods.iter().filter_map(|pod| pod.engine.as_ref()).filter(|it| Some(it.run) != run);
        let is_held = others().any(|it| it.is_copy && self.history.missing(newest, it.keys).is_empty());
        // An engine that is promoted with its writes paused has no branch until they resume.
        let epoch = self.history.branches[newest.branch].epoch;
        let has_successor =
            others().any(|it| matches!(it.request.mode, EngineMode::Paused { epoch: own } if own > epoch));
        if (run == Some(primary) || is_gone) && !is_held && !has_successor && !self.limits.was_forced {
            self.violate(7, format!("{} discards its data, and no primary has it", self.pods[pod].uid));
        }
    }

    /// Invariant 5, checked whenever the clients write.
    pub fn check_service(&mut self) {
        let serves = |pod: usize| self.acknowledges_writes(pod);
        if self.setup.guarantee == Guarantee::NoFailedWrite && !self.writers().any(serves) {
            self.violate(5, "a write fails".into());
        }
    }

    pub fn acknowledges_writes(&self, pod: usize) -> bool {
        let pod_state = &self.pods[pod];
        let oldest_held = pod_state.agent.as_ref().and_then(|agent| agent.gate.held.front());
        pod_state.engine.as_ref().is_some_and(|engine| engine.takes_writes(self.now))
            && self.admits_clients(pod)
            && oldest_held.is_none_or(|(_, _, since)| self.now < *since + ms(250))
    }

    /// The first half of invariant 6. Where only stale data is left, it forces a promotion, as a user would.
    pub fn converge(&mut self) {
        let end = self.now + CONVERGENCE;
        let mut settled_since = None;
        // Messages, swaps and requests from before may still take effect, so the cluster must stay settled for a while.
        let calm = if self.setup.guarantee <= Guarantee::KeepsData { secs(6) } else { ms(1500) };
        while self.checks.violation.is_none() {
            settled_since = self.is_settled().then(|| settled_since.unwrap_or(self.now));
            if settled_since.is_some_and(|since| self.now >= since + calm) {
                return;
            }
            if self.now >= end {
                let states: Vec<_> = self.running().map(|pod| (&self.pods[pod].uid, self.state(pod))).collect();
                return self.violate(6, format!("no convergence: {states:?}"));
            }
            self.force_if_asked();
            self.run_for(ms(250));
        }
    }

    fn force_if_asked(&mut self) {
        let asks = |pod: &usize| {
            let newest = pod_name(self.pods[*pod].ordinal);
            self.state(*pod) == Some(AgentState::Electing(ElectionWait::Force { newest }))
        };
        let Some(pod) = self.running().find(asks) else { return };
        if self.setup.guarantee > Guarantee::KeepsData {
            return self.violate(6, format!("{} waits for a forced promotion", self.pods[pod].uid));
        }
        self.counters.add("waits for a forced promotion", 1);
        self.inject(pod, PodFault::Force);
    }

    /// The second half of invariant 6.
    pub fn check_quiescence(&mut self, span: Duration) {
        let swaps = self.api.swaps_sent;
        if self.run_until(span, |world| world.api.swaps_sent > swaps) || !self.is_settled() {
            self.violate(6, "a settled cluster does not stay as it is".into());
        }
    }
}
