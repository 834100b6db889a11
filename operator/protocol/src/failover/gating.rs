//! Derives the [gate's](crate::gate) rule, so that every eligible replica has every acknowledged write.
//!
//! A replica enters the gate's quorum before it enters the record, and leaves the record before it leaves the quorum.
//! Whichever eligible replica takes over then has all that was acknowledged, and the primary acknowledges alone only once
//! the Lease says that it is alone.

use std::time::Duration;

use super::{AnnouncedRole, FailoverAction, FailoverEvent, FailoverMachine, LocalCopy, Role, Time};
use crate::{
    gate::{GateEvent, GateRule, Hold, Quorum, Redirect, Routing},
    record::{LeaseRecord, Member, PromotionReason},
};

/// For this long after a handover, the write Service may still lead to the old primary.
const ROUTING_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default)]
pub(super) struct GateTracker {
    rule: GateRule,
    serial: u64,
    quorum: Vec<Member>,
    /// The replicas that are in sync, and so belong in the quorum.
    in_sync: Vec<Member>,
    /// The part of the quorum that is known to have every acknowledged write.
    confirmed: Vec<Member>,
    /// Replicas that have kept writes waiting, and until when each is left out.
    lagging: Vec<(Member, Time)>,
    handed_over: Option<Time>,
}

impl GateTracker {
    pub fn handed_over(&mut self, now: Time) {
        self.handed_over = Some(now);
    }

    /// The replicas that are in sync, whether or not the record lists them yet.
    pub fn joining(&self) -> &[Member] {
        &self.in_sync
    }

    /// Whether clients may still arrive here in search of the primary.
    pub fn expects_clients(&self, now: Time) -> bool {
        self.handed_over.is_some_and(|at| now < at + ROUTING_TIME)
    }
}

impl FailoverMachine {
    pub(super) fn record_gate_event(&mut self, now: Time, event: GateEvent, out: &mut Vec<FailoverAction>) {
        let (timing, gate) = (self.timing(), &mut self.gate);
        match event {
            GateEvent::Confirmed { serial } if serial == gate.serial => gate.confirmed = gate.quorum.clone(),
            GateEvent::Lagging { serial, replicas } if serial == gate.serial => {
                let addresses = gate.rule.quorum.iter().flat_map(|quorum| &quorum.replicas);
                for (member, _) in gate.quorum.iter().zip(addresses).filter(|(_, it)| replicas.contains(it)) {
                    if gate.lagging.iter().all(|(known, _)| known != member) {
                        out.push(FailoverAction::Log(FailoverEvent::Lagging { pod: member.pod.clone() }));
                        gate.lagging.push((member.clone(), now + timing.fence));
                    }
                }
            }
            GateEvent::Confirmed { .. } | GateEvent::Lagging { .. } => {}
        }
    }

    /// Takes the replicas that are in sync, and keeps those that the record may list.
    pub(super) fn keep_confirmed(&mut self, now: Time, replicas: &mut Vec<Member>, record: &LeaseRecord) {
        if self.me.gated {
            self.gate.lagging.retain(|(_, until)| now < *until);
            // The last replica may return with a local copy. That counts only while the record lists it, and whatever
            // killed it may be killing this engine too.
            if self.me.has_volume || !replicas.iter().all(|it| self.has_crashed(it)) {
                replicas.retain(|it| !self.has_crashed(it));
            }
            replicas.retain(|it| self.gate.lagging.iter().all(|(lagging, _)| lagging != it));
            self.gate.in_sync = replicas.clone();
            replicas.retain(|member| record.eligible.contains(member) || self.gate.confirmed.contains(member));
        }
    }

    /// Returns an action that must come before all others of this step.
    pub(super) fn update_gate(&mut self, now: Time) -> Option<FailoverAction> {
        if !self.me.gated {
            return None;
        }
        let quorum = self.update_quorum();
        let term = self.gate.rule.term + u64::from(self.gate.rule.quorum.is_some() && quorum.is_none());
        let is_pair = !self.me.has_volume && self.lease.record().is_some_and(|record| record.eligible.len() == 1);
        let close_delay = is_pair.then(|| self.timing().fence / 4);
        let rule = GateRule { term, quorum, routing: self.routing(now), close_delay };
        (rule != self.gate.rule).then(|| {
            self.gate.rule = rule.clone();
            FailoverAction::SetGate(rule)
        })
    }

