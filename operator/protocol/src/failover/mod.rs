//! Fenced failover for one primary and its replicas, as a step function.
//!
//! Each agent runs one [`FailoverMachine`]. It feeds it [`FailoverInput`]s, and carries out the [`FailoverAction`]s
//! that come back. The simulator in this crate's tests runs the same code. docs/failover.md states the guarantees.
//!
//! Terms:
//!
//! - A *node* is an agent with its engine. The *holder* is the node that the Lease's record names as primary.
//! - A *swap* is a compare-and-swap of that record. To *claim* the Lease is to swap oneself in as the holder.
//! - An *eligible* replica is one that the record lists as in sync.
//! - The *permit* is the time until which the primary may take writes. To *fence* is to stop it from taking any.
//! - *T* is the fence time: the longest that a permit lasts without being renewed.
//!
//! Modules:
//!
//! - `write_permit`: when the permit ends, and why no other node can take writes before then.
//! - `primary`, `handover`: updating the eligible replicas, suspending writes, and stepping down without losing one.
//! - `fence`, `discard`, `local_copy`: stopping writes, and never destroying the last copy of the data.
//! - `gating`: which replicas a write must reach before the gate acknowledges it.
//! - `replica`, `election`, `candidates`: following the holder, voting, and whose data wins.
//! - `shard`: what differs if the group is a shard, and its engines are in cluster mode.
//! - `standby`: what differs if the cache has a peer in another Kubernetes cluster.
//! - `engine`, `lease`, `peers`, `stalls`: what a node knows about each.
//! - `heartbeat`, `broadcast`: the message between nodes, and when it is sent.

mod broadcast;
mod candidates;
mod discard;
mod election;
mod engine;
mod fence;
mod gating;
mod handover;
mod heartbeat;
mod io;
mod lease;
mod local_copy;
mod peers;
mod periodic;
mod primary;
mod replica;
mod shard;
mod stalls;
mod standby;
mod status;
mod timing;
mod write_permit;

pub use discard::LOADING_HANG_FACTOR;
pub use engine::{Dataset, Position};
pub use heartbeat::{Ack, AnnouncedRole, EngineVersion, HandoverTarget, Heartbeat, LeaseView, StopNotice};
pub use io::{
    AgentIdentity, EngineMode, EngineSample, FailoverAction, FailoverConfig, FailoverInput, LeaseRequest,
    LeaseResponse, LocalCopy, ModeRequest, SavedVote, VersionedRecord,
};
pub use shard::ShardRequest;
pub use standby::StandbyDuties;
pub use status::{AgentState, AgentStatus, ElectionWait, FailoverEvent, StopCause};
pub use timing::{KUBE_PROXY_DELAY, PAUSE_TIME, SPARE_POD_WAIT, Time, Timing};

use self::{
    election::Election, engine::EngineTracker, gating::GateTracker, handover::HandoverRequest, lease::LeaseTracker,
    peers::PeerHeartbeats, primary::PrimaryRole, replica::ReplicaRole, shard::ShardTracker, stalls::StallHistory,
    standby::StandbyTracker,
};
use crate::record::{LeaseRecord, Member};

#[derive(Clone, Debug)]
pub struct FailoverMachine {
    me: AgentIdentity,
    config: FailoverConfig,
    role: Role,
    engine: Option<EngineTracker>,
    /// The run ID of the last engine that exited. A sample of it may still arrive.
    dead_run_id: String,
    /// The last engine exited because it could not load the files on the volume.
    load_failed: bool,
    /// When an engine of the group last crashed, as far as this node knows.
    last_crash: Option<Time>,
    /// The UIDs of the members whose containers have crashed, and that have not been heard since.
    crashed_peers: Vec<String>,
    lease: LeaseTracker,
    peers: PeerHeartbeats,
    replica: ReplicaRole,
    /// What the kernel timer is set to.
    fence_deadline: Option<Time>,
    gate: GateTracker,
    shard: ShardTracker,
    standby: StandbyTracker,
    own_stop_notice: Option<StopNotice>,
    heard_stop_notice: Option<StopNotice>,
    handover_request: Option<HandoverRequest>,
    forced_epoch: Option<u64>,
    vacant: Option<(u64, Vec<String>)>,
    termination: Option<Termination>,
    saved_position: Option<(Time, Position)>,
    /// One that was saved long enough ago to be on the disk.
    flushed_position: Option<Position>,
    last_sent: Option<Heartbeat>,
    last_broadcast: Time,
    next_heartbeat: Time,
    stepped_at: Time,
    stalls: StallHistory,
    exited: bool,
}

