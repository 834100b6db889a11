//! Decides when a pod moves slots or cleans up after a move, and derives its report for the operator.

use std::time::Duration;

use super::{
    io::{GroupState, ShardAction, ShardEvent, ShardInput, ShardSample, Task},
    role::ClusterOp,
};
use crate::{
    failover::{ShardRequest, Time},
    record::PromotionReason,
    shards::{
        Claim, ClusterView, Direction, FailoverMode, Freshness, NodeReport, Ownership, ShardCommand, SlotMigration,
        Slots, Transfer,
    },
    standby::StandbyRole,
};

const READ_INTERVAL: Duration = Duration::from_millis(200);
const BACKOFF: Duration = Duration::from_secs(3);
/// A failure is reported only for this long, since this pod may never run the move that would clear it.
const REPORT_FAILURE_FOR: Duration = Duration::from_secs(30);
/// A new primary looks for leftover keys only after this, when its clients have caught up.
const PURGE_DELAY: Duration = Duration::from_secs(1);
/// The engine starts over if it is asked again, and a failed handover leaves the primary paused for 10 s.
const HANDOVER_TIME: Duration = Duration::from_secs(12);
/// A replica's data counts as fresh for this long after its link went down.
const FRESH_FOR: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, Default)]
pub struct ShardMachine {
    shards: Option<u32>,
    group: GroupState,
    node: Option<NodeReport>,
    linked_at: Option<Time>,
    /// In a standby, those that the engine serves to readers.
    placeholder_slots: Slots,
    task: Option<Task>,
    failure: Option<(String, Time)>,
    purge_due: Option<Time>,
    /// Keys of a move may be left, which a backup must not contain.
    has_moved: bool,
    /// When the target's Lease may be read again. `None` while a read is under way.
    next_read: Option<Time>,
    /// The operator has told this pod to follow a primary whose agent is of version 1.
    follows_older: bool,
    handover_until: Option<Time>,
    terminating: bool,
}

impl ShardMachine {
    pub fn new(shards: Option<u32>) -> Self {
        Self { shards, next_read: Some(Time::ZERO), ..Self::default() }
    }

    pub fn step(&mut self, now: Time, input: ShardInput) -> Vec<ShardAction> {
        let (mut out, was_moving) = (Vec::new(), self.is_moving());
        match input {
            ShardInput::Shards(shards) => self.shards = shards,
            ShardInput::Group(group) => {
                if group.epoch != self.group.epoch {
                    self.purge_due = group.epoch.map(|_| now + PURGE_DELAY);
                    out.extend(self.task.as_ref().map(|_| ShardAction::Stop));
                }
                self.group = group;
            }
            ShardInput::Sample(sample) => self.observe(now, *sample, &mut out),
            ShardInput::NoEngine => (self.node, self.linked_at, self.follows_older) = (None, None, false),
            ShardInput::Command(command) => self.obey(now, command, &mut out),
            ShardInput::ImportRequested(migration) => {
                if self.may_move(&migration, &migration.to) {
                    self.start(Task::Import(migration), &mut out);
                }
            }
            ShardInput::TaskFinished(result) => self.finish_task(now, result, &mut out),
            ShardInput::TargetRead(target) => {
                self.next_read = Some(now + READ_INTERVAL);
                let own = self.interrupted().filter(|own| own.target().is_some());
                let settled = own.and_then(|own| Some((own, own.settled_by(&target?)?)));
                // In a standby, the target is yet to be given the slots, and no reader may see their keys being deleted.
                let is_done = |own: &Ownership, settled: &Ownership| {
                    settled.slots != own.slots && self.placeholder_slots.without(&settled.slots).is_empty()
                };
                if let Some((own, settled)) = settled.filter(|(own, it)| !self.is_copy() || is_done(own, it)) {
                    out.push(ShardAction::Log(ShardEvent::Settled { kept: settled.slots == own.slots }));
                    self.record(settled, &mut out);
                }
            }
            ShardInput::Terminate => {
                self.terminating = true;
                out.extend(self.task.as_ref().map(|_| ShardAction::Stop));
            }
        }
        self.clean_up(now, &mut out);
        if self.is_moving() != was_moving {
            out.insert(0, ShardAction::Request(ShardRequest::Moving(!was_moving)));
        }
        let awaits_purge = self.has_moved && self.group.epoch.is_some() && self.owns_its_data();
        let migrating = self.is_moving() || self.has_transfer() || awaits_purge;
        let error = self.failure.as_ref().filter(|(_, at)| now < *at + REPORT_FAILURE_FOR).map(|(error, _)| error);
        if let Some(node) = &mut self.node {
            (node.migrating, node.migration_error) = (migrating, error.cloned());
        }
        out
    }

