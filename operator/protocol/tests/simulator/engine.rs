//! A model of Valkey or Redis: its modes, its append-only file, and the clients that write to it.

use std::time::Duration;

use larder_protocol::failover::{
    EngineMode, EngineSample, LocalCopy, ModeRequest, PAUSE_TIME, Position, StandbyDuties,
};

use crate::{
    history::KeySet,
    replication::ReplicationLink,
    world::{DisabledSafeguard, World, ms, trace},
};

/// How often each client may write.
pub const CLIENT_INTERVAL: Duration = ms(40);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stall {
    /// It answers BUSY to everything.
    Script,
    /// It answers nothing.
    Frozen,
}

/// A replication ID and offset.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stream {
    pub id: u64,
    pub offset: u64,
}

#[derive(Default)]
pub struct SimEngine {
    pub run: u64,
    pub request: ModeRequest,
    pub is_primary: bool,
    /// Gossip has made this primary redirect its clients.
    pub is_demoted: bool,
    /// It holds the Lease of a standby, and is left a replica.
    pub is_copy: bool,
    /// It has been a primary or has replicated one, and so can ask for a partial sync.
    pub has_history: bool,
    pub refuses_writes: bool,
    pub paused_until: Duration,
    /// A client's write is waiting for a pause or a stall to end.
    pub blocked_write: bool,
    pub keys: KeySet,
    pub stream: Stream,
    /// The previous replication ID and its last offset. Replicas that have it can still do a partial sync.
    pub earlier_stream: Stream,
    pub link: ReplicationLink,
    pub loading: bool,
    /// The data of a full sync is not in the append-only file yet.
    pub unsaved: bool,
    /// How many full syncs it has begun to load.
    pub loads: u32,
    pub stalled: Option<(Stall, Duration)>,
    /// By the fence.
    pub frozen: bool,
    pub was_sampled: bool,
    pub local_copy: LocalCopy,
    pub last_position: Option<Position>,
    stored: Option<Position>,
}

impl SimEngine {
    pub fn run_id(&self) -> String {
        format!("r{}", self.run)
    }

    pub fn stall(&self, now: Duration) -> Option<Stall> {
        self.frozen.then_some(Stall::Frozen).or(self.stalled.filter(|(_, until)| now < *until).map(|(stall, _)| stall))
    }

    pub fn may_write(&self, now: Duration) -> bool {
        self.is_primary && !self.is_demoted && now >= self.paused_until && !self.frozen
    }

    pub fn takes_writes(&self, now: Duration) -> bool {
        self.may_write(now) && !self.refuses_writes && self.stall(now).is_none()
    }
}

impl World {
    pub fn engine(&mut self, pod: usize) -> &mut SimEngine {
        self.pods[pod].engine.as_mut().expect("only a running engine acts")
    }

    /// Runs `work` after the delay, if this engine process is still running.
    pub fn as_engine(&mut self, delay: Duration, pod: usize, work: impl FnOnce(&mut Self) + 'static) {
        let run = self.engine(pod).run;
        self.after(delay, move |world| {
            if world.pods[pod].engine.as_ref().is_some_and(|engine| engine.run == run) {
                work(world);
            }
        });
    }

    pub fn start_engine(&mut self, pod: usize) {
        let volume = self.volume(pod).map(|volume| *volume).unwrap_or_default();
        let (run, loading) = (self.new_id(), self.history.count(volume.keys) > 0);
        let stream = Stream { id: self.new_id(), offset: 0 };
        let local_copy = if self.pods[pod].local_copy.is_some() { LocalCopy::Saved } else { LocalCopy::Off };
        let (keys, stored) = (volume.keys, volume.position);
        self.pods[pod].engine =
            Some(SimEngine { run, keys, stream, loading, stored, local_copy, ..SimEngine::default() });
        trace!(
            self,
            "{}: engine r{run} starts with {:?}, position {:?}", self.pods[pod].uid, volume.keys, volume.position
        );
        let load = self.rng.millis(5, 1500);
        self.as_engine(load * u32::from(loading), pod, move |world| world.engine(pod).loading = false);

        let was_primary = self.api.last_written.holder.as_ref().is_some_and(|holder| holder.uid == self.pods[pod].uid);
        if was_primary && self.setup.disabled_safeguard == Some(DisabledSafeguard::StartGuard) {
            self.promote(pod);
        }
    }

    pub fn end_engine(&mut self, pod: usize) {
        if let Some(engine) = self.pods[pod].engine.take() {
            self.history.record_end(engine.run, self.now);
            self.drop_replicas(pod);
        }
    }

    pub fn sample(&mut self, pod: usize) -> EngineSample {
        let (version, disk_full) = (self.pods[pod].version, self.now < self.pods[pod].disk_full_until);
        let keys = self.engine(pod).keys;
        let has_keys = self.history.count(keys) > 0;
        let engine = self.engine(pod);
        engine.was_sampled = true;
        EngineSample {
            demoted: engine.is_demoted,
            needs_restart: false,
            run_id: engine.run_id(),
            version,
            request: engine.request,
            loading: engine.loading || engine.unsaved,
            is_primary: engine.is_primary,
            link_up: engine.link.is_up(),
            replication_id: engine.stream.id.to_string(),
            offset: engine.stream.offset,
            has_keys: has_keys && !engine.loading,
            has_backlog: engine.has_history,
            loaded_position: engine.stored,
            local_copy: engine.local_copy,
            disk_full,
        }
    }

