//! The agent around a real [`Node`]: it carries out actions as `io.rs` describes them.

use std::time::Duration;

use larder_protocol::failover::{Action, Identity, Input, Mode, Node, Note, Order, Position, Time};

use crate::{
    engine::Stall,
    pod::pod_name,
    world::{Sabotage, World, ms, trace},
};

pub struct Agent {
    pub node: Node,
    pub boot: u64,
    pub frozen_until: Duration,
    deadline: Option<Time>,
    tick_at: Option<Duration>,
    /// The order that has not begun.
    order: Option<Order>,
    /// A request to the engine is under way.
    asking: bool,
    /// The engine's answers come in order: none arrives before this.
    answered_at: Duration,
    unwritten_stamps: Vec<Position>,
}

impl World {
    pub fn start_agent(&mut self, pod: usize) {
        let boot = self.new_id();
        let it = &mut self.pods[pod];
        let me = Identity { pod: pod_name(it.ordinal), uid: it.uid.clone(), address: it.address, boot };
        it.agent = Some(Agent {
            node: Node::new(it.clock.read(self.now), me, it.options.clone()),
            boot,
            frozen_until: Duration::ZERO,
            deadline: None,
            tick_at: None,
            order: None,
            asking: false,
            answered_at: Duration::ZERO,
            unwritten_stamps: Vec::new(),
        });
        self.start_engine_soon(pod, boot);
        self.step(pod, Input::Tick);
    }

    fn agent(&mut self, pod: usize) -> &mut Agent {
        self.pods[pod].agent.as_mut().expect("only a running agent acts")
    }

    /// Does something as this run of the agent: never if it has died, and later if it is frozen.
    fn as_agent(&mut self, time: Duration, pod: usize, boot: u64, work: impl FnOnce(&mut Self) + 'static) {
        self.at(time, move |world| match world.pods[pod].agent.as_ref().filter(|agent| agent.boot == boot) {
            Some(agent) if world.now < agent.frozen_until => world.as_agent(agent.frozen_until, pod, boot, work),
            Some(_) => work(world),
            None => {}
        });
    }

    pub fn deliver(&mut self, time: Duration, pod: usize, boot: u64, input: Input) {
        self.as_agent(time, pod, boot, move |world| world.step(pod, input));
    }

    pub fn tell(&mut self, pod: usize, input: Input) {
        if let Some(agent) = &self.pods[pod].agent {
            self.deliver(self.now, pod, agent.boot, input);
        }
    }

    fn step(&mut self, pod: usize, input: Input) {
        let (clock, now) = (self.pods[pod].clock, self.now);
        let agent = self.agent(pod);
        let (boot, actions) = (agent.boot, agent.node.step(clock.read(now), input));
        let wake = clock.when(agent.node.wake_at(clock.read(now)));
        if agent.tick_at != Some(wake) {
            agent.tick_at = Some(wake);
            self.as_agent(wake, pod, boot, move |world| {
                if world.agent(pod).tick_at.take_if(|due| *due == wake).is_some() {
                    world.step(pod, Input::Tick);
                }
            });
        }
        for action in actions {
            self.carry_out(pod, boot, action);
        }
    }

    fn carry_out(&mut self, pod: usize, boot: u64, action: Action) {
        match action {
            Action::Deadline(_) | Action::Kill if self.setup.sabotage == Some(Sabotage::NoFence) => {}
            Action::Deadline(deadline) => self.set_kernel_timer(pod, boot, deadline),
            Action::Steer(order) => {
                // An order for an engine that has died does not pass to the next.
                if self.pods[pod].engine.as_ref().is_some_and(|engine| engine.was_sampled) {
                    self.agent(pod).order = Some(order);
                }
                self.ask_engine(pod, boot);
            }
            Action::Sample => self.ask_engine(pod, boot),
            Action::Kill => self.crash_engine(pod),
            Action::Stamp(position) => {
                self.agent(pod).unwritten_stamps.push(position);
                let written = self.now + self.rng.millis(1, 10);
                self.as_agent(written, pod, boot, move |world| world.write_stamps(pod));
            }
            Action::Send(address, beacon) => self.send(pod, address, &beacon),
            Action::Read(call) => self.call_api(pod, boot, call, None),
            Action::Swap(call, lease) => self.call_api(pod, boot, call, Some(lease)),
            Action::Note(note) => self.log(pod, &note),
            Action::Exit => {
                self.write_stamps(pod);
                self.end_pod(pod);
            }
        }
    }

