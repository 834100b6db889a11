//! Models the operator and the StatefulSet controller. The operator's decisions are those of the real planner,
//! [`Roles`] and [`rollout::plan`]; this file only feeds it the simulated pods, and carries out what it returns.

use std::time::Duration;

use larder_protocol::{
    failover::{AgentState, AgentStatus, EngineVersion, FailoverConfig, FailoverInput},
    roles::{PodReport, Roles},
    rollout::{self, Group, Step},
    standby::{StandbyConfig, StandbyRole},
    wire::AgentCommand,
};

use crate::{
    network::CONTROL_PLANE,
    pod::{PodPhase, pod_name},
    world::{DisabledSafeguard, MAX_PODS, Setup, World, ms, secs},
};

pub const HANG: Duration = secs(8);

pub struct Operator {
    pub wanted: usize,
    /// The size of the StatefulSet.
    pub size: usize,
    pub fence: Duration,
    pub version: EngineVersion,
    pub gated: bool,
    pub revision: u64,
    pub standby: Option<StandbyConfig>,
    /// The ordinal that a user wants as primary.
    pub switchover: Option<usize>,
    pub away_until: Duration,
    /// By ordinal: where its pod runs, and until when it cannot be scheduled.
    pub machines: [u64; MAX_PODS],
    pub pending_until: [Duration; MAX_PODS],
}

impl Operator {
    pub fn new(setup: &Setup) -> Self {
        Self {
            wanted: setup.pods,
            size: setup.pods,
            fence: setup.fence,
            version: EngineVersion { major: 8, minor: 1 },
            gated: setup.gated,
            revision: 0,
            standby: setup.standby.clone(),
            switchover: None,
            away_until: Duration::ZERO,
            machines: [0, 1, 2, 3, 4],
            pending_until: Default::default(),
        }
    }

    pub fn options(&self, version: EngineVersion) -> FailoverConfig {
        let pods = (0..self.size).map(pod_name).collect();
        FailoverConfig {
            restoring: false,
            converting: false,
            plain_clients: false,
            standby: self.standby.clone(),
            pods,
            fence: self.fence,
            hang_timeout: HANG,
            follow_newer: version == self.version,
        }
    }
}

/// What Kubernetes and the pod's agent tell the operator.
struct ObservedPod {
    name: String,
    uid: String,
    status: Option<AgentStatus>,
    rollout: rollout::Pod,
}

impl ObservedPod {
    fn report(&self) -> PodReport<'_> {
        let rollout::Pod { ordinal, in_sync: ready, terminating, .. } = self.rollout;
        PodReport { name: &self.name, uid: &self.uid, ordinal, ready, terminating, status: self.status.as_ref() }
    }
}

impl World {
    pub fn reconcile(&mut self) {
        if self.api_is_up() {
            if self.now >= self.operator.away_until {
                self.operate();
            }
            self.run_stateful_set();
        }
        let pause = self.rng.millis(100, 500);
        self.after(pause, Self::reconcile);
    }

    fn run_stateful_set(&mut self) {
        for ordinal in 0..MAX_PODS {
            let wanted = ordinal < self.operator.size;
            match self.pod_at(ordinal) {
                None if wanted && self.now >= self.operator.pending_until[ordinal] => self.create_pod(ordinal),
                Some(pod) if !wanted => self.terminate(pod),
                _ => {}
            }
        }
    }

    pub fn is_reachable(&self, pod: usize) -> bool {
        self.pods[pod].is_listed() && self.connects(self.pods[pod].machine, CONTROL_PLANE)
    }

    fn report(&self, pod: usize) -> Option<AgentStatus> {
        self.status(pod).filter(|_| self.is_reachable(pod))
    }

