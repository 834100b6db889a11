//! Rules for a RedisCluster's `config`.
//!
//! The files in names/ list the settings of every version in [`series`](super::series): those that `CONFIG GET` knows,
//! and obsolete names that a config file still accepts. at-start.txt lists the ones that need a restart, because
//! `CONFIG SET` rejects them in some version, or because they must apply while the data is loaded.

use super::{Finding, Severity};
use crate::{
    redis::{ConfigValue, Engine},
    spelling::nearest,
};

const AUTH: &str = "use spec.auth";
const STORAGE: &str = "use spec.storage";
const REMOVE: &str = "remove it";

/// The settings that the agent must control, each group with the fix to suggest. A name that ends in `-` is a prefix.
const MANAGED: &[(&str, &[&str])] = &[
    (AUTH, &["aclfile", "requirepass", "user"]),
    (STORAGE, &["appenddirname", "appendfilename", "appendonly", "dbfilename", "dir"]),
    ("use spec.tls", &["tls-"]),
    ("use spec.sentinel", &["sentinel"]),
    (REMOVE, &["masterauth", "masteruser", "primaryauth", "primaryuser", "repl-backlog-ttl", "repl-diskless-load"]),
    (REMOVE, &["replica-announce-", "replica-read-only", "replica-serve-stale-data", "replicaof"]),
    (REMOVE, &["slave-announce-", "slave-read-only", "slave-serve-stale-data", "slaveof", "cluster-"]),
    (REMOVE, &["bind", "port", "protected-mode", "unixsocket", "unixsocketgroup", "unixsocketperm"]),
    (
        REMOVE,
        &["daemonize", "enable-protected-configs", "include", "logfile", "pidfile", "rename-command", "supervised"],
    ),
];

/// The prefixes of the settings of the modules in Redis 8's image. Settings of other modules contain a dot.
const REDIS_MODULES: [&str; 4] = ["bf-", "cf-", "search-", "ts-"];

fn names(engine: Engine) -> impl Iterator<Item = &'static str> {
    let own = match engine {
        Engine::Valkey => include_str!("names/valkey.txt"),
        Engine::Redis => include_str!("names/redis.txt"),
    };
    include_str!("names/both.txt").split_whitespace().chain(own.split_whitespace())
}

fn fix_for_managed(name: &str) -> Option<&'static str> {
    // For clients that reach the pods' addresses, but cannot resolve their names.
    if name == "cluster-preferred-endpoint-type" {
        return None;
    }
    let is_it = |managed: &&str| name == *managed || (managed.ends_with('-') && name.starts_with(managed));
    MANAGED.iter().find(|(_, managed)| managed.iter().any(is_it)).map(|(fix, _)| *fix)
}

/// Whether the engine has this setting. `name` must be in lower case.
pub fn is_known(engine: Engine, name: &str) -> bool {
    names(engine).any(|known| known == name)
        || fix_for_managed(name).is_some()
        || (engine == Engine::Redis && REDIS_MODULES.iter().any(|prefix| name.starts_with(prefix)))
}

/// Whether this setting can be changed without a restart. `name` must be in lower case. Unknown settings are assumed to
/// need a restart.
pub fn is_live(engine: Engine, name: &str) -> bool {
    let of_engine = (engine == Engine::Redis).then_some("io-threads");
    let mut at_start = include_str!("names/at-start.txt").split_whitespace().chain(of_engine);
    names(engine).any(|known| known == name) && fix_for_managed(name).is_none() && !at_start.any(|fixed| fixed == name)
}

pub(super) struct ConfigValidator {
    pub engine: Engine,
    /// The cache runs an official image of a version whose settings Larder knows.
    pub is_known_image: bool,
    pub memory_limit: Option<u64>,
}

impl ConfigValidator {
    pub fn check(&self, name: &str, value: &ConfigValue) -> Option<Finding> {
        let (path, name) = (format!("spec.config[{name}]"), name.to_ascii_lowercase());
        let error = |cause: &str, fix: &str| Some(Finding::error(&path, cause, fix));
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
            return error("is not the name of a setting", "use only letters, digits, `-`, `_` and `.`");
        }
        if let Some(fix) = fix_for_managed(&name) {
            return error("Larder manages this setting", fix);
        }
        let Some(value) = value.text() else {
            return error("must be a string, an integer or a boolean", "put a fraction or several words in quotes");
        };
        if value.contains(char::is_control) {
            return error("has a line break or a control character", "make it one line");
        }
        if !is_known(self.engine, &name) {
            return Some(self.unknown(&path, &name));
        }
        if name == "maxmemory" { self.check_maxmemory(&path, &value) } else { None }
    }

    fn unknown(&self, path: &str, name: &str) -> Finding {
        let engine = self.engine.name();
        let nearest = nearest(name, names(self.engine).filter(|known| fix_for_managed(known).is_none()));
        let fix = nearest.map_or(REMOVE.into(), |nearest| format!("did you mean {nearest}?"));
        if self.is_known_image && !name.contains('.') {
            Finding::error(path, format!("{engine} has no such setting"), fix)
        } else {
            let cause = format!("is not a known setting of {engine}, but this image may have it");
            Finding::new(Severity::Warning, path, cause, format!("if not, {fix}"))
        }
    }

    fn check_maxmemory(&self, path: &str, value: &str) -> Option<Finding> {
        const FIX: &str = "lower it, raise spec.resources.limits.memory, or remove it so that it follows the limit";
        let Some(bytes) = engine_bytes(value) else {
            let cause = format!("{value:?} is not a size that the engine understands");
            return Some(Finding::error(path, cause, "give bytes, or a whole number with kb, mb or gb, as in 512mb"));
        };
        let limit = self.memory_limit?;
        let (severity, how) = match bytes {
            0 => (Severity::Warning, "lets the engine grow until it is killed at"),
            _ if bytes > limit => (Severity::Error, "is above"),
            _ if bytes > limit / 10 * 9 => (Severity::Warning, "leaves no room for forks and replication within"),
            _ => return None,
        };
        Some(Finding::new(severity, path, format!("{value} {how} the memory limit of {} MiB", limit >> 20), FIX))
    }
}

/// The engines' own units, in which `1m` is a million bytes and `1mb` is a mebibyte.
pub(crate) fn engine_bytes(text: &str) -> Option<u64> {
    let (digits, unit) = text.split_at(text.find(|it: char| !it.is_ascii_digit()).unwrap_or(text.len()));
    let factor = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "k" => 1_000,
        "m" => 1_000_000,
        "g" => 1_000_000_000,
        "kb" => 1 << 10,
        "mb" => 1 << 20,
        "gb" => 1 << 30,
        _ => return None,
    };
    digits.parse::<u64>().ok()?.checked_mul(factor)
}
