//! From the samples of one run of the engine to what is reported of it.

use std::time::Duration;

use larder_protocol::{
    failover::{EngineVersion, LOADING_PATIENCE, State, Status},
    shards::{Data, Memory, Node, Succession, View},
};
use tokio::time::Instant;

use crate::{
    memory::MIB,
    redis::engine::{Info, Reading},
};

/// For so many node timeouts after its link went down, a replica's data counts as fresh.
const FRESH_FOR: u32 = 3;

#[derive(Default)]
pub struct Gauge {
    answered: Option<Instant>,
    /// When it last had all of its shard's data.
    complete: Option<Instant>,
    /// When it last was a primary that may have been replaced unawares: cut off, or just back from a freeze.
    doubted: Option<Instant>,
    pub loading: bool,
    /// When it last said that it runs a script.
    pub busy: Option<Instant>,
    /// When the agent itself last came back from a freeze.
    pub woke: Option<Instant>,
    /// How it was last told to succeed its primary.
    pub asked: Option<Succession>,
    version: EngineVersion,
}

impl Gauge {
    /// Gives nothing while the engine loads, since what it will then have is not known.
    pub fn read(&mut self, reading: Reading, last: Option<&Node>, node_timeout: Duration) -> Option<Node> {
        let (Reading { info, view, up, serving }, now) = (reading, Instant::now());
        let was_silent = self.silence().is_some_and(|time| time > node_timeout);
        (self.answered, self.version) = (Some(now), info.version());
        self.loading = info.any(&["loading", "async_loading"]);
        if self.loading {
            self.complete = None;
            return None;
        }
        let view = view?;
        if view.me.follows.is_none() != (info.text("role") == Some("master")) {
            // Its role changed between the two answers.
            return None;
        }
        let linked = info.text("master_link_status") == Some("up") && view.my_primary().is_some_and(|it| it.answers);
        if linked {
            (self.complete, self.doubted) = (Some(now), None);
        } else if serving && !view.me.slots.is_empty() {
            self.complete = Some(now);
            self.doubted = if was_silent || !up { Some(now) } else { self.doubted };
        }
        let is_recent = |at: Instant| now - at < node_timeout * FRESH_FOR;
        let is_deposed = view.me.follows.is_some() && self.doubted.is_some_and(is_recent);
        let data = match self.complete {
            Some(at) if is_recent(at) && !is_deposed => Data::Fresh,
            Some(_) => Data::Stale,
            None if info.has_keys() => Data::Stale,
            None => Data::None,
        };
        let is_replica = view.me.follows.is_some();
        let promoted_by = last.filter(|_| !is_replica).and_then(|last| match last.is_primary() {
            true => last.promoted_by,
            false => Some(self.succession(last, &view)),
        });
        Some(Node {
            promoted_by,
            offset: if is_replica && !linked { info.number("master_repl_offset") } else { 0 },
            memory: if is_replica { Memory::default() } else { memory(&info, last.map(|last| last.memory)) },
            method: info.method(),
            view,
            serving,
            up,
            data,
            linked,
            ..Node::default()
        })
    }

    /// A crash and an election fit between two samples, so a link that was up is no proof that every write arrived.
    fn succession(&mut self, last: &Node, view: &View) -> Succession {
        let predecessor = last.view.me.follows.as_deref().and_then(|id| view.find(id));
        let was_there = last.linked && predecessor.is_some_and(|it| it.answers);
        self.asked.take().filter(|_| was_there).unwrap_or(Succession::Takeover)
    }

    /// Since its last answer, if there was one.
    pub fn silence(&self) -> Option<Duration> {
        self.answered.map(|at| at.elapsed())
    }

    /// A script can still be ended by hand, so it counts as a hang only where a replica has the data.
    pub fn is_hung(&self, limit: Duration, node: Option<&Node>) -> bool {
        let is_syncing = self.loading || node.is_some_and(|it| !it.is_primary() && !it.linked);
        let has_heir = node.is_some_and(|it| it.view.my_replicas().any(|replica| replica.answers));
        let last_sign = self.answered.and(self.answered.max(self.woke).max(self.busy.filter(|_| !has_heir)));
        last_sign.is_some_and(|at| at.elapsed() > limit * if is_syncing { LOADING_PATIENCE } else { 1 })
    }

