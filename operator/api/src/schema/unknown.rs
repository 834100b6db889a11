//! Reports an unknown field, and suggests the correct spelling or the correct parent.

use serde_json::Value;

use super::join;
use crate::{spelling::nearest, validate::Finding};

/// The `cause` of every finding about an unknown field. Callers match on it.
pub const UNKNOWN_FIELD: &str = "is not a known field";

pub(super) fn field(name: &str, parent: &Value, parent_path: &str, root: &Value, root_path: &str) -> Finding {
    let siblings = || properties(parent).map(|(name, _)| name.as_str());
    let mut paths = Vec::new();
    find_paths(name, root, root_path, &mut paths);
    let fix = if let Some(known_path) = paths.iter().min_by_key(|known_path| path_distance(known_path, parent_path)) {
        format!("move it to {known_path}")
    } else if let Some(meant) = nearest(name, siblings()) {
        format!("did you mean {meant}?")
    } else {
        format!("remove it, or use one of {}", siblings().collect::<Vec<_>>().join(", "))
    };
    Finding::error(join(parent_path, name), UNKNOWN_FIELD, fix)
}

fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn find_paths(name: &str, schema: &Value, path: &str, paths: &mut Vec<String>) {
    for (known, field) in properties(schema) {
        let path = join(path, known);
        // Nothing that a user writes belongs inside the status.
        if path != "status" {
            find_paths(name, field, &path, paths);
        }
        if known == name {
            paths.push(path);
        }
    }
}

fn path_distance(a: &str, b: &str) -> usize {
    let shared = a.split('.').zip(b.split('.')).take_while(|(a, b)| a == b).count();
    a.split('.').count() + b.split('.').count() - 2 * shared
}
