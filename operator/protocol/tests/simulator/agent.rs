//! The agent around a real [`FailoverMachine`]: it carries out actions as `io.rs` describes them.

use std::{collections::BTreeMap, time::Duration};

use larder_protocol::failover::{
    AgentIdentity, EngineMode, FailoverAction, FailoverEvent, FailoverInput, FailoverMachine, ModeRequest, Position,
    SavedVote, StandbyDuties, Time,
};

use crate::{
    engine::Stall,
    gate::SimGate,
    pod::pod_name,
    world::{DisabledSafeguard, World, ms, trace},
};

pub struct SimAgent {
    pub machine: FailoverMachine,
    pub boot: u64,
    pub gate: SimGate,
    pub duties: StandbyDuties,
    pub frozen_until: Duration,
    /// The boot and serial number of each pod's newest heartbeat, and when it was handled. One that it overtook is ignored.
    pub heard_at: BTreeMap<usize, ((u64, u64), Duration)>,
    /// The pods that it was hearing when it last claimed the Lease.
    pub heard_at_claim: Vec<usize>,
    deadline: Option<Time>,
    timer_expired: bool,
    tick_at: Option<Duration>,
    /// The mode request that has not begun yet.
    request: Option<ModeRequest>,
    /// A request to the engine is under way.
    asking: bool,
    /// The engine's replies arrive in order, so the next one does not arrive before this.
    answered_at: Duration,
    unsaved_positions: Vec<Position>,
}

impl World {
    pub fn start_agent(&mut self, pod: usize) {
        let boot = self.new_id();
        let it = &mut self.pods[pod];
        let me = AgentIdentity {
            sharded: self.setup.sharded,
            saved_ownership: None,
            pod: pod_name(it.ordinal),
            uid: it.uid.clone(),
            address: it.address,
            boot,
            has_volume: self.setup.volumes,
            gated: it.gated,
            saved_vote: *it.saved_vote.get_or_insert(SavedVote { since_boot: boot, counter: None }),
            clock_origin: Duration::ZERO,
        };
        it.agent = Some(SimAgent {
            machine: FailoverMachine::new(it.clock.read(self.now), me, it.options.clone()),
            boot,
            gate: SimGate::default(),
            duties: StandbyDuties::default(),
            frozen_until: Duration::ZERO,
            heard_at: BTreeMap::new(),
            heard_at_claim: Vec::new(),
            deadline: None,
            timer_expired: false,
            tick_at: None,
            request: None,
            asking: false,
            answered_at: Duration::ZERO,
            unsaved_positions: Vec::new(),
        });
        self.start_engine_soon(pod, boot);
        self.step(pod, FailoverInput::Tick);
    }

    pub fn agent(&mut self, pod: usize) -> &mut SimAgent {
        self.pods[pod].agent.as_mut().expect("only a running agent acts")
    }

    /// Runs `work` in this agent process: never if the process has died, and later if it is frozen.
    pub fn as_agent(&mut self, time: Duration, pod: usize, boot: u64, work: impl FnOnce(&mut Self) + 'static) {
        self.at(time, move |world| match world.pods[pod].agent.as_ref().filter(|agent| agent.boot == boot) {
            Some(agent) if world.now < agent.frozen_until => world.as_agent(agent.frozen_until, pod, boot, work),
            Some(_) => work(world),
            None => {}
        });
    }

    pub fn deliver(&mut self, time: Duration, pod: usize, boot: u64, input: FailoverInput) {
        self.as_agent(time, pod, boot, move |world| world.step(pod, input));
    }

    pub fn tell(&mut self, pod: usize, input: FailoverInput) {
        if let Some(agent) = &self.pods[pod].agent {
            self.deliver(self.now, pod, agent.boot, input);
        }
    }

    pub fn step(&mut self, pod: usize, input: FailoverInput) {
        if std::mem::take(&mut self.agent(pod).timer_expired) {
            self.step(pod, FailoverInput::FenceTimerExpired);
        }
        // Inputs that wait for a frozen agent can overtake each other, but settings share one connection and cannot.
        if matches!(&input, FailoverInput::Config(config) if *config != self.pods[pod].options) {
            return;
        }
        let (clock, now) = (self.pods[pod].clock, self.now);
        let Some(agent) = &mut self.pods[pod].agent else { return };
        let (boot, actions) = (agent.boot, agent.machine.step(clock.read(now), input));
        if self.setup.standby.is_some() {
            agent.duties = agent.machine.standby_duties(clock.read(now));
        }
        let &StandbyDuties { is_copy, refuses_writes, .. } = &agent.duties;
        if self.pods[pod]
            .engine
            .as_ref()
            .is_some_and(|it| it.refuses_writes != refuses_writes || (it.is_copy && !is_copy))
        {
            self.ask_engine(pod, boot);
        }
        let agent = self.agent(pod);
        let wake = clock.when(agent.machine.wake_at(clock.read(now)));
        if agent.tick_at != Some(wake) {
            agent.tick_at = Some(wake);
            self.as_agent(wake, pod, boot, move |world| {
                if world.agent(pod).tick_at.take_if(|due| *due == wake).is_some() {
                    world.step(pod, FailoverInput::Tick);
                }
            });
        }
        for action in actions {
            self.execute(pod, boot, action);
        }
    }

