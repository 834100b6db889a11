//! Whether the data fits into the pods that a new spec asks for. The webhook cannot tell, since it knows only the spec.

use larder_api::redis::RedisClusterSpec;
use larder_protocol::{health::MemoryUsage, memory};

use crate::kubernetes::Reason;

pub const NOT_ENOUGH_ROOM: &str = "NotEnoughRoom";

/// Why the change from `applied` to `wanted` must wait. `used` is the data of the fullest pod, in bytes.
pub(super) fn check(applied: &RedisClusterSpec, wanted: &RedisClusterSpec, used: u64) -> Option<Reason> {
    let held = |what: String, remedy: &str| {
        let cause = format!("a pod holds {} MiB of data, but {what}", used.div_ceil(memory::MIB));
        Reason::new(NOT_ENOUGH_ROOM, format!("the new spec is held back: {cause}; {remedy}"))
    };
    let lowered = wanted.memory_limit().filter(|limit| applied.memory_limit().is_none_or(|before| *limit < before));
    let memory = lowered.and_then(|limit| {
        let shares = memory::redis(limit);
        let maxmemory = wanted.maxmemory().filter(|bytes| *bytes > 0).unwrap_or(shares.maxmemory);
        let room = maxmemory.saturating_sub(shares.backlog);
        let what = format!("a memory limit of {} MiB leaves room for {} MiB", limit / memory::MIB, room / memory::MIB);
        (used > room).then(|| held(what, "raise the limit, or delete keys first"))
    });
    let added = wanted.storage.as_ref().filter(|_| applied.storage.is_none()).and_then(|storage| storage.size.units());
    let volume = added.filter(|size| used > *size);
    memory.or(volume.map(|size| held(format!("a volume has {} MiB", size / memory::MIB), "raise spec.storage.size")))
}

/// Whether a pod has copied more data than it may hold. A replica ignores `maxmemory` until it is promoted.
///
/// This catches what [`check`] cannot: data that grows during a rollout, and old agents that report no figures.
pub fn is_overfull(pod: MemoryUsage, others: impl IntoIterator<Item = MemoryUsage>) -> bool {
    // A cache that evicts keys is always about full.
    let exceeds = |it: MemoryUsage| it.capacity > 0 && it.used > it.capacity + it.capacity / 16;
    exceeds(pod) && !others.into_iter().all(exceeds)
}