    pub fn apply_mode(&mut self, pod: usize, request: ModeRequest) {
        // A write that was queued while the engine was stalled runs before the mode changes.
        self.run_blocked_write(pod);
        let (keys, offset) = (self.engine(pod).keys, self.engine(pod).stream.offset);
        trace!(self, "{}: engine is {:?} at offset {offset}, with {keys:?}", self.pods[pod].uid, request.mode);
        let pause_end = self.now + PAUSE_TIME;
        let unfenced = self.setup.disabled_safeguard == Some(DisabledSafeguard::Fence);
        let is_copy = self.agent(pod).duties.is_copy;
        let engine = self.engine(pod);
        engine.is_copy &= request.mode.is_primary();
        (engine.request, engine.is_demoted) =
            (request, engine.is_demoted && matches!(request.mode, EngineMode::Paused { .. }));
        match request.mode {
            EngineMode::Primary { .. } if engine.is_primary => engine.paused_until = Duration::ZERO,
            EngineMode::Primary { .. } if is_copy => {
                engine.is_copy = true;
                engine.has_history.then(|| engine.link.open_to_agent());
            }
            EngineMode::Primary { .. } => self.promote(pod),
            _ if !engine.is_primary && matches!(request.mode, EngineMode::Paused { .. }) => {}
            _ if engine.is_primary && unfenced => {}
            EngineMode::Paused { .. } => engine.paused_until = pause_end,
            EngineMode::Detached | EngineMode::Follow { .. } => {
                (engine.is_primary, engine.blocked_write, engine.paused_until) = (false, false, Duration::ZERO);
                self.relink(pod);
            }
        }
    }

    /// Does what the agent's duties for a standby ask of the engine. It comes before any change of mode.
    pub fn apply_duties(&mut self, pod: usize, keeps_mode: bool) {
        let &StandbyDuties { is_copy, refuses_writes, .. } = &self.agent(pod).duties;
        let engine = self.engine(pod);
        let has_refused = std::mem::replace(&mut engine.refuses_writes, refuses_writes);
        if keeps_mode && engine.is_copy && !is_copy && matches!(engine.request.mode, EngineMode::Primary { .. }) {
            self.promote(pod);
        } else if keeps_mode && engine.is_primary && has_refused && !refuses_writes {
            self.begin_branch(pod);
        }
    }

    /// The engine's data becomes the group's, unless a stall has delayed its promotion until after its successor's.
    pub fn begin_branch(&mut self, pod: usize) {
        let &mut SimEngine { keys, run, request, .. } = self.engine(pod);
        let (record, gated) = (&self.api.last_written, self.pods[pod].gated);
        let newest = self.history.branches[self.history.latest().branch].epoch;
        let is_holder = record.holder.iter().any(|holder| self.pods[pod].runs(holder));
        self.engine(pod).keys = match request.mode {
            EngineMode::Primary { epoch } if epoch < newest && !is_holder => {
                self.history.fork_aside(keys, run, epoch, gated)
            }
            _ => {
                self.check_promotion(pod);
                self.history.fork(keys, run, self.api.last_written.epoch, gated)
            }
        };
    }

    fn promote(&mut self, pod: usize) {
        if !self.engine(pod).refuses_writes {
            self.begin_branch(pod);
        }
        let id = self.new_id();
        let engine = self.engine(pod);
        (engine.is_copy, engine.has_history) = (false, true);
        (engine.is_primary, engine.link) = (true, ReplicationLink::default());
        (engine.earlier_stream, engine.stream.id) = (engine.stream, id);
        self.drop_replicas(pod);
        if let Some(volume) = self.volume(pod) {
            (volume.is_old_copy, volume.is_rolled_back) = (false, false);
        }
    }

    /// A client sits beside every engine, and writes to it whenever it is a primary.
    pub fn run_clients(&mut self) {
        self.check_service();
        let fence = ms(self.api.last_written.fence_ms);
        let is_primary = |pod: &usize| self.pods[*pod].engine.as_ref().is_some_and(|engine| engine.is_primary);
        for pod in self.running().filter(is_primary).collect::<Vec<_>>() {
            let (now, writes) = (self.now, self.rng.percent(self.setup.traffic) && self.admits_clients(pod));
            let is_awake = self.passes_traffic(pod);
            let engine = self.engine(pod);
            engine.blocked_write |= writes;
            if is_awake && engine.takes_writes(now) {
                let branch = engine.keys.branch;
                let branch = &mut self.history.branches[branch];
                (branch.served, branch.fence) = (branch.served + CLIENT_INTERVAL, branch.fence.max(fence));
                self.run_blocked_write(pod);
            }
        }
        self.after(CLIENT_INTERVAL, Self::run_clients);
    }

    fn run_blocked_write(&mut self, pod: usize) {
        let is_awake = self.passes_traffic(pod);
        let Some(engine) = self.pods[pod].engine.as_mut().filter(|it| is_awake && it.takes_writes(self.now)) else {
            return;
        };
        if std::mem::take(&mut engine.blocked_write) {
            self.history.write(&mut engine.keys);
            engine.stream.offset += 1;
            let keys = engine.keys;
            self.append_to_file(pod);
            self.feed_replicas(pod);
            self.reply_to_write(pod, keys);
        }
    }
}