    fn execute(&mut self, pod: usize, boot: u64, action: FailoverAction) {
        match action {
            FailoverAction::SetGate(rule) => {
                self.agent(pod).gate.releases.rule = rule;
                self.run_gate(pod);
            }
            FailoverAction::SetFenceTimer(_) | FailoverAction::Freeze
                if self.setup.disabled_safeguard == Some(DisabledSafeguard::Fence) => {}
            FailoverAction::SetFenceTimer(deadline) => self.set_kernel_timer(pod, boot, deadline),
            FailoverAction::SetMode(request) => {
                // A request for an engine that has died is not passed to the next one.
                if self.pods[pod].engine.as_ref().is_some_and(|engine| engine.was_sampled) {
                    self.agent(pod).request = Some(request);
                }
                self.ask_engine(pod, boot);
            }
            FailoverAction::Sample => self.ask_engine(pod, boot),
            FailoverAction::Freeze => self.freeze_engine(pod),
            FailoverAction::Resume => self.pods[pod].engine.iter_mut().for_each(|engine| engine.frozen = false),
            FailoverAction::Kill => self.kill_engine(pod),
            FailoverAction::SetFilesAside => self.set_files_aside(pod),
            FailoverAction::SetLocalCopy(wanted) => {
                self.set_local_copy(pod, wanted);
                self.ask_engine(pod, boot);
            }
            FailoverAction::SaveVote(vote) => self.pods[pod].saved_vote = Some(vote),
            FailoverAction::SavePosition(position) => {
                self.pods[pod].engine.iter_mut().for_each(|engine| engine.last_position = Some(position));
                self.agent(pod).unsaved_positions.push(position);
                let written = self.now + self.rng.millis(1, 10);
                self.as_agent(written, pod, boot, move |world| world.save_positions(pod));
            }
            FailoverAction::Send(address, heartbeat) => self.send(pod, address, &heartbeat),
            FailoverAction::ReadLease(call) => self.call_api(pod, boot, call, None),
            FailoverAction::SwapLease(call, lease) => self.call_api(pod, boot, call, Some(*lease)),
            FailoverAction::Log(event) => self.log(pod, &event),
            FailoverAction::Exit => {
                self.save_positions(pod);
                self.end_pod(pod);
            }
        }
    }

    fn log(&mut self, pod: usize, event: &FailoverEvent) {
        trace!(self, "{}: {event}", self.pods[pod].uid);
        match event {
            FailoverEvent::Promoted { reason: Some(reason), .. } => {
                self.counters.add(&format!("promotions: {reason:?}"), 1);
                if self.pods[pod].engine.as_ref().is_some_and(|it| it.is_primary && !it.refuses_writes) {
                    self.counters.add("promotions of a frozen engine", 1);
                    self.begin_branch(pod);
                }
            }
            FailoverEvent::Claiming { .. } => {
                let since = self.now.saturating_sub(ms(self.api.last_written.fence_ms) / 2);
                let agent = self.agent(pod);
                agent.heard_at_claim =
                    agent.heard_at.iter().filter(|(_, (_, at))| *at > since).map(|it| *it.0).collect();
            }
            FailoverEvent::Stopping(cause) => self.counters.add(&format!("fences: {cause:?}"), 1),
            FailoverEvent::HandoverAbandoned { .. } => self.counters.add("handovers abandoned", 1),
            FailoverEvent::Resuming => self.counters.add("suspensions that ended in the same epoch", 1),
            FailoverEvent::Lagging { .. } => self.counters.add("replicas that kept writes waiting", 1),
            FailoverEvent::PromotedAgain => self.counters.add("promotions after gossip had undone one", 1),
            FailoverEvent::Frozen => self.counters.add("freezes", 1),
            FailoverEvent::KilledAfterFreeze => self.counters.add("kills: after a freeze", 1),
            FailoverEvent::KilledForHanging => self.counters.add("kills: for hanging", 1),
            _ => {}
        }
        self.inject_after_event(pod);
    }

