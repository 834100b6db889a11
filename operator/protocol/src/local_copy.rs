//! The progress of a pod's *local copy*: the append-only file that a pod without a volume keeps on its own disk.
//! [`failover`](crate::failover) decides when one is wanted. This module decides whether the pod can afford it.

use std::time::Duration;

use crate::failover::{LocalCopy, Time};

/// A rewrite has the old base, the writes since then, and the new base on the disk at once.
const ROOM_FACTOR: u64 = 3;
/// By default, the kubelet evicts pods when less than this share of the node's disk is free.
const RESERVED_PERCENT: u64 = 15;
/// The engine starts a save again each time that the memory guard cancels it.
const MAX_ATTEMPTS: u64 = 3;
/// Long, because an attempt can pause writes.
const RETRY: Duration = Duration::from_secs(300);

/// The file system of the data folder.
#[derive(Clone, Copy, Debug)]
pub struct Disk {
    pub size: u64,
    pub available: u64,
    pub in_memory: bool,
}

/// The state of the engine's append-only file, from `INFO`.
#[derive(Clone, Copy, Debug, Default)]
pub struct AofSample {
    pub enabled: bool,
    pub rewriting: bool,
    pub rewrite_scheduled: bool,
    pub rewrite_failed: bool,
    pub append_failed: bool,
    /// How many rewrites the engine has begun.
    pub rewrites: u64,
    pub data_bytes: u64,
    pub file_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyDecision {
    /// Turn the file on, and then call [`LocalCopyTracker::started`].
    Start,
    GiveUp(&'static str),
}

#[derive(Clone, Debug, Default)]
pub struct LocalCopyTracker {
    state: LocalCopy,
    sample: AofSample,
    /// The engine's count of rewrites before this save.
    earlier_rewrites: u64,
    failed_at: Time,
    /// The bytes on the node's disk above which the kubelet evicts this pod.
    disk_limit: Option<u64>,
    /// Without a gate, each attempt shuts clients out, so there is only one.
    retries: bool,
}

impl LocalCopyTracker {
    pub fn new(started_from_copy: bool, disk_limit: Option<u64>, gated: bool) -> Self {
        let state = if started_from_copy { LocalCopy::Saved } else { LocalCopy::Off };
        Self { state, disk_limit, retries: gated, ..Self::default() }
    }

    pub fn state(&self) -> LocalCopy {
        self.state
    }

    pub fn observe(&mut self, now: Time, sample: AofSample) -> Option<CopyDecision> {
        self.sample = sample;
        match self.state {
            LocalCopy::Saving if sample.enabled && !sample.rewriting && !sample.rewrite_scheduled => {
                self.state = LocalCopy::Saved;
                None
            }
            LocalCopy::Saving if sample.rewrite_failed && !sample.rewriting => {
                self.give_up(now, "the engine could not write it")
            }
            LocalCopy::Saving if sample.rewrites > self.earlier_rewrites + MAX_ATTEMPTS => {
                self.give_up(now, "the engine has too little memory to write it")
            }
            // The engine would refuse writes, for the sake of a file that nobody asked for.
            LocalCopy::Saved if sample.append_failed => self.give_up(now, "the engine cannot append to it"),
            _ => None,
        }
    }

    /// Call this before each sample while a copy is wanted. A copy that outgrew its room would get the pod evicted, and
    /// the data deleted with it.
    pub fn keep(&mut self, now: Time, disk: Option<Disk>) -> Option<CopyDecision> {
        let AofSample { data_bytes, file_bytes, .. } = self.sample;
        let free = disk.filter(|disk| !disk.in_memory);
        let free = free.map_or(0, |disk| disk.available.saturating_sub(disk.size / 100 * RESERVED_PERCENT));
        let room = |taken: u64| free.min(self.disk_limit.map_or(free, |limit| limit.saturating_sub(taken)));
        match self.state {
            LocalCopy::Failed if !self.retries || now < self.failed_at + RETRY => None,
            LocalCopy::Off | LocalCopy::Failed if room(0) > data_bytes * ROOM_FACTOR => Some(CopyDecision::Start),
            LocalCopy::Off | LocalCopy::Failed => self.give_up(now, "the data folder is in memory, or has no room"),
            // The next rewrite must fit beside the file.
            LocalCopy::Saving | LocalCopy::Saved if room(file_bytes) > data_bytes => None,
            LocalCopy::Saving | LocalCopy::Saved => self.give_up(now, "the disk is running out of room"),
        }
    }

    pub fn started(&mut self, now: Time, is_accepted: bool) {
        let state = if is_accepted { LocalCopy::Saving } else { LocalCopy::Failed };
        (self.state, self.earlier_rewrites, self.failed_at) = (state, self.sample.rewrites, now);
    }

    /// No copy is wanted.
    pub fn stop(&mut self) {
        self.state = LocalCopy::Off;
    }

    fn give_up(&mut self, now: Time, why: &'static str) -> Option<CopyDecision> {
        (self.state, self.failed_at) = (LocalCopy::Failed, now);
        Some(CopyDecision::GiveUp(why))
    }
}
