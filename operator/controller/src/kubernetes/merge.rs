//! Strategic merge, as `kubectl patch` does it, for `spec.podTemplate`. It works on JSON, so a field that this build
//! does not know still reaches the API server, which accepts or refuses it.

use serde_json::Value;

/// The field by which the items of a list are matched. Any other list is one value.
pub(super) fn list_key(list: &str, item: &Value) -> Option<&'static str> {
    match list {
        "containers" | "initContainers" | "volumes" | "env" | "imagePullSecrets" | "resourceClaims"
        | "schedulingGates" => Some("name"),
        "volumeMounts" => Some("mountPath"),
        "volumeDevices" => Some("devicePath"),
        "ports" if item.get("containerPort").is_some() => Some("containerPort"),
        "ports" => Some("port"),
        "topologySpreadConstraints" => Some("topologyKey"),
        "hostAliases" => Some("ip"),
        "ownerReferences" => Some("uid"),
        _ => None,
    }
}

pub fn merge(base: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else {
        *base = patch.clone();
        return;
    };
    if !base.is_object() || patch["$patch"] == "replace" {
        *base = Value::Object(Default::default());
    }
    for (name, value) in fields.iter().filter(|(name, _)| *name != "$patch") {
        match value {
            _ if value.is_null() || value["$patch"] == "delete" => {
                drop(base.as_object_mut().map(|base| base.remove(name)))
            }
            Value::Array(items) if items.iter().all(Value::is_object) && list_key(name, value).is_some() => {
                base[name] = merge_list(name, base[name].take(), items).into();
            }
            _ => merge(&mut base[name], value),
        }
    }
}

fn merge_list(name: &str, base: Value, patches: &[Value]) -> Vec<Value> {
    let is_marker =
        |item: &Value| item["$patch"] == "replace" && item.as_object().is_some_and(|fields| fields.len() == 1);
    let mut items = match base {
        Value::Array(items) if !patches.iter().any(is_marker) => items,
        _ => Vec::new(),
    };
    for patch in patches.iter().filter(|patch| !is_marker(patch)) {
        let key = list_key(name, patch).unwrap_or_default();
        let place = items.iter().position(|item| item[key] == patch[key]).unwrap_or_else(|| {
            items.push(Value::Null);
            items.len() - 1
        });
        if patch["$patch"] == "delete" {
            items.remove(place);
        } else {
            merge(&mut items[place], patch);
        }
    }
    items
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn merged(mut base: Value, patch: Value) -> Value {
        merge(&mut base, &patch);
        base
    }

    #[test]
    fn containers_and_their_variables_merge_by_name() {
        let base = json!({"containers": [{"name": "cache", "image": "a", "env": [{"name": "A", "value": "1"}]}]});
        let patch = json!({"containers": [{"name": "side"}, {"name": "cache", "env": [{"name": "B", "value": "2"}]}]});
        let env = json!([{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]);
        assert_eq!(
            merged(base, patch),
            json!({"containers": [{"name": "cache", "image": "a", "env": env}, {"name": "side"}]})
        );
    }

    #[test]
    fn other_lists_are_replaced_and_directives_remove() {
        let base = json!({"tolerations": [{"key": "a"}], "affinity": {"x": 1}, "dnsConfig": {"x": 1}, "os": {"x": 1},
            "volumes": [{"name": "a"}, {"name": "b"}], "env": [{"name": "A"}]});
        let patch = json!({"tolerations": [{"key": "b"}], "affinity": null, "dnsConfig": {"$patch": "delete"},
            "os": {"$patch": "replace", "y": 2}, "volumes": [{"name": "a", "$patch": "delete"}], "env": [{"$patch": "replace"}]});
        assert_eq!(
            merged(base, patch),
            json!({"tolerations": [{"key": "b"}], "os": {"y": 2}, "volumes": [{"name": "b"}], "env": []})
        );
    }

    #[test]
    fn a_patch_of_the_wrong_shape_is_passed_on_for_the_api_server_to_refuse() {
        assert_eq!(
            merged(json!({"containers": [{"name": "cache"}]}), json!({"containers": [3]})),
            json!({"containers": [3]})
        );
        assert_eq!(merged(json!({"containers": []}), json!({"containers": {"a": 1}})), json!({"containers": {"a": 1}}));
    }
}