    fn update_quorum(&mut self) -> Option<Quorum> {
        let (mut members, mut permit_end) = (Vec::new(), Some(Time::ZERO));
        if let Role::Primary(primary) = &self.role {
            members.extend(primary.permit.possible_successors(&primary.record).chain(&self.gate.in_sync).cloned());
            // During a takeover, a member of the previous epoch could take over without this epoch's writes.
            if primary.record.takeover.is_none() {
                permit_end = primary.permit.end(&primary.record);
            }
        } else {
            self.gate.in_sync.clear();
        }
        members.sort();
        members.dedup();
        // A member that has been silent for so long that it is forgotten gets an address that no replica has.
        let address = |it: &Member| self.peers.get(&it.uid).map_or(self.me.address, |peer| peer.address);
        let (replicas, patience) = (members.iter().map(address).collect(), self.timing().replica_timeout());
        if members != self.gate.quorum {
            self.gate.confirmed.retain(|member| members.contains(member));
            (self.gate.quorum, self.gate.serial) = (members, self.gate.serial + 1);
        }
        let may_take_writes = self.engine.as_ref().is_some_and(|engine| engine.writable_from.is_some());
        may_take_writes.then_some(Quorum { serial: self.gate.serial, replicas, permit_end, patience })
    }

    fn routing(&mut self, now: Time) -> Routing {
        let is_saving = self.engine.as_ref().is_some_and(|engine| {
            engine.keeps_local_copy && matches!(engine.sample.local_copy, LocalCopy::Off | LocalCopy::Saving)
        });
        let mut hold = (is_saving && self.is_after_crash(now)).then_some(Hold::LocalCopy);
        // After a crash too, clients come back through the write Service before it has changed.
        let holder = self.lease.record().and_then(|record| record.holder.as_ref());
        if holder.is_some_and(|holder| holder.uid == self.me.uid && *holder != self.member())
            && self.last_crash.is_some_and(|at| now < at + self.timing().fence)
        {
            self.gate.handed_over = Some(now);
        }
        if let Role::Primary(primary) = &self.role {
            self.gate.handed_over = None;
            hold = hold.or(primary.handover.as_ref().map(|_| Hold::Handover));
        }
        if self.me.sharded && matches!(self.role, Role::Fencing { successor: Some(_), .. }) {
            hold = hold.or(Some(Hold::Handover));
        }
        // Of two copies, the other may have crashed a moment ago.
        let may_be_last_copy = !self.me.has_volume && self.lease.record().is_some_and(|it| it.eligible.len() <= 1);
        let failover = self.lease.record().filter(|record| record.reason != Some(PromotionReason::Handover));
        Routing {
            hold,
            // In cluster mode, the engine itself redirects its clients.
            redirect: self.redirect(now).filter(|_| !self.me.sharded || self.config.plain_clients),
            failover_epoch: failover.map_or(self.gate.rule.routing.failover_epoch, |record| record.epoch),
            checks_reply_size: may_be_last_copy || self.is_after_crash(now),
        }
    }

    /// Commands wait for a primary only for a limited time. After that, this pod answers them as a replica.
    fn redirect(&self, now: Time) -> Option<Redirect> {
        let (handed_over, fence) = (self.gate.handed_over?, self.timing().fence);
        let holder = self.holder_heartbeat(self.lease.record()?);
        let primary = holder.filter(|it| matches!(it.role, AnnouncedRole::Serving { .. })).map(|it| it.address);
        let is_recent = now < handed_over.max(self.replica.holder_heard_at.unwrap_or_default()) + fence;
        is_recent.then_some(Redirect { opened_before: handed_over + ROUTING_TIME, primary })
    }
}
