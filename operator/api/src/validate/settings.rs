//! Rules for a RedisCluster's `config`.
//!
//! The files in names/ list the settings of every version in [`series`](super::series): those that `CONFIG GET` knows,
//! and obsolete names that a config file still accepts. at-start.txt lists the ones that need a restart, because
//! `CONFIG SET` rejects them in some version, or because they must apply while the data is loaded.

use super::{Finding, Severity};
use crate::{
    config::{ConfigValue, as_one_value, is_repeatable},
    redis::{Engine, RedisClusterSpec},
    spelling::nearest,
};

const REMOVE: &str = "remove it";

/// The settings that the agent must control, each group with the fix to suggest. A name that ends in `-` is a prefix.
const MANAGED: &[(&str, &[&str])] = &[
    ("use spec.auth", &["requirepass"]),
    ("use spec.users", &["aclfile", "user"]),
    ("use spec.auth.rules to deny a command, as in -flushall", &["rename-command"]),
    ("use spec.storage", &["appenddirname", "appendfilename", "appendonly", "dbfilename", "dir"]),
    ("use spec.tls", &["tls-"]),
    ("use spec.sentinel", &["sentinel"]),
    ("use spec.follow to replicate from another server", &["replicaof", "slaveof"]),
    ("use spec.follow for the password of another server", &["masterauth", "masteruser", "primaryauth", "primaryuser"]),
    ("use spec.failover", &["cluster-node-timeout", "cluster-replica-no-failover", "cluster-replica-validity-factor"]),
    ("use spec.shards", &["cluster-"]),
    ("use spec.replicas, since Larder sets up replication", &["repl-backlog-ttl", "repl-diskless-load"]),
    ("use spec.replicas, since Larder sets up replication", &["replica-read-only", "replica-serve-stale-data"]),
    ("use spec.replicas, since Larder sets up replication", &["slave-read-only", "slave-serve-stale-data"]),
    ("use spec.service to choose how clients reach port 6379", &["port", "replica-announce-", "slave-announce-"]),
    ("use spec.service, since clients cannot share a socket", &["unixsocket", "unixsocketgroup", "unixsocketperm"]),
    ("use spec.networkPolicy to choose who can connect", &["bind", "protected-mode"]),
    ("put that file's settings in spec.config", &["include"]),
    ("remove it, since the engine logs to its container's output", &["logfile"]),
    ("remove it, since Larder runs the engine", &["daemonize", "enable-protected-configs", "pidfile", "supervised"]),
];

/// Whether a managed setting has a value that describes what Larder does anyway. `name` must be in lower case.
pub fn is_redundant(spec: &RedisClusterSpec, name: &str, value: &str) -> bool {
    let (value, tls) = (value.to_ascii_lowercase(), spec.tls.as_ref());
    let is = |on| value == if on { "yes" } else { "no" };
    match name {
        "appendonly" => is(spec.storage.is_some()),
        "cluster-enabled" => is(spec.shards.is_some()),
        "tls-replication" | "tls-cluster" => is(tls.is_some()),
        "tls-auth-clients" => is(tls.is_some_and(|tls| tls.require_client_certificate)),
        "tls-port" => value == if tls.is_some() { "6380" } else { "0" },
        "port" => value == if tls.is_none_or(|tls| tls.allow_plaintext) { "6379" } else { "0" },
        "replica-read-only" | "slave-read-only" => is(true),
        "daemonize" | "supervised" | "enable-protected-configs" | "cluster-require-full-coverage" => is(false),
        // It matters only if there is no password.
        "protected-mode" => is(false) || (is(true) && !spec.allows_anonymous()),
        "bind" => value.split(' ').all(|it| ["0.0.0.0", "*", "::", "::*", "-::", "-::*"].contains(&it)),
        "dir" => value.trim_end_matches('/') == "/data",
        "appenddirname" => value == "appendonlydir",
        "appendfilename" => value == "appendonly.aof",
        "dbfilename" => value == "dump.rdb",
        "cluster-config-file" => value == "nodes.conf",
        "repl-diskless-load" => value == "disabled",
        "repl-backlog-ttl" => value == "0",
        "logfile" => ["", "/dev/stdout"].contains(&&*value),
        _ => false,
    }
}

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

/// Whether the engine never gets this setting from the spec. `name` must be in lower case.
pub fn is_managed(name: &str) -> bool {
    fix_for_managed(name).is_some()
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

pub(super) struct ConfigValidator<'a> {
    pub spec: &'a RedisClusterSpec,
    /// The cache runs an official image of a version whose settings Larder knows.
    pub is_known_image: bool,
}

impl ConfigValidator<'_> {
    pub fn check(&self, name: &str, value: &ConfigValue) -> Option<Finding> {
        let (path, name) = (format!("spec.config[{name}]"), name.to_ascii_lowercase());
        let error = |cause: &str, fix: &str| Some(Finding::error(&path, cause, fix));
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
            return error("is not the name of a setting", "use only letters, digits, `-`, `_` and `.`");
        }
        let Some(lines) = value.lines() else {
            return error("must be a string, an integer, a boolean or a list of those", "put a fraction in quotes");
        };
        let value = as_one_value(&lines);
        if let Some(fix) = fix_for_managed(&name) {
            return error("Larder manages this setting", fix).filter(|_| !is_redundant(self.spec, &name, &value));
        }
        if value.contains(char::is_control) {
            return error(
                "has a line break or a control character",
                "make it one line, or a list if the setting repeats",
            );
        }
        if !is_known(self.spec.engine, &name) {
            return Some(self.unknown(&path, &name));
        }
        if !is_repeatable(&name) && lines.len() != 1 {
            return error("takes one value", "give it that instead of a list");
        }
        if !is_repeatable(&name) && self.spec.setting(&name).as_ref() != Some(&value) {
            return error("is set again in another letter case, to another value", "remove one of the two");
        }
        if name == "maxmemory" { self.check_maxmemory(&path, &value) } else { None }
    }

    fn unknown(&self, path: &str, name: &str) -> Finding {
        let engine = self.spec.engine.name();
        let nearest = nearest(name, names(self.spec.engine).filter(|known| fix_for_managed(known).is_none()));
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
        let limit = self.spec.memory_limit()?;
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
