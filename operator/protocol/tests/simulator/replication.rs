//! Asynchronous replication. It runs in the engines, and needs no agent unless the primary has a gate.

use std::time::Duration;

use larder_protocol::{failover::EngineMode, standby::StandbyRole};

use crate::{
    engine::{SimEngine, Stream},
    history::KeySet,
    world::{World, ms, trace},
};

/// How often a replica tries to connect.
const RETRY: Duration = ms(1000);

/// How soon a stalled replication stream is retried.
const RESEND: Duration = ms(100);

#[derive(Clone, Copy, Default)]
pub struct ReplicationLink {
    /// Distinguishes this connection from earlier ones, whose pending events are dropped.
    id: u64,
    source: Option<usize>,
    synced: bool,
    resending: bool,
    needs_full_sync: bool,
}

impl ReplicationLink {
    pub fn is_up(self) -> bool {
        self.synced
    }

    /// The agent of a standby keeps its engine's link up, whether or not the source sends anything.
    pub fn open_to_agent(&mut self) {
        self.synced = true;
    }

    pub fn follows(self, source: usize) -> bool {
        self.synced && self.source == Some(source)
    }
}

impl World {
    fn on_link(&mut self, delay: Duration, pod: usize, work: impl FnOnce(&mut Self) + 'static) {
        let id = self.engine(pod).link.id;
        self.as_engine(delay, pod, move |world| {
            if world.engine(pod).link.id == id {
                work(world);
            }
        });
    }

    /// Drops the link to the primary, and connects at once if the engine is to follow one.
    pub fn relink(&mut self, pod: usize) {
        let delay = self.latency();
        self.reconnect(pod, delay);
    }

    /// The primary drops the link and can no longer continue it, as when the replica's buffer overflows.
    pub fn force_full_sync(&mut self, pod: usize) {
        if let Some(engine) = self.pods[pod].engine.as_mut().filter(|engine| engine.link.synced) {
            engine.link.needs_full_sync = true;
            self.relink(pod);
        }
    }

    fn reconnect(&mut self, pod: usize, delay: Duration) {
        let needs_full_sync = self.engine(pod).link.needs_full_sync;
        self.engine(pod).link = ReplicationLink { id: self.new_id(), needs_full_sync, ..ReplicationLink::default() };
        self.on_link(delay, pod, move |world| world.connect(pod));
    }

    fn replicas_of(&self, source: usize) -> Vec<usize> {
        let follows = |engine: &SimEngine| engine.link.source == Some(source);
        (0..self.pods.len()).filter(|pod| self.pods[*pod].engine.as_ref().is_some_and(follows)).collect()
    }

    pub fn drop_replicas(&mut self, source: usize) {
        for pod in self.replicas_of(source) {
            let delay = self.rng.millis(0, 1000);
            self.reconnect(pod, delay);
        }
    }

    pub fn flows(&self, source: usize, pod: usize) -> bool {
        let awake = |pod: usize| {
            self.pods[pod].engine.as_ref().is_some_and(|engine| engine.stall(self.now).is_none() && !engine.loading)
        };
        awake(source)
            && awake(pod)
            && self.passes_traffic(source)
            && self.connects(self.pods[source].machine, self.pods[pod].machine)
    }

    fn connect(&mut self, pod: usize) {
        let EngineMode::Follow { address, epoch, .. } = self.engine(pod).request.mode else { return };
        // The replica connects to whichever pod has the address now. That may be a replica whose own link is up.
        let source = self.pod_with_address(address).filter(|source| {
            let feeds = self.pods[*source].engine.as_ref().is_some_and(|it| it.is_primary || it.link.is_up());
            // In a shard, each epoch has its own password.
            let accepts = |it: &SimEngine| matches!(it.request.mode, EngineMode::Primary { epoch: own } | EngineMode::Paused { epoch: own } if own == epoch);
            let is_admitted = !self.setup.sharded || self.pods[*source].engine.as_ref().is_some_and(accepts);
            feeds && is_admitted && *source != pod && self.flows(*source, pod)
        });
        let Some(source) = source else { return self.reconnect(pod, RETRY) };
        self.engine(pod).link.source = Some(source);

        let (own, backlog) = (self.engine(pod).stream, self.rng.pick(&[20, 500, 500, 500]));
        // The tests of a standby count full copies, which a full sync of the pod that feeds it would cause.
        let backlog = if self.setup.standby.is_some() { 500 } else { backlog };
        let &mut SimEngine { stream, earlier_stream, keys, .. } = self.engine(source);
        let continues = [stream, earlier_stream].iter().any(|it| it.id == own.id && own.offset <= it.offset);
        if continues && !self.engine(pod).link.needs_full_sync && stream.offset - own.offset <= backlog {
            self.counters.add("partial syncs", 1);
            let engine = self.engine(pod);
            engine.link.synced = true;
            if own.id != stream.id {
                (engine.earlier_stream, engine.stream.id) = (own, stream.id);
                self.drop_replicas(pod);
            }
            return self.feed(source, pod);
        }
        self.engine(pod).link.needs_full_sync = true;
        let transfer = self.sync_step();
        self.on_link(transfer, pod, move |world| world.flush_and_load(source, pod, keys, stream));
    }

