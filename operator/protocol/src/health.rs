//! What an agent reports about its engine's memory and volume, with and without shards.

use serde::{Deserialize, Serialize};

/// Memory use is reported again only once it has changed by 1/64 of the capacity, and by at least this many bytes.
const MIN_MEMORY_CHANGE: u64 = 512 * 1024;
/// A volume's use is reported from this percentage on.
const VOLUME_WARNING: u64 = 80;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EngineHealth {
    pub memory: MemoryUsage,
    /// Absent while the volume has plenty of room.
    pub volume: Option<VolumeUsage>,
    /// The engine cannot write its append-only file. As a primary it then refuses writes.
    pub write_failed: bool,
    /// The last lines of an engine that could not load the files on the volume.
    pub load_error: Option<String>,
    /// The engine is at `maxmemory`, and has no key that it may evict.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub memory_full: bool,
    /// Its last attempt to write a snapshot to the disk has failed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub snapshot_failed: bool,
    /// There are keys outside database 0, which is the only one in cluster mode.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub other_databases: bool,
    /// During a conversion: an engine in cluster mode could load this pod's files.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub convertible: bool,
}

/// In bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MemoryUsage {
    /// The memory that keys and values use. Small changes are not reported.
    pub used: u64,
    /// The memory that they may use; 0 if there is no limit.
    pub capacity: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct VolumeUsage {
    pub percent: u64,
    /// In bytes.
    pub size: u64,
}

impl EngineHealth {
    pub fn is_disk_full(&self) -> bool {
        self.write_failed || self.volume.is_some_and(|volume| volume.percent >= 99)
    }
}

impl MemoryUsage {
    /// Keeps the `last` figure through small changes, so that a busy engine causes few reports.
    pub fn damped(self, last: Self) -> Self {
        let threshold = (self.capacity.max(self.used) / 64).max(MIN_MEMORY_CHANGE);
        if last.capacity == self.capacity && last.used.abs_diff(self.used) < threshold { last } else { self }
    }
}

impl VolumeUsage {
    pub fn if_high(size: u64, available: u64) -> Option<Self> {
        let percent = (size.saturating_sub(available) * 100).checked_div(size)?;
        (percent >= VOLUME_WARNING).then_some(Self { percent, size })
    }
}
