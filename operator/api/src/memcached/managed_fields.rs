//! Converts a Memcached's `metadata.managedFields` from `v1alpha1` to `v1`.

use serde_json::{Value, json};

use super::convert::{V1, V1ALPHA1, rename};

/// The entries with those for `v1alpha1` converted to `v1`, or `None` if there are none to convert.
///
/// On every write, the API server converts the object to the version of each entry. So while a `v1alpha1` entry exists,
/// even a write in `v1` needs the conversion webhook.
pub fn in_v1(entries: &[Value]) -> Option<Vec<Value>> {
    entries.iter().any(|entry| entry["apiVersion"] == V1ALPHA1).then(|| {
        let mut converted: Vec<Value> = Vec::new();
        for entry in entries.iter().cloned().map(convert_entry) {
            let is_same = |other: &&mut Value| {
                ["manager", "operation", "subresource", "apiVersion"].iter().all(|field| other[field] == entry[field])
            };
            match converted.iter_mut().find(is_same) {
                Some(same) => merge_fields(&mut same["fieldsV1"], &entry["fieldsV1"]),
                None => converted.push(entry),
            }
        }
        converted
    })
}

fn convert_entry(mut entry: Value) -> Value {
    if entry["apiVersion"] == V1ALPHA1 {
        entry["apiVersion"] = json!(V1);
        rename(entry.pointer_mut("/fieldsV1/f:spec"), "f:size", "f:replicas");
        rename(entry.pointer_mut("/fieldsV1/f:status"), "f:nodes", "f:pods");
        if let Some(spec) = entry.pointer_mut("/fieldsV1/f:spec").and_then(Value::as_object_mut) {
            spec.retain(|field, _| field == "." || field == "f:replicas");
        }
    }
    entry
}

fn merge_fields(fields: &mut Value, more: &Value) {
    if !fields.is_object() {
        *fields = json!({});
    }
    more.as_object().into_iter().flatten().for_each(|(name, more)| merge_fields(&mut fields[name], more));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_managers_two_entries_become_one() {
        let entry = |version, manager, spec| json!({"apiVersion": version, "manager": manager, "operation": "Update", "fieldsV1": {"f:spec": spec}});
        let other = entry(V1, "other", json!({"f:version": {}}));
        let old = entry(V1ALPHA1, "edit", json!({".": {}, "f:size": {}, "f:containerPort": {}}));
        let converted = in_v1(&[old, other.clone(), entry(V1, "edit", json!({"f:image": {}}))]).unwrap();
        assert_eq!(converted, [entry(V1, "edit", json!({".": {}, "f:replicas": {}, "f:image": {}})), other]);
        assert_eq!(in_v1(&converted), None);
    }
}
