//! `spec.config`, divided by when the engine can take it.

use std::collections::BTreeMap;

use larder_api::{redis::RedisClusterSpec, validate::settings::is_live};

fn entries(spec: &RedisClusterSpec, live: bool) -> BTreeMap<String, String> {
    let all = spec.config.iter().filter_map(|(name, value)| Some((name.to_ascii_lowercase(), value.text()?)));
    all.filter(|(name, _)| is_live(spec.engine, name) == live).collect()
}

pub fn live(spec: &RedisClusterSpec) -> BTreeMap<String, String> {
    entries(spec, true)
}

pub fn at_start(spec: &RedisClusterSpec) -> BTreeMap<String, String> {
    entries(spec, false)
}