#[derive(Clone, Debug)]
enum Role {
    Replica,
    Electing(Election),
    Preparing,
    Primary(Box<PrimaryRole>),
    Fencing { record: Box<LeaseRecord>, permit_end: Time, successor: Option<String> },
}

#[derive(Clone, Copy, Debug)]
struct Termination {
    started: Time,
    not_before: Time,
    deadline: Time,
}

impl FailoverMachine {
    pub fn new(now: Time, me: AgentIdentity, config: FailoverConfig) -> Self {
        Self {
            replica: ReplicaRole { vote: me.saved_vote.counter, ..ReplicaRole::default() },
            shard: ShardTracker { ownership: me.saved_ownership.clone(), ..ShardTracker::default() },
            me,
            config,
            role: Role::Replica,
            engine: None,
            dead_run_id: String::new(),
            load_failed: false,
            last_crash: None,
            crashed_peers: Vec::new(),
            lease: LeaseTracker::default(),
            peers: PeerHeartbeats::default(),
            fence_deadline: None,
            gate: GateTracker::default(),
            standby: StandbyTracker::default(),
            own_stop_notice: None,
            heard_stop_notice: None,
            handover_request: None,
            forced_epoch: None,
            vacant: None,
            termination: None,
            saved_position: None,
            flushed_position: None,
            last_sent: None,
            last_broadcast: now,
            next_heartbeat: now,
            stepped_at: now,
            stalls: StallHistory::default(),
            exited: false,
        }
    }

    pub fn step(&mut self, now: Time, input: FailoverInput) -> Vec<FailoverAction> {
        let mut out = Vec::new();
        if self.exited {
            return out;
        }
        self.stalls.observe(now, self.next_heartbeat, self.timing().stall(self.me.gated));
        self.stepped_at = now;
        let is_tick = matches!(input, FailoverInput::Tick);
        let ack_due = self.record_input(now, input, &mut out);
        self.update_standby(now);
        self.step_role(now, &mut out);
        out.splice(..0, self.enforce_fence(now));
        self.discard_if_superseded(now, &mut out);
        self.update_local_copy(now, &mut out);
        out.splice(..0, self.update_gate(now));
        self.save_position_if_due(now, &mut out);
        self.read_lease(now, &mut out);

        let heartbeat_due = now >= self.next_heartbeat;
        if heartbeat_due {
            self.next_heartbeat = now + self.timing().heartbeat_interval();
        }
        let offset = self.engine.as_ref().map(|engine| engine.sample.offset);
        let catching_up = self.handover_offset() > offset && matches!(self.role, Role::Replica);
        if heartbeat_due || catching_up || (is_tick && (self.is_joining(now) || matches!(self.role, Role::Preparing))) {
            out.push(FailoverAction::Sample);
        }
        self.broadcast(now, heartbeat_due, ack_due, &mut out);

        if self.may_exit(now) {
            self.exited = true;
            out.push(FailoverAction::Exit);
        }
        out
    }

    /// The newest record that this node knows.
    pub fn record(&self) -> Option<&LeaseRecord> {
        self.lease.record()
    }

