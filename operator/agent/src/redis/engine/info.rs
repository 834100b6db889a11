//! Parses the engine's replies to `INFO` and similar commands.

use std::collections::HashMap;

use larder_protocol::{failover::EngineVersion, health::MemoryUsage};
use redis::{Value, from_redis_value};

/// The name and the address under which an engine lists a standby that replicates from it.
pub const STANDBY_NAME: &str = "larder-standby";

/// A reply that is a list of field names and values.
pub type ReplyMap = HashMap<String, Value>;

/// Empty if the field is missing.
pub fn map_text(reply: &ReplyMap, field: &str) -> String {
    reply.get(field).and_then(|value| from_redis_value(value.clone()).ok()).unwrap_or_default()
}

pub struct Info(pub String);

impl Info {
    pub fn text(&self, field: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))
    }

    pub fn number(&self, field: &str) -> u64 {
        self.text(field).and_then(|text| text.parse().ok()).unwrap_or(0)
    }

    pub fn any(&self, flags: &[&str]) -> bool {
        flags.iter().any(|flag| self.number(flag) > 0)
    }

    /// Valkey also gives the version of Redis that it is compatible with.
    pub fn version(&self) -> EngineVersion {
        self.text("valkey_version").or(self.text("redis_version")).and_then(EngineVersion::parse).unwrap_or_default()
    }

    pub fn is_loading(&self) -> bool {
        self.any(&["loading", "async_loading"])
    }

    pub fn is_link_up(&self) -> bool {
        self.text("master_link_status") == Some("up")
    }

    pub fn has_keys(&self) -> bool {
        self.databases_with_keys().next().is_some()
    }

    pub fn has_other_databases(&self) -> bool {
        self.databases_with_keys().any(|line| !line.starts_with("db0:"))
    }

    fn databases_with_keys(&self) -> impl Iterator<Item = &str> {
        self.0.lines().filter(|line| line.starts_with("db") && line.contains(":keys=") && !line.contains(":keys=0,"))
    }

    /// Whether the append-only file is being rewritten, or is about to be.
    pub fn is_rewriting(&self) -> bool {
        self.any(&["aof_rewrite_in_progress", "aof_rewrite_scheduled"])
    }

    /// For each replica but a standby: whether it has finished its full sync, and has acknowledged an offset.
    pub fn replicas(&self) -> impl Iterator<Item = bool> {
        let lines = self.0.lines().filter(|line| line.starts_with("slave") && line.contains(":ip="));
        let own = lines.filter(|line| !line.contains(STANDBY_NAME));
        own.map(|line| line.contains(",state=online,") && !line.contains(",offset=0,"))
    }

    pub fn feeds_standby(&self) -> bool {
        self.0.contains(STANDBY_NAME)
    }

    pub fn is_primary(&self) -> bool {
        self.text("role") == Some("master")
    }

    /// Counts only keys and values, since the engine's buffers do not move with the data.
    pub fn data_memory(&self) -> MemoryUsage {
        let sum = |fields: &[&str]| fields.iter().map(|field| self.number(field)).sum::<u64>();
        let overhead = ["used_memory_startup", "mem_total_replication_buffers", "mem_aof_buffer", "mem_clients_normal"];
        let (used, limit) = (self.number("used_memory").saturating_sub(sum(&overhead)), self.number("maxmemory"));
        // A capacity of 0 means no limit, so a real limit gives at least 1.
        let capacity = limit.saturating_sub(sum(&["used_memory_startup", "repl_backlog_size"])).max(limit.min(1));
        MemoryUsage { used, capacity }
    }

    /// Whether the engine refuses writes for lack of memory. If it `was_full`, it must have gained a little room since.
    pub fn is_memory_full(&self, was_full: bool) -> bool {
        let (used, limit) = (self.number("used_memory"), self.number("maxmemory"));
        let can_evict = match self.text("maxmemory_policy").unwrap_or_default().split('-').next() {
            Some("allkeys") => true,
            Some("volatile") => self.databases_with_keys().any(|line| !line.contains(",expires=0,")),
            _ => false,
        };
        let margin = if was_full { limit / 100 } else { 0 };
        limit > 0 && !can_evict && used.saturating_sub(self.number("mem_not_counted_for_evict")) > limit - margin
    }

    /// How many writes the engine has refused or redirected because it is a replica.
    pub fn refused_writes(&self) -> u64 {
        let count = |field| self.text(field)?.strip_prefix("count=")?.parse::<u64>().ok();
        ["errorstat_READONLY", "errorstat_MOVED"].into_iter().filter_map(count).fold(0, u64::saturating_add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_matched_whole() {
        let text = "redis_version:7.2.4\r\nvalkey_version:9.1.0\r\nmaster_replid2:b\r\nmaster_replid:a\r\n\
                    errorstat_READONLY:count=12\r\ndb3:keys=10,expires=0\r\n";
        let info = Info(text.into());
        assert_eq!(info.text("master_replid"), Some("a"));
        assert_eq!(info.version(), EngineVersion { major: 9, minor: 1 });
        assert_eq!((info.refused_writes(), info.has_keys()), (12, true));
        assert!(info.has_other_databases() && !Info("db0:keys=1,\r\ndb1:keys=0,\r\n".into()).has_other_databases());
        assert!(!Info("# Keyspace\r\n".into()).has_keys());
    }

    #[test]
    fn fuzz_info() {
        larder_campaign::fuzz::text(
            &["valkey_version:9.1.0\r\nerrorstat_READONLY:count=12\r\ndb3:keys=1,\r\n"],
            |text| {
                let info = Info(text.into());
                assert!(info.text("valkey_version").is_none_or(|version| !version.contains('\n')));
                assert!(!info.has_keys() || text.contains("keys="));
                info.version().major > 0 && info.refused_writes() > 0
            },
        );
    }
}
