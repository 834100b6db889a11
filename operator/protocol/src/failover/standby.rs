//! What a [standby](crate::standby) adds to the protocol: the record says whether the holder may take writes.

use std::time::Duration;

use super::{
    EngineMode, EngineVersion, FailoverAction, FailoverEvent, FailoverMachine, Heartbeat, Role, Time,
    primary::PrimaryRole,
};
use crate::{
    record::{LeaseRecord, pod_order},
    shards::Ownership,
    standby::{
        CopyState, Feed, Follower, GroupStatus, LinkFailure, PeerReport, PeerView, Situation, SlotGuard, SourceData,
        StandbyRecord, StandbyReport, StandbyRole, Transition,
    },
};

/// The peer's last answer counts for this long, which a failover there does not take.
const VIEW_LIFETIME: Duration = Duration::from_secs(5);
/// A source that has just started waits this long for a peer that answers, but has no holder to tell its role.
const ROLE_WAIT: Duration = Duration::from_secs(3);
const HOLDER_POLL: Duration = Duration::from_millis(250);
const REPLICA_POLL: Duration = Duration::from_secs(1);
const SWITCH_POLL: Duration = Duration::from_millis(40);

#[derive(Clone, Debug, Default)]
pub(super) struct StandbyTracker {
    view: PeerView,
    /// When each group of the view answered.
    answered: Vec<(u32, Time)>,
    failure: Option<LinkFailure>,
    first_answer: Option<Time>,
    has_asked: bool,
    /// The term in which the peer was seen to have replaced this group. It outlasts the view.
    replaced_in: Option<u64>,
    follower: Follower,
    /// The ownership as of the last sample, and of the one before. The last sample may have begun before its ownership.
    sampled_ownership: [Option<Ownership>; 2],
    logged: Option<Transition>,
}

/// What the agent does for the standby. It is derived anew after each step.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StandbyDuties {
    /// As the Lease's holder, the engine stays a replica, and replicates through the agent.
    pub is_copy: bool,
    /// An engine that is or becomes a primary must refuse writes.
    pub refuses_writes: bool,
    pub feed: Option<Feed>,
    pub guard: SlotGuard,
    /// The engine is empty, and only a rollout can make it fit the source. That waits for replicas, which need a first copy.
    pub needs_empty_copy: bool,
    /// The engine's, for the source to check.
    pub version: EngineVersion,
    /// What to tell the peer, if this pod is the holder.
    pub status: Option<GroupStatus>,
    /// Set while the peer may replicate from this pod.
    pub serves: Option<SourceData>,
    /// The groups to ask the peer for, and the pause between two polls.
    pub poll: (Vec<u32>, Duration),
}