    /// Stores an input. Returns whether it was a heartbeat that must be acknowledged.
    fn record_input(&mut self, now: Time, input: FailoverInput, out: &mut Vec<FailoverAction>) -> bool {
        match input {
            FailoverInput::Tick => {}
            FailoverInput::Heartbeat(heartbeat) => return self.receive_heartbeat(now, &heartbeat),
            FailoverInput::PeerDisconnected(uid) => self.detect_container_crash(now, uid),
            FailoverInput::Sample(sample) => {
                self.record_sampled_ownership();
                match &mut self.engine {
                    _ if sample.run_id == self.dead_run_id => {}
                    Some(engine) if engine.sample.run_id == sample.run_id => engine.observe(now, sample),
                    _ => (self.engine, self.load_failed) = (Some(EngineTracker::new(now, sample)), false),
                }
            }
            FailoverInput::EngineBusy => self.engine.iter_mut().for_each(|engine| engine.answered_at = now),
            FailoverInput::EngineExited => {
                self.last_crash = self.engine.as_ref().map(|_| now).or(self.last_crash);
                self.forget_engine();
            }
            FailoverInput::LoadFailed => self.load_failed = true,
            FailoverInput::FenceTimerExpired => self.record_timer_expiry(out),
            FailoverInput::Gate(event) => self.record_gate_event(now, event, out),
            FailoverInput::Shard(request) => self.record_shard_request(request),
            FailoverInput::PeerAnswer(answer) => self.record_peer_answer(now, answer),
            FailoverInput::LeaseResponse(request, response) => self.lease.record_response(now, request, response),
            FailoverInput::Config(config) => self.config = config,
            FailoverInput::Handover { epoch, to } => {
                if self.handover_request.as_ref().is_none_or(|request| (request.epoch, &request.to) != (epoch, &to)) {
                    self.handover_request = Some(HandoverRequest { epoch, to, not_before: now + KUBE_PROXY_DELAY });
                }
            }
            FailoverInput::Force { epoch, position } => {
                if position == self.status(now).position {
                    self.forced_epoch = Some(epoch);
                }
            }
            FailoverInput::Vacant { counter, pods } => {
                // The operator sees another record, perhaps of a recreated Lease. Find that out before an election.
                if self.record().is_some_and(|record| record.counter != counter) {
                    out.push(FailoverAction::ReadLease(LeaseRequest {
                        started: now,
                        is_swap: false,
                        timeout: self.config.fence,
                    }));
                }
                self.vacant = Some((counter, pods));
            }
            FailoverInput::Terminate { deadline } => {
                // A terminating pod changes two Services, which takes kube-proxy two syncs.
                let not_before = now + (KUBE_PROXY_DELAY * 2).min(deadline.saturating_sub(now) / 2);
                self.termination = self.termination.or(Some(Termination { started: now, not_before, deadline }))
            }
        }
        false
    }

    fn receive_heartbeat(&mut self, now: Time, heartbeat: &Heartbeat) -> bool {
        self.detect_peer_crash(now, heartbeat);
        if heartbeat.from.uid == self.me.uid || !self.peers.insert(now, heartbeat, self.timing()) {
            return false;
        }
        if let Some(view) = &heartbeat.lease {
            self.lease.merge_peer_view(now, view);
        }
        if heartbeat
            .stop_notice
            .as_ref()
            .zip(self.lease.record())
            .is_some_and(|(notice, record)| notice.applies_to(record))
        {
            self.heard_stop_notice = heartbeat.stop_notice.clone();
        }
        if let Role::Primary(primary) = &mut self.role {
            primary.permit.acknowledge(now, heartbeat, &primary.record);
            return false;
        }
        self.acknowledge_holder(now, heartbeat)
    }

