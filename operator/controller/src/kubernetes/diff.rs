//! Compares a child with what Larder last applied. Fields that others have added are not drift.

use larder_api::quantity::nanos;
use serde_json::Value;

use super::merge::list_key;

/// An extra entry changes what these maps mean, and the API server treats each as one value.
const ATOMIC_MAPS: [&str; 3] = ["selector", "matchLabels", "nodeSelector"];
const QUANTITIES: [&str; 4] = [".resources.", ".sizeLimit", ".divisor", ".overhead."];

/// The paths at which `live` differs from `wanted`. They never include a value.
pub fn differences(wanted: &Value, live: &Value) -> Vec<String> {
    let mut found = Vec::new();
    compare("", "", wanted, live, &mut found);
    found
}

fn compare(path: &str, name: &str, wanted: &Value, live: &Value, found: &mut Vec<String>) {
    let size =
        |value: &Value| value.as_object().map(|fields| fields.len()).or(value.as_array().map(Vec::len)).unwrap_or(0);
    let is_same = match wanted {
        Value::Object(_) if ATOMIC_MAPS.contains(&name) && size(wanted) != size(live) => false,
        Value::Object(fields) => {
            return fields
                .iter()
                .for_each(|(name, value)| compare(&format!("{path}.{name}"), name, value, &live[name], found));
        }
        Value::Array(items) if list_key(name, wanted).is_some() => {
            for item in items {
                let key = list_key(name, item).unwrap_or_default();
                let path = format!("{path}[{}]", item[key].to_string().trim_matches('"'));
                match live.as_array().and_then(|others| others.iter().find(|other| other[key] == item[key])) {
                    Some(other) => compare(&path, "", item, other, found),
                    None => found.push(path),
                }
            }
            return;
        }
        Value::Array(items) if items.len() == size(live) => {
            return items
                .iter()
                .enumerate()
                .for_each(|(i, item)| compare(&format!("{path}[{i}]"), "", item, &live[i], found));
        }
        // The API server omits empty values. It would have filled in any number whose default is not 0.
        _ if live.is_null() => wanted == "" || wanted == false || wanted == 0,
        _ if QUANTITIES.iter().any(|part| path.contains(part)) => {
            let amount = |value: &Value| nanos(value.to_string().trim_matches('"'));
            wanted == live || amount(wanted).is_some_and(|wanted| Some(wanted) == amount(live))
        }
        _ => wanted == live,
    };
    if !is_same {
        found.push(path.into());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn defaults_spellings_and_others_fields_are_no_drift() {
        let wanted = json!({"labels": {"a": "1"}, "paused": false,
            "containers": [{"name": "cache", "resources": {"limits": {"memory": 1073741824, "cpu": "0.5"}}}]});
        let live = json!({"labels": {"a": "1", "team": "x"}, "containers": [{"name": "mesh"},
            {"name": "cache", "imagePullPolicy": "Always", "resources": {"limits": {"memory": "1Gi", "cpu": "500m"}}}]});
        assert_eq!(differences(&wanted, &live), [""; 0]);
    }

    #[test]
    fn each_change_is_named_by_its_path() {
        let wanted =
            json!({"labels": {"size": "1Gi"}, "ports": [{"port": 6379}], "selector": {"a": "1"}, "verbs": ["get"]});
        let live = json!({"labels": {"size": "1073741824"}, "ports": [{"port": 1}], "selector": {"a": "1", "b": "2"}, "verbs": ["get", "*"]});
        assert_eq!(differences(&wanted, &live), [".labels.size", ".ports[6379]", ".selector", ".verbs"]);
    }
}
