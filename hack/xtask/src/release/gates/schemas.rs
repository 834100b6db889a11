//! Finds breaking changes between two JSON schemas: values that the new one refuses or reinterprets. No I/O.

use serde_json::Value;

use crate::yaml::list;

const UPPER_BOUNDS: [&str; 4] = ["maximum", "maxLength", "maxItems", "maxProperties"];
const LOWER_BOUNDS: [&str; 4] = ["minimum", "minLength", "minItems", "minProperties"];
/// Two values of these keywords cannot be compared for strictness, so the only allowed change is removal.
const OPAQUE: [&str; 6] = ["pattern", "format", "multipleOf", "uniqueItems", "exclusiveMinimum", "exclusiveMaximum"];
const PERMISSIONS: [&str; 3] = ["nullable", "x-kubernetes-preserve-unknown-fields", "x-kubernetes-int-or-string"];
/// Rules that have replaced a stricter one. Two rules cannot be compared here, so each entry names the one that it relaxes.
const RELAXED_RULES: [&str; 1] = [
    // `has(self.shards) == has(oldSelf.shards)`
    "!(has(oldSelf.spec) && has(oldSelf.spec.shards) && has(oldSelf.status) && has(oldSelf.status.shards)) \
     || (has(self.spec) && has(self.spec.shards))",
];

pub fn breaking_changes(path: &str, old: &Value, new: &Value, found: &mut Vec<String>) {
    let mut changed = |keyword: &str, how: &str| {
        found.push(format!("{path}: {keyword} {how}, from {} to {}", old[keyword], new[keyword]))
    };
    for keyword in ["type", "default", "x-kubernetes-list-type", "x-kubernetes-list-map-keys"] {
        if old[keyword] != new[keyword] {
            changed(keyword, "has changed");
        }
    }
    let number =
        |schema: &Value, keyword, sign: f64| schema[keyword].as_f64().map_or(f64::INFINITY, |it: f64| it * sign);
    let bounds = UPPER_BOUNDS.map(|it| (it, 1.0)).into_iter().chain(LOWER_BOUNDS.map(|it| (it, -1.0)));
    let tighter = (bounds.filter(|(it, sign)| number(new, *it, *sign) < number(old, *it, *sign)).map(|(it, _)| it))
        .chain(OPAQUE.into_iter().filter(|it| !new[it].is_null() && new[it] != old[it]))
        .chain(PERMISSIONS.into_iter().filter(|it| old[it] == true && new[it] != true));
    tighter.for_each(|keyword| changed(keyword, "is tighter"));
    let lost_choice = old["enum"].is_null() || list(&old["enum"]).iter().any(|it| !list(&new["enum"]).contains(it));
    if new["enum"].is_array() && lost_choice {
        changed("enum", "is tighter");
    }
    if new["additionalProperties"] == false && old["additionalProperties"] != false {
        changed("additionalProperties", "is tighter");
    }

    for name in list(&new["required"]).iter().filter(|name| !list(&old["required"]).contains(name)) {
        found.push(format!("{path}: {name} is now required"));
    }
    let added: Vec<_> = fields(new).map(|(name, _)| name).filter(|name| old["properties"][name].is_null()).collect();
    for rule in list(&new["x-kubernetes-validations"]).iter().filter_map(|rule| rule["rule"].as_str()) {
        let is_old = list(&old["x-kubernetes-validations"]).iter().any(|old| old["rule"] == rule);
        // Such a rule holds for every object that was written before its field existed.
        let only_for_new = added.iter().any(|name| rule.starts_with(&format!("!has(self.{name}) ||")));
        let is_safe = is_old || only_for_new || RELAXED_RULES.contains(&rule);
        found.extend((!is_safe).then(|| format!("{path}: has the new rule {rule}")));
    }
    for (name, field) in fields(old) {
        match new["properties"].get(name) {
            Some(new) => breaking_changes(&format!("{path}.{name}"), field, new, found),
            None => found.push(format!("{path}.{name}: is removed")),
        }
    }
    for inner in ["items", "additionalProperties"].into_iter().filter(|inner| old[inner].is_object()) {
        breaking_changes(&format!("{path}[]"), &old[inner], &new[inner], found);
    }
}

fn fields(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// What is found when the real RedisCluster spec has this value at this pointer. `null` removes it.
    fn after(parent: &str, key: &str, value: Value) -> Vec<String> {
        let crd = json!(larder_api::crds()[0]);
        let old = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        let (mut new, mut found) = (old.clone(), Vec::new());
        let fields = new.pointer_mut(parent).unwrap().as_object_mut().unwrap();
        let _ = if value.is_null() { fields.remove(key) } else { fields.insert(key.into(), value) };
        breaking_changes("spec", old, &new, &mut found);
        found
    }

    #[test]
    fn what_would_strand_a_user_is_named() {
        for (parent, key, value, start) in [
            ("/properties/storage/properties", "whenDeleted", json!(null), "spec.storage.whenDeleted: is removed"),
            ("/properties/replicas", "default", json!(2), "spec.replicas: default has changed"),
            ("/properties/version", "default", json!("9"), "spec.version: default has changed"),
            ("/properties/replicas", "maximum", json!(16), "spec.replicas: maximum is tighter"),
            ("/properties/replicas", "minimum", json!(2), "spec.replicas: minimum is tighter"),
            ("/properties/image", "minLength", json!(2), "spec.image: minLength is tighter"),
            ("/properties/image", "pattern", json!("^a"), "spec.image: pattern is tighter"),
            ("/properties/engine", "enum", json!(["valkey"]), "spec.engine: enum is tighter"),
            (
                "/properties/resources/properties/limits/additionalProperties",
                "maxLength",
                json!(8),
                "spec.resources.limits[]: max",
            ),
            ("", "required", json!(["version"]), "spec: \"version\" is now required"),
            (
                "/properties/image",
                "x-kubernetes-validations",
                json!([{"rule": "false"}]),
                "spec.image: has the new rule",
            ),
        ] {
            let found = after(parent, key, value);
            assert!(found.len() == 1 && found[0].starts_with(start), "{found:?}");
        }
    }

    #[test]
    fn more_room_and_new_fields_are_no_break() {
        for (parent, key, value) in [
            ("/properties", "novel", json!({"type": "string", "default": "a"})),
            ("/properties/replicas", "maximum", json!(64)),
            ("/properties/replicas", "minimum", json!(null)),
            ("/properties/replicas", "description", json!("other words")),
            ("/properties/engine", "enum", json!(["valkey", "redis", "third"])),
            ("/properties/image", "pattern", json!(null)),
        ] {
            assert_eq!(after(parent, key, value), [""; 0]);
        }
    }
}