    fn set_kernel_timer(&mut self, pod: usize, boot: u64, deadline: Option<Time>) {
        self.agent(pod).deadline = deadline;
        let Some(time) = deadline else { return };
        self.at(self.pods[pod].clock.when(time), move |world| {
            if world.pods[pod].agent.as_ref().is_some_and(|agent| (agent.boot, agent.deadline) == (boot, deadline)) {
                trace!(world, "{}: the kernel timer fires", world.pods[pod].uid);
                world.counters.add("freezes: by the kernel timer", 1);
                world.agent(pod).timer_expired = world.pods[pod].engine.is_some();
                world.freeze_engine(pod);
            }
        });
    }

    fn freeze_engine(&mut self, pod: usize) {
        match self.setup.disabled_safeguard {
            Some(DisabledSafeguard::Freeze) => self.kill_engine(pod),
            _ => self.pods[pod].engine.iter_mut().for_each(|engine| engine.frozen = true),
        }
    }

    fn kill_engine(&mut self, pod: usize) {
        if let Some(run) = self.pods[pod].engine.as_ref().map(|engine| engine.run) {
            self.check_discard(pod, Some(run));
            self.crash_engine(pod);
        }
    }

    fn save_positions(&mut self, pod: usize) {
        let newest = self.agent(pod).unsaved_positions.drain(..).next_back();
        if let Some(volume) = self.volume(pod) {
            volume.position = newest.or(volume.position);
        }
    }

    pub fn crash_engine(&mut self, pod: usize) {
        let (Some(agent), Some(_)) = (&self.pods[pod].agent, &self.pods[pod].engine) else { return };
        let boot = agent.boot;
        self.end_engine(pod);
        self.agent(pod).request = None;
        // The agent starts no engine before it has handled the exit of the last one.
        let arrival = self.next_answer_at(pod);
        self.as_agent(arrival, pod, boot, move |world| {
            world.start_engine_soon(pod, boot);
            world.step(pod, FailoverInput::EngineExited);
        });
    }

    fn start_engine_soon(&mut self, pod: usize, boot: u64) {
        let start = self.agent(pod).answered_at.max(self.now) + self.rng.millis(10, 300);
        self.as_agent(start, pod, boot, move |world| {
            world.agent(pod).timer_expired = false;
            if world.volume(pod).is_some_and(|volume| volume.is_damaged) {
                world.answer(pod, boot, FailoverInput::LoadFailed);
                return world
                    .as_agent(world.now + ms(2000), pod, boot, move |world| world.start_engine_soon(pod, boot));
            }
            world.start_engine(pod);
            world.ask_engine(pod, boot);
        });
    }

    fn next_answer_at(&mut self, pod: usize) -> Duration {
        let arrival = self.now + self.rng.micros(50, 500);
        let agent = self.agent(pod);
        agent.answered_at = agent.answered_at.max(arrival);
        agent.answered_at
    }

    fn answer(&mut self, pod: usize, boot: u64, input: FailoverInput) {
        let arrival = self.next_answer_at(pod);
        self.deliver(arrival, pod, boot, input);
    }

    fn ask_engine(&mut self, pod: usize, boot: u64) {
        let delay = self.rng.micros(100, 1000);
        self.ask_engine_after(delay, pod, boot);
    }

    fn ask_engine_after(&mut self, delay: Duration, pod: usize, boot: u64) {
        if !std::mem::replace(&mut self.agent(pod).asking, true) {
            self.as_agent(self.now + delay, pod, boot, move |world| world.apply_mode_and_sample(pod, boot));
        }
    }

    fn apply_mode_and_sample(&mut self, pod: usize, boot: u64) {
        self.agent(pod).asking = false;
        let Some(engine) = &self.pods[pod].engine else { return };
        let loading = engine.loading;
        if let Some(stall) = engine.stall(self.now) {
            if stall == Stall::Script {
                self.answer(pod, boot, FailoverInput::EngineBusy);
            }
            return self.ask_engine_after(ms(50), pod, boot);
        }
        if !loading {
            let keeps_mode = self.agent(pod).request.is_none();
            self.apply_duties(pod, keeps_mode);
        }
        let agent = self.agent(pod);
        let saved = agent.unsaved_positions.is_empty();
        let can_begin =
            |request: &mut ModeRequest| !loading && (saved || !matches!(request.mode, EngineMode::Primary { .. }));
        if let Some(request) = agent.request.take_if(can_begin) {
            self.apply_mode(pod, request);
        } else if agent.request.is_some() {
            self.ask_engine_after(if loading { ms(50) } else { ms(2) }, pod, boot);
        }
        let sample = self.sample(pod);
        self.answer(pod, boot, FailoverInput::Sample(sample));
    }
}
