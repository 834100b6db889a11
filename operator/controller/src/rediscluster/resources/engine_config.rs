//! Splits `spec.config` by when the engine can take a setting.

use std::collections::BTreeMap;

use larder_api::{
    config::as_one_value,
    redis::RedisClusterSpec,
    validate::settings::{is_live, is_managed},
};

fn entries(spec: &RedisClusterSpec, live: bool) -> impl Iterator<Item = (String, Vec<String>)> {
    spec.settings().into_iter().filter(move |(name, _)| !is_managed(name) && is_live(spec.engine, name) == live)
}

/// The settings that `CONFIG SET` changes in a running engine.
pub fn live(spec: &RedisClusterSpec) -> BTreeMap<String, String> {
    entries(spec, true).map(|(name, lines)| (name, as_one_value(&lines))).collect()
}

/// The settings that need a restart. The values of one that repeats are on separate lines.
pub fn at_start(spec: &RedisClusterSpec) -> BTreeMap<String, String> {
    entries(spec, false).filter(|(_, lines)| !lines.is_empty()).map(|(name, lines)| (name, lines.join("\n"))).collect()
}
