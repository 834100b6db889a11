//! The rules that a schema cannot express.

use std::fmt;

use crate::{
    memcached::MemcachedSpec,
    pod::{PodTemplate, Resources},
    quantity::Quantity,
    redis::{Engine, RedisClusterSpec},
};

/// Settings that would take the engine out of the agent's hands. A final `-` stands for all that start so.
const MANAGED: &[&str] = &[
    "aclfile",
    "appenddirname",
    "appendfilename",
    "appendonly",
    "bind",
    "cluster-",
    "daemonize",
    "dbfilename",
    "dir",
    "enable-protected-configs",
    "include",
    "logfile",
    "masterauth",
    "masteruser",
    "pidfile",
    "port",
    "primaryauth",
    "primaryuser",
    "protected-mode",
    "rename-command",
    "repl-backlog-ttl",
    "repl-diskless-load",
    "replica-announce-",
    "replica-read-only",
    "replica-serve-stale-data",
    "replicaof",
    "requirepass",
    "sentinel",
    "slave-announce-",
    "slave-read-only",
    "slave-serve-stale-data",
    "slaveof",
    "supervised",
    "tls-",
    "unixsocket",
    "unixsocketgroup",
    "unixsocketperm",
    "user",
];

/// Settings travel in a pod's environment, where one variable may have 128 KiB.
const MAX_CONFIG_BYTES: usize = 32 * 1024;
const MIN_MEMORY: u64 = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub path: String,
    pub message: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.message)
    }
}

#[derive(Default)]
struct Faults(Vec<Fault>);

impl Faults {
    fn add(&mut self, path: impl Into<String>, message: impl Into<String>) {
        self.0.push(Fault { path: path.into(), message: message.into() });
    }

    fn pod(&mut self, resources: Option<&Resources>, template: Option<&PodTemplate>) {
        let memory = resources.and_then(|resources| resources.limits.get("memory"));
        if memory.is_some_and(|memory| memory.units().is_none_or(|bytes| bytes < MIN_MEMORY)) {
            self.add("spec.resources.limits.memory", "must be at least 16Mi; note that `m` is a thousandth of a byte");
        }
        for (key, value) in template.iter().flat_map(|template| &template.0) {
            if !matches!(key.as_str(), "metadata" | "spec") || !value.is_object() {
                let path = format!("spec.podTemplate.{}", key.escape_debug());
                self.add(path, "a pod template has only the objects `metadata` and `spec`");
            }
        }
    }
}

impl RedisClusterSpec {
    pub fn validate(&self) -> Vec<Fault> {
        let mut faults = Faults::default();
        faults.pod(self.resources.as_ref(), self.pod_template.as_ref());
        let oldest = if self.engine == Engine::Valkey { 9 } else { 7 };
        let major = self.version.as_ref().and_then(|version| version.split(['.', '-']).next()?.parse::<u32>().ok());
        if self.image.is_none() && major.is_some_and(|major| major < oldest) {
            faults.add("spec.version", format!("Larder runs {} {oldest} and later", self.engine.name()));
        }
        if self.storage.as_ref().is_some_and(|storage| storage.size.units().is_none_or(|bytes| bytes < 1 << 20)) {
            faults.add("spec.storage.size", "must be at least 1Mi; give a unit, as in 5Gi");
        }
        let mut bytes = 0;
        for (name, value) in &self.config {
            let text = value.text();
            bytes += name.len() + text.as_ref().map_or(0, String::len);
            if let Some(message) = setting_fault(name, text.as_deref()) {
                faults.add(format!("spec.config[{}]", name.escape_debug()), message);
            }
        }
        if bytes > MAX_CONFIG_BYTES {
            faults.add("spec.config", format!("has {bytes} bytes, and may have {MAX_CONFIG_BYTES}"));
        }
        faults.0
    }
}

fn setting_fault(name: &str, value: Option<&str>) -> Option<&'static str> {
    let lower = name.to_ascii_lowercase();
    let is_managed = |managed: &&str| lower == *managed || (managed.ends_with('-') && lower.starts_with(managed));
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
        Some("a setting's name has only letters, digits, `-`, `_` and `.`")
    } else if MANAGED.iter().any(is_managed) {
        Some("Larder manages this setting; remove it")
    } else if value.is_none() {
        Some("must be a string, an integer or a boolean; put a fraction or several words in quotes")
    } else if value.is_some_and(|value| value.contains(char::is_control)) {
        Some("must be one line, with no control characters")
    } else {
        None
    }
}

impl MemcachedSpec {
    pub fn validate(&self) -> Vec<Fault> {
        let mut faults = Faults::default();
        faults.pod(self.resources.as_ref(), self.pod_template.as_ref());
        let item_size = self.config.as_ref().and_then(|config| config.max_item_size.as_ref()).map(Quantity::units);
        if item_size.is_some_and(|bytes| bytes.is_none_or(|bytes| !(1 << 10..=1 << 30).contains(&bytes))) {
            faults
                .add("spec.config.maxItemSize", "must be between 1Ki and 1Gi; note that `m` is a thousandth of a byte");
        }
        faults.0
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn paths(spec: Value) -> Vec<String> {
        from_value::<RedisClusterSpec>(spec).unwrap().validate().into_iter().map(|fault| fault.path).collect()
    }

    #[test]
    fn ordinary_specs_pass() {
        assert!(paths(json!({})).is_empty());
        let config = json!({"maxmemory-policy": "allkeys-lru", "hz": 20, "activedefrag": true, "save": "900 1"});
        assert!(paths(json!({"engine": "redis", "version": "7.4-alpine", "config": config})).is_empty());
    }

    #[test]
    fn each_fault_names_its_field() {
        for (spec, path) in [
            (json!({"config": {"ReplicaOf": "a 1"}}), "spec.config[ReplicaOf]"),
            (json!({"config": {"tls-port": 1}}), "spec.config[tls-port]"),
            (json!({"config": {"hz": "1\nreplicaof no one"}}), "spec.config[hz]"),
            (json!({"config": {"hz\nport": 1}}), r"spec.config[hz\nport]"),
            (json!({"config": {"save": [900, 1]}}), "spec.config[save]"),
            (json!({"config": {"hz": 1.5}}), "spec.config[hz]"),
            (json!({"config": {"a": "x".repeat(40_000)}}), "spec.config"),
            (json!({"engine": "redis", "version": "6.2"}), "spec.version"),
            (json!({"storage": {"size": 5}}), "spec.storage.size"),
            (json!({"resources": {"limits": {"memory": "512m"}}}), "spec.resources.limits.memory"),
            (json!({"podTemplate": {"nodeSelector": {}}}), "spec.podTemplate.nodeSelector"),
        ] {
            assert_eq!(paths(spec), [path]);
        }
        let memcached: MemcachedSpec = from_value(json!({"config": {"maxItemSize": "2m"}})).unwrap();
        assert_eq!(memcached.validate()[0].path, "spec.config.maxItemSize");
    }
}