    fn sync_step(&mut self) -> Duration {
        if self.rng.percent(75) { self.rng.millis(5, 200) } else { self.rng.millis(200, 2000) }
    }

    fn flush_and_load(&mut self, source: usize, pod: usize, keys: KeySet, stream: Stream) {
        if !self.flows(source, pod) {
            return self.reconnect(pod, RETRY);
        }
        trace!(self, "{}: flushes, to load {keys:?} from {}", self.pods[pod].uid, self.pods[source].uid);
        // A standby's holder waits for no replica, and the source has whatever its successor lacks.
        if self.api.last_written.standby.as_ref().is_none_or(|it| it.role != StandbyRole::Standby) {
            self.check_overwrite(pod, keys);
        }
        self.counters.add("full syncs", 1);
        self.drop_replicas(pod);
        let readable = self.pods[source].version.major <= self.pods[pod].version.major;
        let (load, streamed) = (self.sync_step(), self.rng.percent(50));
        let engine = self.engine(pod);
        (engine.keys, engine.loading, engine.loads) = (KeySet::default(), true, engine.loads + 1);
        engine.has_history = false;
        let id = engine.link.id;
        self.as_engine(load, pod, move |world| {
            let linked = world.engine(pod).link.id == id;
            world.engine(pod).loading = false;
            // A diskless load fails if the link breaks, and leaves the old offset on an empty engine.
            if !readable || (streamed && !linked) {
                trace!(world, "{}: the load fails", world.pods[pod].uid);
                world.counters.add("full syncs that failed after the flush", 1);
                world.engine(pod).unsaved = false;
                return world.reconnect(pod, RETRY);
            }
            let engine = world.engine(pod);
            (engine.keys, engine.stream, engine.earlier_stream) = (keys, stream, Stream::default());
            engine.has_history = true;
            (engine.link.synced, engine.link.needs_full_sync) = (linked, false);
            world.rewrite_file(pod);
            if linked {
                world.feed(source, pod);
            }
        });
    }

    fn rewrite_file(&mut self, pod: usize) {
        self.engine(pod).unsaved = self.volume(pod).is_some();
        let (rewrite, loads) = (self.sync_step(), self.engine(pod).loads);
        self.as_engine(rewrite, pod, move |world| {
            let (now, engine) = (world.now, world.engine(pod));
            if engine.loads != loads {
                return;
            }
            engine.unsaved = false;
            let keys = engine.keys;
            if let Some(volume) = world.volume(pod) {
                (volume.keys, volume.synced) = (keys, (keys, now));
                (volume.is_old_copy, volume.is_rolled_back) = (false, false);
            }
        });
    }

    pub fn feed_replicas(&mut self, source: usize) {
        for pod in self.replicas_of(source) {
            if self.engine(pod).link.synced {
                self.feed(source, pod);
            }
        }
    }

    fn feed(&mut self, source: usize, pod: usize) {
        let &mut SimEngine { keys, stream, .. } = self.engine(source);
        let (until, lag) = self.pods[pod].lag;
        let delay = self.latency() + if self.now < until { lag } else { Duration::ZERO };
        let sent = self.flows(source, pod);
        self.on_link(delay, pod, move |world| {
            if sent && world.flows(source, pod) {
                world.apply(source, pod, keys, stream.offset);
            } else if !std::mem::replace(&mut world.engine(pod).link.resending, true) {
                world.on_link(RESEND, pod, move |world| {
                    world.engine(pod).link.resending = false;
                    world.feed(source, pod);
                });
            }
        });
    }

    fn apply(&mut self, source: usize, pod: usize, keys: KeySet, offset: u64) {
        let engine = self.engine(pod);
        if offset <= engine.stream.offset {
            return;
        }
        (engine.keys, engine.stream.offset) = (keys, offset);
        self.append_to_file(pod);
        self.feed_replicas(pod);
        // WAIT counts any attached replica, eligible or not.
        if self.engine(source).is_primary {
            let branch = &mut self.history.branches[keys.branch];
            branch.confirmed = branch.confirmed.max(keys.len);
        }
    }
}
