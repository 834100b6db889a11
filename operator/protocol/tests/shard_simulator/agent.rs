//! The agent around a real [`ShardMachine`]. It gives its engine the role that the Lease names, with the real plans.

use std::{
    net::{IpAddr, Ipv4Addr},
    time::Duration,
};

use larder_protocol::{
    failover::ShardRequest,
    record::{LeaseRecord, Member},
    shards::{
        ClusterView, FailoverMode, MigrationMethod, Ownership, Slots,
        agent::{
            ClusterOp, GroupState, ShardAction, ShardEvent, ShardInput, ShardMachine, ShardSample, is_demoted,
            plan_follow, plan_promotion,
        },
    },
};

use crate::{
    engine::Engine,
    tasks::RunningTask,
    world::{Guard, PODS, World},
};

/// The pods 2N and 2N + 1 are shard N.
#[derive(Default)]
pub struct Pod {
    pub name: String,
    pub engine: Engine,
    pub machine: ShardMachine,
    /// As it was last read.
    pub lease: LeaseRecord,
    /// The epoch in which its engine was last promoted, and the slots that it was last given.
    promoted_in: Option<u64>,
    granted: Slots,
    pub task: Option<RunningTask>,
    /// Its last export ran to its end.
    pub has_exported: bool,
    pub cut_until: Duration,
    /// Only its gossip is held up.
    pub deaf_until: Duration,
}

pub fn address(pod: usize) -> IpAddr {
    Ipv4Addr::new(10, 0, 0, pod as u8).into()
}

impl Pod {
    fn member(&self) -> Member {
        Member { pod: self.name.clone(), uid: self.name.clone(), run_id: self.engine.id().into() }
    }

    pub fn believes_it_holds(&self) -> bool {
        self.lease.holder == Some(self.member())
    }

    pub fn is_established(&self) -> bool {
        self.believes_it_holds() && self.promoted_in == Some(self.lease.epoch)
    }

    pub fn ownership(&self) -> Ownership {
        self.lease.ownership.clone().unwrap_or_default()
    }
}

impl World {
    pub fn new_pod(&mut self, pod: usize) -> Pod {
        let id = format!("{:02}.{}", self.rng.between(0, 99), self.new_id());
        let (name, engine) = (format!("{}-{}", pod / 2, pod % 2), Engine::start(id, address(pod)));
        Pod { name, engine, machine: ShardMachine::new(None), ..Pod::default() }
    }

    pub fn holds_lease(&self, pod: usize) -> bool {
        !self.is_cut_off(pod) && self.leases[pod / 2].holder == Some(self.pods[pod].member())
    }

    pub fn method(&self) -> MigrationMethod {
        if self.is_atomic { MigrationMethod::Export } else { MigrationMethod::KeyByKey }
    }

    pub fn give_lease_to(&mut self, pod: usize) {
        let lease = &mut self.leases[pod / 2];
        (lease.holder, lease.eligible) = (Some(self.pods[pod].member()), Vec::new());
        (lease.epoch, self.pods[pod].engine.gives) = (lease.epoch + 1, None);
        let own = lease.ownership.clone().unwrap_or_default();
        if own.target().is_none() && own.transfer.is_some_and(|it| it.slots.without(&own.slots).is_empty()) {
            self.count("a target failed over after it had committed");
        }
        self.trace(pod, || "takes the Lease".into());
    }

    /// What the failover protocol would write into the Lease.
    fn update_members(&mut self, pod: usize) {
        let (lease, other) = (&self.leases[pod / 2], pod ^ 1);
        let is_up = |member: &Member| self.pod_with_id(&member.run_id).is_some_and(|it| !self.is_cut_off(it));
        if lease.eligible.contains(&self.pods[pod].member()) && !lease.holder.as_ref().is_some_and(is_up) {
            self.give_lease_to(pod);
        } else if self.holds_lease(pod) && self.pods[pod].is_established() {
            if !lease.eligible.iter().all(is_up) {
                self.leases[pod / 2].eligible.clear();
            } else if self.replicate(other) == Some(pod) {
                self.leases[pod / 2].eligible = vec![self.pods[other].member()];
            }
        }
    }

    pub fn run_agent(&mut self, pod: usize) {
        if !self.is_cut_off(pod) {
            self.update_members(pod);
            self.read_lease(pod);
            self.tell(pod, ShardInput::Shards(Some(self.wanted)));
        }
        self.update_view(pod);
        self.drop_failed_import(pod);
        if self.pods[pod].believes_it_holds() {
            self.promote(pod)
        } else {
            self.follow(pod)
        }
        self.tell_group(pod);
        let (engine, link_up) = (&self.pods[pod].engine, self.source_of(pod).is_some());
        let (view, method) = (engine.describe(), self.method());
        let sample =
            ShardSample { view, method, link_up, cluster_ok: true, ports_open: true, ..ShardSample::default() };
        self.tell(pod, ShardInput::Sample(Box::new(sample)));
    }

    fn read_lease(&mut self, pod: usize) {
        self.pods[pod].lease = self.leases[pod / 2].clone();
        self.tell_group(pod);
    }