impl FailoverMachine {
    fn situation(&self) -> Option<Situation<'_>> {
        Some(Situation {
            record: self.standby_record()?,
            config: self.config.standby.as_ref()?,
            peer: &self.standby.view,
            engine: &self.engine.as_ref()?.sample,
            ownership: self.shard.ownership.as_ref(),
        })
    }

    fn standby_record(&self) -> Option<&StandbyRecord> {
        self.lease.record()?.standby.as_ref()
    }

    fn standby_role(&self) -> Option<StandbyRole> {
        self.standby_record().map(|record| record.role)
    }

    pub(super) fn record_peer_answer(&mut self, now: Time, answer: Result<PeerView, LinkFailure>) {
        let tracker = &mut self.standby;
        tracker.failure = answer.as_ref().err().cloned();
        tracker.has_asked |= answer.is_err() || now >= *tracker.first_answer.get_or_insert(now) + ROLE_WAIT;
        let Ok(mut view) = answer else { return };
        view.retain(|group, status| tracker.view.get(group).is_none_or(|known| !status.is_older_than(known)));
        let has_counterpart = self.config.standby.as_ref().is_some_and(|config| view.contains_key(&config.shard));
        let is_absent = |group: &u32| view.get(&0).is_some_and(|first| *group != 0 && !first.shards.contains(group));
        tracker.has_asked |= has_counterpart || self.config.standby.iter().any(|config| is_absent(&config.shard));
        tracker.answered.retain(|(group, _)| !view.contains_key(group) && !is_absent(group));
        tracker.answered.extend(view.keys().map(|group| (*group, now)));
        tracker.view.extend(view);
        self.forget_old_answers(now);
        let mut follower = std::mem::take(&mut self.standby.follower);
        let is_news = |it: &Situation| has_counterpart || it.counterpart().is_none();
        self.situation().filter(is_news).inspect(|situation| follower.observe_source(now, situation));
        self.standby.follower = follower;
    }

    pub(super) fn record_sampled_ownership(&mut self) {
        self.standby.sampled_ownership.rotate_right(1);
        self.standby.sampled_ownership[0] = self.shard.ownership.clone();
    }

    fn forget_old_answers(&mut self, now: Time) {
        let StandbyTracker { view, answered, .. } = &mut self.standby;
        answered.retain(|(_, at)| now < *at + VIEW_LIFETIME);
        view.retain(|group, _| answered.iter().any(|(known, _)| known == group));
    }

    /// Call this in each step, before the role's.
    pub(super) fn update_standby(&mut self, now: Time) {
        self.forget_old_answers(now);
        // A primary that gets a peer later goes on taking writes.
        let has_peer = self.config.standby.as_ref().is_some_and(|config| config.has_peer);
        self.standby.has_asked |= !has_peer && matches!(self.role, Role::Primary(_));
        let mut follower = std::mem::take(&mut self.standby.follower);
        let situation = self.situation();
        let replaced_in = situation.and_then(|situation| situation.replaced_in());
        match situation.filter(|situation| situation.record.role == StandbyRole::Standby) {
            Some(situation) => follower.update(now, self.me.clock_origin, &situation),
            None => follower = Follower::default(),
        }
        self.standby.follower = follower;
        let term = self.standby_record().map_or(0, |record| record.term);
        let is_source = self.standby_role() == Some(StandbyRole::Source);
        self.standby.replaced_in = replaced_in.or(self.standby.replaced_in).filter(|it| is_source && *it >= term);
    }

    fn new_data_id(&self, counter: u64) -> String {
        format!("{:.12}{counter:x}", self.member().run_id)
    }

    fn initial_record(&self, counter: u64) -> Option<StandbyRecord> {
        let (role, term) = self.config.standby.as_ref()?.initial;
        Some(StandbyRecord { role, term, data_id: role.leads().then(|| self.new_data_id(counter)), forced: false })
    }

    /// Completes a claim that replaces the record `before`.
    pub(super) fn with_standby(&self, claim: LeaseRecord, before: &LeaseRecord) -> LeaseRecord {
        let (initial, is_lost) = (self.initial_record(claim.counter), self.lease.is_lost());
        // A Lease from a backup can be older than the settings.
        let is_outdated = |known: &StandbyRecord| is_lost && initial.iter().any(|initial| initial.term > known.term);
        let mut standby = before.standby.clone().filter(|known| !is_outdated(known)).or(initial.clone());
        let may_have_lost_data = is_lost || claim.last_loss != before.last_loss;
        if let Some(record) = standby.as_mut().filter(|record| record.role.leads() && may_have_lost_data) {
            record.data_id = Some(self.new_data_id(claim.counter));
        }
        LeaseRecord { standby, ..claim }
    }

    /// Puts the next change of role, if one is due, into the record that the holder wants.
    pub(super) fn advance_standby(&mut self, wanted: &mut LeaseRecord, out: &mut Vec<FailoverAction>) {
        if self.config.standby.is_none() {
            wanted.standby.take_if(|record| record.role == StandbyRole::Source);
            return;
        }
        let Some(situation) = self.situation().filter(|_| wanted.standby.is_some()) else {
            wanted.standby = wanted.standby.take().or(self.initial_record(wanted.counter));
            return;
        };
        let next = self.standby.replaced_in.map(Transition::Yield).or(situation.next(&self.replica_offsets(wanted)));
        // During a takeover, a member of the previous epoch could be the next holder, whatever it lacks.
        let is_established = self.lease.record().is_some_and(|record| record.takeover.is_none());
        let next = next.filter(|it| is_established && !(*it == Transition::Release && self.shard.is_moving));
        if let Some(transition) = &next {
            let record = transition.apply(situation.record, self.new_data_id(wanted.counter));
            // The keys are about to be replaced. The shard gets its slots anew as they arrive.
            if record.role == StandbyRole::Standby && record.data_id != situation.record.data_id {
                wanted.ownership = wanted.ownership.as_ref().map(Ownership::emptied);
            }
            wanted.standby = Some(record);
        }
        if std::mem::replace(&mut self.standby.logged, next.clone()) != next {
            out.extend(next.map(|transition| FailoverAction::Log(FailoverEvent::Standby(transition))));
        }
    }

    fn replica_offsets(&self, record: &LeaseRecord) -> Vec<u64> {
        let offset = |peer: &Heartbeat| peer.data.live().filter(|it| it.epoch == record.epoch).map(|it| it.offset);
        record.eligible.iter().map(|member| self.peers.get(&member.uid).and_then(offset).unwrap_or(0)).collect()
    }

    /// Whether the engine is a primary in a group that is to have none.
    pub(super) fn is_primary_of_copy(&self) -> bool {
        self.standby_role().is_some_and(StandbyRole::is_copy) && self.engine.iter().any(|it| it.sample.is_primary)
    }

    /// In cluster mode, only an engine that was started in a standby can follow its holder, and serve reads.
    pub(super) fn must_restart_to_copy(&self) -> bool {
        let is_standby = self.me.sharded && self.standby_role() == Some(StandbyRole::Standby);
        // Not by `is_primary`: a new process calls itself a primary until it has loaded its files.
        is_standby && self.engine.iter().any(|it| it.sample.needs_restart)
    }

    pub fn standby_duties(&self, now: Time) -> StandbyDuties {
        let (config, tracker, role) = (self.config.standby.as_ref(), &self.standby, self.standby_role());
        let is_open = match role {
            // A source that returns after a disaster asks the peer before it takes its first write.
            Some(StandbyRole::Source) => {
                tracker.replaced_in.is_none() && (tracker.has_asked || config.is_none_or(|config| !config.has_peer))
            }
            // Its primary acknowledges writes until it has handed over.
            Some(StandbyRole::Released) => true,
            Some(StandbyRole::Standby | StandbyRole::Diverged) => false,
            None => config.is_none_or(|config| config.initial.0 == StandbyRole::Source),
        };
        let situation = self.situation();
        let status = situation.and_then(|situation| self.group_status(now, &situation));
        let pause = match situation {
            Some(situation) if status.is_some() && situation.is_switching() => SWITCH_POLL,
            _ if status.is_some() => HOLDER_POLL,
            _ => REPLICA_POLL,
        };
        let groups = match situation.filter(|_| status.is_some()) {
            Some(situation) => situation.groups_to_ask(),
            None => Vec::from_iter([0].into_iter().chain(config.map(|it| it.shard).filter(|shard| *shard != 0))),
        };
        let leading = self.standby_record().filter(|record| record.role.leads() && self.status(now).ready);
        let position = self.engine.as_ref().and_then(|engine| engine.data().live());
        StandbyDuties {
            is_copy: role.is_some_and(StandbyRole::is_copy),
            refuses_writes: !is_open,
            feed: tracker.follower.feed().cloned(),
            guard: tracker.follower.guard(),
            needs_empty_copy: matches!(tracker.follower.copy().state, CopyState::Incompatible(_))
                && self.engine.iter().any(|it| !it.sample.has_keys && !it.sample.loading),
            version: self.engine.as_ref().map(|engine| engine.sample.version).unwrap_or_default(),
            serves: leading
                .zip(position)
                .and_then(|(record, at)| Some(SourceData { id: record.data_id.clone()?, epoch: at.epoch })),
            poll: (groups, pause),
            status,
        }
    }

    fn group_status(&self, now: Time, situation: &Situation) -> Option<GroupStatus> {
        let Role::Primary(primary) = &self.role else { return None };
        let (Situation { config, engine, .. }, mut record) = (situation, situation.record.clone());
        // An engine that gossip has demoted is about to be promoted again.
        let may_write = engine.is_primary || engine.demoted;
        let is_at_rest = engine.request.mode == EngineMode::Primary { epoch: primary.record.epoch } && !may_write;
        if record.role == StandbyRole::Released && !is_at_rest {
            record.role = StandbyRole::Source;
        }
        (self.is_promoted(primary) && primary.suspended_since.is_none()).then(|| GroupStatus {
            epoch: primary.record.epoch,
            wants_source: config.wants_source,
            engine: config.engine.clone(),
            version: engine.version,
            shards: config.shards.clone(),
            replication_id: engine.replication_id.clone(),
            offset: engine.offset,
            ownership: self.standby.sampled_ownership[1].clone().or(self.shard.ownership.clone()),
            feeder: self.feeder(now, primary, config.counts_replicas && record.role != StandbyRole::Released),
            copy: (record.role == StandbyRole::Standby).then(|| self.standby.follower.copy().clone()),
            record,
        })
    }

    /// A replica, if there is one. The standby then costs the primary nothing, and never has a write that a failover undoes.
    fn feeder(&self, now: Time, primary: &PrimaryRole, counts_replicas: bool) -> Option<String> {
        let is_member = |peer: &&Heartbeat| primary.record.members().any(|member| *member == peer.from);
        let replicas = self.peers.recent(now, self.timing()).filter(is_member);
        let replica = replicas.min_by_key(|peer| (peer.terminating, pod_order(&peer.from.pod)));
        replica.map(|peer| peer.from.pod.clone()).or((!counts_replicas).then(|| self.me.pod.clone()))
    }

    /// `None` unless this pod is the holder.
    pub fn standby_report(&self) -> Option<StandbyReport> {
        let situation = self.situation().filter(|_| matches!(self.role, Role::Primary(_)))?;
        let (follower, peer) = (&self.standby.follower, situation.counterpart());
        let own_copy = (situation.record.role == StandbyRole::Standby).then(|| follower.copy().clone());
        Some(StandbyReport {
            failure: self.standby.failure.clone().filter(|_| situation.peer.is_empty()),
            copy: own_copy.or(peer.and_then(|peer| peer.copy.clone())),
            source_slots: follower.source_slots().cloned(),
            copied_slots: follower.copied_slots(&self.replica_offsets(self.lease.record()?)),
            peer: peer.or(situation.source_without_counterpart()).map(|peer| PeerReport {
                role: peer.record.role,
                data_id: peer.record.data_id.clone(),
                wants_source: peer.wants_source,
                version: peer.version,
                shards: peer.shards.clone(),
            }),
        })
    }

    /// For the holder of a standby: the bytes that it lacks, or `None` while it does not replicate.
    pub fn standby_lag(&self) -> Option<Option<u64>> {
        let is_following = matches!(self.role, Role::Primary(_)) && self.standby_role() == Some(StandbyRole::Standby);
        is_following.then(|| self.standby.follower.bytes_behind())
    }
}
