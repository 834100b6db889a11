//! A RedisCluster's `spec.config`.

use std::{borrow::Cow, collections::BTreeMap};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{redis::RedisClusterSpec, validate::settings::engine_bytes};

/// The settings that a config file can have several lines of, or that take several values.
const REPEATABLE: [&str; 5] =
    ["client-output-buffer-limit", "latency-tracking-info-percentiles", "loadmodule", "oom-score-adj-values", "save"];

/// `name` must be in lower case.
pub fn is_repeatable(name: &str) -> bool {
    REPEATABLE.contains(&name)
}

/// A value without the quotes that a config file would have around it.
pub fn unquoted(value: &str) -> &str {
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote).filter(|it| !it.contains([quote, '\\']));
    inside('"').or(inside('\'')).unwrap_or(value)
}

/// A CRD schema cannot express "string, integer, boolean or list", so [`validate`](crate::validate) checks the type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConfigValue(pub Value);

impl ConfigValue {
    /// The value of each line in the engine's config, or `None` if it has an unsupported type.
    pub fn lines(&self) -> Option<Vec<String>> {
        let text = |value: &Value| match value {
            Value::String(text) => Some(text.clone()),
            Value::Bool(on) => Some(if *on { "yes" } else { "no" }.into()),
            Value::Number(number) if !number.is_f64() => Some(number.to_string()),
            _ => None,
        };
        self.0.as_array().map_or(std::slice::from_ref(&self.0), Vec::as_slice).iter().map(text).collect()
    }
}

impl JsonSchema for ConfigValue {
    fn schema_name() -> Cow<'static, str> {
        "ConfigValue".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-preserve-unknown-fields": true})
    }
}

impl RedisClusterSpec {
    /// The lines of each setting, by its name in lower case.
    pub fn settings(&self) -> BTreeMap<String, Vec<String>> {
        let mut settings = BTreeMap::<_, Vec<_>>::new();
        for (name, value) in &self.config {
            let (name, lines) = (name.to_ascii_lowercase(), value.lines().unwrap_or_default());
            let earlier = settings.remove(&name).filter(|_| is_repeatable(&name)).unwrap_or_default();
            settings.insert(name, [earlier, lines].concat());
        }
        settings
    }

    /// The value as `CONFIG SET` takes it.
    pub fn setting(&self, name: &str) -> Option<String> {
        self.settings().get(name).map(|lines| as_one_value(lines))
    }

    /// In bytes, if `config` sets it.
    pub fn maxmemory(&self) -> Option<u64> {
        engine_bytes(&self.setting("maxmemory")?)
    }

    pub fn evicts_any_key(&self) -> bool {
        self.setting("maxmemory-policy").is_some_and(|policy| policy.to_ascii_lowercase().starts_with("allkeys-"))
    }

    /// The setting that makes the primary wait for more replicas than the spec has, and its value.
    pub fn unreachable_replica_minimum(&self) -> Option<(&'static str, u64)> {
        let number = |names: [&'static str; 2]| {
            names.into_iter().find_map(|name| Some((name, self.setting(name)?.parse::<u64>().ok()?)))
        };
        let is_on = number(["min-replicas-max-lag", "min-slaves-max-lag"]).is_none_or(|(_, lag)| lag > 0);
        number(["min-replicas-to-write", "min-slaves-to-write"])
            .filter(|(_, least)| is_on && *least >= self.replicas as u64)
    }

    /// Whether a failed snapshot makes the engine refuse writes.
    pub fn stops_writes_without_snapshots(&self) -> bool {
        self.setting("save").is_some_and(|points| !points.is_empty())
            && self.setting("stop-writes-on-bgsave-error").is_none_or(|on| !on.eq_ignore_ascii_case("no"))
    }
}

pub fn as_one_value(lines: &[String]) -> String {
    Vec::from_iter(lines.iter().map(|line| unquoted(line)).filter(|line| !line.is_empty())).join(" ")
}