    fn tell_group(&mut self, pod: usize) {
        let it = &self.pods[pod];
        let replicas = it.lease.eligible.iter().map(|_| address(pod ^ 1)).collect();
        let (epoch, ownership) = (it.promoted_in.filter(|_| it.is_established()), it.lease.ownership.clone());
        self.tell(pod, ShardInput::Group(GroupState { epoch, has_holder: true, ownership, replicas, standby: None }));
    }

    /// The engine notices which nodes answer, and the agent introduces it to those that it does not know.
    fn update_view(&mut self, pod: usize) {
        for index in 0..self.pods[pod].engine.view.peers.len() {
            let peer = self.pod_with_id(&self.pods[pod].engine.view.peers[index].id);
            self.pods[pod].engine.view.peers[index].reachable = peer.is_some_and(|peer| self.hears(pod, peer));
        }
        for other in 0..PODS {
            if self.pods[pod].engine.view.find(self.pods[other].engine.id()).is_none() && self.rng.percent(30) {
                self.meet(pod, other);
            }
        }
    }

    pub fn meet(&mut self, pod: usize, other: usize) {
        for (from, to) in [(pod, other), (other, pod)] {
            if self.hears(from, to) {
                let node = self.pods[from].engine.view.me.clone();
                self.pods[to].engine.learn_of(&node);
                self.gossip(from, to);
            }
        }
    }

    pub fn apply(&mut self, pod: usize, operations: &[ClusterOp]) {
        operations.iter().for_each(|operation| self.pods[pod].engine.apply(operation));
        if !matches!(operations, [] | [ClusterOp::Meet(_)]) {
            self.trace(pod, || format!("{operations:?}"));
        }
    }

    fn reach(&mut self, pod: usize, plan: impl Fn(&ClusterView) -> Vec<ClusterOp>) {
        for _ in 0..5 {
            let operations = plan(&self.pods[pod].engine.view);
            self.apply(pod, &operations);
        }
    }

    fn promote(&mut self, pod: usize) {
        let it = &self.pods[pod];
        let (epoch, mut claim) = (it.lease.epoch, it.machine.claim());
        if !self.has(Guard::SourceRecord) && it.task.is_none() {
            claim.required = it.ownership().slots;
        }
        if it.is_established() && is_demoted(&it.engine.view, &it.granted, &claim) {
            if !self.holds_lease(pod) || !self.has(Guard::PromotionAgain) {
                return;
            }
            self.count("a primary was demoted by gossip, and promoted again");
        }
        if !self.has(Guard::SlotsFromLease) && epoch > 1 && !self.pods[pod].is_established() {
            self.apply(pod, &[ClusterOp::Failover(FailoverMode::Takeover)]);
        } else {
            self.reach(pod, |view| plan_promotion(view, &claim));
        }
        let it = &mut self.pods[pod];
        (it.promoted_in, it.granted) = (Some(epoch), claim.required);
        (it.engine.accepts, it.engine.gives, it.engine.is_fenced) = (Some(epoch), None, false);
    }

    fn follow(&mut self, pod: usize) {
        let it = &mut self.pods[pod];
        (it.engine.accepts, it.engine.gives) = (None, Some(it.lease.epoch));
        // An agent follows only a holder whose heartbeats it gets.
        let holder = self.pods[pod].lease.holder.as_ref().and_then(|holder| self.pod_with_id(&holder.run_id));
        if let Some(holder) = holder.filter(|holder| self.connects(pod, *holder)) {
            self.reach(pod, |view| plan_follow(view, address(holder), false));
        }
        self.pods[pod].engine.is_fenced = self.pods[pod].engine.is_primary();
    }

    /// Returns whether the Lease has it now.
    pub fn record(&mut self, pod: usize, ownership: Ownership) -> bool {
        let is_written = self.holds_lease(pod);
        if is_written {
            self.trace(pod, || format!("records [{}] {:?}", ownership.slots, ownership.transfer));
            self.leases[pod / 2].ownership = Some(ownership);
            self.read_lease(pod);
        }
        is_written
    }

    pub fn tell(&mut self, pod: usize, input: ShardInput) {
        for action in self.pods[pod].machine.step(self.now, input) {
            match action {
                ShardAction::Apply(operations) => self.apply(pod, &operations),
                ShardAction::Request(ShardRequest::Record { ownership, .. }) => drop(self.record(pod, ownership)),
                ShardAction::Start(task) => self.start_task(pod, task),
                ShardAction::Stop => self.pods[pod].task.iter_mut().for_each(|task| task.is_stopped = true),
                ShardAction::ReadTarget(shard) => {
                    let read = self.leases[shard as usize].ownership.clone().filter(|_| !self.is_cut_off(pod));
                    self.tell(pod, ShardInput::TargetRead(read));
                }
                ShardAction::Log(ShardEvent::Settled { kept: true }) => {
                    self.count("a source kept the slots of an interrupted move")
                }
                ShardAction::Log(ShardEvent::Settled { kept: false }) if !self.pods[pod].has_exported => {
                    self.count("a source gave up the slots of an interrupted move")
                }
                ShardAction::Request(_) | ShardAction::Log(_) => {}
            }
        }
    }
}