    pub fn status(&self, node: Option<&Node>) -> Status {
        let state = match node {
            _ if self.loading => State::Loading,
            Some(node) if node.serving && node.is_primary() => State::Primary,
            Some(node) if node.serving && node.linked => State::Replica,
            Some(node) if !node.is_primary() => State::Syncing,
            _ => State::Starting,
        };
        Status { state, version: self.version, ..Status::default() }
    }
}

fn memory(info: &Info, last: Option<Memory>) -> Memory {
    let sum = |fields: &[&str]| fields.iter().map(|field| info.number(field)).sum::<u64>();
    let others = ["used_memory_startup", "mem_total_replication_buffers", "mem_aof_buffer", "mem_clients_normal"];
    let (used, limit) = (info.number("used_memory").saturating_sub(sum(&others)), info.number("maxmemory"));
    let capacity = limit.saturating_sub(sum(&["used_memory_startup", "repl_backlog_size"])).max(limit.min(1));
    let is_near =
        |last: &Memory| last.capacity == capacity && last.used.abs_diff(used) < (capacity.max(used) / 64).max(MIB / 2);
    last.filter(is_near).unwrap_or(Memory { used, capacity })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_promotion_is_a_handover_only_if_one_was_asked_for_and_the_old_primary_saw_it_through() {
        use Succession::{Handover, Takeover};
        let promoted_by = |asked, old_primary: &str| {
            let mut gauge = Gauge { asked, ..Gauge::default() };
            let mut read = |info: &str, me: &str, other: &str, last| {
                let view = View::parse(&format!("a 10.0.0.1:6379@16379 myself,{me}\nb 10.0.0.2:6379@16379 {other}\n"));
                let reading = Reading { info: Info(info.into()), view, up: true, serving: true };
                gauge.read(reading, last, Duration::from_secs(5)).unwrap()
            };
            let linked = "role:slave\nmaster_link_status:up";
            let replica = read(linked, "slave b 0 0 1 connected", "master - 0 0 1 connected 0-9", None);
            read("role:master", "master - 0 0 2 connected 0-9", old_primary, Some(&replica)).promoted_by.unwrap()
        };
        let (running, crashed) = ("master - 0 0 1 connected", "master,fail,noaddr - 0 0 1 disconnected");
        assert_eq!(promoted_by(Some(Handover), running), Handover);
        assert_eq!(promoted_by(None, crashed), Takeover);
        assert_eq!(promoted_by(Some(Handover), crashed), Takeover);
        assert_eq!(promoted_by(Some(Takeover), running), Takeover, "it is back from its volume");
    }

    #[test]
    fn silence_is_a_hang_unless_the_engine_loads_or_has_the_only_copy_or_the_agent_was_frozen() {
        let (limit, now) = (Duration::from_secs(2), Some(Instant::now()));
        let silent = || Gauge { answered: Some(Instant::now() - limit * 2), ..Gauge::default() };
        let node = |nodes: &str| Node { view: View::parse(nodes).unwrap(), ..Node::default() };
        let primary = "a 10.0.0.1:6379@16379 myself,master - 0 0 1 connected 0-9\n";
        let [alone, followed] =
            ["", "b 10.0.0.2:6379@16379 slave a 0 0 1 connected\n"].map(|it| node(&[primary, it].concat()));
        let gauges = || {
            [
                silent(),
                Gauge { busy: now, ..silent() },
                Gauge { woke: now, ..silent() },
                Gauge { loading: true, ..silent() },
            ]
        };
        assert_eq!(gauges().map(|it| it.is_hung(limit, Some(&alone))), [true, false, false, false]);
        assert_eq!(gauges().map(|it| it.is_hung(limit, Some(&followed))), [true, true, false, false]);
    }
}
