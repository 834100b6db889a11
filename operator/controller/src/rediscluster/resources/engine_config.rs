//! Splits `spec.config` by when the engine can take a setting.

use std::collections::BTreeMap;

use larder_api::{redis::RedisClusterSpec, validate::settings::is_live};

fn entries(spec: &RedisClusterSpec, live: bool) -> BTreeMap<String, String> {
    let all = spec.config.iter().filter_map(|(name, value)| Some((name.to_ascii_lowercase(), value.text()?)));
    all.filter(|(name, _)| is_live(spec.engine, name) == live).collect()
}

/// The settings that `CONFIG SET` changes in a running engine.
pub fn live(spec: &RedisClusterSpec) -> BTreeMap<String, String> {
    entries(spec, true)
}

/// The settings that need a restart.
pub fn at_start(spec: &RedisClusterSpec) -> BTreeMap<String, String> {
    entries(spec, false)
}
