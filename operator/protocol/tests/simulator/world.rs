//! The state of one run, and its queue of events.

use std::{collections::BTreeMap, time::Duration};

use larder_protocol::{
    failover::{AgentState, AgentStatus},
    standby::StandbyConfig,
};

use crate::{
    api_server::ApiServer,
    chaos::Chaos,
    disk::Volume,
    history::History,
    invariants::{CheckResults, Guarantee},
    known_limits::KnownLimits,
    network::Network,
    operator::Operator,
    pod::{PodPhase, SimPod},
    rng::Rng,
};

pub const MAX_PODS: usize = 5;

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Adds a line to the trace, if one is kept.
macro_rules! trace {
    ($world:expr, $($text:tt)*) => {
        if $world.trace.is_some() {
            let line = format!("{:9.4}  {}", $world.now.as_secs_f64(), format_args!($($text)*));
            $world.trace.get_or_insert_default().push(line);
        }
    };
}
pub(crate) use trace;

/// A safeguard that the simulated agent leaves out, to show that the checks notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DisabledSafeguard {
    /// Nothing freezes an engine, and a pause or a demotion is reported but not carried out.
    Fence,
    /// An engine is killed instead of frozen.
    Freeze,
    /// The gate holds no reply.
    Gate,
    LocalCopy,
    /// A lone pod restarts in place, as if it had a volume.
    SparePod,
    /// An engine restarts in the role that it had.
    StartGuard,
}

#[derive(Clone, Debug)]
pub struct Setup {
    pub pods: usize,
    pub volumes: bool,
    pub gated: bool,
    /// The group is a shard. The other simulator models the other shards.
    pub sharded: bool,
    pub fence: Duration,
    /// How far a clock's rate may be off, in thousandths.
    pub skew: u64,
    /// The chance, in percent, that a client writes when it is its turn.
    pub traffic: u64,
    /// How long an engine takes to write a local copy.
    pub save_time: Duration,
    pub guarantee: Guarantee,
    pub disabled_safeguard: Option<DisabledSafeguard>,
    pub standby: Option<StandbyConfig>,
    pub traced: bool,
}

/// How often each kind of event happened.
#[derive(Default)]
pub struct Counters(pub BTreeMap<String, u64>);

impl Counters {
    pub fn add(&mut self, what: &str, count: u64) {
        *self.0.entry(what.into()).or_default() += count;
    }

    pub fn of(&self, what: &str) -> u64 {
        self.0.get(what).copied().unwrap_or(0)
    }
}

type SimEvent = Box<dyn FnOnce(&mut World)>;

pub struct World {
    pub setup: Setup,
    /// True time, which no node sees.
    pub now: Duration,
    pub rng: Rng,
    events: BTreeMap<(Duration, u64), SimEvent>,
    pub last_id: u64,
    /// Every pod that has ever existed. A pod is identified by its index here.
    pub pods: Vec<SimPod>,
    /// By ordinal.
    pub volumes: [Volume; MAX_PODS],
    pub network: Network,
    pub api: ApiServer,
    pub operator: Operator,
    pub history: History,
    pub checks: CheckResults,
    pub limits: KnownLimits,
    pub chaos: Chaos,
    pub counters: Counters,
    pub trace: Option<Vec<String>>,
}

impl World {
    pub fn new(seed: u64, setup: Setup) -> Self {
        let mut world = Self {
            now: Duration::ZERO,
            rng: Rng::new(seed),
            events: BTreeMap::new(),
            last_id: 0,
            pods: Vec::new(),
            volumes: Default::default(),
            network: Network::default(),
            api: ApiServer::new(&setup),
            operator: Operator::new(&setup),
            history: History::new(),
            checks: CheckResults::default(),
            limits: KnownLimits::default(),
            chaos: Chaos::default(),
            counters: Counters::default(),
            trace: setup.traced.then(|| vec![format!("{setup:?}")]),
            setup,
        };
        world.reconcile();
        world.run_clients();
        world
    }

    pub fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// Events of one instant run in the order in which they were added.
    pub fn at(&mut self, time: Duration, event: impl FnOnce(&mut Self) + 'static) {
        let key = (time.max(self.now), self.new_id());
        self.events.insert(key, Box::new(event));
    }

    pub fn after(&mut self, delay: Duration, event: impl FnOnce(&mut Self) + 'static) {
        self.at(self.now + delay, event);
    }

    /// Runs until `done` holds, an invariant is violated or the limit is reached. Returns whether `done` held.
    pub fn run_until(&mut self, limit: Duration, done: impl Fn(&Self) -> bool) -> bool {
        let end = self.now + limit;
        while self.checks.violation.is_none() {
            if done(self) {
                return true;
            }
            let Some(next) = self.events.first_entry().filter(|next| next.key().0 <= end) else {
                self.now = end;
                break;
            };
            let ((time, _), event) = next.remove_entry();
            self.now = time;
            event(self);
            self.check_one_writer();
        }
        false
    }

    pub fn run_for(&mut self, span: Duration) {
        self.run_until(span, |_| false);
    }

    pub fn trace_text(&self) -> String {
        self.trace.as_deref().unwrap_or_default().join("\n")
    }

    /// The pods that still run, including force-deleted ones.
    pub fn running(&self) -> impl Iterator<Item = usize> {
        (0..self.pods.len()).filter(|pod| self.pods[*pod].phase != PodPhase::Gone)
    }

    /// The pod that Kubernetes knows by this ordinal.
    pub fn pod_at(&self, ordinal: usize) -> Option<usize> {
        self.pods.iter().rposition(|pod| pod.ordinal == ordinal && pod.is_listed())
    }

    /// The pods whose engines could run a write. A stalled primary counts, since it may go on at any time.
    pub fn writers(&self) -> impl Iterator<Item = usize> {
        (0..self.pods.len()).filter(|pod| {
            self.pods[*pod].engine.as_ref().is_some_and(|it| it.may_write(self.now) && !it.refuses_writes)
        })
    }

    pub fn status(&self, pod: usize) -> Option<AgentStatus> {
        let pod = &self.pods[pod];
        pod.agent.as_ref().map(|agent| agent.machine.status(pod.clock.read(self.now)))
    }

    pub fn state(&self, pod: usize) -> Option<AgentState> {
        self.status(pod).map(|status| status.state)
    }
}