    fn operate(&mut self) {
        let Some(record) = self.api.lease.as_ref().map(|lease| lease.record.clone()) else {
            return self.recreate_lease();
        };
        let listed: Vec<usize> = (0..MAX_PODS).filter_map(|ordinal| self.pod_at(ordinal)).collect();
        let observed = Vec::from_iter(listed.iter().map(|&pod| self.observe(pod)));
        let roles = Roles { record: &record, pods: observed.iter().map(ObservedPod::report).collect() };
        let ordinal_of = |name: &str| (0..MAX_PODS).find(|ordinal| pod_name(*ordinal) == name);
        let group = Group {
            pods: observed.iter().map(|pod| pod.rollout.clone()).collect(),
            size: self.operator.size as u32,
            wanted: self.operator.wanted as u32,
            ..Group::default()
        };
        let plan = rollout::plan(vec![roles.describe(group, |name| Some(ordinal_of(name)? as u32))])[0];
        self.operator.size = plan.size as usize;

        let (holder, wanted) = (record.holder_pod().and_then(ordinal_of), self.operator.wanted);
        self.operator.switchover.take_if(|to| Some(*to) == holder || *to >= wanted);
        let switchover = self.operator.switchover.and_then(|to| roles.switchover(&pod_name(to)).ok());
        let mut commands = Vec::from_iter(switchover.clone());
        match plan.step.filter(|_| switchover.is_none()) {
            Some(Step::Restart(ordinal)) => {
                self.pod_at(ordinal as usize).into_iter().for_each(|pod| self.terminate(pod))
            }
            Some(Step::Handover { to }) => commands.extend(roles.handover(&pod_name(to as usize))),
            None => {}
        }
        let is_vacant = |ordinal: &usize| !self.setup.volumes && self.pod_at(*ordinal).is_none();
        commands.extend(roles.vacancy_notices((0..self.operator.size).filter(is_vacant).map(pod_name).collect()));

        for pod in listed {
            if !self.is_reachable(pod) {
                continue;
            }
            let options = self.operator.options(self.pods[pod].version);
            if self.pods[pod].options != options {
                self.pods[pod].options = options.clone();
                self.tell(pod, FailoverInput::Config(options));
            }
            let name = pod_name(self.pods[pod].ordinal);
            for (_, command) in commands.iter().filter(|(to, _)| *to == name) {
                match command.clone() {
                    AgentCommand::Handover { epoch, to } => self.tell(pod, FailoverInput::Handover { epoch, to }),
                    AgentCommand::Vacant { counter, pods } => self.tell(pod, FailoverInput::Vacant { counter, pods }),
                    other => panic!("the planner is not expected to send {other:?}"),
                }
            }
        }
    }

    fn observe(&self, pod: usize) -> ObservedPod {
        let (it, status) = (&self.pods[pod], self.report(pod));
        let terminating = it.phase == PodPhase::Terminating;
        // Kubernetes goes on calling a pod ready for most of a minute after its node was cut off.
        let ready = !terminating && (!self.is_reachable(pod) || status.as_ref().is_some_and(|status| status.ready));
        let rollout = rollout::Pod {
            ordinal: it.ordinal as u32,
            outdated: it.revision != self.operator.revision,
            lacks_volume: false,
            keeps_data: it.has_volume || self.setup.disabled_safeguard == Some(DisabledSafeguard::SparePod),
            in_sync: ready,
            down: it.agent.is_none() && (it.has_volume || it.saved_vote.is_none()),
            terminating,
            on_cordoned_node: false,
            unsound: ready && status.is_none(),
        };
        ObservedPod { name: pod_name(it.ordinal), uid: it.uid.clone(), status, rollout }
    }

    /// The spec is met: one primary, and every other pod eligible, ready and following it.
    pub fn is_settled(&self) -> bool {
        let (operator, Some(lease)) = (&self.operator, &self.api.lease) else { return false };
        let record = &lease.record;
        let as_specified = record.takeover.is_none()
            && !lease.is_foreign
            && record.lease_uid.as_ref() == Some(&lease.uid)
            && record.eligible.len() + 1 == operator.wanted
            && record.solo == (operator.wanted == 1)
            && ms(record.fence_ms) == operator.fence
            && operator.switchover.is_none()
            && self.running().count() == operator.wanted;
        as_specified
            && self.running().all(|pod| {
                let (it, Some(engine)) = (&self.pods[pod], &self.pods[pod].engine) else { return false };
                let role = if record.holder.as_ref().is_some_and(|holder| it.runs(holder)) {
                    (engine.takes_writes(self.now) || record.standby.iter().any(|it| it.role != StandbyRole::Source))
                        .then_some(AgentState::Primary)
                } else {
                    let eligible = record.eligible.iter().any(|member| it.runs(member));
                    (eligible && engine.link.is_up()).then_some(AgentState::Replica)
                };
                (it.phase, it.revision) == (PodPhase::Running, operator.revision)
                    && it.ordinal < operator.wanted
                    && it.agent.as_ref().is_some_and(|agent| agent.frozen_until <= self.now)
                    && self
                        .status(pod)
                        .is_some_and(|status| status.ready && status.reaches_api && Some(status.state) == role)
            })
    }
}
