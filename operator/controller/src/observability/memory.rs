//! The operator's memory, which grows with the number of caches: the allocator's settings, and a warning near the limit.

use std::{fs, num::NonZeroU64, sync::atomic::AtomicU64, time::Duration};

use prometheus_client::metrics::gauge::Gauge;
use tokio::time::{Instant, sleep};

use super::Metrics;

/// The kernel also counts the sockets towards the limit, and a new list of all objects needs room.
const WARN_AT_PERCENT: u64 = 70;
const CHECK_EVERY: Duration = Duration::from_secs(2);
const WARN_EVERY: Duration = Duration::from_secs(600);

/// By default, glibc keeps a heap for each thread, and soon puts large buffers there too. Either leaves holes that stay resident.
pub fn limit_fragmentation() {
    #[cfg(target_env = "gnu")]
    for (parameter, value) in [(libc::M_ARENA_MAX, 1), (libc::M_MMAP_THRESHOLD, 128 * 1024)] {
        // SAFETY: `mallopt` takes the allocator's lock, and ignores a value that it cannot use.
        unsafe { libc::mallopt(parameter, value) };
    }
}

/// Never returns.
pub fn watch(metrics: &Metrics, limit: Option<NonZeroU64>) -> impl Future<Output = ()> + use<> {
    let add = |name, help| metrics.add::<Gauge<u64, AtomicU64>>(name, help);
    let resident = add("process_resident_memory_bytes", "The operator's resident memory");
    limit.inspect(|limit| _ = add("larder_operator_memory_limit_bytes", "Its container's limit").set(limit.get()));
    async move {
        let mut next_warning = Instant::now();
        loop {
            let used = resident_bytes().unwrap_or(0);
            resident.set(used);
            let passed = limit.filter(|limit| used > limit.get() / 100 * WARN_AT_PERCENT);
            if let Some(limit) = passed.filter(|_| Instant::now() >= next_warning) {
                let (used, limit) = (used >> 20, limit.get() >> 20);
                tracing::warn!(
                    "the operator uses {used} of its {limit} MiB; raise its memory limit before it is killed"
                );
                next_warning = Instant::now() + WARN_EVERY;
            }
            sleep(CHECK_EVERY).await;
        }
    }
}

fn resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next())?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}
