//! The gate around a real [`ReleaseTracker`]: it holds each write's reply, and runs the rounds that release them.

use std::{collections::VecDeque, net::IpAddr, time::Duration};

use larder_protocol::{
    failover::FailoverInput,
    gate::{GateEvent, Release, ReleaseTracker, Round, Ticket},
};

use crate::{
    history::KeySet,
    world::{DisabledSafeguard, World, ms},
};

/// How soon a round looks again at replicas that are behind.
const RETRY: Duration = ms(25);

#[derive(Default)]
pub struct SimGate {
    pub releases: ReleaseTracker,
    /// Each write's ticket, the data set that ends with it, and its time.
    pub held: VecDeque<(Ticket, KeySet, Duration)>,
    in_round: bool,
}

#[derive(Clone)]
struct RoundState {
    round: Round,
    boot: u64,
    /// The primary's offset, once the engine has given it.
    target: Option<u64>,
    waited: Duration,
}

impl World {
    fn gate(&mut self, pod: usize) -> &mut SimGate {
        &mut self.agent(pod).gate
    }

    /// Whether a client's command gets through to the engine.
    pub fn admits_clients(&self, pod: usize) -> bool {
        let is_open = self.pods[pod].agent.as_ref().is_some_and(|it| it.gate.releases.rule.routing.hold.is_none());
        !self.pods[pod].gated || (is_open && self.passes_traffic(pod))
    }

    /// Replicas reach a gated engine through its agent too.
    pub fn passes_traffic(&self, pod: usize) -> bool {
        !self.pods[pod].gated || self.pods[pod].agent.as_ref().is_some_and(|agent| self.now >= agent.frozen_until)
    }

    /// The engine has run the last write of `keys`, and replies.
    pub fn reply_to_write(&mut self, pod: usize, keys: KeySet) {
        if !self.pods[pod].gated {
            return self.history.acknowledge(keys);
        }
        let (now, reading) = (self.now, self.pods[pod].clock.read(self.now));
        let is_disabled = self.setup.disabled_safeguard == Some(DisabledSafeguard::Gate);
        match self.gate(pod).releases.ticket(reading).filter(|_| !is_disabled) {
            Some(ticket) => self.gate(pod).held.push_back((ticket, keys, now)),
            None => self.acknowledge_through_gate(pod, keys),
        }
        self.run_gate(pod);
    }

    fn acknowledge_through_gate(&mut self, pod: usize, keys: KeySet) {
        self.check_acknowledgement(pod, keys);
        self.history.acknowledge(keys);
    }

    pub fn run_gate(&mut self, pod: usize) {
        while let Some(&(ticket, keys, _)) = self.gate(pod).held.front() {
            match self.gate(pod).releases.release(ticket) {
                Release::Now => self.acknowledge_through_gate(pod, keys),
                Release::Later => break,
                Release::Never => self.counters.add("writes that the gate never acknowledged", 1),
            }
            self.gate(pod).held.pop_front();
        }
        let (reading, boot) = (self.pods[pod].clock.read(self.now), self.agent(pod).boot);
        if !self.gate(pod).in_round
            && let Some(round) = self.gate(pod).releases.begin_round(reading)
        {
            self.gate(pod).in_round = true;
            let delay = self.rng.micros(200, 6000);
            self.continue_round(delay, pod, RoundState { round, boot, target: None, waited: Duration::ZERO });
        }
    }

    fn continue_round(&mut self, delay: Duration, pod: usize, state: RoundState) {
        self.as_agent(self.now + delay, pod, state.boot, move |world| world.step_round(pod, state));
    }

    fn step_round(&mut self, pod: usize, mut state: RoundState) {
        let quorum = &state.round.quorum;
        if self.gate(pod).releases.is_current(&state.round) {
            let engine = self.pods[pod].engine.as_ref().filter(|it| it.stall(self.now).is_none());
            let offset = engine.filter(|it| it.may_write(self.now)).map(|it| it.stream.offset);
            state.target = state.target.or(offset);
            let behind = |target| {
                Vec::from_iter(quorum.replicas.iter().copied().filter(|it| !self.has_reached(pod, *it, target)))
            };
            match engine.and(state.target).map(behind) {
                _ if quorum.replicas.is_empty() || engine.is_some_and(|it| it.is_copy) => {}
                Some(replicas) if replicas.is_empty() => {}
                Some(replicas) => {
                    state.waited += RETRY;
                    if state.waited >= quorum.patience {
                        self.tell(pod, FailoverInput::Gate(GateEvent::Lagging { serial: quorum.serial, replicas }));
                    }
                    return self.continue_round(RETRY, pod, state);
                }
                None => return self.continue_round(RETRY * 2, pod, state),
            }
        }
        let reading = self.pods[pod].clock.read(self.now);
        if let Some(event) = self.gate(pod).releases.finish_round(reading, &state.round) {
            self.tell(pod, FailoverInput::Gate(event));
        }
        self.gate(pod).in_round = false;
        self.run_gate(pod);
    }

    /// Whether the engine at this address, whichever it is, has acknowledged this offset to the primary.
    fn has_reached(&self, primary: usize, address: IpAddr, offset: u64) -> bool {
        self.pod_with_address(address).is_some_and(|pod| {
            let engine = self.pods[pod].engine.as_ref();
            engine.is_some_and(|it| it.link.follows(primary) && it.stream.offset >= offset) && self.flows(primary, pod)
        })
    }
}
