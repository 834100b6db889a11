//! Fenced failover for one primary and its replicas, as a step function.
//!
//! Each agent runs one [`Node`]: it feeds it [`Input`]s, and carries out the [`Action`]s that come back. The simulator
//! in this crate's tests runs the same code. docs/failover.md has the promises; the reasons are beside the code:
//!
//! - `permit`: until when a primary may take writes, and why nobody else can before then.
//! - `primary`, `handover`: keeping the eligible set, the fence, and stepping down with nothing lost.
//! - `replica`, `election`, `ballot`: following, voting, and whose data wins.
//! - `engine`, `lease`, `peers`: what a node knows of each.

mod ballot;
mod beacon;
mod broadcast;
mod election;
mod engine;
mod handover;
mod io;
mod lease;
mod peers;
mod permit;
mod primary;
mod replica;
mod status;
mod timing;
mod upkeep;

pub use beacon::{Ack, Beacon, Drain, Ending, EngineVersion, Stance, View};
pub use engine::{Data, Position};
pub use io::{Action, Answer, Call, Identity, Input, Lease, Mode, Options, Order, Sample};
pub use status::{Note, State, Status, StopCause, Waiting};
pub use timing::{Time, Timing};
pub use upkeep::LOADING_PATIENCE;

use self::{
    election::Election, engine::Engine, handover::Wish, lease::LeaseClient, peers::Peers, primary::Primary,
    replica::Replica, timing::ROUTING_SETTLE,
};
use crate::record::{Member, Record};

#[derive(Clone, Debug)]
pub struct Node {
    me: Identity,
    options: Options,
    role: Role,
    engine: Option<Engine>,
    /// The last run that ended. A sample of it may still be on its way.
    dead_run: String,
    lease: LeaseClient,
    peers: Peers,
    replica: Replica,
    /// What the kernel timer is set to.
    deadline: Option<Time>,
    own_ending: Option<Ending>,
    heard_ending: Option<Ending>,
    wish: Option<Wish>,
    forced: Option<u64>,
    vacant: Option<(u64, Vec<String>)>,
    leaving: Option<Leaving>,
    stamped: Option<(Time, Position)>,
    said: Option<Beacon>,
    broadcast_at: Time,
    next_beat: Time,
    stepped_at: Time,
    awake_since: Time,
    exited: bool,
}

#[derive(Clone, Debug)]
enum Role {
    Replica,
    Electing(Election),
    Preparing,
    Primary(Box<Primary>),
    Fencing { record: Record, kill_at: Time, nominee: Option<String> },
}

#[derive(Clone, Copy, Debug)]
struct Leaving {
    not_before: Time,
    by: Time,
}

impl Node {
    pub fn new(now: Time, me: Identity, options: Options) -> Self {
        Self {
            me,
            options,
            role: Role::Replica,
            engine: None,
            dead_run: String::new(),
            lease: LeaseClient::default(),
            peers: Peers::default(),
            replica: Replica::default(),
            deadline: None,
            own_ending: None,
            heard_ending: None,
            wish: None,
            forced: None,
            vacant: None,
            leaving: None,
            stamped: None,
            said: None,
            broadcast_at: now,
            next_beat: now,
            stepped_at: now,
            awake_since: now,
            exited: false,
        }
    }

    pub fn step(&mut self, now: Time, input: Input) -> Vec<Action> {
        let mut out = Vec::new();
        if self.exited {
            return out;
        }
        if now > self.next_beat + self.timing().fence {
            self.awake_since = now;
        }
        self.stepped_at = now;
        let is_tick = matches!(input, Input::Tick);
        let ack_due = self.take_in(now, input);
        self.replace_hung_engine(now, &mut out);
        self.play_role(now, &mut out);
        self.refresh_stamp(now, &mut out);
        self.read_lease(now, &mut out);

        let on_beat = now >= self.next_beat;
        if on_beat {
            self.next_beat = now + self.timing().beat();
        }
        let offset = self.engine.as_ref().map(|engine| engine.sample.offset);
        let draining = self.drain_target() > offset && matches!(self.role, Role::Replica);
        if on_beat || draining || (is_tick && self.is_joining(now)) {
            out.push(Action::Sample);
        }
        self.broadcast(now, on_beat, ack_due, &mut out);

        if self.may_exit(now) {
            self.exited = true;
            out.push(Action::Exit);
        }
        out
    }

    /// The newest record that this node knows.
    pub fn record(&self) -> Option<&Record> {
        self.lease.record()
    }

    /// Notes an input. Gives whether it was a heartbeat that is to be acknowledged.
    fn take_in(&mut self, now: Time, input: Input) -> bool {
        match input {
            Input::Tick => {}
            Input::Beacon(beacon) => return self.hear(now, &beacon),
            Input::Sample(sample) => match &mut self.engine {
                _ if sample.run == self.dead_run => {}
                Some(engine) if engine.sample.run == sample.run => engine.observe(now, sample),
                _ => self.engine = Some(Engine::new(now, sample)),
            },
            Input::EngineBusy => self.engine.iter_mut().for_each(|engine| engine.answered_at = now),
            Input::EngineExited => self.forget_engine(),
            Input::Answer(call, answer) => self.lease.answer(now, call, answer),
            Input::Options(options) => self.options = options,
            Input::Handover { epoch, to } => {
                if self.wish.as_ref().is_none_or(|wish| (wish.epoch, &wish.to) != (epoch, &to)) {
                    self.wish = Some(Wish { epoch, to, not_before: now + ROUTING_SETTLE });
                }
            }
            Input::Force { epoch } => self.forced = Some(epoch),
            Input::Vacant { counter, pods } => self.vacant = Some((counter, pods)),
            Input::Leave { by } => {
                // A stopping pod changes two Services, which takes kube-proxy two syncs.
                let not_before = now + (ROUTING_SETTLE * 2).min(by.saturating_sub(now) / 2);
                self.leaving = self.leaving.or(Some(Leaving { not_before, by }))
            }
        }
        false
    }

