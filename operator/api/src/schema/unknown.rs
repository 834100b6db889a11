//! A field that the schema does not have: misspelt, or at the wrong depth.

use serde_json::Value;

use super::join;
use crate::{spelling::nearest, validate::Finding};

/// The cause of each such finding.
pub const UNKNOWN_FIELD: &str = "is not a known field";

pub(super) fn field(name: &str, parent: &Value, parent_path: &str, root: &Value, root_path: &str) -> Finding {
    let siblings = || properties(parent).map(|(name, _)| name.as_str());
    let mut homes = Vec::new();
    find_homes(name, root, root_path, &mut homes);
    let fix = if let Some(home) = homes.iter().min_by_key(|home| steps_between(home, parent_path)) {
        format!("move it to {home}")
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

fn find_homes(name: &str, schema: &Value, path: &str, homes: &mut Vec<String>) {
    for (known, field) in properties(schema) {
        let path = join(path, known);
        // Nothing that a user writes belongs inside the status.
        if path != "status" {
            find_homes(name, field, &path, homes);
        }
        if known == name {
            homes.push(path);
        }
    }
}

fn steps_between(a: &str, b: &str) -> usize {
    let shared = a.split('.').zip(b.split('.')).take_while(|(a, b)| a == b).count();
    a.split('.').count() + b.split('.').count() - 2 * shared
}