    /// `None` until the engine has loaded its data.
    pub fn node(&self) -> Option<&NodeReport> {
        self.node.as_ref()
    }

    /// What the engine claims whenever it is the primary.
    pub fn claim(&self) -> Claim {
        self.group.ownership.as_ref().map(|ownership| ownership.claim(self.is_moving())).unwrap_or_default()
    }

    fn is_moving(&self) -> bool {
        matches!(self.task, Some(Task::Export(_) | Task::Import(_)))
    }

    fn has_transfer(&self) -> bool {
        self.group.ownership.as_ref().is_some_and(|it| it.transfer.is_some())
    }

    /// The ownership, if this pod is the primary and it has a transfer that no task is running.
    fn interrupted(&self) -> Option<&Ownership> {
        self.group
            .ownership
            .as_ref()
            .filter(|_| self.group.epoch.is_some() && self.has_transfer() && self.task.is_none())
    }

    fn is_idle_primary(&self) -> bool {
        self.group.epoch.is_some() && self.task.is_none() && !self.has_transfer() && !self.terminating
    }

    fn is_copy(&self) -> bool {
        self.group.standby.as_ref().is_some_and(|standby| standby.role.is_copy())
    }

    /// Moves and purges change keys, which only a source does.
    fn may_start_task(&self) -> bool {
        self.is_idle_primary() && self.owns_its_data()
    }

    /// A standby's keys change only with its source's, and those of a diverged shard not at all.
    fn owns_its_data(&self) -> bool {
        self.group.standby.as_ref().is_none_or(|standby| standby.role == StandbyRole::Source)
    }

    /// `id` is the node that this one has to be.
    fn may_move(&self, migration: &SlotMigration, id: &str) -> bool {
        self.may_start_task()
            && self.shards == Some(migration.shards)
            && self.node().is_some_and(|node| node.id() == id)
    }

    fn start(&mut self, task: Task, out: &mut Vec<ShardAction>) {
        out.push(ShardAction::Start(self.task.insert(task).clone()));
    }

    fn record(&self, ownership: Ownership, out: &mut Vec<ShardAction>) {
        out.extend(self.group.epoch.map(|epoch| ShardAction::Request(ShardRequest::Record { epoch, ownership })));
    }

    fn finish_task(&mut self, now: Time, result: Result<(), String>, out: &mut Vec<ShardAction>) {
        match self.task.take() {
            Some(Task::Purge) if result.is_ok() => (self.purge_due, self.has_moved) = (None, false),
            Some(Task::Purge) => self.purge_due = Some(now + BACKOFF),
            Some(Task::Import(_)) if result.is_ok() => {}
            _ => (self.purge_due, self.has_moved, self.failure) = (Some(now), true, None),
        }
        if let Err(error) = result {
            out.push(ShardAction::Log(ShardEvent::TaskFailed(error.clone())));
            self.failure = Some((error, now));
        }
    }

    fn clean_up(&mut self, now: Time, out: &mut Vec<ShardAction>) {
        match self.interrupted().map(|own| (own.target(), own.closed())) {
            Some((Some(target), _)) => {
                self.has_moved = true;
                out.extend(self.next_read.take_if(|due| now >= *due).map(|_| ShardAction::ReadTarget(target)));
            }
            // The target keeps what it has committed to. Its source can commit nothing more.
            Some((None, closed)) => self.record(closed, out),
            None if self.may_start_task()
                && self.purge_due.is_some_and(|due| now >= due)
                && self.knows_all_owners() =>
            {
                self.start(Task::Purge, out)
            }
            None => {}
        }
    }

    /// A purge needs an owner for each slot. It can hear of an open slot's owner only once it has closed that slot.
    fn knows_all_owners(&self) -> bool {
        self.node().zip(self.group.ownership.as_ref()).is_some_and(|(node, own)| {
            Slots::union([&node.view.slots_of_peers(), &node.view.left_open(), &own.slots]) == Slots::all()
        })
    }

