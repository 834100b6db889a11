//! Two caches that are each other's peer, in two worlds with one history of writes, and the link between them.

use std::{collections::BTreeMap, time::Duration};

use larder_protocol::{
    failover::{FailoverInput, StandbyDuties},
    standby::{LinkFailure, PeerView, StandbyConfig, StandbyRecord, StandbyRole},
};

use crate::{
    engine::Stream,
    history::{History, KeySet},
    world::{Setup, World, ms, secs, trace},
};

/// One way.
const DELAY: Duration = ms(50);
const STEP: Duration = ms(5);

/// What is on its way to a pod.
enum Message {
    Answer { boot: u64, answer: Result<PeerView, LinkFailure> },
    Data { run: u64, feeder: u64, keys: KeySet, stream: Stream, is_full: bool },
}

pub struct Pair {
    pub sides: [World; 2],
    /// It is lent to the side that is running.
    pub history: History,
    pub cut_until: Duration,
    pub full_copies: u32,
    /// Whether both sides may take writes, as after a forced promotion.
    pub may_split: bool,
    /// With the time of arrival, the side and the pod.
    in_flight: Vec<(Duration, usize, usize, Message)>,
    /// By an agent's boot: when it polls next.
    polls: BTreeMap<u64, Duration>,
    /// By an engine's run: that of the engine which feeds it.
    feeders: BTreeMap<u64, u64>,
}

impl Pair {
    /// Side 0 begins as the source.
    pub fn new(seed: u64, setup: &Setup) -> Self {
        let sides = [(StandbyRole::Source, 1), (StandbyRole::Standby, 0)].map(|initial| {
            let wants_source = initial.0 == StandbyRole::Source;
            let standby = Some(StandbyConfig { wants_source, initial, has_peer: true, ..StandbyConfig::default() });
            let mut world = World::new(seed * 2 + initial.1, Setup { standby, ..setup.clone() });
            world.last_id += initial.1 * 1_000_000_000;
            world
        });
        let (in_flight, polls, feeders) = Default::default();
        let history = History::new();
        Self { sides, history, cut_until: Duration::ZERO, full_copies: 0, may_split: false, in_flight, polls, feeders }
    }

    pub fn now(&self) -> Duration {
        self.sides[0].now
    }

    pub fn on<T>(&mut self, side: usize, work: impl FnOnce(&mut World) -> T) -> T {
        std::mem::swap(&mut self.history, &mut self.sides[side].history);
        let result = work(&mut self.sides[side]);
        std::mem::swap(&mut self.history, &mut self.sides[side].history);
        result
    }

    pub fn config(&mut self, side: usize) -> &mut StandbyConfig {
        self.sides[side].operator.standby.as_mut().expect("both sides have a peer")
    }

    pub fn record(&self, side: usize) -> StandbyRecord {
        self.sides[side].api.last_written.standby.clone().unwrap_or_default()
    }

    pub fn takes_writes(&self, side: usize) -> bool {
        self.sides[side].writers().any(|pod| self.sides[side].acknowledges_writes(pod))
    }

    pub fn has_violation(&self) -> bool {
        self.sides.iter().any(|side| side.checks.violation.is_some())
    }

    /// Like [`World::run_until`].
    pub fn run_until(&mut self, limit: Duration, done: impl Fn(&Self) -> bool) -> bool {
        let end = self.now() + limit;
        while !self.has_violation() && self.now() < end {
            if done(self) {
                return true;
            }
            for side in [0, 1] {
                self.on(side, |world| world.run_for(STEP));
                self.remember_role(side);
            }
            self.deliver();
            for side in [0, 1] {
                for pod in Vec::from_iter(self.sides[side].running()) {
                    self.poll(side, pod);
                    self.replicate(side, pod);
                }
            }
            // Behind a gate, a deposed primary may run writes. The worlds check that it acknowledges none.
            let has_writer = |side: &World| side.writers().any(|pod| !side.pods[pod].gated);
            if !self.may_split && self.sides.iter().all(has_writer) {
                self.sides[0].violate(1, "both sides take writes".into());
            }
        }
        false
    }

    pub fn run_for(&mut self, span: Duration) {
        self.run_until(span, |_| false);
    }

    /// As the operator does, in the agents' settings.
    fn remember_role(&mut self, side: usize) {
        let record = self.sides[side].api.last_written.standby.as_ref();
        if let Some(initial) =
            record.map(|it| (if it.role.is_copy() { StandbyRole::Standby } else { it.role }, it.term))
        {
            self.config(side).initial = initial;
        }
    }

    fn is_linked(&self) -> bool {
        self.now() >= self.cut_until
    }