    fn hear(&mut self, now: Time, beacon: &Beacon) -> bool {
        if beacon.from.uid == self.me.uid || !self.peers.insert(now, beacon, self.timing()) {
            return false;
        }
        if let Some(view) = &beacon.view {
            self.lease.hear(now, view);
        }
        if beacon.ending.as_ref().zip(self.lease.record()).is_some_and(|(ending, record)| ending.ends(record)) {
            self.heard_ending = beacon.ending.clone();
        }
        if let Role::Primary(primary) = &mut self.role {
            primary.permit.acknowledge(now, beacon, &primary.record);
            return false;
        }
        self.hear_holder(now, beacon)
    }

    fn play_role(&mut self, now: Time, out: &mut Vec<Action>) {
        let Some(record) = self.lease.record().cloned() else { return };
        match std::mem::replace(&mut self.role, Role::Replica) {
            Role::Primary(primary) if primary.record.holder == Some(self.member()) => {
                self.serve(now, primary, &record, out)
            }
            Role::Primary(primary) => {
                self.arm(None, out);
                self.end_epoch(&primary.record, None);
            }
            role => self.role = role,
        }
        self.finish_fence(now, out);
        if matches!(self.role, Role::Primary(_) | Role::Fencing { .. }) {
            return;
        }
        let stopped = self.ending(&record).is_some();
        if record.holder == Some(self.member()) && !stopped {
            self.role = Role::Preparing;
            self.prepare(now, &record, out);
        } else if stopped || now >= self.patience_ends(&record) {
            let election = match std::mem::replace(&mut self.role, Role::Replica) {
                Role::Electing(election) if election.since >= self.lease.epoch_since => election,
                _ => {
                    out.push(Action::Note(Note::Electing { epoch: record.epoch, holder_stopped: stopped }));
                    Election::new(now)
                }
            };
            self.elect(now, election, &record, out);
        } else {
            (self.role, self.forced) = (Role::Replica, None);
            self.follow(now, &record, out);
        }
    }

    /// The proof, if there is one, that the record's holder has stopped for good.
    fn ending(&self, record: &Record) -> Option<Ending> {
        let said = self.own_ending.iter().chain(&self.heard_ending).find(|ending| ending.ends(record));
        // A pod runs one engine at a time.
        let outlived = record.holder.as_ref().filter(|holder| holder.uid == self.me.uid && **holder != self.member());
        said.cloned().or(outlived.map(|holder| Ending { epoch: record.epoch, run: holder.run.clone(), nominee: None }))
    }

    /// Whether the pod is leaving and has nothing more to wait for: no time, no other pod, or no cluster.
    fn must_exit(&self, now: Time) -> bool {
        self.leaving.is_some_and(|leaving| {
            let deleted = self.lease.gone_since.is_some_and(|since| now >= since + self.timing().silence());
            // After a scale-down, a replica that is still a member would take over without the last writes.
            let mut members = self.lease.record().into_iter().flat_map(Record::members);
            let alone = self.is_only_pod() && members.all(|member| member.pod == self.me.pod);
            now >= leaving.by || alone || deleted
        })
    }

    /// A leaving member stays until the record no longer counts on it.
    fn may_exit(&self, now: Time) -> bool {
        let released = !self.is_member() && self.leaving.is_some_and(|leaving| now >= leaving.not_before);
        !matches!(self.role, Role::Primary(_) | Role::Fencing { .. }) && (released || self.must_exit(now))
    }

    fn member(&self) -> Member {
        let run = self.engine.as_ref().map(|engine| engine.sample.run.clone()).unwrap_or_default();
        Member { pod: self.me.pod.clone(), uid: self.me.uid.clone(), run }
    }

    fn is_member(&self) -> bool {
        let me = self.member();
        self.lease.record().is_some_and(|record| record.members().any(|member| *member == me))
    }

    fn is_only_pod(&self) -> bool {
        self.options.pods == [self.me.pod.as_str()]
    }

    fn is_promoted(&self) -> bool {
        let mode = self.engine.as_ref().map(|engine| engine.sample.order.mode);
        matches!(mode, Some(Mode::Primary { .. } | Mode::Paused { .. }))
    }

    /// The fence time that this node would write.
    fn fence_ms(&self) -> u64 {
        self.options.fence.as_millis() as u64
    }

    /// All nodes go by the record's fence time, which changes only with a swap.
    fn timing(&self) -> Timing {
        let recorded = self.lease.record().map(|record| record.fence_ms).filter(|fence_ms| *fence_ms > 0);
        Timing::from_millis(recorded.unwrap_or(self.fence_ms()))
    }
}