    fn obey(&mut self, now: Time, command: ShardCommand, out: &mut Vec<ShardAction>) {
        let Some(node) = &self.node else { return };
        let (view, own) = (&node.view, self.group.ownership.clone().unwrap_or_default());
        let logged = ShardAction::Log(ShardEvent::Command(command.clone()));
        match command {
            ShardCommand::Forget(ids) => {
                let dead = ids.into_iter().filter(|id| *id != view.me.id && view.find(id).is_some());
                let operations = Vec::from_iter(dead.map(ClusterOp::Forget));
                if !operations.is_empty() {
                    out.extend([logged, ShardAction::Apply(operations)]);
                }
            }
            // A standby's engines hear nothing new about slots.
            ShardCommand::AddSlots(slots)
                if self.is_idle_primary() && (self.is_copy() || slots.within(&view.assigned()).is_empty()) =>
            {
                out.push(logged);
                self.record(own.with_slots(&slots), out);
            }
            ShardCommand::GiveSlots { slots, to }
                if self.is_idle_primary() && self.is_copy() && slots.without(&own.slots).is_empty() =>
            {
                out.push(logged);
                self.record(own.with_transfer(Transfer { slots, direction: Direction::To(to) }), out);
            }
            ShardCommand::Migrate(migration) => {
                let is_backing_off = self.failure.as_ref().is_some_and(|(_, at)| now < *at + BACKOFF);
                let is_owner = migration.slots.without(&own.slots).is_empty();
                if self.may_move(&migration, &migration.from) && is_owner && !is_backing_off {
                    out.push(logged);
                    self.start(Task::Export(migration), out);
                }
            }
            ShardCommand::Replicate(id) if !self.group.has_holder => {
                self.follows_older = true;
                out.extend(follow_older(view, &id));
            }
            // A handover needs a running primary. A takeover from a running primary would lose writes.
            ShardCommand::Failover { of, mode } if self.follows_older && node.follows(&of) => {
                let is_handover = mode == FailoverMode::Handover;
                if node.linked == is_handover && !(is_handover && self.handover_until > Some(now)) {
                    self.handover_until = is_handover.then_some(now + HANDOVER_TIME);
                    out.extend([logged, ShardAction::Apply(vec![ClusterOp::Failover(mode)])]);
                }
            }
            // This agent introduces its engine to the others by itself.
            _ => {}
        }
    }

    fn observe(&mut self, now: Time, sample: ShardSample, out: &mut Vec<ShardAction>) {
        let ShardSample { view, cluster_ok, ports_open, method, link_up, offset, has_keys, memory } = sample;
        self.follows_older &= !self.group.has_holder;
        match &view.me.follows {
            _ if !self.follows_older || !ports_open => {}
            Some(primary) => out.extend(follow_older(&view, primary)),
            None => {
                let was_asked = self.handover_until > Some(now);
                let reason = if was_asked { PromotionReason::Handover } else { PromotionReason::Silence };
                out.push(ShardAction::Request(ShardRequest::Adopt(reason)));
            }
        }
        let (linked, is_primary) = (view.is_linked(link_up), view.me.follows.is_none());
        self.linked_at = (linked || is_primary).then_some(now).or(self.linked_at);
        let data = match self.linked_at {
            Some(at) if now < at + FRESH_FOR => Freshness::Fresh,
            None if !has_keys => Freshness::None,
            _ => Freshness::Stale,
        };
        self.placeholder_slots = view.placeholder.as_ref().map(|node| node.slots.clone()).unwrap_or_default();
        let last_memory = self.node.as_ref().map(|node| node.memory).unwrap_or_default();
        self.node = Some(NodeReport {
            view: ClusterView { placeholder: None, other_shards: None, unmet: Vec::new(), ..view },
            serving: ports_open,
            offset: if linked || is_primary { 0 } else { offset },
            memory: if is_primary { memory.damped(last_memory) } else { Default::default() },
            cluster_ok,
            data,
            linked,
            method,
            ..NodeReport::default()
        });
    }
}

fn follow_older(view: &ClusterView, id: &str) -> Option<ShardAction> {
    let primary = view.find(id).filter(|node| node.follows.is_none())?;
    // Gossip takes the slots from a primary before it shows who has replaced it.
    let slots = Some(primary.slots.clone()).filter(|slots: &Slots| primary.reachable || !slots.is_empty())?;
    let ownership = Ownership { slots, ..Ownership::default() };
    Some(ShardAction::Request(ShardRequest::FollowOlder { address: primary.address?, ownership }))
}