    fn step_role(&mut self, now: Time, out: &mut Vec<FailoverAction>) {
        let Some(record) = self.lease.record().cloned() else { return };
        self.learn_ownership(&record);
        match std::mem::replace(&mut self.role, Role::Replica) {
            Role::Primary(primary) if primary.record.holder == Some(self.member()) => {
                self.step_primary(now, primary, &record, out)
            }
            Role::Primary(primary) => self.end_epoch(&primary.record, None),
            role => self.role = role,
        }
        self.finish_stepping_down();
        if matches!(self.role, Role::Primary(_) | Role::Fencing { .. }) || self.follow_older_primary(now, out) {
            return;
        }
        let stopped = self.stop_notice(&record).is_some();
        if record.holder == Some(self.member()) && !stopped {
            self.role = Role::Preparing;
            self.step_preparing(now, &record, out);
        } else if stopped || now >= self.election_due(&record) {
            let election = match std::mem::replace(&mut self.role, Role::Replica) {
                Role::Electing(election) if election.since >= self.lease.epoch_since => election,
                _ => {
                    out.push(FailoverAction::Log(FailoverEvent::Electing {
                        epoch: record.epoch,
                        holder_stopped: stopped,
                    }));
                    // Behind a gate, the timeout is shorter than the time for which a heartbeat counts.
                    let silent = record.holder.iter().filter(|_| !stopped && record.is_synchronous());
                    let timing = self.timing();
                    silent.for_each(|holder| self.peers.expire(&holder.uid, now, timing));
                    Election::new(now)
                }
            };
            self.step_election(now, election, &record, out);
        } else {
            (self.role, self.forced_epoch) = (Role::Replica, None);
            self.step_replica(now, &record, out);
        }
    }

    /// The proof, if there is one, that the record's holder has stopped taking writes for good.
    fn stop_notice(&self, record: &LeaseRecord) -> Option<StopNotice> {
        let sent = self.own_stop_notice.iter().chain(&self.heard_stop_notice).find(|notice| notice.applies_to(record));
        // A pod runs one engine at a time, so if the holder is an earlier engine of this pod, it has stopped.
        let outlived = record.holder.as_ref().filter(|holder| holder.uid == self.me.uid && **holder != self.member());
        sent.cloned().or(outlived.map(|holder| StopNotice {
            epoch: record.epoch,
            run_id: holder.run_id.clone(),
            successor: None,
        }))
    }

    /// Whether a terminating pod should stop waiting: its time is up, it is the only pod, or the Lease is deleted.
    fn must_exit(&self, now: Time) -> bool {
        self.termination.is_some_and(|termination| {
            let deleted = self.lease.gone_since.is_some_and(|since| now >= since + self.timing().replica_timeout());
            // After a scale-down, a replica that is still a member would take over without the last writes.
            let mut members = self.lease.record().into_iter().flat_map(LeaseRecord::members);
            let alone = self.is_only_pod() && members.all(|member| member.pod == self.me.pod);
            let has_only_copy = !self.me.has_volume && self.engine.as_ref().is_some_and(|it| it.sample.has_keys);
            let awaits_spare_pod = has_only_copy && now < termination.started + SPARE_POD_WAIT;
            now >= termination.deadline || (alone && !awaits_spare_pod) || deleted
        })
    }

    /// A terminating member stays until the record no longer lists it.
    fn may_exit(&self, now: Time) -> bool {
        let released = !self.is_member() && self.termination.is_some_and(|termination| now >= termination.not_before);
        let released = released && !self.gate.expects_clients(now);
        !matches!(self.role, Role::Primary(_) | Role::Fencing { .. }) && (released || self.must_exit(now))
    }

    fn member(&self) -> Member {
        let run = self.engine.as_ref().map(|engine| engine.sample.run_id.clone()).unwrap_or_default();
        Member { pod: self.me.pod.clone(), uid: self.me.uid.clone(), run_id: run }
    }

    fn is_member(&self) -> bool {
        let me = self.member();
        self.lease.record().is_some_and(|record| record.members().any(|member| *member == me))
    }

    fn is_only_pod(&self) -> bool {
        self.config.pods == [self.me.pod.as_str()]
    }

    fn is_promoted(&self, primary: &PrimaryRole) -> bool {
        let mode = self.engine.as_ref().map(|engine| engine.sample.request.mode);
        matches!(mode, Some(EngineMode::Primary { epoch } | EngineMode::Paused { epoch }) if epoch == primary.record.epoch)
    }

    /// The fence time from this node's settings, which it writes into the record.
    fn fence_ms(&self) -> u64 {
        self.config.fence.as_millis() as u64
    }

    /// All nodes use the fence time in the record, so that they agree on it.
    fn timing(&self) -> Timing {
        let recorded = self.lease.record().map(|record| record.fence_ms).filter(|fence_ms| *fence_ms > 0);
        Timing::from_millis(recorded.unwrap_or(self.fence_ms()))
    }
}
