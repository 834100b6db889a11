//! Redacts the fields of an object in which users may have put secrets.

use serde_json::{Value, json};

const REDACTED: &str = "(redacted)";
/// Fields that hold arbitrary text or a copy of the spec.
const FREE_TEXT: [&str; 5] = ["appliedSpec", "args", "command", "httpHeaders", "managedFields"];
/// An engine setting is redacted if its name contains one of these.
const SECRET_WORDS: [&str; 5] = ["pass", "auth", "secret", "token", "user"];

pub fn redact(value: &mut Value) {
    let Value::Object(fields) = value else {
        return value.as_array_mut().into_iter().flatten().for_each(redact);
    };
    for (name, value) in fields {
        match name.as_str() {
            name if FREE_TEXT.contains(&name) => *value = json!(REDACTED),
            "env" => value.as_array_mut().into_iter().flatten().for_each(redact_variable),
            "annotations" => {
                hide_entries(value, |key| !key.starts_with("cache.larder.dev/") || key.ends_with("/applied-spec"));
            }
            "config" => hide_entries(value, |key| SECRET_WORDS.iter().any(|word| key.to_lowercase().contains(word))),
            _ => redact(value),
        }
    }
}

fn redact_variable(variable: &mut Value) {
    let name = variable["name"].as_str().unwrap_or_default();
    let is_ours = ["LARDER_", "RELATED_IMAGE_"].iter().any(|ours| name.starts_with(ours));
    let is_shown = is_ours && name != larder_protocol::launch::env::CONFIG;
    hide_entries(variable, |key| key == "value" && !is_shown);
}

fn hide_entries(map: &mut Value, is_hidden: impl Fn(&str) -> bool) {
    let entries = map.as_object_mut().into_iter().flatten();
    entries.filter(|(key, _)| is_hidden(key)).for_each(|(_, value)| *value = json!(REDACTED));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_free_text_goes_and_larders_own_stays() {
        let container = json!({"args": ["hidden"], "env": [{"name": "KEY", "value": "hidden"}, {"name": "LARDER_ENGINE", "value": "kept"}]});
        let mut objects = json!([{
            "metadata": {"annotations": {"a": "hidden", "cache.larder.dev/applied-spec": "hidden", "cache.larder.dev/record": "kept"}},
            "spec": {"config": {"RequirePass": "hidden", "hz": "kept"}, "podTemplate": {"spec": {"containers": [container]}}},
            "status": {"appliedSpec": "hidden"},
        }]);
        redact(&mut objects);
        assert_eq!(["hidden", "kept"].map(|word| objects.to_string().matches(word).count()), [0, 3]);
    }
}