    /// Each pod of this side that the link reaches, with its duties.
    fn answering(&self, side: usize) -> impl Iterator<Item = (usize, &StandbyDuties)> {
        let world = &self.sides[side];
        let duties = |pod: usize| {
            let agent = world.pods[pod].agent.as_ref().filter(|agent| world.now >= agent.frozen_until)?;
            (self.is_linked() && world.is_reachable(pod)).then_some((pod, &agent.duties))
        };
        world.running().filter_map(duties)
    }

    fn poll(&mut self, side: usize, pod: usize) {
        let now = self.now();
        let Some(agent) = &self.sides[side].pods[pod].agent else { return };
        let (boot, pause) = (agent.boot, agent.duties.poll.1);
        if self.polls.get(&boot).is_some_and(|due| now < *due) {
            return;
        }
        let status = self.answering(1 - side).find_map(|(_, duties)| Some((0, duties.status.clone()?)));
        let (delay, answer) = match self.is_linked() && self.sides[side].is_reachable(pod) {
            true => (DELAY, Ok(PeerView::from_iter(status))),
            false => (secs(2), Err(LinkFailure::Unreachable("timeout".into()))),
        };
        self.polls.insert(boot, now + delay + DELAY + pause);
        self.in_flight.push((now + delay, side, pod, Message::Answer { boot, answer }));
    }

    fn replicate(&mut self, side: usize, pod: usize) {
        let (own, other) = (&self.sides[side], &self.sides[1 - side]);
        let (Some(agent), Some(engine)) = (&own.pods[pod].agent, &own.pods[pod].engine) else { return };
        let feeder = agent.duties.feed.as_ref().filter(|_| engine.is_copy && own.is_reachable(pod)).and_then(|feed| {
            let serves = |(it, duties): &(usize, &StandbyDuties)| {
                crate::pod::pod_name(other.pods[*it].ordinal) == feed.pod
                    && duties.serves.iter().any(|it| it.continues(&feed.data))
            };
            let feeder = other.pods[self.answering(1 - side).find(serves)?.0].engine.as_ref()?;
            // A replica that has lost its primary keeps the replicas that it has, but takes no new one.
            let is_open =
                feeder.is_primary || feeder.link.is_up() || self.feeders.get(&engine.run) == Some(&feeder.run);
            (is_open && !feeder.loading).then_some(feeder)
        });
        let Some(feeder) = feeder else {
            self.feeders.remove(&engine.run);
            return;
        };
        let streams = [feeder.stream, feeder.earlier_stream];
        let is_full = !streams.iter().any(|it| it.id == engine.stream.id && engine.stream.offset <= it.offset);
        let is_connected = self.feeders.insert(engine.run, feeder.run) == Some(feeder.run);
        if !is_connected
            || is_full
            || (feeder.stream.id, feeder.stream.offset) != (engine.stream.id, engine.stream.offset)
        {
            let data = Message::Data {
                run: engine.run,
                feeder: feeder.run,
                keys: feeder.keys,
                stream: feeder.stream,
                is_full,
            };
            self.in_flight.push((self.now() + DELAY, side, pod, data));
        }
    }

    fn deliver(&mut self) {
        let now = self.now();
        for (_, side, pod, message) in Vec::from_iter(self.in_flight.extract_if(.., |(due, ..)| now >= *due)) {
            match message {
                Message::Answer { boot, answer } => {
                    self.sides[side].deliver(now, pod, boot, FailoverInput::PeerAnswer(answer))
                }
                Message::Data { run, feeder, keys, stream, is_full } => {
                    let engine = self.sides[side].pods[pod].engine.as_ref();
                    let is_taking = engine.is_some_and(|it| it.run == run && it.is_copy && it.stall(now).is_none());
                    if is_taking
                        && self.answering(side).any(|(it, _)| it == pod)
                        && self.feeders.get(&run) == Some(&feeder)
                    {
                        self.full_copies +=
                            u32::from(self.on(side, |it| it.take_from_peer(pod, keys, stream, is_full)));
                    }
                }
            }
        }
    }
}

impl World {
    /// Returns whether that was a full copy.
    fn take_from_peer(&mut self, pod: usize, keys: KeySet, stream: Stream, is_full: bool) -> bool {
        let own = self.engine(pod).stream;
        if own.id == stream.id && own.offset >= stream.offset {
            return false;
        }
        // The copy may have arrived since this was sent.
        let is_full = is_full && own.id != stream.id;
        if is_full {
            trace!(self, "{}: loads {keys:?} from the peer", self.pods[pod].uid);
            self.check_overwrite(pod, keys);
        }
        let engine = self.engine(pod);
        (engine.keys, engine.stream, engine.has_history) = (keys, stream, true);
        engine.link.open_to_agent();
        if own.id != stream.id {
            engine.earlier_stream = if is_full { Stream::default() } else { own };
            self.drop_replicas(pod);
        }
        self.append_to_file(pod);
        self.feed_replicas(pod);
        is_full
    }
}