    fn log(&mut self, pod: usize, note: &Note) {
        trace!(self, "{}: {note}", self.pods[pod].uid);
        match note {
            Note::Promoted { reason: Some(reason), .. } => self.tally.add(&format!("promotions: {reason:?}"), 1),
            Note::Stopping(cause) => self.tally.add(&format!("fences: {cause:?}"), 1),
            Note::HandoverAbandoned { .. } => self.tally.add("handovers abandoned", 1),
            Note::KilledToFence => self.tally.add("kills: to fence", 1),
            Note::KilledForHanging => self.tally.add("kills: for hanging", 1),
            _ => {}
        }
        self.ambush(pod);
    }

    fn set_kernel_timer(&mut self, pod: usize, boot: u64, deadline: Option<Time>) {
        self.agent(pod).deadline = deadline;
        let Some(time) = deadline else { return };
        self.at(self.pods[pod].clock.when(time), move |world| {
            if world.pods[pod].agent.as_ref().is_some_and(|agent| (agent.boot, agent.deadline) == (boot, deadline)) {
                trace!(world, "{}: the kernel timer fires", world.pods[pod].uid);
                world.tally.add("kills: by the kernel timer", 1);
                world.end_container(pod);
            }
        });
    }

    fn write_stamps(&mut self, pod: usize) {
        let newest = self.agent(pod).unwritten_stamps.drain(..).next_back();
        if let Some(volume) = self.volume(pod) {
            volume.stamp = newest.or(volume.stamp);
        }
    }

    pub fn crash_engine(&mut self, pod: usize) {
        let (Some(agent), Some(_)) = (&self.pods[pod].agent, &self.pods[pod].engine) else { return };
        let boot = agent.boot;
        self.end_engine(pod);
        self.agent(pod).order = None;
        self.answer(pod, boot, Input::EngineExited);
        self.start_engine_soon(pod, boot);
    }

    fn start_engine_soon(&mut self, pod: usize, boot: u64) {
        let start = self.agent(pod).answered_at.max(self.now) + self.rng.millis(10, 300);
        self.as_agent(start, pod, boot, move |world| {
            world.start_engine(pod);
            world.ask_engine(pod, boot);
        });
    }

    fn answer(&mut self, pod: usize, boot: u64, input: Input) {
        let arrival = self.now + self.rng.micros(50, 500);
        let agent = self.agent(pod);
        agent.answered_at = agent.answered_at.max(arrival);
        let arrival = agent.answered_at;
        self.deliver(arrival, pod, boot, input);
    }

    fn ask_engine(&mut self, pod: usize, boot: u64) {
        let delay = self.rng.micros(100, 1000);
        self.ask_engine_after(delay, pod, boot);
    }

    fn ask_engine_after(&mut self, delay: Duration, pod: usize, boot: u64) {
        if !std::mem::replace(&mut self.agent(pod).asking, true) {
            self.as_agent(self.now + delay, pod, boot, move |world| world.steer_and_sample(pod, boot));
        }
    }

    fn steer_and_sample(&mut self, pod: usize, boot: u64) {
        self.agent(pod).asking = false;
        let Some(engine) = &self.pods[pod].engine else { return };
        let loading = engine.loading;
        if let Some(stall) = engine.stall(self.now) {
            if stall == Stall::Script {
                self.answer(pod, boot, Input::EngineBusy);
            }
            return self.ask_engine_after(ms(50), pod, boot);
        }
        let agent = self.agent(pod);
        let stamped = agent.unwritten_stamps.is_empty();
        let can_begin = |order: &mut Order| !loading && (stamped || !matches!(order.mode, Mode::Primary { .. }));
        if let Some(order) = agent.order.take_if(can_begin) {
            self.obey(pod, order);
        } else if agent.order.is_some() {
            self.ask_engine_after(if loading { ms(50) } else { ms(2) }, pod, boot);
        }
        let sample = self.sample(pod);
        self.answer(pod, boot, Input::Sample(sample));
    }
}
