//! The operator and the StatefulSet controller. The order of a rollout is the real one.

use std::time::Duration;

use larder_protocol::{
    failover::{EngineVersion, FailoverConfig, FailoverInput, State, Status},
    rollout::{self, Primary, Shard, Step},
};

use crate::{
    network::CONTROL_PLANE,
    pod::{PodPhase, pod_name},
    world::{MAX_PODS, Setup, World, ms, secs},
};

pub const HANG: Duration = secs(8);

pub struct Operator {
    pub wanted: usize,
    /// The size of the StatefulSet.
    pub size: usize,
    pub fence: Duration,
    pub version: EngineVersion,
    pub revision: u64,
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
            revision: 0,
            switchover: None,
            away_until: Duration::ZERO,
            machines: [0, 1, 2, 3, 4],
            pending_until: Default::default(),
        }
    }

    pub fn options(&self, version: EngineVersion) -> FailoverConfig {
        let pods = (0..self.size).map(pod_name).collect();
        FailoverConfig { pods, fence: self.fence, hang_timeout: HANG, follow_newer: version == self.version }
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

    fn is_reachable(&self, pod: usize) -> bool {
        self.pods[pod].is_listed() && self.connects(self.pods[pod].machine, CONTROL_PLANE)
    }

    fn report(&self, pod: usize) -> Option<Status> {
        self.status(pod).filter(|_| self.is_reachable(pod))
    }

    fn operate(&mut self) {
        let Some(record) = self.api.lease.as_ref().map(|lease| lease.record.clone()) else {
            return self.recreate_lease();
        };
        let listed: Vec<usize> = (0..MAX_PODS).filter_map(|ordinal| self.pod_at(ordinal)).collect();
        let holder = (0..MAX_PODS).find(|ordinal| record.holder_pod() == Some(&pod_name(*ordinal)));
        let primary = holder
            .and_then(|ordinal| self.pod_at(ordinal))
            .filter(|pod| self.report(*pod).is_some_and(|status| status.state == State::Primary));
        let pods = listed.iter().map(|&pod| {
            let it = &self.pods[pod];
            rollout::Pod {
                ordinal: it.ordinal as u32,
                outdated: it.revision != self.operator.revision,
                in_sync: self.report(pod).is_some_and(|status| status.ready)
                    && record.holder.iter().chain(&record.eligible).any(|member| member.uid == it.uid),
                down: it.agent.is_none(),
                terminating: it.phase == PodPhase::Terminating,
                ..rollout::Pod::default()
            }
        });
        let shard = Shard {
            pods: pods.collect(),
            size: self.operator.size as u32,
            wanted: self.operator.wanted as u32,
            primary: match primary {
                Some(pod) => Primary::Serving(self.pods[pod].ordinal as u32),
                None => Primary::Absent { last: holder.map(|ordinal| ordinal as u32) },
            },
        };
        self.operator.size = shard.safe_size() as usize;
        self.operator.switchover.take_if(|to| Some(*to) == holder || *to >= shard.wanted as usize);

        let switchover = self.operator.switchover.map(|to| Step::Handover { to: to as u32 });
        match (shard.next_step().or(switchover), primary) {
            (Some(Step::Restart(ordinal)), _) => {
                self.pod_at(ordinal as usize).into_iter().for_each(|pod| self.terminate(pod))
            }
            (Some(Step::Handover { to }), Some(pod)) => {
                self.tell(pod, FailoverInput::Handover { epoch: record.epoch, to: pod_name(to as usize) });
            }
            _ => {}
        }

        let is_vacant = |ordinal: &usize| !self.setup.volumes && self.pod_at(*ordinal).is_none();
        let vacant: Vec<String> = (0..self.operator.size).filter(is_vacant).map(pod_name).collect();
        for pod in listed {
            if !self.is_reachable(pod) {
                continue;
            }
            let options = self.operator.options(self.pods[pod].version);
            if self.pods[pod].options != options {
                self.pods[pod].options = options.clone();
                self.tell(pod, FailoverInput::Config(options));
            }
            if primary.is_none() {
                self.tell(pod, FailoverInput::Vacant { counter: record.counter, pods: vacant.clone() });
            }
        }
    }

    /// The spec is met: one primary, and every other pod eligible, ready and following it.
    pub fn is_settled(&self) -> bool {
        let (operator, Some(lease)) = (&self.operator, &self.api.lease) else { return false };
        let record = &lease.record;
        let as_specified = record.takeover.is_none()
            && record.eligible.len() + 1 == operator.wanted
            && record.solo == (operator.wanted == 1)
            && ms(record.fence_ms) == operator.fence
            && operator.switchover.is_none()
            && self.running().count() == operator.wanted;
        as_specified
            && self.running().all(|pod| {
                let (it, Some(engine)) = (&self.pods[pod], &self.pods[pod].engine) else { return false };
                let role = if record.holder.as_ref().is_some_and(|holder| it.runs(holder)) {
                    engine.takes_writes(self.now).then_some(State::Primary)
                } else {
                    let eligible = record.eligible.iter().any(|member| it.runs(member));
                    (eligible && engine.link.is_up()).then_some(State::Replica)
                };
                (it.phase, it.revision) == (PodPhase::Running, operator.revision)
                    && it.ordinal < operator.wanted
                    && self
                        .status(pod)
                        .is_some_and(|status| status.ready && status.reaches_api && Some(status.state) == role)
            })
    }
}
