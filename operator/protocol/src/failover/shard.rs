//! What a shard adds to the protocol: its slots are part of the record, and gossip can change an engine's role.

use std::{net::IpAddr, time::Duration};

use super::{
    AnnouncedRole, EngineMode, FailoverAction, FailoverEvent, FailoverMachine, Heartbeat, Role, Time,
    primary::PrimaryRole,
};
use crate::{
    record::{LeaseRecord, PromotionReason},
    shards::{Ownership, Slots},
};

/// How long a promotion waits for the replicas to hear of it.
const NOTICE_TIME: Duration = Duration::from_millis(50);

#[derive(Clone, Debug)]
pub enum ShardRequest {
    /// Write this into the record, if this node is still the primary of the epoch.
    Record { epoch: u64, ownership: Ownership },
    /// Whether this pod is moving slots. No handover begins meanwhile.
    Moving(bool),
    /// The shard's primary has an agent of version 1, which knows no Lease. `ownership` is what its engine claims.
    FollowOlder { address: IpAddr, ownership: Ownership },
    /// This node's engine has replaced such a primary.
    Adopt(PromotionReason),
}

#[derive(Clone, Debug, Default)]
pub(super) struct ShardTracker {
    /// The newest that this pod knows of. It outlives the Lease.
    pub ownership: Option<Ownership>,
    pub is_moving: bool,
    pub older_primary: Option<IpAddr>,
    pub adoption: Option<PromotionReason>,
}

impl FailoverMachine {
    /// The shard's slots, to be saved beside the data.
    pub fn ownership(&self) -> Option<&Ownership> {
        self.shard.ownership.as_ref()
    }

    /// Whether the holder is a pod that a conversion has yet to restart. Only a pod in cluster mode records slots.
    pub fn has_standalone_holder(&self) -> bool {
        self.config.converting && self.record().is_some_and(|it| it.holder.is_some() && it.ownership.is_none())
    }

    /// The epoch in which this node is the primary, once no member of an earlier one can take over.
    pub fn established_epoch(&self) -> Option<u64> {
        let Role::Primary(primary) = &self.role else { return None };
        primary.record.takeover.is_none().then_some(primary.record.epoch)
    }

    /// The addresses of the replicas that may take over from this primary, now or after its next swap.
    pub fn successor_addresses(&self) -> Vec<IpAddr> {
        let Role::Primary(primary) = &self.role else { return Vec::new() };
        let members = primary.permit.possible_successors(&primary.record).chain(self.gate.joining());
        members.filter_map(|member| Some(self.peers.get(&member.uid)?.address)).collect()
    }

    pub(super) fn record_shard_request(&mut self, request: ShardRequest) {
        match (request, &mut self.role) {
            (ShardRequest::Record { epoch, ownership }, Role::Primary(primary)) if primary.record.epoch == epoch => {
                primary.next_ownership = newer(primary.next_ownership.take(), Some(ownership));
            }
            (ShardRequest::Record { .. }, _) => {}
            (ShardRequest::Moving(is_moving), _) => self.shard.is_moving = is_moving,
            _ if self.lease.record().is_some_and(|record| record.holder.is_some()) => {}
            (ShardRequest::FollowOlder { address, ownership }, _) => {
                (self.shard.older_primary, self.shard.ownership) = (Some(address), Some(ownership));
            }
            (ShardRequest::Adopt(reason), _) => self.shard.adoption = self.shard.older_primary.and(Some(reason)),
        }
    }

    /// A Lease that was lost or restored may be older than the volume.
    pub(super) fn learn_ownership(&mut self, record: &LeaseRecord) {
        let (known, recorded) = (self.shard.ownership.take(), record.ownership.clone());
        let ownership = if self.lease.is_lost() { newer(known, recorded) } else { recorded.or(known) };
        let whole = || self.config.converting.then(|| Ownership::new(Slots::all()));
        self.shard.ownership = ownership.or_else(whole).filter(|_| self.me.sharded);
        if record.holder.is_some() {
            (self.shard.older_primary, self.shard.adoption) = (None, None);
        }
    }

    /// The operator gives a new shard its slots once it can choose the first primary, and once a backup is loaded.
    pub(super) fn awaits_slots(&self, record: &LeaseRecord) -> bool {
        self.me.sharded
            && !self.config.converting
            && record.holder.is_none()
            && record.ownership.is_none()
            && (record.fresh || self.config.restoring)
    }

    /// Follows a primary that knows no Lease, until every pod of the shard does. Returns whether it does so.
    pub(super) fn follow_older_primary(&mut self, now: Time, out: &mut Vec<FailoverAction>) -> bool {
        let is_heard =
            |pod: &String| *pod == self.me.pod || self.peers.recent(now, self.timing()).any(|it| it.from.pod == *pod);
        let is_needed = self.shard.adoption.is_none() && !self.config.pods.iter().all(is_heard);
        let Some(address) = self.shard.older_primary.filter(|_| is_needed) else { return false };
        self.role = Role::Replica;
        self.set_mode(EngineMode::Follow { address, epoch: 0, base_offset: 0 }, out);
        true
    }

    /// The offset at which the holder was promoted, or is about to be.
    ///
    /// In cluster mode, gossip makes a replica connect to the new primary at once. If it is refused, Valkey tries again only
    /// after a second. So there a replica begins to follow before the promotion.
    pub(super) fn base_offset_of(&self, holder: &Heartbeat) -> Option<u64> {
        match holder.role {
            AnnouncedRole::Serving { base_offset, .. } => Some(base_offset),
            AnnouncedRole::Preparing if self.me.sharded => holder.data.live().map(|position| position.offset),
            _ => None,
        }
    }

    /// Whether a replica that is being heard has yet to learn of this record.
    pub(super) fn awaits_replicas(&self, now: Time, record: &LeaseRecord) -> bool {
        let is_behind = |peer: &Heartbeat| peer.data.live().is_some() && peer.counter() < Some(record.counter);
        self.me.sharded
            && now < self.lease.epoch_since + NOTICE_TIME
            && self.peers.recent(now, self.timing()).any(|peer| is_behind(peer) && !self.has_crashed(&peer.from))
    }

    /// Promotes the engine again if gossip has demoted it, but only if the Lease has named this node since.
    pub(super) fn undo_demotion(&mut self, now: Time, primary: &mut PrimaryRole, out: &mut Vec<FailoverAction>) {
        let (timing, mode) = (self.timing(), EngineMode::Primary { epoch: primary.record.epoch });
        let Some(engine) = self.engine.as_mut().filter(|it| it.sample.demoted && it.mode() == Some(mode)) else {
            primary.demoted_since = None;
            return;
        };
        if self.lease.confirmed >= Some(*primary.demoted_since.get_or_insert(now)) {
            out.extend([
                FailoverAction::SetMode(engine.repeat_request()),
                FailoverAction::Log(FailoverEvent::PromotedAgain),
            ]);
        } else {
            self.lease.read_every(now, timing.heartbeat_interval() / 2, timing.fence, out);
        }
    }
}

/// Of two with the same version, the second.
pub(super) fn newer(one: Option<Ownership>, other: Option<Ownership>) -> Option<Ownership> {
    one.into_iter().chain(other).max_by_key(|it| it.version)
}
