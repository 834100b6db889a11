//! Converts a Memcached's `metadata.managedFields` from `v1alpha1` to `v1`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use serde_json::{Value, json};

use super::convert::{V1, V1ALPHA1, rename};

/// The entries with those for `v1alpha1` converted to `v1`, or `None` if there are none to convert.
///
/// On every write, the API server converts the object to the version of each entry. So while a `v1alpha1` entry exists,
/// even a write in `v1` needs the conversion webhook.
pub fn in_v1(entries: &[ManagedFieldsEntry]) -> Option<Vec<ManagedFieldsEntry>> {
    entries.iter().any(is_old).then(|| {
        let identity =
            |it: &ManagedFieldsEntry| [&it.manager, &it.operation, &it.subresource, &it.api_version].map(Clone::clone);
        let mut converted: Vec<ManagedFieldsEntry> = Vec::new();
        for entry in entries.iter().cloned().map(convert_entry) {
            match converted.iter_mut().find(|other| identity(other) == identity(&entry)) {
                Some(same) => {
                    merge_fields(&mut same.fields_v1.get_or_insert_default().0, &entry.fields_v1.unwrap_or_default().0)
                }
                None => converted.push(entry),
            }
        }
        converted
    })
}

fn is_old(entry: &ManagedFieldsEntry) -> bool {
    entry.api_version.as_deref() == Some(V1ALPHA1)
}

fn convert_entry(mut entry: ManagedFieldsEntry) -> ManagedFieldsEntry {
    if is_old(&entry) {
        entry.api_version = Some(V1.into());
        if let Some(FieldsV1(fields)) = &mut entry.fields_v1 {
            rename(fields.get_mut("f:spec"), "f:size", "f:replicas");
            rename(fields.get_mut("f:status"), "f:nodes", "f:pods");
            if let Some(spec) = fields.get_mut("f:spec").and_then(Value::as_object_mut) {
                spec.retain(|field, _| field == "." || field == "f:replicas");
            }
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
        let entry = |version, manager, spec| {
            let entry =
                json!({"apiVersion": version, "manager": manager, "operation": "Update", "fieldsV1": {"f:spec": spec}});
            serde_json::from_value::<ManagedFieldsEntry>(entry).unwrap()
        };
        let other = entry(V1, "other", json!({"f:version": {}}));
        let old = entry(V1ALPHA1, "edit", json!({".": {}, "f:size": {}, "f:containerPort": {}}));
        let converted = in_v1(&[old, other.clone(), entry(V1, "edit", json!({"f:image": {}}))]).unwrap();
        assert_eq!(converted, [entry(V1, "edit", json!({".": {}, "f:replicas": {}, "f:image": {}})), other]);
        assert_eq!(in_v1(&converted), None);
    }
}
